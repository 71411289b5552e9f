//! Text that came from users, models and skills.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use encoding_rs::UTF_8;

use crate::error::usage;

const DOC_BYTES: usize = 4000;
const DOCUMENT_MIB: u64 = 16;

/// Reads a file that a person wrote, in UTF-8 or whatever its byte order mark says.
pub fn read_document(path: &Path) -> Result<String> {
    let failed = |why: &dyn std::fmt::Display| usage!("cannot read {}: {why}", path.display());
    if !path.metadata().map_err(|error| failed(&error))?.is_file() {
        return Err(failed(&"it is not a file"));
    }
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).map_err(|error| failed(&error))?;
    file.take((DOCUMENT_MIB << 20) + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > DOCUMENT_MIB << 20 {
        return Err(failed(&format!("it is larger than {DOCUMENT_MIB} MiB")));
    }
    match UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(failed(&"it is not UTF-8. Save it as UTF-8")),
    }
}

/// Characters that take no room, or reorder their neighbours, and so can hide text from a reader.
pub fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e0000}'..='\u{e01ef}')
}

/// `text` without what a reader cannot see. A joiner stays where it is part of the spelling, as in
/// Persian and in emoji: alone, between two characters that are not ASCII.
pub fn without_invisible(text: &str) -> String {
    let is_joinable = |c: Option<char>| c.is_some_and(|c| !c.is_ascii() && !is_invisible(c));
    let is_seen = |&(at, c): &(usize, char)| match c {
        '\u{200c}' | '\u{200d}' => {
            is_joinable(text[..at].chars().next_back()) && is_joinable(text[at..].chars().nth(1))
        }
        _ => !is_invisible(c),
    };
    text.char_indices().filter(is_seen).map(|(_, c)| c).collect()
}

/// `text`, cut to about `bytes` with a note of how much is missing.
pub fn excerpt(text: &str, bytes: usize) -> Cow<'_, str> {
    match text.floor_char_boundary(bytes) {
        end if end == text.len() => text.into(),
        end => format!("{}… [{} more bytes]", &text[..end], text.len() - end).into(),
    }
}

/// A string as itself, and any other value as JSON.
pub fn plain(value: &serde_json::Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}

/// `word` as one argument of a shell command that a person may paste.
pub fn shell_word(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', "")).expect("only NUL cannot be quoted").into_owned()
}

/// About how many bytes `value` takes as JSON, without writing it out.
pub fn json_size(value: &serde_json::Value) -> usize {
    use serde_json::Value;
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => items.iter().map(|item| json_size(item) + 1).sum::<usize>() + 2,
        Value::Object(map) => {
            map.iter().map(|(key, it)| key.len() + json_size(it) + 4).sum::<usize>() + 2
        }
        _ => 4,
    }
}

/// A document as a model gets it: with LF, and without what its reviewer could not have seen.
pub fn as_read(text: &str) -> String {
    without_invisible(&text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// What a model reads must be what the user was shown.
pub fn visible(text: &str) -> String {
    let is_control = |c: char| c.is_control() && c != '\n' && c != '\t';
    excerpt(without_invisible(&text.replace(is_control, "")).trim(), DOC_BYTES).into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_do_not_shelter_a_joiner() {
        assert_eq!(super::visible("a\u{80}\u{200d}\u{80}\u{200c}\u{80}b"), "ab");
    }
}
