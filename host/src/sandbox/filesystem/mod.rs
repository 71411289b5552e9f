//! `wasi:filesystem` on a [`View`], because preopens have no quota, hidden paths or rollback.
//!
//! Operations run on the calling thread. They touch only regular files and folders, so they are
//! short, and a hop to a blocking thread would cost more than they do.

mod descriptor;
mod streams;
mod times;

use std::vec;

use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    self, Descriptor, DescriptorFlags, DescriptorType, DirectoryEntry, DirectoryEntryStream,
    ErrorCode,
};
use wasmtime_wasi::p2::{FsError, FsResult};

use super::guest::{Guest, Refusal};
use super::limits::OverLimit;
use crate::workspace::{Fault, FileRefusal, Folder, Kind, OpenFile, Opened, View};

pub use times::FileTimes;

/// What the table holds for a `descriptor`.
struct Description {
    opened: Opened,
    flags: DescriptorFlags,
}

/// Folders claim to be writable, so that a guest's libc leaves the refusing to the host.
impl From<Folder> for Description {
    fn from(folder: Folder) -> Self {
        let flags = DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY;
        Self { opened: Opened::Folder(folder), flags }
    }
}

type Listing = vec::IntoIter<(String, Kind)>;

pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    types::add_to_linker::<_, HasSelf<Guest>>(linker, |guest| guest)?;
    preopens::add_to_linker::<_, HasSelf<Guest>>(linker, |guest| guest)
}

// The bindings name WASI's own types. The table holds ours, under the same numbers.
impl Guest {
    fn put<Ours: Send + 'static, Theirs: 'static>(
        &mut self,
        value: Ours,
    ) -> FsResult<Resource<Theirs>> {
        Ok(Resource::new_own(self.table.push(value)?.rep()))
    }

    fn description(&self, handle: &Resource<Descriptor>) -> FsResult<&Description> {
        Ok(self.table.get(&Resource::new_borrow(handle.rep()))?)
    }

    fn opened(&self, handle: &Resource<Descriptor>) -> FsResult<&Opened> {
        Ok(&self.description(handle)?.opened)
    }

    fn folder(&self, handle: &Resource<Descriptor>) -> FsResult<Folder> {
        match self.opened(handle)? {
            Opened::Folder(folder) => Ok(folder.clone()),
            Opened::File(_) => Err(ErrorCode::NotDirectory.into()),
        }
    }

    /// It must have been opened for `purpose`.
    fn file(&self, handle: &Resource<Descriptor>, purpose: DescriptorFlags) -> FsResult<OpenFile> {
        let Description { opened, flags } = self.description(handle)?;
        match opened {
            Opened::File(file) if flags.contains(purpose) => Ok(file.clone()),
            Opened::File(_) => Err(ErrorCode::BadDescriptor.into()),
            Opened::Folder(_) => Err(ErrorCode::IsDirectory.into()),
        }
    }

    fn in_folder<T>(
        &mut self,
        handle: &Resource<Descriptor>,
        operation: impl FnOnce(&mut View, &Folder) -> Result<T, Fault>,
    ) -> FsResult<T> {
        let folder = self.folder(handle)?;
        operation(&mut self.files, &folder).map_err(|fault| self.report(fault))
    }

    fn report(&self, fault: Fault) -> FsError {
        match fault {
            Fault::Io(error) => error.into(),
            Fault::OverLimit(why) => FsError::trap(OverLimit(why)),
            Fault::NotStored(_) => FsError::trap(fault),
            Fault::Refused(refusal) => {
                let code = match refusal {
                    FileRefusal::Private(_) | FileRefusal::OwnData => ErrorCode::NoEntry,
                    FileRefusal::Outside(_) => ErrorCode::NotPermitted,
                    _ => ErrorCode::Access,
                };
                self.refusals.note(Refusal::File(refusal));
                code.into()
            }
        }
    }
}

impl preopens::Host for Guest {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Resource<Descriptor>, String)>> {
        let roots = self.files.roots().map(|(folder, path)| {
            let handle = self.table.push(Description::from(folder))?;
            Ok((Resource::new_own(handle.rep()), path.into()))
        });
        roots.collect()
    }
}

impl types::Host for Guest {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }

    fn filesystem_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<ErrorCode>> {
        Ok(self.table.get(&error)?.downcast_ref::<std::io::Error>().map(ErrorCode::from))
    }
}

impl types::HostDirectoryEntryStream for Guest {
    async fn read_directory_entry(
        &mut self,
        handle: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        let listing: &mut Listing = self.table.get_mut(&Resource::new_borrow(handle.rep()))?;
        Ok(listing.next().map(|(name, kind)| DirectoryEntry { type_: wasi_type(kind), name }))
    }

    fn drop(&mut self, handle: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        Ok(self.table.delete::<Listing>(Resource::new_own(handle.rep())).map(drop)?)
    }
}

fn wasi_type(kind: Kind) -> DescriptorType {
    match kind {
        Kind::Folder => DescriptorType::Directory,
        Kind::File => DescriptorType::RegularFile,
        Kind::Link => DescriptorType::SymbolicLink,
        Kind::Absent | Kind::Special => DescriptorType::Unknown,
    }
}
