//! Allocations and frees.
//!
//! We remember every live allocation, whether or not it was recorded. A free's record then has the
//! size and the owner of what it frees. A copy also needs the owner of mapped virtual memory, which
//! the runtime does not tell.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::LazyLock;

use dashmap::{DashMap, Entry};
use rocscope_core::{Origin, guarded};
use rocscope_hsa_hooks::{agents, check, copies, runtime};
use rocscope_hsa_sys::*;
use rocscope_plugin::{Address, AgentInfo, Allocation, MemoryOp};
use rustc_hash::FxBuildHasher;

/// What the program knows an allocation by. An address and a handle may have the same value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Address(u64),
    VirtualHandle(u64),
}

static ALLOCATIONS: LazyLock<DashMap<Key, Allocation, FxBuildHasher>> =
    LazyLock::new(DashMap::default);

/// For each virtual memory handle, the number of its references besides the first.
static EXTRA_REFERENCES: LazyLock<DashMap<u64, u64, FxBuildHasher>> =
    LazyLock::new(DashMap::default);

/// Forgets every allocation, because the runtime is shutting down.
pub(crate) fn forget_all() {
    ALLOCATIONS.clear();
    EXTRA_REFERENCES.clear();
    copies::forget_mapped(0..u64::MAX);
}

/// Runs `body` in a guard if the runtime's call has succeeded, and returns that call's status.
fn on_success(status: hsa_status_t, body: impl FnOnce()) -> hsa_status_t {
    if status == HSA_STATUS_SUCCESS && runtime().is_some() {
        guarded(body);
    }
    status
}

fn addresses(start: *mut c_void, bytes: usize) -> Range<u64> {
    start as u64..(start as u64).saturating_add(bytes as u64)
}

/// Drops one of a handle's extra references. Returns false if it has none.
fn drop_extra_reference(handle: u64) -> bool {
    let Entry::Occupied(mut count) = EXTRA_REFERENCES.entry(handle) else { return false };
    *count.get_mut() -= 1;
    if *count.get() == 0 {
        count.remove();
    }
    true
}

/// The agent whose memory is behind a handle that was made by another process.
fn owner_of_imported(memory: hsa_amd_vmem_alloc_handle_t) -> Option<AgentInfo> {
    let get = runtime()?.amd.hsa_amd_vmem_get_alloc_properties_from_handle_fn?;
    let mut pool = hsa_amd_memory_pool_t { handle: 0 };
    let mut kind = hsa_amd_memory_type_t::default();
    // SAFETY: the runtime has just mapped this handle, and both pointers are to locals.
    check(unsafe { get(memory, &mut pool, &mut kind) })?;
    agents::owner_of_pool(pool.handle)
}

fn capture(operation: MemoryOp) -> Option<Origin> {
    runtime()?;
    guarded(|| Origin::capture(&[operation.into()]))?
}

fn record(origin: Option<Origin>, operation: MemoryOp, key: Key, mut allocation: Allocation) {
    let Some(origin) = origin else { return };
    let (Key::Address(value) | Key::VirtualHandle(value)) = key;
    allocation.address = Address(value);
    allocation.range_id = origin.range_id();
    origin.finish_now(operation.into(), &allocation);
}

/// `pool` is the handle of a pool or of a region. `read_key` is called only if `real` succeeds.
fn allocate(
    operation: MemoryOp,
    pool: u64,
    bytes: usize,
    real: impl FnOnce() -> hsa_status_t,
    read_key: impl FnOnce() -> Key,
) -> hsa_status_t {
    let origin = capture(operation);
    on_success(real(), || {
        let key = read_key();
        let mut allocation = Allocation::default();
        allocation.bytes = bytes as u64;
        allocation.agent_id = agents::owner_of_pool(pool).map_or(0, |agent| agent.id);
        ALLOCATIONS.insert(key, allocation);
        record(origin, operation, key, allocation);
    })
}

fn free(operation: MemoryOp, key: Key, real: impl FnOnce() -> hsa_status_t) -> hsa_status_t {
    if matches!(key, Key::Address(0) | Key::VirtualHandle(0)) || runtime().is_none() {
        return real();
    }
    let origin = capture(operation);
    // We remove the entry before the call. After it, another thread may get the same address.
    let known = guarded(|| ALLOCATIONS.remove(&key)).flatten().map(|(_, allocation)| allocation);
    let status = real();
    guarded(|| {
        if status == HSA_STATUS_SUCCESS {
            record(origin, operation, key, known.unwrap_or_default());
        } else if let Some(allocation) = known {
            ALLOCATIONS.insert(key, allocation);
        }
    });
    status
}

rocscope_hsa_hooks::hooks! { fn install;
    core[hsa_memory_allocate_fn] (next; region: hsa_region_t, bytes: usize, into: *mut *mut c_void) -> hsa_status_t {
        // SAFETY: `next` gets the program's arguments. We read `into` only after it has written there.
        unsafe { allocate(MemoryOp::Allocate, region.handle, bytes, || next(region, bytes, into), || Key::Address(*into as u64)) }
    }

    amd[hsa_amd_memory_pool_allocate_fn]
        (next; pool: hsa_amd_memory_pool_t, bytes: usize, flags: u32, into: *mut *mut c_void) -> hsa_status_t
    {
        // SAFETY: `next` gets the program's arguments. We read `into` only after it has written there.
        unsafe { allocate(MemoryOp::Allocate, pool.handle, bytes, || next(pool, bytes, flags, into), || Key::Address(*into as u64)) }
    }

    amd[hsa_amd_vmem_handle_create_fn] (
        next; pool: hsa_amd_memory_pool_t, bytes: usize, kind: hsa_amd_memory_type_t, flags: u64,
        into: *mut hsa_amd_vmem_alloc_handle_t
    ) -> hsa_status_t {
        // SAFETY: `next` gets the program's arguments. We read `into` only after it has written there.
        unsafe {
            let real = || next(pool, bytes, kind, flags, into);
            allocate(MemoryOp::VirtualAllocate, pool.handle, bytes, real, || Key::VirtualHandle((*into).handle))
        }
    }

    core[hsa_memory_free_fn] (next; address: *mut c_void) -> hsa_status_t {
        // SAFETY: `next` gets the program's argument unchanged.
        free(MemoryOp::Free, Key::Address(address as u64), || unsafe { next(address) })
    }

    amd[hsa_amd_memory_pool_free_fn] (next; address: *mut c_void) -> hsa_status_t {
        // SAFETY: `next` gets the program's argument unchanged.
        free(MemoryOp::Free, Key::Address(address as u64), || unsafe { next(address) })
    }

    amd[hsa_amd_vmem_handle_release_fn] (next; memory: hsa_amd_vmem_alloc_handle_t) -> hsa_status_t {
        // SAFETY: `next` gets the program's argument unchanged.
        let real = || unsafe { next(memory) };
        // Only the release of the last reference frees the memory.
        if runtime().is_some() && guarded(|| drop_extra_reference(memory.handle)) == Some(true) {
            return real();
        }
        free(MemoryOp::VirtualFree, Key::VirtualHandle(memory.handle), real)
    }

    amd[hsa_amd_vmem_retain_alloc_handle_fn]
        (next; into: *mut hsa_amd_vmem_alloc_handle_t, address: *mut c_void) -> hsa_status_t
    {
        // SAFETY: `next` gets the program's arguments. We read `into` only after it has written there.
        unsafe { on_success(next(into, address), || *EXTRA_REFERENCES.entry((*into).handle).or_default() += 1) }
    }

    amd[hsa_amd_vmem_map_fn] (
        next; start: *mut c_void, bytes: usize, offset: usize, memory: hsa_amd_vmem_alloc_handle_t,
        flags: u64
    ) -> hsa_status_t {
        // SAFETY: `next` gets the program's arguments unchanged.
        on_success(unsafe { next(start, bytes, offset, memory, flags) }, || {
            let key = Key::VirtualHandle(memory.handle);
            let agent_id = ALLOCATIONS.get(&key).map(|allocation| allocation.agent_id);
            if let Some(owner) = agent_id.map_or_else(|| owner_of_imported(memory), agents::with_id) {
                copies::note_mapped(addresses(start, bytes), owner);
            }
        })
    }

    amd[hsa_amd_vmem_unmap_fn] (next; start: *mut c_void, bytes: usize) -> hsa_status_t {
        // SAFETY: `next` gets the program's arguments unchanged.
        on_success(unsafe { next(start, bytes) }, || copies::forget_mapped(addresses(start, bytes)))
    }
}
