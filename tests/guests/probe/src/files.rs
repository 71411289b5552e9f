//! File operations, straight through WASI so that no library tidies a path first.

use std::io::{Read, Write};

use wasip2::clocks::wall_clock::Datetime;
use wasip2::filesystem::preopens::get_directories;
use wasip2::filesystem::types::{
    Descriptor, DescriptorFlags, DescriptorType, NewTimestamp, OpenFlags, PathFlags,
};

use crate::Step;

const FOLLOW: PathFlags = PathFlags::SYMLINK_FOLLOW;

/// `MOUNT:PATH`, or a path in the workspace.
fn locate(place: &str) -> Result<(Descriptor, &str), String> {
    let (mount, path) = place.split_once(':').unwrap_or(("/workspace", place));
    let found = get_directories().into_iter().find(|(_, name)| name == mount);
    Ok((found.ok_or("no such mount")?.0, path))
}

pub fn perform(step: &[&str]) -> Step {
    let [verb, place, ref rest @ ..] = *step else { return Err("unknown step".into()) };
    let (root, path) = locate(place)?;
    let read = || root.open_at(FOLLOW, path, OpenFlags::empty(), DescriptorFlags::READ);
    let write = |how| root.open_at(FOLLOW, path, how, DescriptorFlags::WRITE);
    let mut text = String::new();
    match (verb, rest) {
        ("read", []) => drop(read()?.read_via_stream(0)?.read_to_string(&mut text)?),
        ("write", [content]) => (write(OpenFlags::CREATE | OpenFlags::TRUNCATE)?)
            .write_via_stream(0)?
            .write_all(content.as_bytes())?,
        ("create", []) => drop(write(OpenFlags::CREATE | OpenFlags::EXCLUSIVE)?),
        ("append", [content]) => {
            write(OpenFlags::CREATE)?.append_via_stream()?.write_all(content.as_bytes())?
        }
        ("write-at", [offset, content]) => {
            write(OpenFlags::CREATE)?.write(content.as_bytes(), offset.parse()?)?;
        }
        ("resize", [size]) => write(OpenFlags::empty())?.set_size(size.parse()?)?,
        ("truncate-as-reader", []) => {
            root.open_at(FOLLOW, path, OpenFlags::TRUNCATE, DescriptorFlags::READ)?;
        }
        ("write-as-reader", []) => drop(read()?.write(b"damage", 0)?),
        ("read-as-writer", []) => drop(write(OpenFlags::empty())?.read(1, 0)?),
        ("read-from", [inner]) => {
            read()?.open_at(FOLLOW, inner, OpenFlags::empty(), DescriptorFlags::READ)?;
        }
        ("flags-as-writer", []) => {
            let flags = DescriptorFlags::WRITE | DescriptorFlags::FILE_INTEGRITY_SYNC;
            let file = root.open_at(FOLLOW, path, OpenFlags::empty(), flags)?;
            text = (file.get_flags()? == flags).to_string();
        }
        ("set-time", [seconds]) => {
            let time = Datetime { seconds: seconds.parse()?, nanoseconds: 0 };
            let (accessed, modified) = (NewTimestamp::NoChange, NewTimestamp::Timestamp(time));
            root.set_times_at(PathFlags::empty(), path, accessed, modified)?
        }
        ("time", []) => {
            let time = root.stat_at(PathFlags::empty(), path)?.data_modification_timestamp;
            text = time.ok_or("it has none")?.seconds.to_string();
        }
        ("resize-as-reader", []) => read()?.set_size(0)?,
        ("mkdir", []) => root.create_directory_at(path)?,
        ("rmdir", []) => root.remove_directory_at(path)?,
        ("unlink", []) => root.unlink_file_at(path)?,
        ("symlink", [target]) => root.symlink_at(target, path)?,
        ("readlink", []) => text = root.readlink_at(path)?,
        ("rename", [to]) => {
            let (folder, to) = locate(to)?;
            root.rename_at(path, &folder, to)?
        }
        ("link", [to]) => {
            let (folder, to) = locate(to)?;
            root.link_at(PathFlags::empty(), path, &folder, to)?
        }
        ("stat", []) => {
            let stat = root.stat_at(FOLLOW, path)?;
            text = match stat.type_ {
                DescriptorType::Directory => "folder".into(),
                _ => stat.size.to_string(),
            }
        }
        ("list", []) => {
            let entries = read()?.read_directory()?;
            let mut names = Vec::new();
            while let Some(entry) = entries.read_directory_entry()? {
                names.push(entry.name);
            }
            names.sort();
            text = names.join(" ");
        }
        _ => return Err("unknown step".into()),
    }
    Ok(text)
}
