//! Listing and searching, under the workspace's ignore rules.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use bstr::ByteSlice;
use globset::GlobBuilder;
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::{DirEntry, WalkBuilder};
use tackroom_sdk::head;

use crate::Fallible;
use crate::page::Page;

const LINE_BYTES: usize = 400;
const START_BYTES: usize = 64 << 10;

pub fn list(path: &str, glob: Option<&str>, depth: Option<u32>, offset: u32) -> Fallible<String> {
    let mut page = Page::starting_at(offset);
    for entry in walk(path, glob, depth)? {
        let name = shown(entry.path());
        match entry.file_type() {
            Some(kind) if kind.is_dir() && entry.depth() == 0 => {}
            Some(kind) if kind.is_dir() => page.offer(|| format!("{name}/")),
            Some(kind) if kind.is_symlink() => page.offer(|| format!("{name} (link)")),
            _ => page.offer(|| {
                format!("{name} ({} bytes)", entry.metadata().map_or(0, |file| file.len()))
            }),
        }
        if page.is_full() {
            break;
        }
    }
    Ok(page.finish("No files."))
}

pub fn search(
    pattern: &str,
    path: &str,
    glob: Option<&str>,
    context: usize,
    offset: u32,
) -> Fallible<String> {
    let matcher = RegexMatcherBuilder::new().multi_line(true).crlf(true).build(pattern)?;
    let mut searcher = SearcherBuilder::new()
        .line_terminator(grep_matcher::LineTerminator::crlf())
        .binary_detection(BinaryDetection::quit(0))
        .before_context(context)
        .after_context(context)
        .build();
    let (mut page, mut start) = (Page::starting_at(offset), Vec::with_capacity(START_BYTES));
    for entry in walk(path, glob, None)? {
        if entry.file_type().is_some_and(|kind| kind.is_file()) {
            let name = shown(entry.path());
            let hits = Hits { name: &name, page: &mut page };
            let file = open(entry.path(), &mut start);
            if let Err(error) = file.and_then(|it| searcher.search_reader(&matcher, it, hits)) {
                page.offer(|| format!("[{name} was not searched: {error}]"));
            }
        }
        if page.is_full() {
            break;
        }
    }
    Ok(page.finish("No matches."))
}

/// Reads ahead into `start`. Left to itself, the searcher calls the host twice as often for a small file.
fn open<'a>(path: &Path, start: &'a mut Vec<u8>) -> io::Result<impl Read + use<'a>> {
    let file = fs::File::open(path)?;
    start.clear();
    let is_whole = (&file).take(START_BYTES as u64).read_to_end(start)? < START_BYTES;
    Ok(start.as_slice().chain(file.take(if is_whole { 0 } else { u64::MAX })))
}

/// Sorted, so that an offset means the same thing in the next call.
fn walk(
    path: &str,
    glob: Option<&str>,
    depth: Option<u32>,
) -> Fallible<impl Iterator<Item = DirEntry> + use<>> {
    // The walk below skips what it cannot read, which must not hide a wrong starting point.
    if fs::metadata(path)?.is_dir() {
        fs::read_dir(path)?;
    }
    let wanted = glob.filter(|glob| !glob.is_empty()).map(|glob| {
        let anywhere = format!("**/{}", glob.trim_start_matches("./"));
        GlobBuilder::new(&anywhere).literal_separator(true).build()
    });
    let wanted = wanted.transpose()?.map(|glob| glob.compile_matcher());
    let entries = WalkBuilder::new(std::path::absolute(path)?)
        .hidden(false)
        .require_git(false)
        .git_global(false)
        .git_exclude(false)
        .max_depth(depth.map(|depth| depth as usize))
        .sort_by_file_name(Ord::cmp)
        .build();
    Ok(entries
        .flatten()
        .filter(move |entry| wanted.as_ref().is_none_or(|glob| glob.is_match(entry.path()))))
}

fn shown(path: &Path) -> String {
    path.trim_prefix("/workspace").display().to_string()
}

struct Hits<'a> {
    name: &'a str,
    page: &'a mut Page,
}

impl Hits<'_> {
    fn add(&mut self, mark: char, number: Option<u64>, bytes: &[u8]) -> io::Result<bool> {
        self.page.offer(|| {
            let text = bytes.trim_end_with(|c| c == '\n' || c == '\r').to_str_lossy();
            let cut = if text.len() > LINE_BYTES { " [cut; see files_read]" } else { "" };
            let (number, text) = (number.unwrap_or(0), head(&text, LINE_BYTES));
            format!("{}{mark}{number}{mark}{text}{cut}", self.name)
        });
        Ok(!self.page.is_full())
    }
}

impl Sink for Hits<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        self.add(':', line.line_number(), line.bytes())
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.add('-', line.line_number(), line.bytes())
    }
}
