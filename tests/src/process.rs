//! Runs commands so that a hang fails one test, says where it stood, and leaves nothing behind.
//!
//! Each command leads its own process group, which is killed when the command ends or the test
//! gives up. Output goes to files rather than pipes: nobody has to drain them, and a straggling
//! child cannot hold them open.
//!
//! A command starts alike however the tests were started. It inherits no ignored or blocked signal,
//! no place in a job, and none of the user's plugins.

use std::io::{self, Write};
use std::os::unix::process::CommandExt as _;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, mem, ptr, thread};

use tempfile::NamedTempFile;

use crate::Finished;
use crate::paths::{simulator, target_folder};

/// How long a command may take unless a test says otherwise. It catches hangs, not slowness.
pub const TIME_LIMIT: Duration = Duration::from_secs(120);

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The beginnings of the variables by which a job's launcher, or the user, would steer `rocscope`.
const STEERING_VARIABLES: [&str; 11] = [
    "SLURM_",
    "PMI",
    "OMPI_",
    "FLUX_",
    "TORCHELASTIC_",
    "RANK",
    "LOCAL_RANK",
    "WORLD_SIZE",
    "ROCPROF_",
    "ROCSCOPE_SIM_",
    "ROCSCOPE_PLUGIN_PATH",
];

/// What tests do with a [`Command`].
pub trait CommandExt {
    /// Preloads the simulated driver with this many GPUs, for a program run without `rocscope`.
    fn on_simulator(&mut self, gpus: u32) -> &mut Self;

    /// Takes over the variables that another command sets or removes.
    fn envs_of(&mut self, other: &Command) -> &mut Self;

    /// Appends another command's program and arguments, and takes over its variables.
    fn wrapping(&mut self, inner: &Command) -> &mut Self;

    /// The same, after `--`.
    fn launching(&mut self, inner: &Command) -> &mut Self;

    /// Starts the command, with a pipe for its input. It must end within `limit`.
    fn start_within(&mut self, limit: Duration) -> Running;

    /// Starts the command, with a pipe for its input. It must end within [`TIME_LIMIT`].
    fn start(&mut self) -> Running {
        self.start_within(TIME_LIMIT)
    }

    /// Runs the command to its end, with empty input. Panics after `limit`.
    fn run_within(&mut self, limit: Duration) -> Finished {
        self.start_within(limit).wait()
    }

    /// Runs the command to its end, with empty input. Panics after [`TIME_LIMIT`].
    fn run(&mut self) -> Finished {
        self.run_within(TIME_LIMIT)
    }
}

impl CommandExt for Command {
    fn on_simulator(&mut self, gpus: u32) -> &mut Self {
        self.env("LD_PRELOAD", simulator()).env("ROCSCOPE_SIM_GPUS", gpus.to_string())
    }

    fn envs_of(&mut self, other: &Command) -> &mut Self {
        for (name, value) in other.get_envs() {
            match value {
                Some(value) => self.env(name, value),
                None => self.env_remove(name),
            };
        }
        self
    }

    fn wrapping(&mut self, inner: &Command) -> &mut Self {
        self.envs_of(inner).arg(inner.get_program()).args(inner.get_args())
    }

    fn launching(&mut self, inner: &Command) -> &mut Self {
        self.arg("--").wrapping(inner)
    }

    fn start_within(&mut self, limit: Duration) -> Running {
        isolate_environment(self);
        reset_signals(self);
        let command = format!("{self:?}");
        let (stdout, stderr) = (Capture::new(), Capture::new());
        self.process_group(0).stdin(Stdio::piped()).stdout(stdout.sink()).stderr(stderr.sink());
        let child = self.spawn().unwrap_or_else(|error| panic!("cannot start {command}: {error}"));
        Running { command, child, stdout, stderr, started: Instant::now(), limit, status: None }
    }
}

/// Hides the job and the plugins of whoever runs the tests. A variable that the test has set or
/// removed is left alone.
fn isolate_environment(command: &mut Command) {
    let chosen = Vec::from_iter(command.get_envs().map(|(name, _)| name.to_owned()));
    if !chosen.iter().any(|name| name == "XDG_DATA_HOME") {
        command.env("XDG_DATA_HOME", target_folder().join("no-user-data"));
    }
    for (name, _) in env::vars_os().filter(|(name, _)| !chosen.contains(name)) {
        if STEERING_VARIABLES.iter().any(|start| name.to_string_lossy().starts_with(start)) {
            command.env_remove(name);
        }
    }
}

/// A shell ignores SIGINT and SIGQUIT in a background job, and `nohup` ignores SIGHUP. A command
/// would inherit that, and then outlive the signal that a test sends it.
fn reset_signals(command: &mut Command) {
    let last_signal = libc::SIGRTMAX();
    let reset = move || {
        // SAFETY: the default action needs no handler, and all zeroes is an empty signal set.
        unsafe {
            for signal in 1..=last_signal {
                libc::signal(signal, libc::SIG_DFL);
            }
            libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut());
        }
        Ok(())
    };
    // SAFETY: `signal` and `sigprocmask` are async-signal-safe, so a forked child may call them.
    unsafe { command.pre_exec(reset) };
}

/// A shell that runs a script, in which `"$@"` is the inner command.
pub fn in_shell(script: &str, inner: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh"]).wrapping(inner);
    shell
}

/// Tries until it gets a value. After [`TIME_LIMIT`] it panics with the last attempt's error.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + TIME_LIMIT;
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(state) => assert!(Instant::now() < deadline, "{state}"),
        }
        thread::sleep(POLL_INTERVAL);
    }
}

/// A command under way. Dropping it kills its process group.
#[derive(Debug)]
pub struct Running {
    command: String,
    child: Child,
    stdout: Capture,
    stderr: Capture,
    started: Instant,
    limit: Duration,
    status: Option<ExitStatus>,
}

impl Running {
    /// The command's process id, which is also its group's.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Writes to the command's standard input.
    pub fn send(&mut self, input: &str) {
        let pipe = self.child.stdin.as_mut().expect("the input is open until `wait`");
        if let Err(error) = pipe.write_all(input.as_bytes()) {
            self.give_up(&format!("cannot write to the command: {error}"));
        }
    }

    /// Waits until standard output contains `text`, and returns all of it so far.
    #[track_caller]
    pub fn wait_for_output(&mut self, text: &str) -> String {
        self.wait_for(text, |running| running.stdout.text())
    }

    /// The same, for standard error.
    #[track_caller]
    pub fn wait_for_message(&mut self, text: &str) -> String {
        self.wait_for(text, |running| running.stderr.text())
    }

    #[track_caller]
    fn wait_for(&mut self, text: &str, read: fn(&Self) -> String) -> String {
        loop {
            let ended = self.has_ended();
            let output = read(self);
            if output.contains(text) {
                return output;
            }
            if ended {
                self.give_up(&format!("the command ended without printing {text:?}"));
            }
            self.pause();
        }
    }

    /// Sends a signal to the command alone.
    pub fn signal(&self, signal: i32) {
        kill(self.id().cast_signed(), signal).expect("the command is not reaped yet");
    }

    /// Sends a signal to the command and its descendants, as a terminal does.
    pub fn signal_group(&self, signal: i32) {
        kill(-self.id().cast_signed(), signal).expect("the command is not reaped yet");
    }

    /// Closes the command's input, waits for its end, and kills what it left running.
    #[track_caller]
    pub fn wait(mut self) -> Finished {
        drop(self.child.stdin.take());
        while !self.has_ended() {
            self.pause();
        }
        self.finish()
    }

    /// Leaves the command unreaped, so that nobody else can get its group's id before `end_group`.
    fn has_ended(&self) -> bool {
        let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: all zeroes is a valid `siginfo_t`, which `waitid` either leaves so or fills in
        // as for SIGCHLD, so `si_pid` is initialised.
        unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            libc::waitid(libc::P_PID, self.id(), &mut info, options) == 0 && info.si_pid() != 0
        }
    }

    #[track_caller]
    fn pause(&mut self) {
        if self.started.elapsed() > self.limit {
            self.give_up(&format!("the command was still running after {:?}", self.limit));
        }
        thread::sleep(POLL_INTERVAL);
    }

    #[track_caller]
    fn give_up(&mut self, why: &str) -> ! {
        panic!("{why}\n{}", self.finish());
    }

    fn finish(&mut self) -> Finished {
        let status = self.end_group();
        let command = self.command.clone();
        Finished { command, status, stdout: self.stdout.text(), stderr: self.stderr.text() }
    }

    fn end_group(&mut self) -> ExitStatus {
        *self.status.get_or_insert_with(|| {
            // This fails only if the command has left its group empty, and then it is killed alone.
            let _ = kill(-self.child.id().cast_signed(), libc::SIGKILL);
            let _ = self.child.kill();
            self.child.wait().expect("the command is our child")
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end_group();
    }
}

fn kill(target: i32, signal: i32) -> io::Result<()> {
    // SAFETY: `kill` touches no memory of ours.
    if unsafe { libc::kill(target, signal) } == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

#[derive(Debug)]
struct Capture(NamedTempFile);

impl Capture {
    fn new() -> Self {
        let file = tempfile::Builder::new().append(true).tempfile();
        Self(file.expect("the temporary folder is writable"))
    }

    fn sink(&self) -> Stdio {
        self.0.as_file().try_clone().expect("a file descriptor is free").into()
    }

    fn text(&self) -> String {
        let bytes = fs::read(self.0.path()).expect("captured output is readable");
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    #[test]
    fn passes_input_and_captures_both_outputs() {
        let mut running = shell("read word; echo got $word; cat; echo oops >&2; exit 3").start();
        running.send("this\n");
        assert_eq!(running.wait_for_output("\n"), "got this\n");
        assert_eq!(running.wait().exit_code(3).stderr, "oops\n");
    }

    #[test]
    #[should_panic(expected = "still running after 50ms")]
    fn a_hang_fails_the_test() {
        shell("sleep 600").run_within(Duration::from_millis(50));
    }

    #[test]
    #[should_panic(expected = "--- standard error\nthe cause")]
    fn a_failure_shows_what_the_command_said() {
        shell("echo the cause >&2; exit 1").run().success();
    }

    #[test]
    fn the_users_plugin_folder_is_hidden_unless_the_test_chooses() {
        let folder = |command: &mut Command| command.run().success().stdout;
        let print = || shell("printf %s \"$XDG_DATA_HOME\"");
        assert!(folder(&mut print()).ends_with("/no-user-data"));
        assert_eq!(folder(print().env("XDG_DATA_HOME", "chosen")), "chosen");
        assert_eq!(folder(print().env_remove("XDG_DATA_HOME")), "");
    }

    #[test]
    fn a_command_does_not_inherit_an_ignored_signal() {
        // SAFETY: ignoring needs no handler.
        let inherited = unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
        let run = shell("kill -INT $$; echo survived").run();
        // SAFETY: this is the action that was there.
        unsafe { libc::signal(libc::SIGINT, inherited) };
        assert_eq!(run.status.signal(), Some(libc::SIGINT), "{run}");
    }

    #[test]
    fn stragglers_are_killed() {
        let straggler = shell("sleep 600 & echo $!").run().success().stdout;
        let state = format!("/proc/{}/stat", straggler.trim());
        let started = Instant::now();
        while fs::read_to_string(&state).is_ok_and(|stat| !stat.contains(") Z ")) {
            assert!(started.elapsed() < TIME_LIMIT, "process {straggler} lives on");
            thread::sleep(POLL_INTERVAL);
        }
    }
}
