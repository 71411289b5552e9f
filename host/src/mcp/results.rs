//! Tools and their results, in MCP's terms.

use rmcp::model::{CallToolResult, ContentBlock, Tool, ToolAnnotations};
use serde_json::{Map, Value, json};
use tackroom::{CallReport, Question, Report, Status, Tier, ToolInfo, plain};

/// Structured results must be objects, so every one is wrapped in the same way.
const RESULT: &str = "result";

pub fn tool(ToolInfo { name, description, parameters, results, tier, hosts }: ToolInfo) -> Tool {
    let sends = hosts.iter().any(|rule| !rule.only_reads());
    let hints = ToolAnnotations::new()
        .read_only(tier == Tier::Read && !sends)
        .destructive(tier == Tier::High || sends)
        .open_world(!hosts.is_empty());
    let mut tool = Tool::new(name, description, object(parameters)).with_annotations(hints);
    tool.output_schema = results.map(|it| {
        object(json!({ "type": "object", "properties": { RESULT: it }, "required": [RESULT] }))
            .into()
    });
    tool
}

pub fn of_call(report: &CallReport) -> CallToolResult {
    let (outcome, run) = (report.outcome(), report.run.as_ref());
    let succeeded =
        outcome.is_some_and(|it| it.ok) && run.is_none_or(|it| it.run.status == Status::Done);
    let returned = outcome.map(|it| plain(&it.value).into_owned());
    let notes = outcome.into_iter().flat_map(|it| it.notes.clone());
    let content = returned
        .into_iter()
        .chain(notes)
        .chain(run.and_then(about))
        .map(ContentBlock::text)
        .collect();

    let mut result =
        if succeeded { CallToolResult::success(content) } else { CallToolResult::error(content) };
    result.structured_content =
        outcome.filter(|_| succeeded && report.is_structured).map(|it| json!({ RESULT: it.value }));
    result.meta =
        run.and_then(|it| serde_json::from_value(json!({ "tackroom/run": it.run.id })).ok());
    result
}

fn about(report: &Report) -> Option<String> {
    let id = &report.run.id;
    let count = report.changes.len();
    let note =
        |it: &tackroom::FileChange| Some(format!(" {}: {}.", it.path.display(), it.note.as_ref()?));
    let notes: String = report.changes.iter().filter_map(note).collect();
    Some(match (report.run.status, report.waiting.first().map(|it| &it.question)) {
        (Status::Done, _) if count == 0 => return None,
        (Status::Done, _) => format!(
            "Changed {count} path(s). The user can run `tackroom diff {id}` or `tackroom undo {id}`.{notes}"
        ),
        (_, Some(Question::Conflict { .. })) if report.changes.iter().all(|it| !it.applied) => {
            "Nothing was changed, as the files changed during the call. Try again.".into()
        }
        (_, Some(Question::Conflict { files })) => {
            format!("These were left as they were, since they changed during the call: {files:?}.")
        }
        (_, Some(_)) => format!(
            "This has not happened: it waits for the user, who can run `tackroom show {id}` and `tackroom approve {id}`."
        ),
        (_, None) => report.error.clone()?,
    })
}

pub fn object(schema: Value) -> Map<String, Value> {
    if let Value::Object(keywords) = schema { keywords } else { Map::new() }
}
