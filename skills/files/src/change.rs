//! Writing and editing that leave a file's encoding and line endings as they were.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use bstr::ByteSlice;
use encoding_rs::{Encoding, UTF_8, UTF_16LE};

use crate::Fallible;

/// Enough of a file to show its byte order mark and how its lines end.
const SAMPLE_BYTES: u64 = 1 << 16;

pub fn write(path: &str, content: &str, exact: bool) -> Fallible<String> {
    let mut sample = Vec::new();
    if let (false, Ok(file)) = (exact, File::open(path)) {
        file.take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    }
    let form = Form::of(&sample);
    if form.encoding == UTF_8
        && !sample.is_empty()
        && !content.is_ascii()
        && !read_whole(path)?.is_utf8()
    {
        return Err("this file is not UTF-8. Use files_edit, or set `exact` to convert it".into());
    }
    if let Some(folder) = Path::new(path).parent() {
        fs::create_dir_all(folder)?;
    }
    let text = if form.mark.is_empty() { content } else { content.trim_start_matches('\u{feff}') };
    let ended = form.end_lines(text);
    let bytes = [form.mark, &form.encode(&ended)].concat();
    fs::write(path, &bytes)?;
    let kept = match bytes == content.as_bytes() {
        true => "",
        false => ", in the encoding and line endings that it had (set `exact` to change them)",
    };
    Ok(format!("Wrote {} bytes to {path}{kept}.", bytes.len()))
}

pub fn edit(path: &str, old: &str, new: &str, all: bool) -> Fallible<String> {
    if old.is_empty() {
        return Err("`old` is empty; use files_write to create a file".into());
    }
    let bytes = read_whole(path)?;
    let form = Form::of(&bytes);
    if form.encoding == UTF_8 && !(old.is_ascii() && new.is_ascii()) && !bytes.is_utf8() {
        return Err("this file is not UTF-8, so `old` and `new` must be ASCII".into());
    }

    // As the file mostly ends its lines, or else as given, for files that mix both ways.
    let ended = [form.end_lines(old), form.end_lines(new)];
    let given = [Cow::from(old), Cow::from(new)];
    let (found, [old, new]) = [&ended, &given]
        .into_iter()
        .map(|[old, new]| [form.encode(old), form.encode(new)])
        .map(|pair| (form.find(&bytes, &pair[0]), pair))
        .find(|(found, _)| !found.is_empty())
        .ok_or("`old` does not occur; read the file and copy the text exactly, spaces included")?;
    if found.len() > 1 && !all {
        let count = found.len();
        return Err(format!("`old` occurs {count} times; add text around it, or set `all`").into());
    }

    let mut out = BufWriter::new(File::create(path)?);
    let (mut copied, mut replaced) = (0, 0);
    for start in found {
        if start >= copied {
            out.write_all(&bytes[copied..start])?;
            out.write_all(&new)?;
            (copied, replaced) = (start + old.len(), replaced + 1);
        }
    }
    out.write_all(&bytes[copied..])?;
    out.into_inner().map_err(io::Error::from)?;
    let plural = if replaced == 1 { "" } else { "s" };
    Ok(format!("Replaced {replaced} occurrence{plural} in {path}."))
}

fn read_whole(path: &str) -> Fallible<Vec<u8>> {
    fs::read(path).map_err(|error| match error.kind() {
        io::ErrorKind::OutOfMemory => "it is too large to change".into(),
        _ => error.into(),
    })
}

/// How a file stores its text.
struct Form<'a> {
    encoding: &'static Encoding,
    mark: &'a [u8],
    crlf: bool,
}

impl<'a> Form<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        let (sample, ..) = encoding.decode(&bytes[..bytes.len().min(SAMPLE_BYTES as usize)]);
        let crlf = sample.matches("\r\n").count() * 2 > sample.matches('\n').count();
        Self { encoding, mark: &bytes[..mark], crlf }
    }

    fn end_lines<'t>(&self, text: &'t str) -> Cow<'t, str> {
        match self.crlf {
            true => text.replace("\r\n", "\n").replace('\n', "\r\n").into(),
            false => text.into(),
        }
    }

    /// `encoding_rs` decodes UTF-16 but does not encode it.
    fn encode<'t>(&self, text: &'t str) -> Cow<'t, [u8]> {
        if self.encoding == UTF_8 {
            return text.as_bytes().into();
        }
        let unit = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        text.encode_utf16().flat_map(unit).collect()
    }

    /// Where `needle` starts, overlaps included, since those make an edit ambiguous too.
    fn find(&self, bytes: &[u8], needle: &[u8]) -> Vec<usize> {
        let unit = if self.encoding == UTF_8 { 1 } else { 2 };
        let finder = bstr::Finder::new(needle);
        let next = |from: usize| Some(from + finder.find(&bytes[from..])?);
        let starts = std::iter::successors(next(0), |start| next(start + 1));
        starts.filter(|start| start % unit == 0).collect()
    }
}
