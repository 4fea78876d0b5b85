//! Allocations and frees. Every allocation is remembered, recorded or not, so that its free can say
//! how large it was and whose.

use std::ffi::c_void;
use std::sync::LazyLock;

use dashmap::DashMap;
use rocscope_core::{Origin, guarded};
use rocscope_hsa_hooks::{agents, check, runtime};
use rocscope_hsa_sys::*;
use rocscope_plugin::{Address, Allocation, MemoryOp};
use rustc_hash::FxBuildHasher;

/// By whether it is virtual memory, and by its address or handle.
static ALLOCATED: LazyLock<DashMap<(bool, u64), Allocation, FxBuildHasher>> =
    LazyLock::new(DashMap::default);

pub(crate) fn forget_all() {
    ALLOCATED.clear();
}

fn capture(operation: MemoryOp) -> Option<Origin> {
    runtime().and_then(|_| guarded(|| Origin::capture(&[operation.into()]))?)
}

fn record(origin: Option<Origin>, operation: MemoryOp, mut allocation: Allocation) {
    if let Some(origin) = origin {
        allocation.range_id = origin.range_id();
        origin.finish_now(operation.into(), &allocation);
    }
}

/// `pool` is a pool's or a region's handle. `place` is asked only after a success.
fn allocate(
    operation: MemoryOp,
    pool: u64,
    bytes: usize,
    real: impl FnOnce() -> hsa_status_t,
    place: impl FnOnce() -> u64,
) -> hsa_status_t {
    let origin = capture(operation);
    let status = real();
    if check(status).and(runtime()).is_some() {
        guarded(|| {
            let mut allocation = Allocation::default();
            (allocation.address, allocation.bytes) = (Address(place()), bytes as u64);
            allocation.agent_id = agents::owner_of_pool(pool).map_or(0, |agent| agent.id);
            ALLOCATED
                .insert((operation == MemoryOp::VirtualAllocate, allocation.address.0), allocation);
            record(origin, operation, allocation);
        });
    }
    status
}

fn free(operation: MemoryOp, place: u64, real: impl FnOnce() -> hsa_status_t) -> hsa_status_t {
    if place == 0 || runtime().is_none() {
        return real();
    }
    let (origin, key) = (capture(operation), (operation == MemoryOp::VirtualFree, place));
    // Before the call: after it, another thread may be given the same address at once.
    let known = guarded(|| ALLOCATED.remove(&key)).flatten().map(|(_, allocation)| allocation);
    let status = real();
    guarded(|| match check(status) {
        Some(()) => {
            let mut allocation = known.unwrap_or_default();
            allocation.address = Address(place);
            record(origin, operation, allocation);
        }
        None => drop(known.map(|allocation| ALLOCATED.insert(key, allocation))),
    });
    status
}

rocscope_hsa_hooks::hooks! { fn install;
    core[hsa_memory_allocate_fn] (next; region: hsa_region_t, bytes: usize, into: *mut *mut c_void) -> hsa_status_t {
        // SAFETY: the arguments are the program's own, and a success has written through the pointer.
        unsafe { allocate(MemoryOp::Allocate, region.handle, bytes, || next(region, bytes, into), || *into as u64) }
    }

    amd[hsa_amd_memory_pool_allocate_fn]
        (next; pool: hsa_amd_memory_pool_t, bytes: usize, flags: u32, into: *mut *mut c_void) -> hsa_status_t
    {
        // SAFETY: the arguments are the program's own, and a success has written through the pointer.
        unsafe { allocate(MemoryOp::Allocate, pool.handle, bytes, || next(pool, bytes, flags, into), || *into as u64) }
    }

    amd[hsa_amd_vmem_handle_create_fn] (
        next; pool: hsa_amd_memory_pool_t, bytes: usize, kind: hsa_amd_memory_type_t, flags: u64,
        into: *mut hsa_amd_vmem_alloc_handle_t
    ) -> hsa_status_t {
        // SAFETY: the arguments are the program's own, and a success has written through the pointer.
        unsafe {
            let real = || next(pool, bytes, kind, flags, into);
            allocate(MemoryOp::VirtualAllocate, pool.handle, bytes, real, || (*into).handle)
        }
    }

    core[hsa_memory_free_fn] (next; address: *mut c_void) -> hsa_status_t {
        // SAFETY: the argument is the program's own.
        free(MemoryOp::Free, address as u64, || unsafe { next(address) })
    }

    amd[hsa_amd_memory_pool_free_fn] (next; address: *mut c_void) -> hsa_status_t {
        // SAFETY: the argument is the program's own.
        free(MemoryOp::Free, address as u64, || unsafe { next(address) })
    }

    amd[hsa_amd_vmem_handle_release_fn] (next; memory: hsa_amd_vmem_alloc_handle_t) -> hsa_status_t {
        // SAFETY: the argument is the program's own.
        free(MemoryOp::VirtualFree, memory.handle, || unsafe { next(memory) })
    }
}
