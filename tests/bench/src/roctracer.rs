//! Having AMD's roctracer trace the worker, in its cheapest way: into a pool of buffers, whose records
//! are only counted.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use rocscope_bench::ROCTRACER_VARIABLE;

use crate::link;

const HIP_OPERATIONS: u32 = 2;
const HIP_CALLS: u32 = 3;
const RECORD_BYTES: usize = 56;
const BUFFER_BYTES: usize = 1 << 20;

static RECORDS: AtomicU64 = AtomicU64::new(0);

/// `roctracer_properties_t`.
#[repr(C)]
struct PoolProperties {
    mode: u32,
    buffer_bytes: usize,
    allocator: [usize; 2],
    on_full: extern "C" fn(begin: usize, end: usize, argument: usize),
    argument: usize,
}

extern "C" fn count_records(begin: usize, end: usize, _: usize) {
    RECORDS.fetch_add(((end - begin) / RECORD_BYTES) as u64, Relaxed);
}

pub(crate) struct Roctracer {
    flush: unsafe extern "C" fn() -> c_int,
}

pub(crate) fn start_if_asked() -> Result<Option<Roctracer>> {
    type Open = unsafe extern "C" fn(*const c_void) -> c_int;
    type Enable = unsafe extern "C" fn(u32) -> c_int;

    let Ok(path) = std::env::var(ROCTRACER_VARIABLE) else { return Ok(None) };
    let roctracer = link(&path)?;
    // It looks for HIP among the libraries that are loaded.
    rocscope_demo::hip::Gpu::open()?;
    let (allocator, on_full) = ([0; 2], count_records);
    let pool =
        PoolProperties { mode: 0, buffer_bytes: BUFFER_BYTES, allocator, on_full, argument: 0 };
    // SAFETY: the types are roctracer's, and it copies the properties.
    unsafe {
        let open = roctracer.get::<Open>("roctracer_open_pool")?;
        ensure!(open((&raw const pool).cast()) == 0, "roctracer cannot open its pool");
        for domain in [HIP_CALLS, HIP_OPERATIONS] {
            let enable = roctracer.get::<Enable>("roctracer_enable_domain_activity")?;
            ensure!(enable(domain) == 0, "roctracer cannot enable domain {domain}");
        }
        Ok(Some(Roctracer { flush: *roctracer.get("roctracer_flush_activity")? }))
    }
}

impl Roctracer {
    pub(crate) fn records(&self) -> Result<u64> {
        // SAFETY: the pool is open.
        ensure!(unsafe { (self.flush)() } == 0, "roctracer cannot flush");
        Ok(RECORDS.load(Relaxed))
    }
}
