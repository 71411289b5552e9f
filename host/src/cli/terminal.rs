//! Printing. Text from skills and models passes through [`safe`], [`line`] or [`quoted`] first.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use serde::Serialize;
use tackroom::is_invisible;

use super::Exit;

#[derive(Clone, Copy)]
pub struct Terminal {
    pub json: bool,
    /// A person is there to answer.
    pub interactive: bool,
}

impl Terminal {
    pub fn new(json: bool) -> Self {
        Self { json, interactive: !json && io::stdin().is_terminal() && io::stderr().is_terminal() }
    }

    /// The command's result on stdout: `value` under `--json`, and otherwise `text`.
    pub fn result(self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<Exit> {
        let text = if self.json { json(value)? } else { text() };
        let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        write!(io::stdout().lock(), "{text}{end}")?;
        Ok(Exit::Done)
    }

    /// Anything that is not the result, on stderr.
    pub fn say(self, text: &str) {
        _ = writeln!(io::stderr().lock(), "{text}");
    }
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(safe_json(&serde_json::to_string_pretty(value)?))
}

pub fn json_line(value: &impl Serialize) -> Result<String> {
    Ok(safe_json(&serde_json::to_string(value)?))
}

/// JSON escapes only some control characters by itself.
fn safe_json(json: &str) -> String {
    let escape =
        |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    replace_dangerous(json, escape)
}

/// `text`, with anything that a terminal would obey, or would not show, spelt out.
pub fn safe(text: &str) -> String {
    replace_dangerous(text, |c| c.escape_default().collect())
}

fn replace_dangerous(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut out = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        // The joiners are part of ordinary writing in several scripts, and of emoji.
        let ordinary =
            matches!(c, '\n' | '\t' | '\u{200c}' | '\u{200d}') || text[at..].starts_with("\r\n");
        match !ordinary && (c.is_control() || is_invisible(c)) {
            true => out += &spell(c),
            false => out.push(c),
        }
    }
    out
}

/// `text` on one line of at most about `bytes`.
pub fn line(text: &str, bytes: usize) -> String {
    let start = &text[..text.floor_char_boundary(bytes)];
    let joined = start.split_whitespace().collect::<Vec<_>>().join(" ");
    safe(&joined) + if start.len() < text.len() { "…" } else { "" }
}

/// `text` behind a margin that it cannot leave, so that it never passes for Tackroom's own words.
/// It is wrapped here, since a terminal's own wrapping would start a line with no margin.
pub fn quoted(text: &str) -> String {
    let width = console::Term::stderr()
        .size_checked()
        .map_or(usize::MAX, |(_, columns)| usize::from(columns).max(24) - 1);
    let options = textwrap::Options::new(width).initial_indent("  │ ").subsequent_indent("  │ ");
    let text = safe(text.trim_end()).replace("\r\n", "\n").replace('\t', "    ");
    textwrap::fill(&text, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
}

/// Rows in aligned columns, each cell on one line.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: Vec<Vec<_>> =
        rows.into_iter().map(|row| row.iter().map(|it| line(it, 200)).collect()).collect();
    let width = |column| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|it: &String| console::measure_text_width(it))
            .max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let pad = |(cell, width): (&String, &usize)| {
        console::pad_str(cell, width + 2, console::Alignment::Left, None).into_owned()
    };
    rows.iter()
        .map(|row| {
            row.iter().zip(&widths).map(pad).collect::<String>().trim_end().to_owned() + "\n"
        })
        .collect()
}

/// The fields `columns` of some JSON objects, as a table with a heading.
pub fn records(columns: &[&str], rows: &[serde_json::Value]) -> String {
    let row =
        |row: &serde_json::Value| {
            columns
                .iter()
                .map(|key| {
                    if row[key].is_null() {
                        String::new()
                    } else {
                        tackroom::plain(&row[key]).into()
                    }
                })
                .collect()
        };
    table(
        [columns.iter().map(|it| it.replace('_', " ")).collect()]
            .into_iter()
            .chain(rows.iter().map(row)),
    )
}
