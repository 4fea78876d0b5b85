//! The runner: a program with its arguments, run on the simulator in a sandbox of its own.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use rocscope_gpu_sim_interface::{FAULTS_VARIABLE, JOURNAL_VARIABLE, KERNEL_TIMES_VARIABLE};

use crate::{CommandExt, Finished, Journal, Sandbox, Trace, journal, probe_flag};

/// A program, and how to run it. By default that is `rocscope run --simulate=1 -f none -- PROGRAM`.
#[derive(Debug)]
#[must_use]
pub struct Scenario {
    /// The program alone, for a test that launches it in its own way.
    pub command: Command,
    flags: Vec<OsString>,
    gpus: u32,
}

impl From<Command> for Scenario {
    fn from(command: Command) -> Self {
        Self { command, flags: Vec::new(), gpus: 1 }
    }
}

impl Scenario {
    /// Starts from a program with no arguments.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Command::new(program).into()
    }

    /// Adds arguments for the program.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Adds arguments for the program, split at white space.
    pub fn words(self, words: &str) -> Self {
        self.args(words.split_whitespace())
    }

    /// Sets a variable.
    pub fn env(mut self, variable: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(variable, value);
        self
    }

    /// Sets how many GPUs are simulated. With 0 the simulator is not loaded.
    pub fn gpus(self, gpus: u32) -> Self {
        Self { gpus, ..self }
    }

    /// Sets how long the simulated kernels take, such as `slow=20ms,*=2us`.
    pub fn kernel_times(self, times: &str) -> Self {
        self.env(KERNEL_TIMES_VARIABLE, times)
    }

    /// Has the simulator inject faults, such as `remap,drift`.
    pub fn faults(self, faults: &str) -> Self {
        self.env(FAULTS_VARIABLE, faults)
    }

    /// Adds one flag for `rocscope run`, which may hold spaces.
    pub fn flag(mut self, flag: impl Into<OsString>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Adds flags for `rocscope run`, split at white space.
    pub fn flags(self, flags: &str) -> Self {
        flags.split_whitespace().fold(self, Self::flag)
    }

    /// Loads the probe plugin once more, with `SCENARIO[,KEY=VALUE...]`.
    pub fn probe(self, scenario: &str) -> Self {
        self.flag(probe_flag(scenario))
    }

    /// Preloads a library into the program alone. A library that needs the ROCm under test may not
    /// load into `rocscope`, which has the system's C library.
    pub fn preload(self, library: &Path) -> Self {
        self.flag("--preload").flag(library)
    }

    /// Traces the program to whatever end it comes to.
    pub fn finish(self) -> Outcome {
        let sandbox = Sandbox::new();
        let mut command = sandbox.rocscope("run --output-format=none");
        if self.gpus > 0 {
            command.arg(format!("--simulate={}", self.gpus));
        }
        command.args(self.flags).env(JOURNAL_VARIABLE, journal::FOLDER);
        let run = command.launching(&self.command).run();
        Outcome { run, sandbox, trace: OnceLock::new() }
    }

    /// Traces the program, which must exit with 0.
    #[track_caller]
    pub fn succeed(self) -> Outcome {
        let outcome = self.finish();
        Outcome { run: outcome.run.success(), ..outcome }
    }

    /// Traces the program, which must exit with 0, and returns [the trace](Outcome::trace) of its
    /// one process.
    #[track_caller]
    pub fn pass(self) -> (Finished, Trace) {
        let outcome = self.succeed();
        let trace = outcome.only_trace();
        (outcome.run, trace)
    }

    /// Runs the program with no tracer, to whatever end it comes to.
    pub fn finish_untraced(self) -> (Finished, Journal) {
        assert!(self.flags.is_empty(), "only a traced run takes flags");
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(self.command.get_program(), "");
        command.on_simulator(self.gpus).env(JOURNAL_VARIABLE, sandbox.path(journal::FOLDER));
        let running = command.args(self.command.get_args()).envs_of(&self.command).start();
        let pid = running.id();
        let run = running.wait();
        (run, Journal::read(&sandbox, pid))
    }

    /// Runs the program with no tracer. It must exit with 0.
    #[track_caller]
    pub fn pass_untraced(self) -> (Finished, Journal) {
        let (run, journal) = self.finish_untraced();
        (run.success(), journal)
    }
}

/// A traced run that is over, and its files. It dereferences to [`Finished`].
pub struct Outcome {
    /// How the launcher ended, and what was printed.
    pub run: Finished,
    /// The working folder, which has the trace in `rocscope-out`.
    pub sandbox: Sandbox,
    trace: OnceLock<Trace>,
}

impl Outcome {
    /// The trace of each process. Beyond the checks of [`Trace::read`], no event may have been
    /// dropped unless it re-entered the tracer.
    #[track_caller]
    pub fn traces(&self) -> Vec<Trace> {
        let traces = self.sandbox.traces();
        traces.iter().for_each(Trace::assert_lost_only_to_reentry);
        traces
    }

    /// The trace of the one process that there must be, checked in the same way.
    #[track_caller]
    pub fn trace(&self) -> &Trace {
        self.trace.get_or_init(|| self.only_trace())
    }

    #[track_caller]
    fn only_trace(&self) -> Trace {
        let mut traces = self.traces();
        assert_eq!(traces.len(), 1, "processes in the trace\n{self}");
        traces.remove(0)
    }
}

impl Deref for Outcome {
    type Target = Finished;

    fn deref(&self) -> &Finished {
        &self.run
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.run.fmt(formatter)
    }
}
