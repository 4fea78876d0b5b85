//! The operations that are written in HIP and in C, in `tests/programs/bench`.

use std::env;
use std::ffi::{CString, c_char, c_int};
use std::sync::Barrier;
use std::thread;

use anyhow::{Context, Result};
use rocscope_bench::{BACKLOGS_VARIABLE, CODE_OBJECT_VARIABLE, PLAIN_VARIABLE};

use crate::launches::in_bursts_of;
use crate::usage::cpu_time;
use crate::{Operation, link};

/// Does some work this many times.
type Repeat = extern "C" fn(u64);
/// The same, with a stream's index or a count of streams.
type RepeatOnStreams = extern "C" fn(u64, c_int);
type Synchronize = extern "C" fn(c_int);

/// A function of the library that an environment variable names.
///
/// # Safety
/// `F` is the function's type.
unsafe fn function<F: Copy>(library_variable: &str, name: &str) -> Result<F> {
    let library = link(&env::var(library_variable).context("run `cargo xtask bench`")?)?;
    // SAFETY: the caller gives the right type, and the library is never unloaded.
    Ok(*unsafe { library.get::<F>(name) }?)
}

fn repeat(library_variable: &str, name: &str) -> Result<Repeat> {
    // SAFETY: in both libraries, each function that takes only a count has this type.
    unsafe { function(library_variable, name) }
}

fn repeat_on_streams(name: &str) -> Result<RepeatOnStreams> {
    // SAFETY: in `plain.hip`, each function that takes a count and an `int` has this type.
    unsafe { function(PLAIN_VARIABLE, name) }
}

fn synchronize() -> Result<Synchronize> {
    // SAFETY: `plain.hip` gives the function this type.
    unsafe { function(PLAIN_VARIABLE, "synchronize_stream") }
}

fn time(work: impl Fn()) -> Result<u64> {
    cpu_time(1, || {
        work();
        Ok(())
    })
}

/// Times a function of the plain program that launches kernels on its first two streams.
pub(crate) fn in_bursts(name: &str) -> Result<Operation> {
    let launch = repeat(PLAIN_VARIABLE, name)?;
    let synchronize = synchronize()?;
    let burst = move |size: u64| {
        let nanoseconds = time(|| launch(size));
        synchronize(0);
        synchronize(1);
        nanoseconds
    };
    Ok(Box::new(move |count| in_bursts_of(count, burst)))
}

pub(crate) fn each_waited_for() -> Result<Operation> {
    let launch_and_wait = repeat(PLAIN_VARIABLE, "launch_and_wait")?;
    Ok(Box::new(move |count| time(|| launch_and_wait(count))))
}

pub(crate) fn call_on_streams(streams: c_int) -> Result<Operation> {
    let call = repeat_on_streams("call_on_streams")?;
    Ok(Box::new(move |count| time(|| call(count, streams))))
}

/// Each thread launches on a stream of its own.
pub(crate) fn launch_on_four_threads() -> Result<Operation> {
    const THREADS: c_int = 4;
    let launch = repeat_on_streams("launch_on_stream")?;
    let synchronize = synchronize()?;
    Ok(Box::new(move |count| {
        let all_started = Barrier::new(THREADS as usize);
        let launch_share = |stream: c_int| {
            all_started.wait();
            in_bursts_of(count / THREADS as u64, |size| {
                let nanoseconds = time(|| launch(size, stream));
                synchronize(stream);
                nanoseconds
            })
        };
        thread::scope(|scope| {
            let spawn = |stream: c_int| scope.spawn(move || launch_share(stream));
            let threads: Vec<_> = (0..THREADS).map(spawn).collect();
            threads.into_iter().map(|thread| thread.join().expect("it cannot panic")).sum()
        })
    }))
}

/// Times a function of `backlogs.c`.
pub(crate) fn backlog(name: &str) -> Result<Operation> {
    let code_object = CString::new(env::var(CODE_OBJECT_VARIABLE)?)?;
    // SAFETY: `backlogs.c` gives the function this type.
    let prepare: extern "C" fn(*const c_char) = unsafe { function(BACKLOGS_VARIABLE, "prepare") }?;
    prepare(code_object.as_ptr());
    let work = repeat(BACKLOGS_VARIABLE, name)?;
    Ok(Box::new(move |count| time(|| work(count))))
}
