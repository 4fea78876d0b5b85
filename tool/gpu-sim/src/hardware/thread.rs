//! The hardware's thread, and its pace: eager just after work, and lazier the longer none comes.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;
use std::{fs, hint, io, ptr};

use super::Hardware;
use super::pass::Progress;
use crate::{clock, guest};

/// How long to spin after work, in the hope of more. It must not yield meanwhile: on a busy
/// machine each yield costs a whole time slice.
const SPIN_NS: u64 = 40_000;
/// The pause between looks while spinning, in which other threads can take the locks.
const SPIN_STEP_NS: u64 = 1_000;
const SHORTEST_NAP_NS: u64 = 50_000;
const LONGEST_NAP_NS: u64 = 1_000_000;
/// A nap is this fraction of the time since the last work, which bounds the relative delay.
const IDLE_TIME_PER_NAP: u64 = 16;
/// How often the thread checks whether the program still has a thread of its own.
const CENSUS_INTERVAL_NS: u64 = 100_000_000;

const NAME: &CStr = c"simulated-gpu";
/// How the names of the tracer's threads begin.
const TRACER_PREFIX: &str = "rocscope-";

/// The thread, whether it is running or not.
#[derive(Default)]
pub(super) struct Worker {
    is_running: AtomicBool,
    /// The thread sets this as it starts.
    handle: Mutex<Option<Thread>>,
}

impl Worker {
    /// Starts the thread, unless it is running. It takes no signal meant for the program.
    ///
    /// `std::thread` would allocate on the new thread before [`guest::run`] could hide that.
    pub(super) fn ensure_running(&self, hardware: &'static Hardware) -> io::Result<()> {
        if self.is_running.swap(true, Ordering::AcqRel) {
            return Ok(());
        }
        let (mut all, mut before, mut id) = (MaybeUninit::uninit(), MaybeUninit::uninit(), 0);
        let hardware = ptr::from_ref(hardware).cast_mut().cast();
        // SAFETY: `all` and `before` are filled before they are read, and `main` is given the
        // static hardware that it expects.
        let error = unsafe {
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
            let error = libc::pthread_create(&mut id, ptr::null(), main, hardware);
            libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
            error
        };
        if error != 0 {
            self.is_running.store(false, Ordering::Release);
            return Err(io::Error::from_raw_os_error(error));
        }
        // SAFETY: the thread was made just now, and nothing joins it.
        unsafe { libc::pthread_detach(id) };
        Ok(())
    }

    pub(super) fn wake(&self) {
        if let Some(thread) = &*self.handle.lock().unwrap() {
            thread.unpark();
        }
    }
}

extern "C" fn main(hardware: *mut c_void) -> *mut c_void {
    // SAFETY: `ensure_running` passes a `&'static Hardware`, and the name is a short C string.
    let hardware = unsafe {
        libc::prctl(libc::PR_SET_NAME, NAME.as_ptr());
        &*hardware.cast::<Hardware>()
    };
    let worker = &hardware.worker;
    guest::run(|| {
        *worker.handle.lock().unwrap() = Some(thread::current());
        run(|| hardware.serve_queues());
    });
    // The program's exit handlers run next, and may start the runtime again.
    worker.is_running.store(false, Ordering::Release);
    ptr::null_mut()
}

/// Calls `serve` until the program's last thread has ended. A process lives as long as any of its
/// threads, and a real GPU is not one of them.
fn run(serve: impl Fn() -> Progress) {
    // The default slack would double the shortest nap.
    // SAFETY: this option takes one integer, and affects this thread alone.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1000 as libc::c_ulong) };
    // On a single core, spinning only keeps the program from submitting what is waited for.
    let may_spin = thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);

    let mut last_work = clock::now();
    let mut last_census = last_work;
    loop {
        let Progress { worked, next_end } = serve();
        let now = clock::now();
        if worked {
            last_work = now;
        }
        if now - last_census > CENSUS_INTERVAL_NS {
            last_census = now;
            if has_program_ended() {
                return;
            }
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

/// Whether `main` has called `pthread_exit`, and only the tracer's threads and this one are left.
fn has_program_ended() -> bool {
    // Linux removes this link when the first thread ends. Reading it takes no descriptor.
    if fs::read_link("/proc/self/exe").is_ok() {
        return false;
    }
    let Ok(first_thread) = fs::read_link("/proc/self") else { return false };
    // A listing can miss a thread that starts while its creator ends, so two have to agree.
    (0..2).all(|_| {
        let Ok(threads) = fs::read_dir("/proc/self/task") else { return false };
        threads.flatten().filter(|thread| thread.file_name() != first_thread.as_os_str()).all(
            |thread| {
                let name = fs::read_to_string(thread.path().join("comm"));
                name.is_ok_and(|name| {
                    name.trim_end().as_bytes() == NAME.to_bytes() || name.starts_with(TRACER_PREFIX)
                })
            },
        )
    })
}
