//! A simulated AMD kernel driver, as a library for `LD_PRELOAD`.
//!
//! The real ROCr and HIP run on it unmodified. It lives wholly in the process: the device nodes
//! are memfds, sysfs is served from memory, device memory is anonymous memory, and one thread
//! plays the hardware. The program's kernels take time and do not execute; the runtimes' copies
//! and fills move real bytes. `docs/simulator.md` is the manual.
//!
//! A libc call enters at [`interpose`]. Paths go on to [`sysfs`] or [`driver`], and requests to
//! [`ioctl`], which keeps [`memory`], [`events`] and the queues that [`hardware`] serves. All of
//! that runs as a [`guest`] on the program's threads.

mod buffer;
mod clock;
mod driver;
mod errno;
mod events;
mod gpu;
mod guest;
mod hardware;
mod interpose;
mod ioctl;
mod journal;
mod memory;
mod memory_file;
mod model;
mod shared_memory;
mod symbol;
mod sysfs;
// The simulator is preloaded too, so it must not bring `libgcc_s` into the program either.
#[path = "../../preload/src/unwinder.rs"]
mod unwinder;

use std::fmt::Display;
use std::io::Write;
use std::sync::OnceLock;

use rocscope_gpu_sim_interface::{GPUS_VARIABLE, Settings};

use crate::errno::Errno;

/// The number of simulated GPUs, or 0 when the simulator is off. The tracer looks this symbol up
/// to mark a trace as simulated.
#[unsafe(no_mangle)]
pub extern "C" fn rocscope_simulated_gpus() -> u32 {
    guest::run(|| settings().and_then(Result::ok).map_or(0, |settings| settings.gpus))
}

/// `None` when the simulator was not asked for. With bad settings there is no driver at all:
/// whoever asked for a simulation must not end up on a real GPU.
///
/// They are read when first needed, so a process that never looks for a GPU does not read them.
fn settings() -> Option<Result<&'static Settings, Errno>> {
    static SETTINGS: OnceLock<Option<Result<Settings, Errno>>> = OnceLock::new();
    let settings = SETTINGS.get_or_init(|| {
        std::env::var_os(GPUS_VARIABLE).filter(|gpus| !gpus.is_empty())?;
        Some(Settings::from_env().map_err(|error| {
            complain(error);
            Errno(libc::ENODEV)
        }))
    });
    Some(settings.as_ref()?.as_ref().map_err(|&errno| errno))
}

fn complain(message: impl Display) {
    // With standard error gone there is nobody left to tell.
    let _ = std::io::stderr().write_all(format!("rocscope simulator: {message}\n").as_bytes());
}
