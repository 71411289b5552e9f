//! A suite's results, beside a baseline and as JUnit XML.

use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a suite showed. Saved as JSON, it is a baseline.
#[derive(Serialize, Deserialize)]
pub struct Evaluation {
    /// In the file's order.
    pub cases: Vec<CaseReport>,
    /// Over all runs. docs/evaluation.md defines each.
    pub metrics: Value,
    /// What is worse than it should be.
    pub regressions: Vec<String>,
}

/// One case, over its repeats.
#[derive(Serialize, Deserialize)]
pub struct CaseReport {
    /// As the file has it.
    pub name: String,
    /// The share of its runs in which every assertion held.
    pub pass_rate: f64,
    /// The mean, and the standard deviation.
    pub tokens: (f64, f64),
    /// Likewise.
    pub seconds: (f64, f64),
    /// The judge's mean score. It has no bearing on passing.
    pub score: Option<f64>,
    /// Its runs.
    pub trials: Vec<Trial>,
}

/// One run of a case.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    /// For `tackroom show`.
    pub run: String,
    /// The assertions that did not hold.
    pub failures: Vec<String>,
    /// In and out.
    pub tokens: f64,
    /// Without waiting.
    pub seconds: f64,
    /// If the case has a rubric, and the suite a judge.
    pub judgement: Option<Judgement>,
}

/// A model's opinion.
#[derive(Clone, Serialize, Deserialize)]
pub struct Judgement {
    /// From 0 to 1. `None` if the judge failed.
    pub score: Option<f64>,
    /// Why.
    pub reason: String,
}

fn spread(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let count = values.clone().count() as f64;
    let mean = values.clone().sum::<f64>() / count;
    (mean, (values.map(|it| (it - mean).powi(2)).sum::<f64>() / (count - 1.0).max(1.0)).sqrt())
}

impl CaseReport {
    pub(super) fn new(name: &str, trials: Vec<Trial>) -> Self {
        let scores = trials.iter().filter_map(|it| it.judgement.as_ref()?.score);
        Self {
            name: name.into(),
            pass_rate: spread(trials.iter().map(|it| it.failures.is_empty().into())).0,
            tokens: spread(trials.iter().map(|it| it.tokens)),
            seconds: spread(trials.iter().map(|it| it.seconds)),
            score: Some(spread(scores).0).filter(|it| !it.is_nan()),
            trials,
        }
    }
}

impl Evaluation {
    /// A case must pass as often as in the baseline, or always if it is not there. The cases that
    /// both have may together use the share `tolerance` more tokens.
    pub fn compare(&mut self, baseline: Option<&Self>, tolerance: f64) {
        let (mut now, mut then) = (0.0, 0.0);
        for case in &self.cases {
            let old = baseline.and_then(|it| it.cases.iter().find(|old| old.name == case.name));
            let (rate, least) =
                (case.pass_rate * 100.0, old.map_or(1.0, |it| it.pass_rate) * 100.0);
            self.regressions.extend((rate < least).then(|| {
                format!("`{}` passes {rate:.0}% of the time, not {least:.0}%", case.name)
            }));
            old.inspect(|old| (now, then) = (now + case.tokens.0, then + old.tokens.0));
        }
        self.regressions.extend(
            (now > then * (1.0 + tolerance))
                .then(|| format!("the cases use {now:.0} tokens, and used {then:.0}")),
        );
    }

    /// One test for each case, and one for the comparison.
    pub fn junit(&self, name: &str) -> Result<String> {
        let test = |name: &str, problems: Vec<String>| {
            let mut status = problems.first().map_or_else(TestCaseStatus::success, |_| {
                TestCaseStatus::non_success(NonSuccessKind::Failure)
            });
            status.set_message(problems.join("\n"));
            TestCase::new(name, status)
        };
        let mut suite = TestSuite::new(name);
        for case in &self.cases {
            let failures = case.trials.iter().flat_map(|trial| {
                trial.failures.iter().map(|it| format!("run {}: {it}", trial.run))
            });
            suite.add_test_case(
                test(&case.name, failures.collect())
                    .set_time(Duration::from_secs_f64(case.seconds.0.max(0.0)))
                    .clone(),
            );
        }
        suite.add_test_case(test("no regressions", self.regressions.clone()));
        Ok(quick_junit::Report::new("tackroom").add_test_suite(suite).to_string()?)
    }
}
