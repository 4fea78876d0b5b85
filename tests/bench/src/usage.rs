//! What the process has used, and passing time without using it up in system calls.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// The calling thread's CPU time for doing something so many times.
#[inline(always)]
pub(crate) fn cpu_time(count: u64, mut operation: impl FnMut() -> Result<()>) -> Result<u64> {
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

/// The CPU time of rocscope's threads, once its writer has nothing more to do.
pub(crate) fn tracers_time() -> Result<u64> {
    let mut total = 0;
    for task in fs::read_dir("/proc/self/task")? {
        let task = task?.path();
        // Another thread may have ended since it was listed.
        let status = || fs::read_to_string(task.join("stat")).unwrap_or_default();
        if status().contains("(rocscope-") && !status().contains("(rocscope-bench") {
            while status().contains("(rocscope-writer) R") {
                std::thread::sleep(Duration::from_micros(100));
            }
            let times = fs::read_to_string(task.join("schedstat"))?;
            total += times.split(' ').next().unwrap_or_default().parse::<u64>()?;
        }
    }
    Ok(total)
}

pub(crate) fn peak_memory() -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(1024 * line.context("the kernel gives no peak")?.trim().parse::<u64>()?)
}

/// Seeded numbers, and pauses that spread evenly over the orders of magnitude.
pub(crate) struct Jitter(fastrand::Rng);

impl Jitter {
    pub(crate) fn new() -> Self {
        Self(fastrand::Rng::with_seed(1))
    }

    pub(crate) fn below(&mut self, limit: u64) -> u64 {
        self.0.u64(..limit)
    }

    /// Spins for 0.3 to 40 µs.
    pub(crate) fn pause(&mut self) {
        let (least, began) = (300 << self.below(7), Instant::now());
        let length = Duration::from_nanos(least + self.below(least));
        while began.elapsed() < length {}
    }
}
