//! Agents as tools. The one that is called has a fresh context and its own tools, never its caller's.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Map, Value, json};

use super::action::{Action, AgentStep, Work};
use super::messages::{self, Kind, Message};
use super::scope::Scope;
use super::tries::{Terms, perform};
use crate::effects::{
    Cause, Done, Entries, Invocation, Outcome, Performed, Stream, Tool, Toolbox, parameters,
};
use crate::gates::{Tier, ToolKind};
use crate::validation::Schema;
use crate::workspace::Layer;

struct Delegate {
    scope: Scope,
    name: String,
    description: String,
    schema: Schema,
    work: Work,
    tier: Tier,
}

pub fn toolbox(scope: &Scope, caller: &str) -> Toolbox {
    let delegate = |name: &String| {
        let agent = &scope.file.agents[name];
        let task = json!({ "task": { "type": "string", "minLength": 1, "description": "What to do and hand back, complete in itself." } });
        let step = AgentStep { agent: name.clone(), writes: true, ..AgentStep::default() };
        let tool = Delegate {
            scope: scope.branch(Map::new()),
            name: name.clone(),
            description: format!(
                "Has the agent `{name}` do a job. It sees nothing of this conversation. {}",
                agent.description
            ),
            schema: agent
                .accepts
                .as_ref()
                .map_or_else(|| parameters(task), |it| Schema::new(scope.file.schemas[it].clone())),
            work: Work {
                retries: 0,
                seconds: agent.seconds,
                accepts: None,
                output: None,
                assert: Vec::new(),
                action: Action::Agent(step),
            },
            tier: if changes_nothing(scope, name, &mut BTreeSet::new()) {
                Tier::Read
            } else {
                Tier::Write
            },
        };
        (format!("agent_{name}"), Arc::new(tool) as Arc<dyn Tool>)
    };
    scope.file.agents[caller].calls.iter().map(delegate).collect()
}

/// Neither it, nor any agent that it can reach.
fn changes_nothing<'a>(scope: &'a Scope, name: &'a str, seen: &mut BTreeSet<&'a str>) -> bool {
    let (run, file) = (&scope.run, &scope.file);
    !seen.insert(name)
        || (run
            .tools_of(file, &run.agent(file, name))
            .values()
            .all(|tool| tool.tier() == Tier::Read)
            && file.agents[name].calls.iter().all(|other| changes_nothing(scope, other, seen)))
}

#[async_trait]
impl Tool for Delegate {
    fn kind(&self) -> ToolKind {
        ToolKind::Agent
    }

    fn description(&self) -> &str {
        self.description.trim_end()
    }

    fn parameters(&self) -> &Schema {
        &self.schema
    }

    fn tier(&self) -> Tier {
        self.tier
    }

    fn only_reads(&self) -> bool {
        self.tier == Tier::Read
    }

    async fn perform(&self, call: &Invocation<'_>) -> Result<Performed> {
        let task = format!("{}/{}#{}", call.stream.name, self.name, call.effect);
        let message = |kind, (from, to): (&str, &str), parent, body| Message {
            id: 0,
            kind,
            from: from.into(),
            to: to.into(),
            task: task.clone(),
            parent,
            call: true,
            body,
        };
        let request = message(
            Kind::Request,
            (call.agent, &self.name),
            self.scope.request,
            call.arguments.clone(),
        );
        let id =
            match messages::send(call, 0, request, |entries| self.within_limits(entries, call))? {
                Ok(id) => id,
                Err(why) => return Ok(Outcome::failure(why).into()),
            };

        let mut scope = self.scope.clone();
        (scope.callers, scope.request) = (scope.callers + 1, Some(id));
        let terms = Terms {
            input: call.arguments.as_object().cloned().unwrap_or_default(),
            takes_questions: true,
            recorded: None,
        };
        let (mut stream, mut changes) =
            (Stream::open(&scope.run.journal, task.clone())?, Layer::default());
        let ended =
            match perform(&scope, (&self.work, terms), &mut stream, call.stage, &mut changes).await
            {
                Ok(ended) => ended,
                Err(stop) => return Ok(Performed::Stopped(stop)),
            };

        let kind = match (ended.cause, &ended.error) {
            (Some(Cause::Timeout), _) => Kind::Timeout,
            (Some(Cause::NeedInfo), _) => Kind::Escalation,
            (_, Some(_)) => Kind::Error,
            (_, None) => Kind::Response,
        };
        let outcome = ended.error.map_or(Outcome::success(ended.output), Outcome::failure);
        let reply = message(kind, (&self.name, call.agent), Some(id), Value::clone(&outcome.value));
        _ = messages::send(call, 1, reply, |_| Ok(()))?;
        Ok(Performed::Done(Done { changes, ..outcome.into() }))
    }
}

impl Delegate {
    fn within_limits(&self, entries: &Entries, call: &Invocation) -> Result<(), String> {
        let team = &self.scope.file.team;
        let is_ours = |it: &Message| {
            it.call
                && it.kind == Kind::Request
                && it.task.rsplit_once('/').is_some_and(|it| it.0 == call.stream.name)
        };
        if self.scope.callers >= team.depth.get() {
            Err(format!(
                "Calls to agents may nest {} deep (team.depth). Do this yourself.",
                team.depth
            ))
        } else if messages::all(entries).filter(is_ours).count() >= team.fan_out.get() {
            Err(format!(
                "You have made {} calls to agents, which is the limit (team.fan_out).",
                team.fan_out
            ))
        } else {
            Ok(())
        }
    }
}
