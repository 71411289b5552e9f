//! A guest's stdout and stderr, of which only the end is kept.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

/// Never fills up, since many runtimes abort when they cannot print.
#[derive(Clone)]
pub struct Log {
    tail: Arc<Mutex<VecDeque<u8>>>,
    capacity: usize,
}

impl Log {
    pub fn new(capacity: usize) -> Self {
        Self { tail: Arc::default(), capacity }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.tail.lock().make_contiguous()).trim().into()
    }
}

impl OutputStream for Log {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let mut tail = self.tail.lock();
        tail.extend(&bytes[bytes.len().saturating_sub(self.capacity)..]);
        tail.retain_back(self.capacity);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(1 << 20)
    }
}

#[async_trait::async_trait]
impl Pollable for Log {
    async fn ready(&mut self) {}
}

impl IsTerminal for Log {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Log {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    // Only WASI 0.3 asks for this.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}
