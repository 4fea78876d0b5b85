//! Leaving no unfinished file behind when a signal ends an export or a snapshot.

use std::os::unix::process::ExitStatusExt;
use std::os::unix::thread::JoinHandleExt;
use std::process::ExitStatus;

use crate::signals::{FATAL, end_as, set_mask, signal_set};

/// Tells the waiting thread that the work is over. Its default action is to ignore it.
const DONE: i32 = libc::SIGURG;

/// Does `work` while another thread waits for the fatal signals. On one of them, that thread
/// removes the unfinished files and lets the signal end the process. The thread is
/// joined afterwards, because the launcher must be alone in taking signals.
pub(crate) fn with_cleanup_on_signal<R>(work: impl FnOnce() -> R) -> R {
    let awaited = signal_set(FATAL.into_iter().filter(|signal| !is_ignored(*signal)).chain([DONE]));
    let inherited = set_mask(libc::SIG_BLOCK, &awaited);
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
    // SAFETY: the thread has not been joined, so its id is valid.
    unsafe { libc::pthread_kill(watcher.as_pthread_t(), DONE) };
    let _ = watcher.join();
    set_mask(libc::SIG_SETMASK, &inherited);
    result
}

/// Whether the process ignores a signal, as it does SIGHUP under `nohup`.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action nothing changes.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
