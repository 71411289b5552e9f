//! Runs components that are not trusted. It receives policy as data, and decides none.

mod cache;
mod compiler;
mod config;
mod engine;
mod filesystem;
mod guest;
mod limits;
mod log;
mod network;
mod phase;
mod spare;
mod ticker;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use anyhow::Result;
use tokio::sync::Semaphore;
use wasmtime::Engine;
use wasmtime::component::{ComponentExportIndex, InstancePre, Linker, Val};
use wasmtime_wasi::WasiCtxBuilder;

pub use compiler::serve_compile_request;
pub use engine::Lifetime;
pub use guest::{Policy, Refusal};
pub use limits::{Limits, Seconds};
pub use network::{
    Canned, CannedResponse, Credential, HostRule, Hosts, Leave, NetworkRefusal, is_local,
    is_loopback, is_secure,
};
pub use phase::{Brief, Call, Message, PHASE_INTERFACE, PhaseRequest, Reply, ToolOutcome};

use crate::store::{Blobs, Digest, is_full_disk};
use crate::workspace::{Fault, Stage, View};
use cache::Cache;
use guest::Guest;
use spare::Spare;
use ticker::Ticker;

pub struct Sandbox {
    tools: Arc<Runtime>,
    /// Phases live long and may wait for each other, so their instances come from no pool.
    phases: Runtime,
    cache: Cache,
    blobs: Blobs,
    ticker: Ticker,
    clients: Arc<network::Clients>,
    /// Separate queues, so that phases can never hold the slots that their tools need.
    tool_slots: Arc<Semaphore>,
    phase_slots: Semaphore,
    spare_slots: Arc<Semaphore>,
}

struct Runtime {
    engine: Engine,
    linker: OnceLock<Linker<Guest>>,
}

impl Runtime {
    fn linker(&self) -> &Linker<Guest> {
        self.linker.get_or_init(|| guest::linker(&self.engine).expect("WASI links"))
    }
}

/// A stored component, and what reading it found.
pub struct Source {
    pub digest: Digest,
    pub is_phase: bool,
    pub has_start_function: bool,
}

/// A component in native code, with its imports resolved.
pub struct Program {
    code: InstancePre<Guest>,
    has_start_function: bool,
    spare: Spare,
}

pub struct Export(ComponentExportIndex);

pub struct ToolCall<'a> {
    pub program: &'a Program,
    pub export: &'a Export,
    pub arguments: Vec<Val>,
    pub has_result: bool,
    pub policy: &'a Arc<Policy>,
    /// Requests that a person has approved for this call alone.
    pub permits: Vec<HostRule>,
    pub stage: Stage,
    pub since: SystemTime,
}

pub struct ToolRun {
    /// What the function returned, or why it was stopped.
    pub result: Result<Option<Val>, String>,
    pub refusals: Vec<Refusal>,
    /// It made a request that may have changed something outside.
    pub sent: bool,
    /// It has had a response.
    pub fetched: bool,
    /// That is why it was stopped.
    pub disk_is_full: bool,
    pub files: View,
}

impl Sandbox {
    /// `compiler` is a program that calls [`serve_compile_request`] as it starts.
    pub fn new(home: &Path, compiler: PathBuf, lifetime: Lifetime) -> Result<Self> {
        let runtime = |lifetime| {
            anyhow::Ok(Runtime { engine: engine::build(lifetime)?, linker: OnceLock::new() })
        };
        let (tools, phases) = (Arc::new(runtime(lifetime)?), runtime(Lifetime::Brief)?);
        if lifetime == Lifetime::Long {
            let tools = tools.clone();
            std::thread::spawn(move || _ = tools.linker());
        }
        let spares = if lifetime == Lifetime::Long { engine::SPARE_SLOTS } else { 0 };
        Ok(Self {
            cache: Cache::new(home.join("cache"), compiler, &tools.engine),
            blobs: Blobs::new(home),
            ticker: Ticker::start([&tools.engine, &phases.engine]),
            clients: Arc::default(),
            tool_slots: Semaphore::new(engine::TOOL_SLOTS as usize).into(),
            phase_slots: Semaphore::new(engine::PHASE_SLOTS as usize),
            spare_slots: Semaphore::new(spares as usize).into(),
            tools,
            phases,
        })
    }

    /// `on_compile` is called if this will take a while.
    pub async fn load(
        &self,
        Source { digest, is_phase, has_start_function }: Source,
        limits: &Limits,
        on_compile: impl FnOnce(),
    ) -> Result<Program> {
        let runtime = if is_phase { &self.phases } else { &*self.tools };
        let component =
            self.cache.component(&runtime.engine, &digest, &self.blobs, limits, on_compile).await?;
        let code = runtime.linker().instantiate_pre(&component)?;
        Ok(Program { code, has_start_function, spare: Spare::default() })
    }

    /// The hash of the component that a file in the cache is from, if this build can use that file.
    pub fn compiled_from<'n>(&self, file: &'n str) -> Option<&'n str> {
        file.strip_suffix(&self.cache.suffix())
    }

    /// Runs one function in an instance of its own.
    pub async fn call(&self, call: ToolCall<'_>) -> ToolRun {
        let slot = self.tool_slots.clone().acquire_owned().await;
        let _ticking = self.ticker.keep_ticking();
        let (wasi, files) = (WasiCtxBuilder::new(), (call.stage, call.since));
        let (program, guest) =
            (call.program, Guest::new(self, wasi, call.policy, call.permits, files));
        let (mut store, made) = match program.spare.take().await {
            Some((store, made)) if guest.has_room_for(store.data()) => {
                (guest.take_over(store), Some(made))
            }
            _ => (guest.into_store(program.code.engine()), None),
        };
        let running = async {
            let instance = match made {
                Some(instance) => instance,
                None => program.code.instantiate_async(&mut store).await?,
            };
            // Beside other calls there is no idle core to make a spare on.
            let is_alone =
                || self.tool_slots.available_permits() + 1 == engine::TOOL_SLOTS as usize;
            if store.data().is_large() && !program.has_start_function && is_alone() {
                program.spare.prepare(&program.code, &self.spare_slots, || self.placeholder());
            }
            let function =
                instance.get_func(&mut store, call.export.0).expect("it was found before");
            let mut result = [Val::Bool(false)];
            let results = &mut result[..usize::from(call.has_result)];
            function.call_async(&mut store, &call.arguments, results).await?;
            let [result] = result;
            Ok(call.has_result.then_some(result))
        };
        let seconds = call.policy.limits.call_seconds;
        let mut disk_is_full = false;
        let result = match tokio::time::timeout(seconds.duration(), running).await {
            Ok(result) => result.map_err(|error: wasmtime::Error| {
                let fault = error.downcast_ref();
                disk_is_full = matches!(fault, Some(Fault::NotStored(why)) if is_full_disk(why));
                store.data().explain(&error)
            }),
            Err(_) => Err(format!("ran past its time limit of {seconds} (limits.call_seconds)")),
        };
        let run = store.data_mut().finish(result, disk_is_full);
        if store.data().is_large() {
            tokio::task::spawn_blocking(move || drop((store, slot)));
        }
        run
    }

    /// A guest that may do nothing.
    fn placeholder(&self) -> Guest {
        let files = (Stage::default(), SystemTime::UNIX_EPOCH);
        Guest::new(self, WasiCtxBuilder::new(), &Arc::default(), Vec::new(), files)
    }
}

impl Program {
    pub fn export(&self, interface: Option<&str>, function: &str) -> Option<Export> {
        let component = self.code.component();
        let parent = match interface {
            Some(name) => Some(component.get_export_index(None, name)?),
            None => None,
        };
        component.get_export_index(parent.as_ref(), function).map(Export)
    }
}
