//! Cases, the failures within them, and the patterns across them.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::words::{likeness, stems};
use super::{EVERYONE, FaultLayer, Kind, Memories, Memory, Mode, Query, Scope, Vector, Viewer};

/// Goals are alike if this share of their keywords is common, or if their vectors are this near.
const ALIKE_WORDS: f64 = 0.4;
const ALIKE_VECTORS: f64 = 0.7;
const NEAREST: usize = 50;

/// What a finished run has to teach.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Case {
    /// Its id.
    pub run: String,
    /// What it was asked to do.
    pub goal: String,
    /// The workflow that did the work.
    pub workflow: String,
    /// The models that did.
    pub models: BTreeSet<String>,
    /// Its last plan's tasks.
    pub plan: Vec<String>,
    /// The tools that worked, in the order first used.
    pub tools: Vec<String>,
    /// It was done, and nobody has called it bad.
    pub succeeded: bool,
    /// It needed more than its budget.
    pub over_budget: bool,
    /// In and out.
    pub tokens: u64,
    /// Where the price is known.
    pub usd: Option<f64>,
    /// What a later run should know.
    pub lessons: Vec<String>,
    /// What went wrong, even if the run recovered.
    pub failures: Vec<Failure>,
}

/// One thing that went wrong.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// Its class.
    pub mode: Mode,
    /// What to change.
    pub layer: FaultLayer,
    /// What showed it.
    pub evidence: String,
}

/// How one workflow and its models have done on one kind of goal.
#[derive(Serialize, JsonSchema)]
pub struct Pattern {
    /// The newest goal of that kind.
    pub goal: String,
    /// The workflow.
    pub workflow: String,
    /// The models.
    pub models: BTreeSet<String>,
    /// How many runs there were.
    pub runs: usize,
    /// How many of them succeeded.
    pub successes: usize,
    /// The mean, in and out.
    pub tokens: u64,
}

impl Case {
    /// Unless `memory` is of another kind.
    pub fn of(memory: Memory) -> Option<Self> {
        Some(Self { goal: memory.text, ..serde_json::from_value(memory.details).ok()? })
    }
}

/// The scope and the source of a run's case.
fn place(workspace: &Path, principal: Option<&str>, run: &str) -> (Scope, String) {
    let scope = Scope {
        project: workspace.to_string_lossy().into(),
        principal: principal.unwrap_or_default().into(),
        agent: EVERYONE.into(),
    };
    (scope, format!("run {run}"))
}

impl Memories {
    /// In the place of any earlier case of its run. Returns its id.
    pub(crate) fn keep_case(
        &self,
        workspace: &Path,
        principal: Option<&str>,
        mut case: Case,
        held: bool,
    ) -> Result<i64> {
        let ((scope, source), goal) =
            (place(workspace, principal, &case.run), std::mem::take(&mut case.goal));
        self.0.remember(|change| {
            change.replace_source(&scope.clone().shelf(Kind::Case), &source, None)?;
            Memory {
                details: json!(case),
                held,
                run: Some(case.run),
                ..Memory::new(Kind::Case, scope, source, goal)
            }
            .store(change)
        })
    }

    /// Changes a run's case, if it has one.
    pub(crate) fn amend_case(
        &self,
        workspace: &Path,
        principal: Option<&str>,
        run: &str,
        amend: impl FnOnce(&mut Case),
    ) -> Result<()> {
        let (scope, source) = place(workspace, principal, run);
        self.0.remember(|change| {
            change.amend(&scope.shelf(Kind::Case), &source, |details| {
                let mut case = serde_json::from_str(details)?;
                amend(&mut case);
                Ok(json!(case).to_string())
            })
        })
    }

    /// The cases whose goals are like `goal`, the nearest first.
    pub fn cases_like(
        &self,
        viewer: &Viewer,
        goal: &str,
        vector: Option<Vector>,
    ) -> Result<Vec<Case>> {
        let query = Query {
            text: goal.into(),
            vector,
            kinds: vec![Kind::Case],
            limit: NEAREST,
            ..Query::default()
        };
        let (own, hits) = (stems(goal), self.search(viewer, &query)?.into_iter());
        let alike = hits.filter(|hit| {
            hit.cosine >= ALIKE_VECTORS || likeness(&own, &stems(&hit.memory.text)) >= ALIKE_WORDS
        });
        Ok(alike.filter_map(|hit| Case::of(hit.memory)).collect())
    }

    /// What a planner is told: a few of the nearest cases, with the setbacks among them. Null if
    /// there are none.
    pub(crate) fn experience(
        &self,
        viewer: &Viewer,
        goal: &str,
        vector: Option<Vector>,
    ) -> Result<Value> {
        let cases = self.cases_like(viewer, goal, vector)?;
        let nearest =
            |count, is: fn(&Case) -> bool| cases.iter().filter(move |it| is(it)).take(count);
        let shown = nearest(2, |it| !it.succeeded)
            .chain(nearest(1, |it| it.succeeded && it.over_budget))
            .chain(nearest(2, |it| it.succeeded && !it.over_budget));
        let brief = |case: &Case| {
            let failures: Vec<_> = case.failures.iter().map(|it| it.mode).collect();
            let Case { goal, workflow, plan, succeeded, over_budget, tokens, lessons, .. } = case;
            json!({
                "goal": goal, "workflow": workflow, "plan": plan, "succeeded": succeeded, "over_budget": over_budget,
                "tokens": tokens, "failures": failures, "lessons": lessons,
            })
        };
        let patterns: Vec<_> = patterns(&cases).into_iter().take(4).collect();
        Ok(match cases[..] {
            [] => Value::Null,
            _ => {
                json!({ "similar_past_runs": shown.map(brief).collect::<Vec<_>>(), "patterns": patterns })
            }
        })
    }
}

/// Groups cases by kind of goal, workflow and models. The most successful come first.
pub fn patterns(cases: &[Case]) -> Vec<Pattern> {
    let mut groups: Vec<(BTreeSet<String>, Vec<&Case>)> = Vec::new();
    for case in cases {
        let own = stems(&case.goal);
        let is_its = |(kind, cases): &&mut (_, Vec<&Case>)| {
            (&cases[0].workflow, &cases[0].models) == (&case.workflow, &case.models)
                && likeness(kind, &own) >= ALIKE_WORDS
        };
        match groups.iter_mut().find(is_its) {
            Some((_, cases)) => cases.push(case),
            None => groups.push((own, vec![case])),
        }
    }
    let pattern = |(_, cases): (_, Vec<&Case>)| Pattern {
        goal: cases[0].goal.clone(),
        workflow: cases[0].workflow.clone(),
        models: cases[0].models.clone(),
        runs: cases.len(),
        successes: cases.iter().filter(|it| it.succeeded).count(),
        tokens: cases.iter().map(|it| it.tokens).sum::<u64>() / cases.len() as u64,
    };
    let mut patterns: Vec<_> = groups.into_iter().map(pattern).collect();
    patterns.sort_by_key(|it| (std::cmp::Reverse(it.successes), it.tokens));
    patterns
}
