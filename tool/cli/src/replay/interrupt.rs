//! Leaving no unfinished file behind when a signal ends an export.

use std::os::unix::process::ExitStatusExt;
use std::os::unix::thread::JoinHandleExt;
use std::process::ExitStatus;

use crate::signals::{end_as, set_mask, signal_set};

/// What terminals, users and schedulers end a process with.
const FATAL: [i32; 8] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGXCPU,
];

/// Tells the watching thread that the work is over. Otherwise it is ignored.
const DONE: i32 = libc::SIGURG;

/// Does the work while a thread waits for those signals. That removes the exporters' unfinished
/// files, and then lets the signal end the process. It is gone afterwards, as the launcher counts on
/// being the only one to take signals.
pub(crate) fn tidily<R>(work: impl FnOnce() -> R) -> R {
    let awaited = signal_set(FATAL.into_iter().filter(|signal| !is_ignored(*signal)).chain([DONE]));
    let inherited = set_mask(libc::SIG_BLOCK, &awaited);
    // A file that outgrows its limit is then an error like a full disk.
    // SAFETY: ignoring needs no handler.
    let on_large_file = unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let watcher = std::thread::spawn(move || {
        let mut signal = DONE;
        // SAFETY: both pointers are live.
        unsafe { libc::sigwait(&awaited, &mut signal) };
        if signal != DONE {
            rocscope_export_kit::abandon_unfinished_files();
            end_as(ExitStatus::from_raw(signal));
            // A container's first process is not ended by its own signals.
            std::process::exit(128 + signal);
        }
    });
    let result = work();
    // SAFETY: the thread has not been joined, and the disposition is the one that was there.
    unsafe {
        libc::pthread_kill(watcher.as_pthread_t(), DONE);
        libc::signal(libc::SIGXFSZ, on_large_file);
    }
    let _ = watcher.join();
    set_mask(libc::SIG_SETMASK, &inherited);
    result
}

/// As SIGHUP is under `nohup`.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action nothing changes.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
