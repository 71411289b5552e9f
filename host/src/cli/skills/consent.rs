//! What a person is shown before a skill is installed.

use tackroom::{Function, Grant, Proposal, Skill, shell_word};

use crate::cli::terminal::{line, quoted};

pub fn proposal(
    Proposal { skill, grant, replaces, warnings, .. }: &Proposal,
    declared: &Grant,
) -> String {
    let mut parts = vec![offer(skill), bullets("If you accept, it may:", grant.in_words())];
    if *grant == Grant::default() {
        parts.push("It gets no files, network or environment until you grant them.".into());
    }
    parts.push(bullets("Your settings also let it:", declared.in_words()));
    parts.push(bullets(
        "It also asks for these, which it gets only if you name them:",
        left_to_name(skill),
    ));
    let reads = !grant.read.is_empty() || !grant.write.is_empty();
    if reads && !grant.hosts.is_empty() {
        parts.push("Together these let it send what it reads to those hosts.".into());
    }
    if let Some((old, old_grant)) = replaces {
        let kind = if old.built_in { "the built-in" } else { "the installed" };
        parts.push(format!("It replaces {kind} {}, {}.", old.name, old.digest));
        parts.push(bullets("What changes:", differences((old, old_grant), (skill, grant))));
    }
    parts.push(bullets("Warnings:", warnings.clone()));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

/// The skill, and every word of it that a model will read.
pub fn offer(skill: &Skill) -> String {
    let description = &skill.description;
    let version = description
        .manifest
        .as_ref()
        .and_then(|it| it.version.as_deref())
        .map(|it| format!(" {}", line(it, 40)));
    let mut parts =
        vec![format!("{}{}, {}", skill.name, version.unwrap_or_default(), skill.digest)];
    parts.extend(
        description
            .manifest
            .iter()
            .filter(|it| !it.description.is_empty())
            .map(|it| quoted(&it.description)),
    );
    if let Some(guide) = &description.guide {
        parts.push("Its SKILL.md gives models instructions. They are told:".into());
        parts.push(quoted(&guide.description));
        parts.extend(
            (!guide.triggers.is_empty())
                .then(|| quoted(&format!("Triggered by: {}", guide.triggers.join(", ")))),
        );
    }
    if description.is_phase {
        parts.push(format!(
            "It can run as a phase, where a workflow or your settings say phase = \"{}\".",
            skill.name
        ));
    }
    for function in &description.functions {
        parts.push(format!("Tool {}, as a model will read it:", skill.tool_name(function)));
        parts.push(quoted(&tool_text(function)));
    }
    parts.extend(
        description
            .unusable
            .iter()
            .map(|(name, why)| format!("The export {} is left out: {why}.", line(name, 100))),
    );
    parts.join("\n")
}

fn tool_text(function: &Function) -> String {
    let mut schema = function.schema.as_object().cloned().unwrap_or_default();
    let properties =
        schema.remove("properties").and_then(|it| it.as_object().cloned()).unwrap_or_default();
    schema.retain(|key, value| {
        !matches!(
            (key.as_str(), value.as_str()),
            ("type", Some("object")) | ("required" | "additionalProperties", None)
        ) || value.is_object()
    });
    let parameters = properties.iter().map(|(name, schema)| format!("{name}: {schema}"));
    let rest = (!schema.is_empty()).then(|| serde_json::Value::from(schema.clone()).to_string());
    let lines = [function.description.clone()].into_iter().chain(parameters).chain(rest);
    let text = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    if text.is_empty() { "(no description, no parameters)".into() } else { text }
}

/// What a manifest requests and accepting does not grant, each with its command.
pub fn left_to_name(skill: &Skill) -> Vec<String> {
    let Some(requests) = skill.requests() else { return Vec::new() };
    let command = |flags: &str| format!("tackroom skill grant {} {flags}", skill.name);
    let hosts = requests.hosts.iter().filter_map(|rule| match rule {
        _ if rule.is_anywhere() => Some(format!("any host: {}", command("--host HOST"))),
        _ if rule.is_local() => {
            let flags = format!("--host {}", shell_word(&rule.to_string()));
            Some(format!("{rule}, on this machine or a private network: {}", command(&flags)))
        }
        _ => None,
    });
    let values = requests
        .config
        .iter()
        .map(|name| format!("the value {name}: {}", command(&format!("--set {name}=VALUE"))));
    let folders =
        requests.folders.then(|| format!("other folders: {}", command("--read-folder DIR")));
    hosts.chain(values).chain(folders).collect()
}

fn differences(
    (old, old_grant): (&Skill, &Grant),
    (new, new_grant): (&Skill, &Grant),
) -> Vec<String> {
    let mut lines = vec!["its code or files".to_owned()];
    let (before, after) = (&old.description.functions, &new.description.functions);
    for function in after {
        match before.iter().find(|it| it.name == function.name) {
            None => lines.push(format!("new tool {}", new.tool_name(function))),
            Some(was) if was != function => {
                lines.push(format!("the description or types of {}", new.tool_name(function)))
            }
            Some(_) => {}
        }
    }
    let gone = before.iter().filter(|was| after.iter().all(|it| it.name != was.name));
    lines.extend(gone.map(|function| format!("removed tool {}", old.tool_name(function))));
    let (before, after) = (old_grant.in_words(), new_grant.in_words());
    lines.extend(
        after.iter().filter(|it| !before.contains(it)).map(|it| format!("it may now {it}")),
    );
    lines.extend(
        before.iter().filter(|it| !after.contains(it)).map(|it| format!("it may no longer {it}")),
    );
    lines
}

/// Empty if there are no items.
pub fn bullets(heading: &str, items: Vec<String>) -> String {
    let lines: String =
        items.iter().map(|item| format!("\n  - {}", line(item, usize::MAX))).collect();
    if lines.is_empty() { lines } else { format!("{heading}{lines}") }
}
