//! The program under measurement, the same whether it is traced or not.
//!
//! `rocscope-bench-worker OPERATION` prepares one operation. For each count on its standard input
//! it does the operation that many times, and answers with this thread's CPU time in nanoseconds.
//! CPU time leaves out the simulated GPU and the machine's other work.

use std::arch::x86_64::_rdtsc;
use std::ffi::{c_char, c_int, c_void};
use std::hint::black_box;
use std::mem::ManuallyDrop;
use std::{env, io, ptr};

use anyhow::{Context, Result, bail, ensure};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use rocscope_demo::hip::Gpu;

/// Launches between synchronizes. A burst fits in the queue, so no launch waits for room.
const BURST: u64 = 500;

fn main() -> Result<()> {
    match env::args().nth(1).as_deref() {
        Some("floor") => floor(),
        Some("hsa-call") => hsa_call(),
        Some("hip-call") => hip_call(),
        Some("range") => range(),
        Some("launch") => launch(),
        _ => bail!("usage: rocscope-bench-worker floor|hsa-call|hip-call|range|launch"),
    }
}

/// The least that recording a call can cost: two clock reads and a 32-byte store.
fn floor() -> Result<()> {
    const SLOTS: usize = 8192;
    let mut ring = Box::new([[0_u64; 4]; SLOTS]);
    let mut written = 0;
    serve(|count| {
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

fn hsa_call() -> Result<()> {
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
    serve(|count| {
        cpu_time(count, || {
            // SAFETY: the signal is never destroyed.
            black_box(unsafe { load(signal) });
            Ok(())
        })
    })
}

fn hip_call() -> Result<()> {
    let gpu = Gpu::open()?;
    serve(|count| cpu_time(count, || gpu.device().map(drop)))
}

fn range() -> Result<()> {
    type Push = unsafe extern "C" fn(*const c_char) -> c_int;
    type Pop = unsafe extern "C" fn() -> c_int;

    let roctx = link(&env::var("ROCSCOPE_BENCH_ROCTX").context("run `cargo xtask bench`")?)?;
    // SAFETY: the types are ROCTx's.
    let (push, pop) =
        unsafe { (*roctx.get::<Push>("roctxRangePushA")?, *roctx.get::<Pop>("roctxRangePop")?) };
    serve(|count| {
        cpu_time(count, || {
            // SAFETY: the text is a C string.
            unsafe {
                push(c"bench_range_20_bytes".as_ptr());
                pop();
            }
            Ok(())
        })
    })
}

fn launch() -> Result<()> {
    let gpu = Gpu::open()?;
    let [kernel] = gpu.compile("__global__ void bench_kernel() {}", [c"bench_kernel"])?;
    let stream = gpu.stream()?;
    serve(|mut count| {
        let mut nanoseconds = 0;
        while count > 0 {
            let burst = count.min(BURST);
            // SAFETY: the kernel has no parameters and touches no memory.
            nanoseconds +=
                cpu_time(burst, || unsafe { stream.launch(kernel, [1, 1], [64, 1], []) })?;
            stream.synchronize()?;
            count -= burst;
        }
        Ok(nanoseconds)
    })
}

/// Loads a library as if the program were linked to it, and returns the program's own scope, in
/// which a preloaded tracer's symbols come first.
fn link(library: &str) -> Result<Library> {
    // SAFETY: loading runs ROCm's initialisers, which ask nothing of the program.
    let loaded = unsafe { Library::open(Some(library), RTLD_NOW | RTLD_GLOBAL) }?;
    let _never_closed = ManuallyDrop::new(loaded);
    Ok(Library::this())
}

fn serve(mut measure: impl FnMut(u64) -> Result<u64>) -> Result<()> {
    for request in io::stdin().lines() {
        println!("{}", measure(request?.parse().context("a request is a count")?)?);
    }
    Ok(())
}

fn cpu_time(count: u64, mut operation: impl FnMut() -> Result<()>) -> Result<u64> {
    let start = thread_clock();
    for _ in 0..count {
        operation()?;
    }
    Ok(thread_clock() - start)
}

fn thread_clock() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes one `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
    now.tv_sec.cast_unsigned() * 1_000_000_000 + now.tv_nsec.cast_unsigned()
}
