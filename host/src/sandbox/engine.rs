//! Wasmtime's settings.

use anyhow::Result;
use rustix::process::{Resource, getrlimit};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, WasmFeatures};

pub const TOOL_SLOTS: u32 = 64;
pub const SPARE_SLOTS: u32 = 4;
pub const PHASE_SLOTS: u32 = 1024;

// What one component may hold. The pool has this much for every slot, so it cannot run dry.
pub const INSTANCES_EACH: u32 = 48;
pub const MEMORIES_EACH: u32 = 4;
pub const TABLES_EACH: u32 = 8;
pub const TABLE_ELEMENTS: usize = 200_000;

/// All that a guest may use, so that no release of Wasmtime switches a proposal on unseen. Threads,
/// 64-bit memories, collected objects and exceptions would escape the limits.
const FEATURES: WasmFeatures = WasmFeatures::FLOATS
    .union(WasmFeatures::MUTABLE_GLOBAL)
    .union(WasmFeatures::SIGN_EXTENSION)
    .union(WasmFeatures::SATURATING_FLOAT_TO_INT)
    .union(WasmFeatures::MULTI_VALUE)
    .union(WasmFeatures::BULK_MEMORY)
    .union(WasmFeatures::REFERENCE_TYPES)
    .union(WasmFeatures::FUNCTION_REFERENCES)
    // Without `GC_TYPES`, this allows only subtypes and recursion among the types of functions.
    .union(WasmFeatures::GC)
    .union(WasmFeatures::SIMD)
    .union(WasmFeatures::RELAXED_SIMD)
    .union(WasmFeatures::TAIL_CALL)
    .union(WasmFeatures::EXTENDED_CONST)
    .union(WasmFeatures::MULTI_MEMORY)
    .union(WasmFeatures::WIDE_ARITHMETIC)
    .union(WasmFeatures::COMPONENT_MODEL)
    .union(WasmFeatures::CM_MAP);

/// With pagemap scan this resets as fast as far more, and an idle slot keeps no more than this.
const KEEP_RESIDENT: usize = 2 << 20;
/// Roughly the address space that the pool reserves.
const POOL_ADDRESS_SPACE: u64 = 2 << 40;

/// How long the process will be making calls.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Lifetime {
    /// Long enough for a pool of instances to repay setting it up.
    #[default]
    Long,
    /// A call or two.
    Brief,
}

pub fn build(lifetime: Lifetime) -> Result<Engine> {
    let mut config = Config::new();
    config
        .wasm_features(WasmFeatures::all(), false)
        .wasm_features(FEATURES, true)
        .epoch_interruption(true)
        // Replay needs phases to compute the same on every machine.
        .cranelift_nan_canonicalization(true)
        .relaxed_simd_deterministic(true)
        // Traps are explained from the guest's own stderr, so frames would be dead weight.
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false);

    if getrlimit(Resource::As).current.is_some_and(|limit| limit < POOL_ADDRESS_SPACE) {
        // Under `ulimit -v`, check bounds in code instead of reserving 4 GiB for each memory.
        config.memory_reservation(0).memory_reservation_for_growth(16 << 20).memory_guard_size(0);
    } else if lifetime == Lifetime::Long
        && let Ok(engine) = Engine::new(config.clone().allocation_strategy(pool()))
    {
        return Ok(engine);
    }
    Ok(Engine::new(&config)?)
}

fn pool() -> PoolingAllocationConfig {
    let slots = TOOL_SLOTS + SPARE_SLOTS;
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots)
        .total_stacks(slots)
        .total_core_instances(slots * INSTANCES_EACH)
        .total_memories(slots * MEMORIES_EACH)
        .total_tables(slots * TABLES_EACH)
        .max_core_instances_per_component(INSTANCES_EACH)
        .max_memories_per_component(MEMORIES_EACH)
        .max_memories_per_module(MEMORIES_EACH)
        .max_tables_per_component(TABLES_EACH)
        .max_tables_per_module(TABLES_EACH)
        .table_elements(TABLE_ELEMENTS)
        .max_component_instance_size(16 << 20)
        .max_core_instance_size(16 << 20)
        .max_unused_warm_slots(16)
        .linear_memory_keep_resident(KEEP_RESIDENT)
        .table_keep_resident(KEEP_RESIDENT)
        .pagemap_scan(Enabled::Auto);
    pool
}
