//! MCP on stdin and stdout.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::Result;
use rmcp::ServiceExt;
use rustix::fs::FileType;
use tokio::net::unix::pipe::{Receiver, Sender};

use super::Server;

impl Server {
    /// Returns when the client closes stdin.
    pub async fn serve_stdio(self) -> Result<()> {
        let serving = match pollable(io::stdin()).zip(pollable(io::stdout())) {
            Some((input, output)) => {
                self.serve((
                    Receiver::from_owned_fd_unchecked(input)?,
                    Sender::from_owned_fd_unchecked(output)?,
                ))
                .await
            }
            None => self.serve(rmcp::transport::stdio()).await,
        };
        match serving {
            Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            serving => Ok(serving?.waiting().await.map(drop)?),
        }
    }
}

/// Tokio's own stdio goes through another thread for each read and write, which takes longer than
/// a call does. Clients use pipes or sockets, and those can be polled.
fn pollable(stream: impl AsFd) -> Option<OwnedFd> {
    let kind = FileType::from_raw_mode(rustix::fs::fstat(&stream).ok()?.st_mode);
    let stream = matches!(kind, FileType::Fifo | FileType::Socket)
        .then(|| stream.as_fd().try_clone_to_owned())?
        .ok()?;
    rustix::io::ioctl_fionbio(&stream, true).ok().map(|()| stream)
}
