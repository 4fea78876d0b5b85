//! Allocations and frees. Every allocation is remembered, recorded or not, so that its free can say
//! how large it was and whose, and a copy whose virtual memory it is between.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::LazyLock;

use dashmap::{DashMap, Entry};
use rocscope_core::{Origin, guarded};
use rocscope_hsa_hooks::{agents, check, copies, runtime};
use rocscope_hsa_sys::*;
use rocscope_plugin::{Address, Allocation, MemoryOp};
use rustc_hash::FxBuildHasher;

/// By whether it is virtual memory, and by its address or handle.
static ALLOCATED: LazyLock<DashMap<(bool, u64), Allocation, FxBuildHasher>> =
    LazyLock::new(DashMap::default);

/// By a virtual memory handle, how many references it has besides its first.
static RETAINED: LazyLock<DashMap<u64, u64, FxBuildHasher>> = LazyLock::new(DashMap::default);

pub(crate) fn forget_all() {
    ALLOCATED.clear();
    RETAINED.clear();
    copies::forget_mapped(0..u64::MAX);
}

/// Runs `note` if the runtime's call has succeeded.
fn on_success<T>(status: hsa_status_t, note: impl FnOnce() -> T) -> hsa_status_t {
    check(status).and(runtime()).and_then(|_| guarded(note));
    status
}

fn addresses(start: *mut c_void, bytes: usize) -> Range<u64> {
    start as u64..(start as u64).saturating_add(bytes as u64)
}

/// Gives up one of a handle's further references, if it has any.
fn drop_reference(handle: u64) -> bool {
    let Entry::Occupied(mut further) = RETAINED.entry(handle) else { return false };
    *further.get_mut() -= 1;
    if *further.get() == 0 {
        further.remove();
    }
    true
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
    on_success(real(), || {
        let mut allocation = Allocation::default();
        (allocation.address, allocation.bytes) = (Address(place()), bytes as u64);
        allocation.agent_id = agents::owner_of_pool(pool).map_or(0, |agent| agent.id);
        ALLOCATED
            .insert((operation == MemoryOp::VirtualAllocate, allocation.address.0), allocation);
        record(origin, operation, allocation);
    })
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
        let real = || unsafe { next(memory) };
        match runtime().and_then(|_| guarded(|| drop_reference(memory.handle))) {
            Some(true) => real(),
            _ => free(MemoryOp::VirtualFree, memory.handle, real),
        }
    }

    amd[hsa_amd_vmem_retain_alloc_handle_fn]
        (next; into: *mut hsa_amd_vmem_alloc_handle_t, address: *mut c_void) -> hsa_status_t
    {
        // SAFETY: the arguments are the program's own, and a success has written through the pointer.
        unsafe { on_success(next(into, address), || *RETAINED.entry((*into).handle).or_default() += 1) }
    }

    amd[hsa_amd_vmem_map_fn] (
        next; start: *mut c_void, bytes: usize, offset: usize, memory: hsa_amd_vmem_alloc_handle_t,
        flags: u64
    ) -> hsa_status_t {
        // SAFETY: the arguments are the program's own.
        on_success(unsafe { next(start, bytes, offset, memory, flags) }, || {
            let id = ALLOCATED.get(&(true, memory.handle))?.agent_id;
            agents::with_id(id).map(|owner| copies::note_mapped(addresses(start, bytes), owner))
        })
    }

    amd[hsa_amd_vmem_unmap_fn] (next; start: *mut c_void, bytes: usize) -> hsa_status_t {
        // SAFETY: the arguments are the program's own.
        on_success(unsafe { next(start, bytes) }, || copies::forget_mapped(addresses(start, bytes)))
    }
}
