//! The hardware's thread, and its pace: eager just after work, and lazier the longer none comes.

use std::mem::MaybeUninit;
use std::thread::{self, Thread};
use std::time::Duration;
use std::{hint, io, ptr};

use super::Progress;
use crate::clock;

/// How long to spin after work, in the hope of more. It must not yield meanwhile: on a busy
/// machine each yield costs a whole time slice.
const SPIN_NS: u64 = 40_000;
/// The pause between looks while spinning, in which other threads can take the locks.
const SPIN_STEP_NS: u64 = 1_000;
const SHORTEST_NAP_NS: u64 = 50_000;
const LONGEST_NAP_NS: u64 = 1_000_000;
/// A nap is this fraction of the time since the last work, which bounds the relative delay.
const IDLE_TIME_PER_NAP: u64 = 16;

/// Starts a thread that calls `serve` for ever, and takes no signal meant for the program.
pub(super) fn start(serve: impl Fn() -> Progress + Send + 'static) -> io::Result<Thread> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: the first call fills `all`, and the second reads it and fills `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let started = thread::Builder::new().name("simulated-gpu".into()).spawn(move || run(serve));
    // SAFETY: `before` was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    Ok(started?.thread().clone())
}

fn run(serve: impl Fn() -> Progress) {
    // The default slack would double the shortest nap.
    // SAFETY: this option takes one integer, and affects this thread alone.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1000 as libc::c_ulong) };
    // On a single core, spinning only keeps the program from submitting what is waited for.
    let may_spin = thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);

    let mut last_work = clock::now();
    loop {
        let Progress { worked, next_end } = serve();
        let now = clock::now();
        if worked {
            last_work = now;
        }
        let idle = now - last_work;
        if may_spin && idle < SPIN_NS {
            while clock::now() < now + SPIN_STEP_NS {
                hint::spin_loop();
            }
        } else if !worked {
            let nap = (idle / IDLE_TIME_PER_NAP).min(next_end.saturating_sub(now));
            thread::park_timeout(Duration::from_nanos(nap.clamp(SHORTEST_NAP_NS, LONGEST_NAP_NS)));
        }
    }
}
