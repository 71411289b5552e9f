//! The marks that Linux's overlay file system uses. Elsewhere there is no sandbox for native
//! commands, which then get a copy of the workspace and never need these.

use std::io;
use std::path::Path;

/// An overlay reads the device 0/0 as "nothing is here".
#[cfg(target_os = "linux")]
pub fn white_out(path: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, FileType, Mode, mknodat};
    Ok(mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?)
}

/// Whether a written folder hides all that was beneath it.
#[cfg(target_os = "linux")]
pub fn is_opaque(folder: &Path) -> bool {
    rustix::fs::getxattr(folder, "user.overlay.opaque", &mut [0u8; 1]).is_ok()
}

#[cfg(not(target_os = "linux"))]
pub fn white_out(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(not(target_os = "linux"))]
pub fn is_opaque(_: &Path) -> bool {
    false
}
