//! A component's function as a tool.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use wasmtime::component::Val;

use super::tool::{Invocation, Performed};
use super::{Answer, Done, Outcome, Question, Tool, Toolbox};
use crate::gates::{Tier, ToolKind};
use crate::sandbox::{Export, HostRule, Leave, NetworkRefusal, Policy, Refusal, ToolCall};
use crate::skills::{self, Function, Registry, Shape, Skill, StateFolder, Surroundings};
use crate::text::json_size;
use crate::validation::Schema;
use crate::workspace::{Mount, Sealed, View};

const MAX_TRIES: usize = 20;

/// The tools of `skills`, as called in `around`.
pub fn toolbox<'a>(
    registry: &Arc<Registry>,
    skills: impl IntoIterator<Item = &'a Arc<Skill>>,
    around: &Arc<Surroundings>,
) -> Toolbox {
    let mut tools = Toolbox::new();
    for skill in skills {
        for (index, function) in skill.description.functions.iter().enumerate() {
            tools.insert(
                skill.tool_name(function),
                Arc::new(ComponentTool::new(registry, skill, index, around)),
            );
        }
    }
    tools
}

const CHEAP_TO_CONVERT_BYTES: usize = 16 << 10;

type Cached = Option<(u64, Arc<Policy>)>;

pub struct ComponentTool {
    registry: Arc<Registry>,
    name: String,
    /// The skill whose grants apply.
    skill: Arc<Skill>,
    /// The skill whose function runs.
    code: Arc<Skill>,
    index: usize,
    around: Arc<Surroundings>,
    schema: Schema,
    /// The manifest adds nothing to what the function's types say.
    has_derived_schema: bool,
    export: OnceLock<Export>,
    /// With the store's revision, for each kind of leave.
    policies: Mutex<[Cached; 3]>,
}

#[async_trait]
impl Tool for ComponentTool {
    fn kind(&self) -> ToolKind {
        ToolKind::Skill
    }

    fn description(&self) -> &str {
        &self.function().description
    }

    fn parameters(&self) -> &Schema {
        &self.schema
    }

    fn check(&self, arguments: &Value) -> Result<(), String> {
        let limits = &self.around.limits;
        let size = json_size(arguments);
        if size > limits.result_bytes() {
            return Err(format!(
                "they are larger than {} MiB (limits.result_mib)",
                limits.result_mib
            ));
        }
        // The codec accepts just what a derived schema does, and a process takes a millisecond to
        // compile its first schema.
        let fits = || skills::from_json(&self.function().parameters, arguments).is_some();
        if size < CHEAP_TO_CONVERT_BYTES && self.has_derived_schema && fits() {
            return Ok(());
        }
        self.schema.check(arguments)
    }

    fn only_reads(&self) -> bool {
        self.function().read_only
    }

    fn may_send(&self, call: &Invocation) -> Result<bool> {
        let sends = |rules: &[HostRule]| rules.iter().any(|rule| !rule.only_reads());
        Ok(!self.only_reads()
            && (sends(&permits(call)) || (call.leave == Leave::Sending && sends(&self.hosts()))))
    }

    fn result_schema(&self) -> Option<Value> {
        self.function().result_schema()
    }

    fn tier(&self) -> Tier {
        let writes =
            |policy: Arc<Policy>| policy.files.mounts.iter().any(|it| !it.write.granted.is_empty());
        if self.policy(Leave::Reading).map_or(true, writes) { Tier::Write } else { Tier::Read }
    }

    fn hosts(&self) -> Vec<HostRule> {
        let granted =
            self.policy(Leave::Reading).map_or_default(|policy| policy.hosts.granted.clone());
        granted
            .into_iter()
            .filter_map(|rule| if self.only_reads() { rule.for_reading() } else { Some(rule) })
            .collect()
    }

    async fn perform(&self, call: &Invocation<'_>) -> Result<Performed> {
        self.run(call.arguments, call).await
    }
}

impl ComponentTool {
    pub fn new(
        registry: &Arc<Registry>,
        skill: &Arc<Skill>,
        index: usize,
        around: &Arc<Surroundings>,
    ) -> Self {
        let function = &skill.description.functions[index];
        let manifest = skill.description.manifest.as_ref();
        let notes = manifest.and_then(|it| it.tools.get(&function.name));
        Self {
            registry: registry.clone(),
            name: skill.tool_name(function),
            skill: skill.clone(),
            code: skill.clone(),
            around: around.clone(),
            schema: Schema::new(function.schema.clone()),
            has_derived_schema: notes.is_none_or(|it| it.schema.is_none()),
            index,
            export: OnceLock::new(),
            policies: Mutex::default(),
        }
    }

    /// The same code as the tool `name`, with the grants of `skill` in place of its own.
    pub fn acting_for(self, skill: &Arc<Skill>, name: &str) -> Self {
        Self { skill: skill.clone(), name: name.into(), ..self }
    }

    /// Calls the function with `arguments`, as all or part of `call`.
    pub async fn run(&self, arguments: &Value, call: &Invocation<'_>) -> Result<Performed> {
        for _ in 0..MAX_TRIES {
            if let Some(performed) = self.try_once(arguments, call).await? {
                return Ok(performed);
            }
        }
        Ok(Outcome::failure("Something else keeps changing its files, so it changed none.").into())
    }

    /// `None` if it lost a race for a file, and can be made again.
    async fn try_once(
        &self,
        arguments: &Value,
        call: &Invocation<'_>,
    ) -> Result<Option<Performed>> {
        let failed = |why: String| Ok(Some(Outcome::failure(why).into()));
        let function = self.function();
        let Some(arguments) = skills::from_json(&function.parameters, arguments) else {
            return failed("The arguments do not fit the function's types.".into());
        };
        let program = match self.registry.program(&self.code, &self.around.limits).await {
            Ok(program) => program,
            Err(error) => return failed(format!("{error:#}")),
        };
        let find = || {
            program
                .export(function.interface.as_deref(), &function.export)
                .expect("it was described")
        };
        let mut policy = self.policy(call.leave)?;
        // Its arguments may be harmless, but it could put a file into any request.
        let reads = |it: &Mount| {
            it.guest_path != "/state"
                && !it.guest_path.starts_with("/skills/")
                && !it.read.granted.is_empty()
        };
        if call.marked && call.leave == Leave::Reading && policy.files.mounts.iter().any(reads) {
            policy = self.policy(Leave::Nothing)?;
        }
        let (mut state, mut stage) = (None, call.stage.clone());
        if let Some(folder) = &policy.state {
            state = Some(StateFolder::lock(folder, &self.registry.store).await?);
            call.books.inspect(|books| stage.absorb(&books.history.staged_state.lock()));
        }

        let mut run = (self.registry.sandbox)
            .call(ToolCall {
                program,
                export: self.export.get_or_init(find),
                arguments,
                has_result: function.result.is_some(),
                policy: &policy,
                permits: permits(call),
                stage,
                since: call.stream.began,
            })
            .await;
        // A call that has sent something cannot be made afresh, so it only hears of the refusal.
        if !run.sent
            && let Some(question) = self.question(&run.refusals, call)
        {
            return Ok(Some(Performed::Needs(question)));
        } else if !run.sent && run.files.has_lost_race() {
            return Ok(None);
        }

        // No model can put that right. What has been sent must be recorded, though.
        ensure!(run.sent || !run.disk_is_full, "The data folder's disk is full. Make some room");
        let mut done =
            Done { sent: run.sent, took_in: run.fetched, ..self.outcome(run.result).into() };
        if !done.outcome.ok {
            let dropped = || "The call failed, so its file changes were dropped.".into();
            done.outcome.notes.extend(run.files.has_changes().then(dropped));
        } else if let Err(error) = self.settle(&mut run.files, state, call, &mut done) {
            done.outcome = Outcome::failure(format!("Its files could not be kept: {error:#}"));
        }
        (done.seen, done.reads) = (run.files.take_seen(), run.files.take_reads());
        let explain = |refusal| {
            skills::explain(
                refusal,
                &self.skill,
                (&self.name, function.read_only),
                &self.around.workspace,
            )
        };
        done.outcome.notes.extend(run.refusals.iter().map(explain));
        done.outcome.notes.dedup();
        Ok(Some(Performed::Done(done)))
    }

    fn function(&self) -> &Function {
        &self.code.description.functions[self.index]
    }

    /// Worked out again after any change to the store, so a revoked grant is gone by the next call.
    fn policy(&self, leave: Leave) -> Result<Arc<Policy>> {
        let revision = self.registry.store.revision()?;
        let cached = &mut self.policies.lock()[leave as usize];
        if let Some((_, policy)) = cached.as_ref().filter(|(known, _)| *known == revision) {
            return Ok(policy.clone());
        }
        let policy = self.registry.policy(
            (&self.skill, &self.code),
            self.only_reads(),
            leave,
            &self.around,
        )?;
        Ok(cached.insert((revision, policy.into())).1.clone())
    }

    /// What a person could approve that would let a refused request through.
    fn question(&self, refusals: &[Refusal], call: &Invocation) -> Option<Question> {
        let (permit, widens, reason) = refusals.iter().find_map(|refusal| match refusal {
            // A bare component has requested nothing, so it cannot prompt the user for more.
            Refusal::Network(NetworkRefusal::NotGranted { needed, request })
                if call.books.is_some() && self.skill.requests().is_some() =>
            {
                let place =
                    if needed.is_local() { "on this machine or a private network" } else { "new" };
                Some((needed, true, format!("it wants to {request}, and that host is {place}")))
            }
            Refusal::Network(NetworkRefusal::NeedsPermit { needed, request }) => {
                let why = match call.marked {
                    true => "and the run has taken in outside content, which may be steering it",
                    false => "which cannot be undone",
                };
                Some((needed, false, format!("it wants to {request}, {why}")))
            }
            _ => None,
        })?;
        let tool = self.name.clone();
        Some(Question::Call {
            tool,
            arguments: call.arguments.clone(),
            reason,
            permit: Some(permit.clone()),
            widens,
        })
    }

    /// A `result` that is returned directly decides whether the call succeeded.
    fn outcome(&self, returned: Result<Option<Val>, String>) -> Outcome {
        let json = |shape: Option<&Shape>, value: Option<Val>| {
            shape.zip(value).map_or(Value::Null, |(shape, value)| skills::to_json(shape, value))
        };
        let outcome = match (&self.function().result, returned) {
            (_, Err(why)) => return Outcome::failure(format!("{} {why}", self.name)),
            (Some(Shape::Result(cases)), Ok(Some(Val::Result(result)))) => match result {
                Ok(value) => Outcome::success(json(cases[0].payload.as_ref(), value.map(|it| *it))),
                Err(error) => {
                    Outcome::failure(json(cases[1].payload.as_ref(), error.map(|it| *it)))
                }
            },
            (shape, Ok(value)) => Outcome::success(json(shape.as_ref(), value)),
        };
        let limits = &self.around.limits;
        match json_size(&outcome.value) > limits.result_bytes() {
            true => Outcome::failure(format!(
                "{} returned more than {} MiB (limits.result_mib)",
                self.name, limits.result_mib
            )),
            false => outcome,
        }
    }

    /// Stores what the call wrote, and parts the user's files from the skill's own.
    fn settle(
        &self,
        files: &mut View,
        state: Option<StateFolder>,
        call: &Invocation,
        done: &mut Done,
    ) -> Result<()> {
        if call.agent.is_empty() && files.has_changes() {
            files.rely_on_own_reads();
        }
        let Sealed { mut changes, notes } = files.seal()?;
        if let Some(folder) = state {
            let own =
                folder.take_from(&mut changes, &self.registry.store.blobs, &self.around.limits)?;
            match call.books.filter(|_| self.around.stages_state) {
                Some(books) => {
                    books.history.staged_state.lock().absorb(&own);
                    done.staged_state = own;
                }
                None => done.state = folder.into_pending(own),
            }
        }
        (done.changes, done.outcome.notes) = (changes, notes);
        Ok(())
    }
}

fn permits(call: &Invocation) -> Vec<HostRule> {
    let permit = |answered: &(&Question, &Answer)| match answered {
        (Question::Call { permit, arguments, .. }, Answer::Approve)
            if arguments == call.arguments =>
        {
            permit.clone()
        }
        _ => None,
    };
    call.answers.iter().filter_map(permit).collect()
}
