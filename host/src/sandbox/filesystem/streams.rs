//! Streams over open files. They are always ready.

use bytes::Bytes;
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use crate::sandbox::limits::OverLimit;
use crate::workspace::{Fault, OpenFile};

pub struct Reader {
    pub file: OpenFile,
    pub offset: u64,
}

pub struct Writer {
    pub file: OpenFile,
    /// `None` appends.
    pub offset: Option<u64>,
}

impl InputStream for Reader {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let bytes =
            self.file.read(self.offset, size as u64).map_err(|error| failed(error.into()))?;
        if bytes.is_empty() && size > 0 {
            return Err(StreamError::Closed);
        }
        self.offset += bytes.len() as u64;
        Ok(bytes.into())
    }
}

impl OutputStream for Writer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.file.write(self.offset, &bytes).map_err(failed)?;
        self.offset = self.offset.map(|offset| offset + bytes.len() as u64);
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
impl Pollable for Reader {
    async fn ready(&mut self) {}
}

#[async_trait::async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {}
}

fn failed(fault: Fault) -> StreamError {
    match fault {
        Fault::Io(error) => StreamError::LastOperationFailed(error.into()),
        Fault::NotStored(_) => StreamError::Trap(fault.into()),
        other => StreamError::Trap(OverLimit(other.to_string()).into()),
    }
}
