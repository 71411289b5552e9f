//! The rows of a CSV or JSON Lines file.

use std::path::Path;

use anyhow::Result;
use csv::StringRecord;
use serde_json::{Map, Value};

use crate::error::{suggest, usage};
use crate::text::read_document;

const END: &str = "\0end";

pub struct Row {
    pub line: u64,
    pub input: Result<Value, String>,
}

/// `schema` is that of the workflow's input. It says which cells are not text.
pub fn read(file: &Path, schema: &Value) -> Result<Vec<Row>> {
    let text = read_document(file)?.replace("\r\n", "\n").replace('\r', "\n");
    let extension = file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let rows = match &*extension {
        "csv" | "tsv" => from_csv(&text, schema),
        "jsonl" | "ndjson" | "json" => from_json_lines(&text),
        _ => Err("name it .csv, .tsv or .jsonl, to say what it holds".into()),
    };
    let rows =
        rows.and_then(|rows| if rows.is_empty() { Err("it has no rows".into()) } else { Ok(rows) });
    rows.map_err(|why| usage!("{}: {why}", file.display()))
}

fn from_json_lines(text: &str) -> Result<Vec<Row>, String> {
    if text.trim_start().starts_with('[') || text.lines().next().is_some_and(|it| it.trim() == "{")
    {
        return Err(
            "it must have one JSON object on each line. `jq -c '.[]'` turns a list into that"
                .into(),
        );
    }
    let row = |(line, text): (u64, &str)| {
        let input = serde_json::from_str::<Map<_, _>>(text).map(Value::from);
        Row { line, input: input.map_err(|error| format!("the row is not a JSON object: {error}")) }
    };
    Ok((1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty()).map(row).collect())
}

fn from_csv(text: &str, schema: &Value) -> Result<Vec<Row>, String> {
    // A quote that is never closed would take in this last row, and all before it.
    let text = &format!("{text}\n{END}");
    let read = |separator| {
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
        let records = reader.from_reader(text.as_bytes()).into_records().flatten();
        records.filter(|record| record.iter().any(|cell| !cell.is_empty()))
    };
    // Spreadsheets use whichever their locale prefers.
    let separator = b"\t;,".iter().max_by_key(|it| read(**it).next().map(|header| header.len()));
    let mut records: Vec<_> = read(*separator.expect("there are three")).collect();
    if let Some(last) = records.pop().filter(|last| &last[0] != END) {
        return Err(format!(
            "a quote on line {} is never closed",
            last.position().expect("it was read").line()
        ));
    }
    let width = |it: &StringRecord| it.iter().rev().skip_while(|cell| cell.is_empty()).count();
    let is_wider = |it: &&StringRecord| width(it) > width(&records[0]);
    if records.iter().filter(is_wider).count() * 2 >= records.len().max(3) {
        return Err("most rows are wider than the first, which must name the columns, with no title above it".into());
    }
    let mut records = records.into_iter();
    let names = header(&records.next().ok_or("it has no rows")?, schema)?;
    let row = |record: StringRecord| {
        let start = record.position().expect("it was read");
        // The reader counts from before any blank lines.
        let blank = text[start.byte() as usize..].bytes().take_while(|it| *it == b'\n').count();
        Row { line: start.line() + blank as u64, input: fields(&names, &record, schema) }
    };
    Ok(records.map(row).collect())
}

/// The columns' names, spelt as the schema spells them.
fn header(record: &StringRecord, schema: &Value) -> Result<Vec<String>, String> {
    let known =
        || schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    let is_same =
        |a: &str, b: &str| heck::AsSnakeCase(a).to_string() == heck::AsSnakeCase(b).to_string();
    let spelt = |name| {
        known().find(|it| *it == name).or(known().find(|it| is_same(it, name))).unwrap_or(name)
    };
    let names: Vec<String> = record.iter().map(|name| spelt(name).into()).collect();
    if let Some(twice) =
        names.iter().enumerate().find(|(at, it)| !it.is_empty() && names[..*at].contains(it))
    {
        return Err(format!("two columns are called `{}`", twice.1));
    }
    if known().next().is_some() && !known().any(|name| names.iter().any(|it| it == name)) {
        let (wanted, nearest) =
            (known().collect::<Vec<_>>().join(", "), suggest(&record[0], known()));
        return Err(format!(
            "its first row must name the columns ({wanted}), with no title above it.{nearest}"
        ));
    }
    Ok(names)
}

fn fields(names: &[String], record: &StringRecord, schema: &Value) -> Result<Value, String> {
    let mut fields = Map::new();
    if names.iter().skip(record.len()).any(|name| !name.is_empty()) {
        return Err(format!(
            "the row has {} cells, and the first row has {}",
            record.len(),
            names.len()
        ));
    }
    for (index, cell) in record.iter().enumerate() {
        let name = names.get(index).map_or("", String::as_str);
        let kind = &schema["properties"][name]["type"];
        let is_text = kind.is_null()
            || kind == "string"
            || kind.as_array().is_some_and(|it| it.contains(&"string".into()));
        let value = match (name, cell) {
            (_, "") if name.is_empty() || !is_text => continue,
            ("", _) => {
                return Err(format!(
                    "cell {} is in a column with no name. The first row must name them all, and a cell that holds the separator needs quotes",
                    index + 1
                ));
            }
            _ if is_text => cell.into(),
            _ if kind == "boolean" => cell.to_lowercase().parse().unwrap_or_else(|_| cell.into()),
            _ => cell.parse().map_err(|_| {
                format!("`{name}` must be {kind}, written as in JSON, and is `{cell}`")
            })?,
        };
        fields.insert(name.into(), value);
    }
    Ok(fields.into())
}
