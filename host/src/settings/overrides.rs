//! The flags that take the place of settings.

use super::{OnAsk, Settings, Validator};
use crate::amounts::{Amount, Amounts, Measure};
use crate::error::usage;
use crate::gates::Role;
use crate::model::ModelChoice;

use crate::workspace::Globs;

/// Settings for one run or session. Each field is the setting or flag of its name.
#[derive(Clone, Default)]
#[expect(missing_docs, reason = "docs/settings.md describes each")]
pub struct Overrides {
    pub model: ModelChoice,
    pub principal: Option<String>,
    /// The principal's role, in place of the one that the settings give.
    pub role: Option<(String, Role)>,
    pub on_ask: Option<OnAsk>,
    pub validator: Option<Validator>,
    pub check: Option<String>,
    /// Added to those in the settings.
    pub protect: Vec<String>,
    pub cache: Option<bool>,
    pub max_tokens: Option<u64>,
    pub max_cost: Option<Amount>,
}

impl Overrides {
    /// Lays these over `settings`.
    pub fn apply(&self, settings: &mut Settings) -> anyhow::Result<()> {
        settings.choose(&self.model);
        settings.principal = self.principal.clone().or(settings.principal.take());
        if let Some((principal, (name, role))) = settings.principal.clone().zip(self.role.clone()) {
            settings.principals.entry(principal).or_default().role = name.clone();
            settings.roles.entry(name).or_insert(role);
            settings.from_files.role = false;
        }
        settings.cache = self.cache.unwrap_or(settings.cache);
        settings.on_ask = self.on_ask.unwrap_or(settings.on_ask);
        settings.validator = self.validator.unwrap_or(settings.validator);
        if let Some(line) = &self.check {
            let check = settings.commands.entry("check".into()).or_default();
            (check.run, settings.from_files.check) = (line.clone(), false);
            check.check().map_err(|why| usage!("--check: {why}"))?;
        }
        let more = Globs::new(self.protect.clone()).map_err(|why| usage!("--protect: {why}"))?;
        settings.protect = settings.protect.with(&more);
        let tokens = self.max_tokens.map(|it| (Measure::Tokens, it as f64));
        let caps = tokens.into_iter().chain(self.max_cost.map(|it| (Measure::Usd, it.into())));
        settings.budget.run = settings.budget.run.with(&Amounts::of(caps));
        Ok(())
    }
}
