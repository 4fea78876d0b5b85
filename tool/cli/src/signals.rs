//! The launcher's own signal masks and actions, and giving the program those that the launcher got.

use std::mem::MaybeUninit;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, setrlimit};

/// The signals that terminals, users and schedulers end a process with.
pub(crate) const FATAL: [i32; 8] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGXCPU,
];

/// The signals whose actions the launcher changes for itself. It notes the inherited actions before
/// `main`, because Rust's runtime ignores SIGPIPE by then.
const CHANGED: [i32; 3] = [libc::SIGPIPE, libc::SIGCHLD, libc::SIGXFSZ];

static INHERITED_ACTIONS: OnceLock<[libc::sighandler_t; CHANGED.len()]> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn change_actions() {
        // With SIGCHLD ignored, the program's status would be lost. With SIGXFSZ ignored, a write
        // past the file size limit fails as it does on a full disk.
        let action = |signal| if signal == libc::SIGCHLD { libc::SIG_DFL } else { libc::SIG_IGN };
        // SAFETY: neither action needs a handler.
        let change = |signal| unsafe { libc::signal(signal, action(signal)) };
        INHERITED_ACTIONS.get_or_init(|| CHANGED.map(change));
    }
    change_actions
};

/// Has a command start with this mask, and with the actions that the launcher started with.
pub(crate) fn start_with(command: &mut Command, mask: libc::sigset_t) -> &mut Command {
    let actions = INHERITED_ACTIONS.get().copied().into_iter().flatten();
    let actions: Vec<(i32, libc::sighandler_t)> = CHANGED.into_iter().zip(actions).collect();
    // SAFETY: both calls are safe between fork and exec, and no action that was inherited is a handler.
    unsafe {
        command.pre_exec(move || {
            for &(signal, action) in &actions {
                libc::signal(signal, action);
            }
            set_mask(libc::SIG_SETMASK, &mask);
            Ok(())
        })
    }
}

pub(crate) fn signal_set(signals: impl IntoIterator<Item = i32>) -> libc::sigset_t {
    // SAFETY: a zeroed set is an empty one, and the pointer is to it.
    unsafe {
        let mut set = std::mem::zeroed();
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Returns the mask as it was.
pub(crate) fn set_mask(how: i32, set: &libc::sigset_t) -> libc::sigset_t {
    let mut before = signal_set([]);
    // SAFETY: both pointers are to live sets.
    unsafe { libc::sigprocmask(how, set, &mut before) };
    before
}

/// A signal that has come.
pub(crate) struct Received {
    pub(crate) signal: i32,
    /// The process that sent it, if one did.
    pub(crate) sender: Option<u32>,
}

/// Takes one of these blocked signals: the next to come, or only one that is pending.
pub(crate) fn take(set: &libc::sigset_t, waits: bool) -> Option<Received> {
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    let limit = if waits { std::ptr::null() } else { &raw const at_once };
    let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
    // SAFETY: the pointers are live or null, and `info` is zeroed or filled.
    unsafe {
        let signal = libc::sigtimedwait(set, info.as_mut_ptr(), limit);
        let info = info.assume_init();
        let sender = (info.si_code <= libc::SI_USER).then(|| info.si_pid() as u32);
        (signal > 0).then_some(Received { signal, sender })
    }
}

/// Ends as the program ended: by its signal, or else with the returned code.
pub(crate) fn end_as(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        // A core of the launcher would take the place of the program's.
        let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        set_mask(libc::SIG_UNBLOCK, &signal_set([signal]));
        // SAFETY: the default action needs no handler.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}
