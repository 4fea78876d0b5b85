//! Telling a signal for the launcher alone from one that has reached the program too.
//!
//! A terminal, `timeout`, `kill -- -GROUP`, Slurm and systemd signal every process of a job, and
//! nothing in a signal says so. Passing that on would deliver it twice, and a second SIGTERM or Ctrl-C
//! often means "stop at once". So an idle shell stands beside the program, with the same signals
//! blocked: one that is pending there has reached the program as well.

use std::ffi::OsString;
use std::process::{Child, Command, Stdio};

use crate::signals;

/// That shell, if it could be started.
pub(super) struct GroupSignalProbe(Option<Child>);

impl GroupSignalProbe {
    /// The shell has the program's arguments and not the launcher's, so that `pkill -f` matches it
    /// whenever it matches the program. It reads a pipe from the launcher, and so ends with it.
    pub(super) fn start(program: &[OsString], blocked: libc::sigset_t) -> Self {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read rocscope_signal_probe"]).args(program).env_clear().current_dir("/");
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // With no shell, every signal is passed on.
        Self(signals::start_with(&mut shell, blocked).spawn().ok())
    }

    /// Ends the shell, and returns a test of whether a signal was pending there.
    pub(super) fn pending_signals(self) -> impl Fn(i32) -> bool {
        let pending = self.0.as_ref().and_then(|shell| {
            let status = std::fs::read_to_string(format!("/proc/{}/status", shell.id())).ok()?;
            let bits = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"))?;
            u64::from_str_radix(bits.trim(), 16).ok()
        });
        move |signal| pending.is_some_and(|pending| pending >> (signal - 1) & 1 != 0)
    }
}

impl Drop for GroupSignalProbe {
    fn drop(&mut self) {
        if let Some(shell) = &mut self.0 {
            // It is our child and has not been reaped, so neither can fail.
            let _ = shell.kill().and_then(|()| shell.wait());
        }
    }
}
