//! The operations that launch nothing.

use std::arch::x86_64::_rdtsc;
use std::ffi::{CString, c_char, c_int, c_void};
use std::hint::black_box;
use std::{env, ptr, thread};

use anyhow::{Context, Result, ensure};
use rocscope_demo::hip::Gpu;

use crate::usage::{Jitter, cpu_time};
use crate::{Operation, link};

/// The least that recording a call can cost: two clock reads and a 32-byte store.
pub(crate) fn floor() -> Operation {
    const SLOTS: usize = 8192;
    let mut ring = Box::new([[0_u64; 4]; SLOTS]);
    Box::new(move |count| {
        let mut written = 0;
        cpu_time(count, || {
            // SAFETY: every x86-64 processor has the instruction.
            let (start, end) = unsafe { (_rdtsc(), _rdtsc()) };
            // SAFETY: the pointer comes from a reference. Volatile, so that the store is kept.
            unsafe {
                ptr::write_volatile(&mut ring[written % SLOTS], [start, end, written as u64, 1])
            };
            written += 1;
            Ok(())
        })
    })
}

/// The calls are shared between this many threads at once.
pub(crate) fn hsa_call(threads: u64) -> Result<Operation> {
    type Init = unsafe extern "C" fn() -> c_int;
    type Create = unsafe extern "C" fn(i64, u32, *const c_void, *mut u64) -> c_int;
    type Load = unsafe extern "C" fn(u64) -> i64;

    let hsa = link("libhsa-runtime64.so.1")?;
    let mut signal = 0;
    // SAFETY: the types are HSA's, and a signal may be created with no list of consumers.
    let load = unsafe {
        ensure!(hsa.get::<Init>("hsa_init")?() == 0, "hsa_init failed");
        let status = hsa.get::<Create>("hsa_signal_create")?(1, 0, ptr::null(), &mut signal);
        ensure!(status == 0, "hsa_signal_create failed with {status:#x}");
        *hsa.get::<Load>("hsa_signal_load_relaxed")?
    };
    let call = move |count: u64| {
        cpu_time(count / threads, || {
            // SAFETY: the signal is never destroyed.
            black_box(unsafe { load(signal) });
            Ok(())
        })
    };
    Ok(Box::new(move |count| {
        let others: Vec<_> = (1..threads).map(|_| thread::spawn(move || call(count))).collect();
        let own = call(count);
        others.into_iter().map(|other| other.join().expect("it cannot panic")).chain([own]).sum()
    }))
}

/// The same call, from inside the callback of `hsa_iterate_agents`.
pub(crate) fn nested_hsa_call() -> Result<Operation> {
    type Work<'a> = &'a mut dyn FnMut();
    type Visit = extern "C" fn(agent: u64, work: &mut Work<'_>) -> c_int;
    type Iterate = unsafe extern "C" fn(Visit, &mut Work<'_>) -> c_int;
    const HSA_STATUS_INFO_BREAK: c_int = 1;

    extern "C" fn work_once(_agent: u64, work: &mut Work<'_>) -> c_int {
        work();
        HSA_STATUS_INFO_BREAK
    }

    let mut call = hsa_call(1)?;
    // SAFETY: the type is HSA's.
    let iterate = unsafe { *link("libhsa-runtime64.so.1")?.get::<Iterate>("hsa_iterate_agents")? };
    Ok(Box::new(move |count| {
        let mut nanoseconds = None;
        let mut work: Work<'_> = &mut || nanoseconds = Some(call(count));
        // SAFETY: the runtime passes its second argument on to the first, during the call.
        unsafe { iterate(work_once, &mut work) };
        nanoseconds.context("the runtime has no agent")?
    }))
}

pub(crate) fn hip_call() -> Result<Operation> {
    let gpu = Gpu::open()?;
    Ok(Box::new(move |count| cpu_time(count, || gpu.device().map(drop))))
}

/// A cheap call that, unlike a mere query, might give rise to GPU work or an allocation.
pub(crate) fn hip_working_call() -> Result<Operation> {
    let gpu = Gpu::open()?;
    Ok(Box::new(move |count| cpu_time(count, || gpu.select(0))))
}

/// Three kinds of call in no order, at uneven intervals.
pub(crate) fn jittered() -> Result<Operation> {
    let (gpu, mut jitter) = (Gpu::open()?, Jitter::new());
    Ok(Box::new(move |count| {
        cpu_time(count, || {
            jitter.pause();
            match jitter.below(3) {
                0 => gpu.device().map(drop),
                1 => gpu.select(0),
                _ => gpu.architecture().map(drop),
            }
        })
    }))
}

#[derive(Clone, Copy)]
struct Roctx {
    push: unsafe extern "C" fn(*const c_char) -> c_int,
    pop: unsafe extern "C" fn() -> c_int,
}

impl Roctx {
    fn open() -> Result<Self> {
        let roctx = link(&env::var("ROCSCOPE_BENCH_ROCTX").context("run `cargo xtask bench`")?)?;
        // SAFETY: the types are ROCTx's.
        unsafe {
            Ok(Self { push: *roctx.get("roctxRangePushA")?, pop: *roctx.get("roctxRangePop")? })
        }
    }

    #[inline(always)]
    fn range(self, text: &std::ffi::CStr) -> Result<()> {
        // SAFETY: the text is a C string.
        unsafe { ((self.push)(text.as_ptr()), (self.pop)()) };
        Ok(())
    }
}

pub(crate) fn range() -> Result<Operation> {
    let roctx = Roctx::open()?;
    Ok(Box::new(move |count| cpu_time(count, || roctx.range(c"bench_range_20_bytes"))))
}

pub(crate) fn distinct_ranges() -> Result<Operation> {
    let (roctx, mut numbers) = (Roctx::open()?, 0_u64..);
    let mut text = move || CString::new(format!("request {}", numbers.next().unwrap_or(0)));
    Ok(Box::new(move |count| cpu_time(count, || roctx.range(&text()?))))
}

pub(crate) fn range_on_new_thread() -> Result<Operation> {
    let roctx = Roctx::open()?;
    let on_new_thread = move || thread::spawn(move || roctx.range(c"brief")).join();
    Ok(Box::new(move |count| cpu_time(count, || on_new_thread().expect("it cannot panic"))))
}
