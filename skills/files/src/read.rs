//! Ranged reading, in memory that follows the range and not the file.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use bstr::ByteSlice;
use encoding_rs_io::DecodeReaderBytesBuilder;
use tackroom_sdk::{OUTPUT_BYTES, head};

use crate::Fallible;

const BUFFER_BYTES: usize = 1 << 16;
const NOT_UTF_8: &str =
    "[This file is not UTF-8. Each \u{fffd} stands for bytes that could not be read.]";
const LONGEST_CHARACTER: usize = 4;

pub fn lines(
    path: &str,
    first: usize,
    limit: usize,
    column: usize,
    numbered: bool,
) -> Fallible<String> {
    let file = File::open(path)?;
    if file.metadata()?.is_dir() {
        return Err("this is a folder; use files_list".into());
    }
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, decoded);
    for passed in 1..first {
        reader.skip_until(b'\n')?;
        if reader.fill_buf()?.is_empty() {
            return Err(format!("there is no line {first}: the file ends at line {passed}").into());
        }
    }

    let mut text = String::new();
    let mut note = "";
    let mut skip = column - 1;
    let mut number = first;
    while !reader.fill_buf()?.is_empty() {
        let enough = (skip as u64 + OUTPUT_BYTES as u64) * LONGEST_CHARACTER as u64;
        let mut bytes = Vec::new();
        reader.by_ref().take(enough).read_until(b'\n', &mut bytes)?;
        if bytes.contains(&0) {
            return Err("this is a binary file; inspect it with shell_run".into());
        }
        // A line that was not read whole may end in the middle of a character.
        if (bytes.len() as u64) < enough && !bytes.is_utf8() {
            note = NOT_UTF_8;
        }
        let line: String = bytes.chars().skip(skip).collect();
        if text.is_empty() && line.len() > OUTPUT_BYTES {
            let shown = head(&line, OUTPUT_BYTES);
            let next = skip + shown.chars().count() + 1;
            return Ok(format!("{shown}\n[Cut. Read on with offset {number}, column {next}.]"));
        }
        if number - first == limit || text.len() + line.len() > OUTPUT_BYTES {
            let last = number - 1;
            return Ok(format!(
                "{text}[Lines {first}-{last}. Read on with offset {number}.]{note}"
            ));
        }
        if numbered {
            text += &format!("{number}\t");
        }
        text += &line;
        (skip, number) = (0, number + 1);
    }
    Ok(text + note)
}
