//! A phase, run as a source of requests. While one is being answered the phase is not running,
//! and dropping it is all that it takes to suspend a run.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures::future::BoxFuture;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;
use tokio::sync::{mpsc, oneshot};
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtxBuilder};

use super::guest::Guest;
use super::limits::OverLimit;
use super::{Limits, Policy, Program, Sandbox};
use crate::workspace::Stage;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../wit",
        world: "agent",
        imports: { default: async | trappable },
        exports: { default: async },
    });
}

pub use bindings::exports::tackroom::skill::phase::Brief;
use bindings::exports::tackroom::skill::phase::Failure;
pub use bindings::tackroom::skill::model::{Message, Reply};
pub use bindings::tackroom::skill::types::{Call, Outcome as ToolOutcome};
use bindings::tackroom::skill::{model, tools, types};

pub const PHASE_INTERFACE: &str = "tackroom:skill/phase@0.1.0";

pub enum PhaseRequest {
    /// Conversations are numbered from 0, in the order that they are opened.
    Open {
        instructions: String,
    },
    Send {
        conversation: usize,
        messages: Vec<Message>,
        reply: oneshot::Sender<Reply>,
    },
    Calls {
        calls: Vec<Call>,
        outcomes: oneshot::Sender<Vec<ToolOutcome>>,
    },
    /// The artifact as the phase returned it, or why there is none.
    Done(Result<String, String>),
}

pub struct Port {
    requests: mpsc::Sender<PhaseRequest>,
    conversations: u32,
    /// The host keeps what a phase sends it, so that counts as the phase's memory too.
    bytes_sent: usize,
}

pub struct Phase<'a> {
    sandbox: &'a Sandbox,
    running: BoxFuture<'a, Result<String, String>>,
    requests: mpsc::Receiver<PhaseRequest>,
    limits: &'a Limits,
    time_used: Duration,
    _slot: tokio::sync::SemaphorePermit<'a>,
}

impl Sandbox {
    /// With the same `seed` and `now`, and the same answers, a phase makes the same requests.
    pub async fn start_phase<'a>(
        &'a self,
        program: &'a Program,
        brief: Brief,
        limits: &'a Limits,
        (seed, now): ([u8; 32], SystemTime),
        is_called: bool,
    ) -> Phase<'a> {
        // Callers could hold every slot, so a phase that is called shares its caller's.
        let slot = self.phase_slots.acquire_many((!is_called).into()).await.expect("never closed");
        let frozen = FrozenClock(now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default());
        let mut wasi = WasiCtxBuilder::new();
        wasi.wall_clock(frozen)
            .monotonic_clock(frozen)
            .secure_random(ChaCha20Rng::from_seed(seed))
            .insecure_random(ChaCha20Rng::from_seed(seed.map(|byte| !byte)))
            .insecure_random_seed(u128::from_le_bytes(*seed.first_chunk().expect("32 bytes")));
        let policy = Arc::new(Policy { limits: limits.clone(), ..Policy::default() });
        let mut store = Guest::new(self, wasi, &policy, Vec::new(), (Stage::default(), now))
            .into_store(program.code.engine());
        let (sender, requests) = mpsc::channel(1);
        store.data_mut().port = Some(Port { requests: sender, conversations: 0, bytes_sent: 0 });

        let running = Box::pin(async move {
            let result = async {
                let phase = bindings::AgentPre::new(program.code.clone())?;
                let phase = phase.instantiate_async(&mut store).await?;
                phase.tackroom_skill_phase().call_run(&mut store, &brief).await
            };
            match result.await {
                Ok(Ok(artifact)) => Ok(artifact),
                Ok(Err(Failure::BadBrief(why))) => Err(format!("cannot use its input: {why}")),
                Ok(Err(Failure::GaveUp(why))) => Err(format!("gave up: {why}")),
                Err(error) => Err(store.data().explain(&error)),
            }
        });
        Phase { sandbox: self, running, requests, limits, time_used: Duration::ZERO, _slot: slot }
    }
}

impl Phase<'_> {
    /// Runs the phase until it wants something. Not to be called again after `Done`.
    pub async fn next(&mut self) -> PhaseRequest {
        let _ticking = self.sandbox.ticker.keep_ticking();
        let (started, seconds) = (Instant::now(), self.limits.phase_seconds);
        let next = async {
            tokio::select! {
                biased;
                done = &mut self.running => PhaseRequest::Done(done),
                Some(request) = self.requests.recv() => request,
            }
        };
        let request =
            tokio::time::timeout(seconds.duration().saturating_sub(self.time_used), next).await;
        self.time_used += started.elapsed();
        match request {
            Ok(request) if self.time_used <= seconds.duration() => request,
            _ => PhaseRequest::Done(Err(format!(
                "ran past its time limit of {seconds} (limits.phase_seconds)"
            ))),
        }
    }
}

#[derive(Clone, Copy)]
struct FrozenClock(Duration);

impl HostWallClock for FrozenClock {
    fn resolution(&self) -> Duration {
        Duration::from_millis(1)
    }

    fn now(&self) -> Duration {
        self.0
    }
}

impl HostMonotonicClock for FrozenClock {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        0
    }
}

pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    bindings::Agent::add_to_linker::<_, HasSelf<Guest>>(linker, |guest| guest)
}

impl Guest {
    async fn request(
        &mut self,
        bytes: usize,
        request: PhaseRequest,
    ) -> wasmtime::Result<&mut Port> {
        let only_phases = || OverLimit("used an interface that only phases may use".into());
        let port = self.port.as_mut().ok_or_else(only_phases)?;
        // The fixed part stands for the host's own record of the request.
        port.bytes_sent += bytes + 1024;
        let limit = self.policy.limits.memory_mib;
        if port.bytes_sent > super::limits::mib(limit) {
            let why = format!("gave the host more than {limit} MiB to hold (limits.memory_mib)");
            return Err(OverLimit(why).into());
        }
        port.requests.send(request).await.map_err(|_| only_phases())?;
        Ok(port)
    }
}

impl types::Host for Guest {}
impl model::Host for Guest {}

impl model::HostConversation for Guest {
    async fn new(
        &mut self,
        instructions: String,
    ) -> wasmtime::Result<Resource<model::Conversation>> {
        let port = self.request(instructions.len(), PhaseRequest::Open { instructions }).await?;
        port.conversations += 1;
        Ok(Resource::new_own(port.conversations - 1))
    }

    async fn send(
        &mut self,
        conversation: Resource<model::Conversation>,
        messages: Vec<Message>,
    ) -> wasmtime::Result<Reply> {
        let size = |message: &Message| match message {
            Message::Text(text) => size_of::<Message>() + text.len(),
            Message::Outcome(outcome) => {
                size_of::<Message>() + outcome.id.len() + outcome.text.len()
            }
        };
        let (bytes, conversation) = (messages.iter().map(size).sum(), conversation.rep() as usize);
        let (reply, answer) = oneshot::channel();
        self.request(bytes, PhaseRequest::Send { conversation, messages, reply }).await?;
        Ok(answer.await?)
    }

    async fn drop(&mut self, _: Resource<model::Conversation>) -> wasmtime::Result<()> {
        Ok(())
    }
}

impl tools::Host for Guest {
    async fn call_batch(&mut self, calls: Vec<Call>) -> wasmtime::Result<Vec<ToolOutcome>> {
        let size = |call: &Call| call.id.len() + call.name.len() + call.arguments.len();
        let (outcomes, answer) = oneshot::channel();
        self.request(calls.iter().map(size).sum(), PhaseRequest::Calls { calls, outcomes }).await?;
        Ok(answer.await?)
    }
}
