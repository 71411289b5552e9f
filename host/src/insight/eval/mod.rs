//! Runs a suite of cases, in which nothing is applied, sent or remembered.

mod observe;
mod report;
mod suite;

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use observe::Tally;
pub use report::{CaseReport, Evaluation, Judgement, Trial};
pub use suite::Suite;
use suite::TestCase;

use crate::effects::{Answer, Question};
use crate::error::usage;
use crate::model::ModelChoice;
use crate::settings::OnAsk;
use crate::settings::Overrides;
use crate::text::{excerpt, read_document};
use crate::workflow::{Report, RunRequest, Runs, Spec};

/// How to run a suite.
pub struct EvalOptions {
    /// For every run.
    pub overrides: Overrides,
    /// In place of each case's own.
    pub workflow: Option<String>,
    /// Only the cases whose names hold this.
    pub filter: String,
    /// Runs of each case.
    pub repeat: NonZeroUsize,
    /// Runs at a time.
    pub at_once: NonZeroUsize,
}

impl Runs {
    /// Calls `begun` with the number of runs, and `ended` after each.
    pub async fn evaluate(
        &self,
        file: &Path,
        options: &EvalOptions,
        begun: impl FnOnce(usize),
        ended: impl Fn(),
    ) -> Result<Evaluation> {
        let mut suite = Suite::read(file)?;
        suite.case.retain(|case| case.name.contains(&options.filter));
        if suite.case.is_empty() {
            return Err(usage!("no case has `{}` in its name", options.filter));
        }
        // A suite may be a stranger's, and settings can redirect a key or start a process.
        let judge = suite.judge.as_ref();
        if judge.is_some_and(|it| it.base_url.is_some() || it.key_env.is_some()) {
            return Err(usage!(
                "{}: [judge] takes only `model`. Put its address and key under [agents.judge] in your settings",
                file.display()
            ));
        }
        suite.case.iter().try_for_each(|case| self.for_case(case).map(drop))?;
        begun(suite.case.len() * options.repeat.get());
        let each =
            suite.case.iter().flat_map(|case| std::iter::repeat_n(case, options.repeat.get()));
        let trials = stream::iter(each).map(async |case| {
            self.for_case(case)?.trial(case, judge, options).await.inspect(|_| ended())
        });
        let trials: Vec<_> = trials.buffered(options.at_once.get()).try_collect().await?;

        let (mut total, mut cases) = (Tally::default(), Vec::new());
        for (case, trials) in suite.case.iter().zip(trials.chunks(options.repeat.get())) {
            trials.iter().for_each(|(_, tally)| total += *tally);
            cases.push(CaseReport::new(&case.name, trials.iter().map(|it| it.0.clone()).collect()));
        }
        Ok(Evaluation { cases, metrics: total.metrics(), regressions: Vec::new() })
    }

    fn for_case(&self, case: &TestCase) -> Result<Self> {
        let Some(config) = &case.config else { return Ok(self.clone()) };
        let (text, config) = (read_document(config)?, config.canonicalize()?);
        if self.config.as_ref() != Some(&config)
            && self.store.is_trusted(&config, &text)? != Some(true)
        {
            return Err(usage!(
                "the case `{}` uses {}. Read that, then pass it with --config",
                case.name,
                config.display()
            ));
        }
        Ok(Self { config: Some(config), ..self.clone() })
    }

    async fn trial(
        &self,
        case: &TestCase,
        judge: Option<&ModelChoice>,
        options: &EvalOptions,
    ) -> Result<(Trial, Tally)> {
        let principal = case.principal.clone().or(options.overrides.principal.clone());
        let request = RunRequest {
            goal: case.goal.clone().unwrap_or_default(),
            input: case.input.clone().unwrap_or_default(),
            workspace: case.workspace.clone(),
            workflow: options.workflow.clone().or(case.workflow.clone()),
            overrides: Overrides {
                principal,
                on_ask: Some(OnAsk::Wait),
                // Repeats from the cache would show no variance.
                cache: if options.repeat.get() > 1 { Some(false) } else { options.overrides.cache },
                ..options.overrides.clone()
            },
            recordings: Some(case.tool.clone()),
            ..RunRequest::default()
        };
        let report = self
            .start(request)
            .await
            .map_err(|error| error.context(format!("the case `{}`", case.name)))?;
        let report = self.attend(report, case).await?;
        let past = self.events(&report.run.id)?;
        let seen = observe::variables(self, &report, &past, &case.data)?;
        let failures = case.assert.iter().filter_map(|it| {
            match it.holds(|name| Ok(seen.get(name).cloned())) {
                Ok(holds) => (!holds).then(|| it.to_string()),
                Err(error) => Some(error.to_string()),
            }
        });
        // An outage is no verdict, even for a case that expects a failure.
        let failures = failures.chain(report.error.clone().filter(|_| report.resumable)).collect();
        let judgement = match judge.zip(case.rubric.as_ref()) {
            Some((model, rubric)) => Some(self.judge(model, rubric, &report, &seen).await?),
            None => None,
        };
        let tally = Tally::of(&report, &past);
        Ok((
            Trial {
                run: report.run.id,
                failures,
                tokens: tally.tokens,
                seconds: tally.seconds,
                judgement,
            },
            tally,
        ))
    }

    /// Stands in for the person whom the run waits for.
    async fn attend(&self, mut report: Report, case: &TestCase) -> Result<Report> {
        let mut answers = case.answers.iter();
        while let Some(pending) = report.waiting.first() {
            let answer = match &pending.question {
                Question::Approval { .. } => Answer::Approve,
                // Its tool can send nothing, whatever is approved here.
                Question::Call { permit: None, .. } if case.approve != Some(false) => {
                    Answer::Approve
                }
                Question::Question { .. } if let Some(text) = answers.next() => {
                    Answer::Text(text.clone())
                }
                _ => Answer::Reject("this is an evaluation".into()),
            };
            report = self.answer(&report.run.id, pending, answer).await?;
        }
        Ok(report)
    }

    async fn judge(
        &self,
        model: &ModelChoice,
        rubric: &str,
        report: &Report,
        seen: &Value,
    ) -> Result<Judgement> {
        let Spec { goal, input, workspace, mut settings, .. } =
            Spec::read(&self.store, &report.run.id)?;
        settings.choose(model);
        let result: Value = ["status", "output", "error", "proposed", "files"]
            .into_iter()
            .map(|key| (key, seen[key].clone()))
            .collect();
        let input = json!({ "rubric": rubric, "task": { "goal": goal, "input": input }, "result": excerpt(&format!("{result:#}"), 100_000) });
        let verdict = self.errand("judge", (&workspace, settings), &report.run.id, input).await?;
        Ok(Judgement {
            score: verdict.output["score"].as_f64(),
            reason: verdict
                .error
                .unwrap_or_else(|| crate::text::plain(&verdict.output["reason"]).into()),
        })
    }
}
