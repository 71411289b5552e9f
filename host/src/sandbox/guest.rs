//! The state behind one instance, and the imports that reach it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use wasmtime::component::{Linker, ResourceTable, ResourceTableError, Val};
use wasmtime::{Engine, Store, Trap};
use wasmtime_wasi::p2::bindings::sockets::{
    instance_network, tcp_create_socket, udp_create_socket,
};
use wasmtime_wasi::sockets::{WasiSockets, WasiSocketsCtxView, WasiSocketsView};
use wasmtime_wasi::{I32Exit, WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::limits::{MemoryMeter, OverLimit, mib};
use super::log::Log;
use super::network::Broker;
use super::{HostRule, Hosts, Limits, NetworkRefusal, Sandbox, ToolRun, config, filesystem, phase};
use crate::workspace::{Access, FileRefusal, Stage, View};

const MOST_REFUSALS: usize = 10;
const HEADER_BYTES: usize = 32 << 10;
const RANDOM_BYTES: u64 = 1 << 20;

/// Everything that a guest may do. The default is nothing.
#[derive(Default)]
pub struct Policy {
    pub files: Arc<Access>,
    /// The real path of `/state`, if the guest has one.
    pub state: Option<PathBuf>,
    pub hosts: Hosts,
    /// Config values, and the placeholders of secrets.
    pub variables: BTreeMap<String, String>,
    /// Variables that the skill requests and does not have.
    pub withheld: BTreeSet<String>,
    pub limits: Limits,
}

/// Something that a guest tried and was not allowed. It may well have hidden the error.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    File(FileRefusal),
    Network(NetworkRefusal),
    Socket,
    Variable(String),
}

#[derive(Clone, Default)]
pub struct Refusals(Arc<Mutex<Vec<Refusal>>>);

impl Refusals {
    pub fn note(&self, refusal: Refusal) {
        let mut noted = self.0.lock();
        if noted.len() < MOST_REFUSALS && !noted.contains(&refusal) {
            noted.push(refusal);
        }
    }
}

pub struct Guest {
    wasi: WasiCtx,
    http: WasiHttpCtx,
    broker: Broker,
    memory: MemoryMeter,
    log: Log,
    pub table: ResourceTable,
    pub files: View,
    pub file_times: filesystem::FileTimes,
    pub policy: Arc<Policy>,
    pub refusals: Refusals,
    /// Present when the guest runs as a phase.
    pub port: Option<phase::Port>,
}

impl Guest {
    pub fn new(
        sandbox: &Sandbox,
        mut wasi: WasiCtxBuilder,
        policy: &Arc<Policy>,
        permits: Vec<HostRule>,
        (stage, since): (Stage, SystemTime),
    ) -> Self {
        let limits = &policy.limits;
        let log = Log::new((limits.log_kib as usize) << 10);
        wasi.stdout(log.clone()).stderr(log.clone()).max_random_size(RANDOM_BYTES);
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        policy.variables.iter().for_each(|(name, value)| _ = wasi.env(name, value));
        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(HEADER_BYTES);
        let mut table = ResourceTable::new();
        table.set_max_capacity(limits.handles as usize);
        let quota = limits.quota();
        let refusals = Refusals::default();

        Self {
            wasi: wasi.build(),
            broker: Broker::new(policy.clone(), permits, sandbox.clients.clone(), refusals.clone()),
            memory: MemoryMeter { limit_mib: limits.memory_mib, used: 0 },
            file_times: Default::default(),
            files: View::new(policy.files.clone(), stage, sandbox.blobs.clone(), quota, since),
            policy: policy.clone(),
            port: None,
            http,
            log,
            table,
            refusals,
        }
    }

    pub fn into_store(self, engine: &Engine) -> Store<Self> {
        let mut store = Store::new(engine, self);
        store.limiter(|guest| &mut guest.memory);
        store.epoch_deadline_async_yield_and_update(1);
        arm(&mut store);
        store
    }

    /// Whether the instance that was made for `other` is within this one's limits.
    pub fn has_room_for(&self, other: &Self) -> bool {
        other.memory.used <= mib(self.memory.limit_mib)
    }

    /// Takes the place of the guest in `store`, none of whose code may have run.
    pub fn take_over(mut self, mut store: Store<Self>) -> Store<Self> {
        self.memory.used = store.data().memory.used;
        *store.data_mut() = self;
        arm(&mut store);
        store
    }

    /// Why the guest stopped, as the end of a sentence about it.
    pub fn explain(&self, error: &wasmtime::Error) -> String {
        if let Some(limit) = error.downcast_ref::<OverLimit>() {
            return limit.to_string();
        }
        let cause = match (error.downcast_ref::<Trap>(), error.downcast_ref::<I32Exit>()) {
            (Some(Trap::UnreachableCodeReached), _) => "crashed".into(),
            (_, Some(I32Exit(status))) => {
                format!("exited with status {status} instead of returning")
            }
            _ if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) => {
                format!("held more than {} handles (limits.handles)", self.policy.limits.handles)
            }
            _ => format!("was stopped: {}", error.root_cause()),
        };
        match self.log.text() {
            log if log.is_empty() => cause,
            log => format!("{cause}. It printed:\n{log}"),
        }
    }

    /// Making or wiping one this large takes longer than handing that to another thread.
    pub fn is_large(&self) -> bool {
        self.memory.used > mib(4)
    }

    pub fn finish(&mut self, result: Result<Option<Val>, String>, disk_is_full: bool) -> ToolRun {
        // Requests still under way end with their handles, so nothing is sent after this.
        self.table = ResourceTable::new();
        let refusals = std::mem::take(&mut *self.refusals.0.lock());
        ToolRun {
            result,
            refusals,
            sent: self.broker.has_sent(),
            fetched: self.broker.has_fetched(),
            disk_is_full,
            files: self.files.take(),
        }
    }

    /// WASI does the refusing. This only makes sure that the user hears of it.
    fn refused_sockets(&mut self) -> WasiSocketsCtxView<'_> {
        self.refusals.note(Refusal::Socket);
        self.sockets()
    }
}

fn arm(store: &mut Store<Guest>) {
    let limits = &store.data().policy.limits;
    // Lifted values take more room than their JSON. The exact limit is checked afterwards.
    store.set_hostcall_fuel(limits.result_bytes().saturating_mul(4).max(mib(limits.memory_mib)));
    store.set_epoch_deadline(1);
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.table, hooks: &mut self.broker }
    }
}

/// Everything is linked for every guest, since imports say nothing of need.
pub fn linker(engine: &Engine) -> wasmtime::Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    config::add_to_linker(&mut linker)?;
    phase::add_to_linker(&mut linker)?;

    linker.allow_shadowing(true);
    filesystem::add_to_linker(&mut linker)?;
    tcp_create_socket::add_to_linker::<_, WasiSockets>(&mut linker, Guest::refused_sockets)?;
    udp_create_socket::add_to_linker::<_, WasiSockets>(&mut linker, Guest::refused_sockets)?;
    instance_network::add_to_linker::<_, WasiSockets>(&mut linker, Guest::refused_sockets)?;
    Ok(linker)
}
