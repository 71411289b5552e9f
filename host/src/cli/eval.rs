//! `tackroom eval` and `tackroom case`.

use std::cell::OnceCell;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;
use tackroom::{CaseReport, EvalOptions, Evaluation, Overrides, plain, read_document};

use super::flags::{Choice, Spending};
use super::terminal::{json, line, table};
use super::{App, Exit, usage};

#[derive(Args)]
pub struct EvalArguments {
    /// A TOML file of cases
    suite: PathBuf,
    #[command(flatten)]
    model: Choice,
    /// Try this workflow in place of the suite's
    #[arg(long, value_name = "NAME|FILE")]
    workflow: Option<String>,
    /// Only the cases whose names hold this
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Run each case this often, to show its variance
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroUsize,
    /// How many run at once
    #[arg(long, value_name = "N", default_value = "4")]
    at_once: NonZeroUsize,
    /// Fail only where the results are worse than these saved ones
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// How many more tokens than the baseline is no regression
    #[arg(long, value_name = "PERCENT", default_value_t = 25, requires = "baseline")]
    tolerance: u32,
    /// Save the results, as a baseline
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    spending: Spending,
}

impl App {
    pub async fn eval(&self, arguments: EvalArguments) -> Result<Exit> {
        let EvalArguments {
            suite,
            model,
            workflow,
            filter,
            repeat,
            at_once,
            baseline,
            tolerance,
            save,
            junit,
            spending,
        } = arguments;
        let read = |file: PathBuf| {
            serde_json::from_str::<Evaluation>(&read_document(&file)?)
                .map_err(|why| usage(format!("{} is not from --save: {why}", file.display())))
        };
        let baseline = baseline.map(read).transpose()?;
        let overrides = Overrides { model: model.into(), ..spending.into() };
        let (options, bar) = (
            EvalOptions {
                overrides,
                workflow,
                filter: filter.unwrap_or_default(),
                repeat,
                at_once,
            },
            OnceCell::new(),
        );
        let (begun, ended) = (
            |count| _ = bar.set(self.progress.bar(count)),
            || _ = bar.get().inspect(|bar| bar.inc(1)),
        );
        let mut results = self.host.runs().evaluate(&suite, &options, begun, ended).await?;
        self.progress.clear();
        results.compare(baseline.as_ref(), f64::from(tolerance) / 100.0);
        self.terminal.result(&results, || render(&results, baseline.as_ref()))?;
        for (file, text) in
            [(save, json(&results)?), (junit, results.junit(&suite.to_string_lossy())?)]
        {
            file.map_or(Ok(()), |file| {
                std::fs::write(&file, text)
                    .with_context(|| format!("cannot write {}", file.display()))
            })?;
        }
        Ok(if results.regressions.is_empty() { Exit::Done } else { Exit::Failed })
    }

    pub fn add_cases(&self, run: &str, suite: &Path) -> Result<Exit> {
        let folder = std::path::absolute(suite)?
            .with_file_name("")
            .canonicalize()
            .map_err(|why| usage(format!("{}: {why}", suite.display())))?;
        let old = if suite.exists() { read_document(suite)? } else { String::new() };
        let parse = |text: &str| {
            toml::from_str::<serde_json::Value>(text)
                .map_err(|why| usage(format!("{}: {why}", suite.display())))
        };
        let (known, mut cases) = (parse(&old)?, self.host.runs().cases_from(run, &folder)?);
        cases.retain(|new| {
            known["case"].as_array().into_iter().flatten().all(|old| old["name"] != new["name"])
        });
        if !cases.is_empty() {
            let added = format!("\n{}", toml::to_string(&json!({ "case": cases }))?);
            let text = format!(
                "{old}{}",
                if old.contains("\r\n") { added.replace('\n', "\r\n") } else { added }
            );
            parse(&text)?;
            std::fs::write(suite, text)?;
        }
        self.terminal.result(&cases, || {
            format!(
                "Added {} case(s). Read them: they hold the run's input and tool results.",
                cases.len()
            )
        })
    }
}

fn render(results: &Evaluation, baseline: Option<&Evaluation>) -> String {
    let row = |it: &CaseReport| {
        let ((tokens, more_tokens), (seconds, more_seconds)) = (it.tokens, it.seconds);
        vec![
            it.name.clone(),
            format!("{:.0}%", it.pass_rate * 100.0),
            format!("{tokens:.0} ± {more_tokens:.0}"),
            format!("{seconds:.2} ± {more_seconds:.2}"),
        ]
    };
    let heading = ["case", "passed", "tokens", "seconds"].map(String::from).into();
    let trials = || {
        results
            .cases
            .iter()
            .flat_map(|case| case.trials.iter().map(|trial| (line(&case.name, 100), trial)))
    };
    let failures = trials().flat_map(|(name, trial)| {
        trial
            .failures
            .iter()
            .map(move |it| format!("{name} (run {}): {}\n", trial.run, line(it, 500)))
    });
    let judged = trials().filter_map(|(name, trial)| {
        let it = trial.judgement.as_ref()?;
        Some(vec![name, it.score.map_or("-".into(), |it| format!("{it:.2}")), it.reason.clone()])
    });
    let metrics = results.metrics.as_object().into_iter().flatten().map(|(name, value)| {
        let before = baseline
            .map(|it| &it.metrics[name])
            .filter(|old| *old != value)
            .map(|old| format!("was {old}"));
        vec![name.replace('_', " "), plain(value).replace("null", "-"), before.unwrap_or_default()]
    });
    let sections = [
        ("", table([heading].into_iter().chain(results.cases.iter().map(row)))),
        ("Assertions that failed:\n", failures.collect()),
        ("The judge's scores, which decide nothing:\n", table(judged)),
        ("", table(metrics)),
        ("Regressions:\n", results.regressions.iter().map(|it| line(it, 500) + "\n").collect()),
    ];
    sections
        .iter()
        .filter(|it| !it.1.is_empty())
        .map(|(title, text)| format!("{title}{text}"))
        .collect::<Vec<_>>()
        .join("\n")
}
