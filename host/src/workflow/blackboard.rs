//! The blackboard, which is also the task board: values by key, with compare-and-set.

use std::sync::Arc;

use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::definition::Workflow;

use crate::effects::{Entries, Entry, HostTool, Invocation, Toolbox, parameters};
use crate::gates::ToolKind;
use crate::validation::Schema;

/// Starts the keys of the log that are no part of the board.
const HOSTS: char = '@';
const VALUE_BYTES: usize = 1 << 20;
const LISTED_KEYS: usize = 500;
pub const TOOLS: [&str; 4] = ["board_keys", "board_read", "board_write", "board_claim"];

/// None, unless the file declares a board. They reach only the keys that it declares.
pub fn toolbox(file: &Workflow) -> Toolbox {
    if file.board.is_empty() {
        return Toolbox::new();
    }
    let declared = |(pattern, schema): (&String, &String)| {
        Some((pattern.clone(), Schema::new(file.schemas.get(schema)?.clone())))
    };
    let board = Arc::new(Board(file.board.iter().filter_map(declared).collect()));
    let shapes: Vec<_> = board.0.iter().map(|(key, it)| format!("{key}: {}", it.json)).collect();
    let key = json!({ "type": "string", "minLength": 1, "maxLength": 200 });
    let prefix =
        json!({ "type": ["string", "null"], "description": "Only keys that start with this." });
    let version =
        |about: &str| json!({ "type": ["integer", "null"], "minimum": 0, "description": about });
    let tool = |about: &str, schema, act: fn(&Board, &Invocation) -> Reply| {
        let board = board.clone();
        HostTool::new(ToolKind::Team, about, parameters(schema), move |call| act(&board, call))
    };
    let writing = format!(
        "Writes a key on the shared board, unless someone has written it since you read it. The keys, with the schemas of their values:\n{}",
        shapes.join("\n")
    );
    let tools = [
        tool(
            "Lists the keys on the shared board, with their versions and authors.",
            json!({ "prefix": prefix }),
            Board::keys,
        ),
        tool(
            "Reads one key of the shared board.",
            json!({ "key": key, "version": version("An earlier one. Leave out for the latest.") }),
            Board::read,
        ),
        tool(
            &writing,
            json!({ "key": key, "value": {}, "version": version("The version that you read. Leave out for a new key.") }),
            Board::write,
        ),
        tool(
            "Takes the first item on the board that nobody has claimed, and whose `skill` is one of these. Gives null if there is none.",
            json!({ "prefix": prefix, "skills": { "type": "array", "items": { "type": "string" } } }),
            Board::claim,
        ),
    ];
    TOOLS.map(String::from).into_iter().zip(tools).collect()
}

/// The latest value of each key.
pub fn latest(entries: &Entries) -> Value {
    let keys = entries.latest().filter(|it| !it.key.starts_with(HOSTS));
    keys.map(|it| (it.key.clone(), it.value.clone())).collect()
}

type Reply = anyhow::Result<Result<Value, String>>;

struct Board(Vec<(String, Schema)>);

impl Board {
    fn schema(&self, key: &str) -> Result<&Schema, String> {
        let found = self
            .0
            .iter()
            .find(|(it, _)| !key.starts_with(HOSTS) && WildMatch::new(it).matches(key));
        found.map(|(_, schema)| schema).ok_or_else(|| {
            let patterns: Vec<_> = self.0.iter().map(|(pattern, _)| pattern.as_str()).collect();
            format!("The board has no place for `{key}`. Its keys are: {}", patterns.join(", "))
        })
    }

    fn under<'e>(
        &self,
        entries: &'e Entries,
        call: &Invocation,
    ) -> impl Iterator<Item = &'e Entry> {
        let prefix = call.text("prefix").to_owned();
        entries
            .latest()
            .filter(move |it| it.key.starts_with(&prefix) && self.schema(&it.key).is_ok())
    }

    fn keys(&self, call: &Invocation) -> Reply {
        let describe = |it: &Entry| json!({ "key": it.key, "version": it.version, "by": it.by });
        let entries = call.log().entries();
        let keys: Vec<_> = self.under(&entries, call).map(describe).collect();
        Ok(match keys.len() {
            ..=LISTED_KEYS => Ok(keys.into()),
            count => Err(format!("There are {count} such keys. Give a longer prefix.")),
        })
    }

    fn read(&self, call: &Invocation) -> Reply {
        let (key, entries) = (call.text("key"), call.log().entries());
        let found = match call.arguments["version"].as_u64() {
            Some(version @ 1..) => entries.of(key).get(version as usize - 1),
            _ => entries.of(key).last(),
        };
        let found = found.ok_or_else(|| format!("Nothing like that has been written to `{key}`."));
        Ok(self.schema(key).and(found).map(|entry| json!(entry)))
    }

    fn write(&self, call: &Invocation) -> Reply {
        let (key, value) = (call.text("key"), &call.arguments["value"]);
        let posted = call.log().post(call, 0, |entries| {
            self.schema(key)?
                .check(value)
                .map_err(|why| format!("The value does not fit `{key}`: {why}"))?;
            if crate::text::json_size(value) > VALUE_BYTES {
                return Err("A value may be at most 1 MiB.".into());
            }
            match entries.of(key).len() as u64 {
                now if now == call.arguments["version"].as_u64().unwrap_or(0) => {
                    Ok((key.into(), value.clone()))
                }
                now => Err(format!(
                    "`{key}` is at version {now}. Read it, and write with that version."
                )),
            }
        })?;
        Ok(posted.map(|entry| json!({ "key": entry.key, "version": entry.version })))
    }

    fn claim(&self, call: &Invocation) -> Reply {
        let skills = call.arguments["skills"].as_array().map_or_default(Vec::as_slice);
        let posted = call.log().post(call, 0, |entries| {
            // Every version is looked at, so that writing over a claim does not free the item.
            let is_free = |key| entries.of(key).iter().all(|it| it.value["claimed_by"].is_null());
            let open = self
                .under(entries, call)
                .find(|it| skills.contains(&it.value["skill"]) && is_free(&it.key));
            let Entry { key, mut value, .. } = open.ok_or_else(String::new)?.clone();
            value["claimed_by"] = call.author().into();
            Ok((key, value))
        })?;
        Ok(Ok(json!(posted.ok())))
    }
}
