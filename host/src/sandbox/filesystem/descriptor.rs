//! The methods of a `descriptor`, each a translation to the workspace's terms.

use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    Advice, Descriptor, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntryStream,
    HostDescriptor, MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsResult};

use super::streams::{Reader, Writer};
use super::times::Times;
use super::{Description, wasi_type};
use crate::sandbox::guest::Guest;
use crate::workspace::{FileRefusal, Kind, Open, Opened, Stat};

type Handle = Resource<Descriptor>;

const READ: DescriptorFlags = DescriptorFlags::READ;
const WRITE: DescriptorFlags = DescriptorFlags::WRITE;

impl Guest {
    fn own_stat(&mut self, handle: &Handle) -> FsResult<Stat> {
        let Opened::File(file) = self.opened(handle)? else {
            return self.in_folder(handle, |view, folder| view.stat(folder, ".", true));
        };
        let (metadata, identity) = (file.metadata()?, file.identity);
        Ok(Stat {
            kind: Kind::File,
            size: metadata.len(),
            modified: metadata.modified()?,
            identity,
        })
    }

    fn stat_of(&mut self, handle: &Handle, flags: PathFlags, path: &str) -> FsResult<Stat> {
        let follow = flags.contains(PathFlags::SYMLINK_FOLLOW);
        self.in_folder(handle, |view, folder| view.stat(folder, path, follow))
    }

    fn wasi_stat(&self, stat: &Stat) -> DescriptorStat {
        let Times { accessed, modified } = self.file_times.of(stat);
        DescriptorStat {
            type_: wasi_type(stat.kind),
            link_count: 1,
            size: stat.size,
            data_access_timestamp: accessed,
            data_modification_timestamp: modified,
            status_change_timestamp: stat.modified.try_into().ok(),
        }
    }

    fn writer(
        &mut self,
        handle: &Handle,
        offset: Option<u64>,
    ) -> FsResult<Resource<DynOutputStream>> {
        let file = self.file(handle, WRITE)?;
        self.put::<DynOutputStream, _>(Box::new(Writer { file, offset }))
    }
}

impl HostDescriptor for Guest {
    async fn open_at(
        &mut self,
        handle: Handle,
        path_flags: PathFlags,
        path: String,
        open_flags: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Handle> {
        let how = Open {
            follow: path_flags.contains(PathFlags::SYMLINK_FOLLOW),
            write: flags.contains(WRITE),
            create: open_flags.contains(OpenFlags::CREATE),
            exclusive: open_flags.contains(OpenFlags::EXCLUSIVE),
            truncate: open_flags.contains(OpenFlags::TRUNCATE),
            folder_only: open_flags.contains(OpenFlags::DIRECTORY),
        };
        let description =
            match self.in_folder(&handle, |view, folder| view.open(folder, &path, how))? {
                Opened::Folder(folder) => folder.into(),
                opened if how.write => Description { opened, flags },
                opened => Description { opened, flags: flags | READ },
            };
        self.put(description)
    }

    fn drop(&mut self, handle: Handle) -> wasmtime::Result<()> {
        Ok(self.table.delete::<Description>(Resource::new_own(handle.rep())).map(drop)?)
    }

    fn read_via_stream(
        &mut self,
        handle: Handle,
        offset: u64,
    ) -> FsResult<Resource<DynInputStream>> {
        self.put::<DynInputStream, _>(Box::new(Reader { file: self.file(&handle, READ)?, offset }))
    }

    fn write_via_stream(
        &mut self,
        handle: Handle,
        offset: u64,
    ) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&handle, Some(offset))
    }

    fn append_via_stream(&mut self, handle: Handle) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&handle, None)
    }

    async fn read(
        &mut self,
        handle: Handle,
        length: u64,
        offset: u64,
    ) -> FsResult<(Vec<u8>, bool)> {
        let bytes = self.file(&handle, READ)?.read(offset, length)?;
        let at_end = bytes.is_empty() && length > 0;
        Ok((bytes, at_end))
    }

    async fn write(&mut self, handle: Handle, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        self.file(&handle, WRITE)?
            .write(Some(offset), &bytes)
            .map_err(|fault| self.report(fault))?;
        Ok(bytes.len() as u64)
    }

    async fn set_size(&mut self, handle: Handle, size: u64) -> FsResult<()> {
        self.file(&handle, WRITE)?.resize(size).map_err(|fault| self.report(fault))
    }

    async fn read_directory(&mut self, handle: Handle) -> FsResult<Resource<DirectoryEntryStream>> {
        let listing = self.in_folder(&handle, |view, folder| view.list(folder))?;
        self.put(listing.into_iter())
    }

    async fn create_directory_at(&mut self, handle: Handle, path: String) -> FsResult<()> {
        self.in_folder(&handle, |view, folder| view.make_folder(folder, &path))
    }

    async fn remove_directory_at(&mut self, handle: Handle, path: String) -> FsResult<()> {
        self.in_folder(&handle, |view, folder| view.remove_folder(folder, &path))
    }

    async fn unlink_file_at(&mut self, handle: Handle, path: String) -> FsResult<()> {
        self.in_folder(&handle, |view, folder| view.remove_file(folder, &path))
    }

    async fn rename_at(
        &mut self,
        handle: Handle,
        old: String,
        to: Handle,
        new: String,
    ) -> FsResult<()> {
        let to = self.folder(&to)?;
        self.in_folder(&handle, |view, folder| view.rename(folder, &old, &to, &new))
    }

    async fn symlink_at(&mut self, handle: Handle, target: String, path: String) -> FsResult<()> {
        self.in_folder(&handle, |view, folder| view.make_link(folder, &path, &target))
    }

    async fn readlink_at(&mut self, handle: Handle, path: String) -> FsResult<String> {
        self.in_folder(&handle, |view, folder| view.read_link(folder, &path))
    }

    async fn link_at(
        &mut self,
        _: Handle,
        _: PathFlags,
        _: String,
        _: Handle,
        _: String,
    ) -> FsResult<()> {
        Err(self.report(FileRefusal::HardLink.into()))
    }

    async fn stat(&mut self, handle: Handle) -> FsResult<DescriptorStat> {
        self.own_stat(&handle).map(|stat| self.wasi_stat(&stat))
    }

    async fn stat_at(
        &mut self,
        handle: Handle,
        flags: PathFlags,
        path: String,
    ) -> FsResult<DescriptorStat> {
        self.stat_of(&handle, flags, &path).map(|stat| self.wasi_stat(&stat))
    }

    async fn metadata_hash(&mut self, handle: Handle) -> FsResult<MetadataHashValue> {
        self.own_stat(&handle).map(wasi_hash)
    }

    async fn metadata_hash_at(
        &mut self,
        handle: Handle,
        flags: PathFlags,
        path: String,
    ) -> FsResult<MetadataHashValue> {
        self.stat_of(&handle, flags, &path).map(wasi_hash)
    }

    async fn is_same_object(&mut self, one: Handle, other: Handle) -> wasmtime::Result<bool> {
        let identities = [one, other].map(|it| self.own_stat(&it).ok().map(|stat| stat.identity));
        Ok(identities[0].is_some() && identities[0] == identities[1])
    }

    async fn get_type(&mut self, handle: Handle) -> FsResult<DescriptorType> {
        Ok(match self.opened(&handle)? {
            Opened::Folder(_) => DescriptorType::Directory,
            Opened::File(_) => DescriptorType::RegularFile,
        })
    }

    async fn get_flags(&mut self, handle: Handle) -> FsResult<DescriptorFlags> {
        Ok(self.description(&handle)?.flags)
    }

    async fn set_times(
        &mut self,
        handle: Handle,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        self.own_stat(&handle).map(|stat| self.file_times.set(&stat, accessed, modified))
    }

    async fn set_times_at(
        &mut self,
        handle: Handle,
        flags: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        self.stat_of(&handle, flags, &path)
            .map(|stat| self.file_times.set(&stat, accessed, modified))
    }

    // A layer is synced as a whole when its call succeeds.

    async fn sync(&mut self, _: Handle) -> FsResult<()> {
        Ok(())
    }

    async fn sync_data(&mut self, _: Handle) -> FsResult<()> {
        Ok(())
    }

    async fn advise(&mut self, _: Handle, _: u64, _: u64, _: Advice) -> FsResult<()> {
        Ok(())
    }
}

fn wasi_hash(stat: Stat) -> MetadataHashValue {
    MetadataHashValue { lower: stat.identity, upper: 0 }
}
