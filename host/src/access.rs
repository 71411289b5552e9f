//! Who may do what through the server.

use std::collections::BTreeSet;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::effects::{Answer, Question};
use crate::error::{suggest, usage};
use crate::gates::{Ability, Role};
use crate::store::{Digest, Token};
use crate::{Host, Overrides, RunSummary, Settings};

const BUILT_IN_ROLES: [(&str, &[Ability]); 4] = {
    use Ability::*;
    [
        ("admin", &[Start, SeeAll, Approve, Manage]),
        ("approver", &[Start, SeeAll, Approve]),
        ("member", &[Start]),
        ("auditor", &[SeeAll]),
    ]
};

/// Whoever presented a token.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Caller {
    /// Who they are.
    pub principal: String,
    /// Their role's name.
    pub role: String,
    /// What that allows.
    pub may: BTreeSet<Ability>,
    #[serde(skip)]
    definition: Option<Role>,
}

impl Caller {
    fn new(Token { principal, role, .. }: Token, settings: &Settings) -> Result<Self> {
        let built_in = BUILT_IN_ROLES.iter().find(|(name, _)| *name == role).map(|it| it.1);
        let defined = settings.roles.get(&role);
        if built_in.is_none() && defined.is_none() {
            let known =
                settings.roles.keys().map(String::as_str).chain(BUILT_IN_ROLES.map(|it| it.0));
            return Err(usage!(
                "there is no role `{role}`.{} Use admin, approver, member or auditor, or define it",
                suggest(&role, known)
            ));
        }
        let may = defined
            .and_then(|it| it.may.clone())
            .unwrap_or(built_in.unwrap_or(&[Ability::Start]).iter().copied().collect());
        let definition = defined.cloned().or((role == "admin").then(Role::unrestricted));
        Ok(Self { principal, role, may, definition })
    }

    /// Makes a run or a session act for them, in their role.
    pub fn overrides(&self) -> Overrides {
        let role = self.definition.clone().map(|it| (self.role.clone(), it));
        Overrides { principal: Some(self.principal.clone()), role, ..Overrides::default() }
    }

    /// The principal whose runs, costs and memory they are limited to, if they are.
    pub fn limit(&self) -> Option<String> {
        (!self.may.contains(&Ability::SeeAll)).then(|| self.principal.clone())
    }

    /// Whether they may know that `run` exists.
    pub fn sees(&self, run: &RunSummary) -> bool {
        self.limit().is_none_or(|own| run.principal == Some(own))
    }

    /// Whether they may cancel, resume, label and answer it.
    pub fn steers(&self, run: &RunSummary) -> bool {
        let owns =
            run.principal.as_ref() == Some(&self.principal) && self.may.contains(&Ability::Start);
        owns || (self.sees(run) && self.may.contains(&Ability::Approve))
    }

    /// Saying yes to anything but a plan or a question takes the ability to approve.
    pub fn may_answer(&self, run: &RunSummary, question: &Question, answer: &Answer) -> bool {
        let is_plain = matches!(
            question,
            Question::Question { .. }
                | Question::Conflict { .. }
                | Question::Approval { concern: None, outlook: Some(_), .. }
        );
        self.steers(run)
            && (is_plain
                || matches!(answer, Answer::Reject(_))
                || self.may.contains(&Ability::Approve))
    }
}

impl Host {
    /// Returns the token with its secret, which is not stored.
    pub fn create_token(
        &self,
        principal: &str,
        role: &str,
        settings: &Settings,
    ) -> Result<(Token, String)> {
        if ["", "*"].contains(&principal.trim()) {
            return Err(usage!("`{principal}` cannot name a principal"));
        }
        let mut random = [0; 28];
        getrandom::fill(&mut random)?;
        let token =
            Token { id: hex::encode(&random[..4]), principal: principal.into(), role: role.into() };
        Caller::new(token.clone(), settings)?;
        let secret = format!("tackroom_{}", hex::encode(&random[4..]));
        self.runs.store.add_token(&token, &Digest::of(secret.as_bytes()))?;
        Ok((token, secret))
    }

    /// Those that have not been revoked.
    pub fn tokens(&self) -> Result<Vec<Token>> {
        self.runs.store.tokens(None)
    }

    /// Whether any was ever created, revoked or not.
    pub fn has_had_tokens(&self) -> Result<bool> {
        self.runs.store.has_had_tokens()
    }

    /// It stops working at once, in servers that are running too.
    pub fn revoke_token(&self, id: &str) -> Result<()> {
        self.runs
            .store
            .revoke_token(id)?
            .ok_or_else(|| usage!("there is no token `{id}`. `tackroom token list` shows them"))
    }

    /// `None` if the secret is unknown or revoked, or its role is gone.
    pub fn authenticate(&self, secret: &str, settings: &Settings) -> Result<Option<Caller>> {
        let token = self.runs.store.tokens(Some(&Digest::of(secret.as_bytes())))?.pop();
        Ok(token.and_then(|token| Caller::new(token, settings).ok()))
    }
}
