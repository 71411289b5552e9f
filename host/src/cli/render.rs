//! Reports and questions, for people.

use std::path::Path;

use serde_json::Value;
use tackroom::{
    FactChange, FileChange, Measure, Outlook, Pending, Question, Report, Shortfall, Status, plain,
};

use super::terminal::{line, quoted};

const MOST_FILES: usize = 40;
pub const ESTIMATE: &str =
    "That is an estimate, at a high rate, as a model's price is not known. Give it under [prices].";

pub fn report(report: &Report) -> String {
    let id = &report.run.id;
    let mut parts = Vec::new();
    match report.run.status {
        Status::Done => {
            parts.push(format!("Run {id} is done."));
            parts.extend((!report.output.is_null()).then(|| quoted(&outline(&report.output))));
        }
        Status::Failed => parts.push(format!(
            "Run {id} failed.\n{}",
            quoted(report.error.as_deref().unwrap_or_default())
        )),
        Status::Running if report.run.interrupted => {
            parts.push(format!("Run {id} was interrupted."))
        }
        Status::Running => parts.push(format!("Run {id} is running.")),
        Status::Waiting => {
            parts.push(format!("Run {id} is waiting for you."));
            for pending @ Pending { item: number, .. } in &report.waiting {
                let item = if report.waiting.len() > 1 {
                    format!(" --item {number}")
                } else {
                    String::new()
                };
                parts.push(format!(
                    "\n{}\n{}",
                    question(pending),
                    how_to_answer(&pending.question, &format!("{id}{item}"))
                ));
            }
        }
    }
    if !report.review.is_empty() {
        parts.push(format!("\nMarked for review:\n{}", quoted(&report.review.join("\n"))));
    }
    for (applied, heading, command) in
        [(true, "Applied", "undo"), (false, "Staged, not applied", "apply")]
    {
        let files = report.changes.iter().filter(|it| it.applied == applied);
        let listed = changes(files, report.facts.iter().filter(|it| it.applied == applied));
        if !listed.is_empty() {
            parts.push(format!(
                "\n{heading} (tackroom diff {id}, tackroom {command} {id}):\n{listed}"
            ));
        }
    }
    if !report.notes.is_empty() {
        parts.push(format!(
            "\nKept with the run:\n{}",
            list(report.notes.iter().map(|it| path(it)))
        ));
    }
    if report.resumable {
        parts.push(format!("\nTo carry on from here: tackroom resume {id}"));
    }
    if let usage @ tackroom::Usage { input: 1.., .. } = report.usage {
        parts.push(format!(
            "\nTokens: {} in ({} from cache), {} out.",
            usage.input, usage.cache_read, usage.output
        ));
    }
    let caveat = if report.usd_is_estimate { format!(" {ESTIMATE}") } else { String::new() };
    parts.extend(report.usd.map(|usd| format!("Cost: ${usd}.{caveat}")));
    parts.join("\n")
}

/// Nothing here is cut short, since an approval covers all of it.
pub fn question(pending: &Pending) -> String {
    match &pending.question {
        Question::Approval { step, artifact, problem: None, concern, outlook } => {
            let concern = concern.as_ref().map(|it| format!("\nYou are asked because {it}."));
            let outlook = outlook.as_ref().map_or_default(self::outlook);
            format!(
                "Approve this {step}?\n{}{outlook}{}",
                quoted(&outline(artifact)),
                concern.unwrap_or_default()
            )
        }
        Question::Budget(Shortfall { raise_to, .. }) => format!(
            "The work is kept, but {}. Raise that to {raise_to} for this run?",
            line(&pending.question.topic(), 300)
        ),
        Question::Approval { step, artifact, problem: Some(problem), .. } => {
            format!(
                "{}\nThe edited {step} above cannot be used yet:\n{}",
                quoted(&outline(artifact)),
                quoted(problem)
            )
        }
        Question::Question { question } => {
            format!("{} asks:\n{}", line(&pending.stream, 200), quoted(question))
        }
        Question::Call { tool, arguments, reason, .. } => {
            format!(
                "Allow this call to {tool}?\n{}\nYou are asked because:\n{}",
                quoted(&format!("{arguments:#}")),
                quoted(reason)
            )
        }
        Question::Unknown { tool, arguments, .. } => format!(
            "This call to {tool} was cut off, and may or may not have taken effect. Make it again?\n{}",
            quoted(&format!("{arguments:#}"))
        ),
        Question::Apply { files, diff } => {
            let files = files.iter().map(|(file, why)| format!("{}: {why}", path(file)));
            let diff =
                if diff.is_empty() { String::new() } else { format!("\n\n{}", quoted(diff)) };
            format!(
                "Apply the changes? These need your approval:\n{}{diff}",
                quoted(&files.collect::<Vec<_>>().join("\n"))
            )
        }
        Question::Conflict { files } => format!(
            "There is a conflict, as you have changed these since the run did:\n{}\nPut them back and approve, or take the other files with `tackroom apply RUN PATH...`.",
            list(files.iter().map(|it| path(it)))
        ),
    }
}

fn outlook(Outlook { tools, high_risk, likely_tokens, likely_usd }: &Outlook) -> String {
    let risks = if high_risk.is_empty() {
        " none".into()
    } else {
        format!("\n{}", list(high_risk.iter().map(|it| line(it, 1000))))
    };
    let money = likely_usd.map_or_default(|usd| format!(", ${usd:.2}"));
    let tokens = indicatif::HumanCount(*likely_tokens);
    format!(
        "\nTools: {}\nHigh-risk actions:{risks}\nLikely cost: about {tokens} tokens{money}",
        tools.join(", ")
    )
}

fn how_to_answer(question: &Question, run: &str) -> String {
    match question {
        Question::Question { .. } => format!("  tackroom answer {run} TEXT"),
        Question::Budget(Shortfall {
            scope,
            measure: measure @ (Measure::Tokens | Measure::Usd),
            ..
        }) if scope == "run" => {
            let flag = if *measure == Measure::Usd { "--max-cost USD" } else { "--max-tokens N" };
            let id = run.split(' ').next().unwrap_or(run);
            format!("  tackroom approve {run}\n  tackroom resume {id} {flag}")
        }
        _ => format!("  tackroom approve {run}\n  tackroom reject {run} --reason TEXT"),
    }
}

/// Every fact is shown whole, since later runs will read it.
pub fn changes<'a>(
    files: impl IntoIterator<Item = &'a FileChange>,
    facts: impl IntoIterator<Item = &'a FactChange>,
) -> String {
    let file = |it: &FileChange| {
        let note = it.note.as_ref().map_or_default(|note| format!(" ({note})"));
        format!("{:<7} {}{note}", it.change, path(&it.path))
    };
    // A long list is cut short, so the files with a note come first.
    let (noted, others): (Vec<_>, Vec<_>) = files.into_iter().partition(|it| it.note.is_some());
    let files = Some(list(noted.into_iter().chain(others).map(file))).filter(|it| !it.is_empty());
    let facts = facts.into_iter().map(|it| {
        let held = if it.fact.held { ", held for your review" } else { "" };
        format!("  a fact for later runs{held}:\n{}", quoted(&it.fact.text))
    });
    files.into_iter().chain(facts).collect::<Vec<_>>().join("\n")
}

fn list(items: impl Iterator<Item = String>) -> String {
    let mut lines: Vec<_> = items.map(|item| format!("  {item}")).collect();
    if lines.len() > MOST_FILES {
        let more = lines.split_off(MOST_FILES).len();
        lines.push(format!("  and {more} more"));
    }
    lines.join("\n")
}

fn path(path: &Path) -> String {
    super::terminal::safe(&path.to_string_lossy()).replace('\n', "\\n")
}

/// JSON as an indented outline, without what is empty.
pub fn outline(value: &Value) -> String {
    let indent = |text: String| text.replace('\n', "\n  ");
    let is_empty = |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
    let lines: Vec<String> = match value {
        Value::Array(items) => {
            items.iter().map(|item| format!("- {}", indent(outline(item)))).collect()
        }
        Value::Object(entries) => {
            let mut entries: Vec<_> =
                entries.iter().filter(|(_, value)| !is_empty(value)).collect();
            entries.sort_by_key(|(key, _)| (*key != "id", *key != "summary", *key != "goal"));
            let entry = |(key, value): (&String, &Value)| {
                let gap = if value.is_array() || value.is_object() { "\n  " } else { " " };
                format!("{}:{gap}{}", key.replace('_', " "), indent(outline(value)))
            };
            entries.into_iter().map(entry).collect()
        }
        scalar => return plain(scalar).trim_end().into(),
    };
    lines.join("\n")
}
