//! Finds a workflow by name or path, and checks that its names lead somewhere.

use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;

use super::definition::{
    Action, ApprovalStep, DONE, FAILED, ParallelStep, Step, ToolStep, Workflow,
};
use super::graph;
use crate::error::{suggest, usage};
use crate::text::read_document;
use crate::validation::Schema;

const BUILT_IN: [(&str, &str); 2] = [
    ("default", include_str!("library/default.toml")),
    ("call", include_str!("library/call.toml")),
];

/// A workflow, and the files that it was read from.
pub fn load(name: &str) -> Result<(Workflow, Vec<PathBuf>)> {
    let mut files = Vec::new();
    Ok((load_from(name, Path::new(""), &mut Vec::new(), &mut files)?, files))
}

fn load_from(
    name: &str,
    folder: &Path,
    open: &mut Vec<PathBuf>,
    files: &mut Vec<PathBuf>,
) -> Result<Workflow> {
    let (text, path) = match BUILT_IN.iter().find(|(built_in, _)| *built_in == name) {
        Some((_, text)) => (text.to_string(), PathBuf::from(name)),
        None => {
            let nearest = suggest(name, BUILT_IN.map(|(name, _)| name));
            let path = folder.join(name).canonicalize();
            let path = path.map_err(|_| {
                usage!("`{name}` is neither a built-in workflow nor a file.{nearest}")
            })?;
            files.push(path.clone());
            (read_document(&path)?, path)
        }
    };
    let wrong = |why: &dyn std::fmt::Display| usage!("{}: {why}", path.display());
    if open.contains(&path) {
        return Err(wrong(&"it runs itself, by way of the workflows that it runs"));
    }
    let mut workflow: Workflow = toml::from_str(&text).map_err(|error| wrong(&error))?;
    workflow.imported.clear();
    check(&workflow).map_err(|why| wrong(&why))?;

    let named = workflow
        .actions()
        .filter_map(|it| if let Action::Workflow(step) = it { Some(&step.workflow) } else { None });
    let others: std::collections::BTreeSet<_> =
        named.filter(|it| !workflow.workflows.contains_key(*it)).cloned().collect();
    open.push(path.clone());
    for other in others {
        let imported = load_from(&other, path.parent().unwrap_or(folder), open, files)?;
        workflow.imported.insert(other, imported.into());
    }
    open.pop();
    Ok(workflow)
}

fn check(workflow: &Workflow) -> Result<(), String> {
    for (name, schema) in &workflow.schemas {
        Schema::new(schema.clone()).compile().map_err(|why| format!("schema `{name}`: {why}"))?;
    }
    for part in workflow.parts() {
        let (start, steps) = workflow.part(part);
        known("start step", start, steps.keys())?;
        for (name, step) in steps {
            check_step(workflow, steps, name, step)
                .map_err(|why| format!("step `{name}`: {why}"))?;
        }
    }
    Ok(())
}

fn check_step(
    workflow: &Workflow,
    steps: &IndexMap<String, Step>,
    name: &str,
    step: &Step,
) -> Result<(), String> {
    if [DONE, FAILED].contains(&name) || !graph::is_id(name) {
        return Err(
            "a name is letters, digits, `_`, `-` and `.`, and is not `done` or `failed`".into()
        );
    }
    for transition in &step.next {
        let ends = [DONE, FAILED].map(String::from);
        known("step", &transition.to, steps.keys().chain(&ends))?;
        if transition.output.is_some() && transition.to != DONE {
            return Err("only a transition to `done` has an `output`".into());
        }
    }
    if let Action::Approval(ApprovalStep { of: Some(of), .. }) = &step.action {
        known("step", of, steps.keys())?;
    }
    let mut actions = step.action.with_inner().into_iter();
    if actions
        .clone()
        .skip(1)
        .any(|it| matches!(it, Action::Approval(ApprovalStep { of: Some(_), .. })))
    {
        return Err("a branch has no steps for `of` to name. Run a workflow in it".into());
    }
    actions.try_for_each(|action| check_action(workflow, action))
}

fn check_action(workflow: &Workflow, action: &Action) -> Result<(), String> {
    let either = |first: bool, second: bool, keys: &str| {
        if first != second { Ok(()) } else { Err(format!("give either {keys}")) }
    };
    match action {
        Action::Agent(step) => {
            let workers = step.tasks.iter().flat_map(|tasks| &tasks.agents);
            workers
                .chain([&step.agent])
                .try_for_each(|agent| known("agent", agent, workflow.agents.keys()))?;
            if step.tasks.as_ref().is_some_and(|tasks| tasks.agents.is_empty()) {
                return Err("`tasks` must name at least one agent".into());
            }
            known("schema", &step.output, workflow.schemas.keys())?;
            match workflow.schemas[&step.output]["type"] == "object" {
                true => Ok(()),
                false => Err(format!(
                    "the schema `{}` must have type = \"object\", as it is the parameters of `submit`",
                    step.output
                )),
            }
        }
        Action::Tool(ToolStep { tool, input, call, .. }) => {
            either(tool.is_some(), call.is_some(), "`tool` with `input`, or `call`")?;
            either(
                call.is_none(),
                call.is_some() && input.is_empty(),
                "`tool` with `input`, or `call`",
            )
        }
        Action::Approval(ApprovalStep { of, question, unless }) => {
            either(of.is_some(), question.is_some(), "`of` or `question`")?;
            either(
                of.is_some(),
                question.is_some() && unless.is_none(),
                "`of` with `unless`, or `question`",
            )
        }
        Action::Parallel(ParallelStep { branches, each, body, .. }) => {
            either(!branches.is_empty(), each.is_some(), "`branches`, or `each` with `body`")?;
            either(!branches.is_empty(), body.is_some(), "`branches`, or `each` with `body`")?;
            let nodes: Vec<_> = branches
                .iter()
                .map(|(id, branch)| (id.clone(), branch.depends_on.clone()))
                .collect();
            graph::dependencies(&nodes).map(drop)
        }
        Action::Workflow(_) => Ok(()),
    }
}

fn known<'a>(
    what: &str,
    name: &str,
    names: impl Iterator<Item = &'a String> + Clone,
) -> Result<(), String> {
    match names.clone().any(|known| known == name) {
        true => Ok(()),
        false => {
            Err(format!("there is no {what} `{name}`.{}", suggest(name, names.map(String::as_str))))
        }
    }
}
