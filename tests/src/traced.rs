//! Runs a program under `rocscope run --simulate`, in a folder of its own.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{CommandExt, Finished, Program, program, rocscope};
use rocscope_gpu_sim_interface::{JOURNAL_VARIABLE, KERNEL_TIMES_VARIABLE};
use rocscope_store::Run;
use tempfile::TempDir;

use crate::trace::Trace;

/// The flags that put the CSV files where [`Trace`] looks, with the journal's names for kernels.
const CSV_FLAGS: &str = "-f csv -M -o %pid%";

/// `rocscope` with these arguments, to be run in this folder.
pub fn rocscope_in(folder: impl AsRef<Path>, arguments: &str) -> Command {
    let mut command = Command::new(rocscope());
    command.current_dir(folder).args(arguments.split_whitespace());
    command
}

/// A scenario of `hip_scenarios.hip`, with its arguments.
pub fn hip(scenario: &str) -> Traced {
    Traced::new(program("tracing/hip_scenarios.hip")).args(scenario.split_whitespace())
}

/// A scenario of `hsa_scenarios.c`, on the simulator's own test kernels.
pub fn hsa(scenario: &str) -> Traced {
    hsa_scenario(Program::new("tracing/hsa_scenarios.c"), scenario)
}

/// The same on AMD's current ROCr, whichever ROCm was chosen.
pub fn hsa_on_current_rocr(scenario: &str) -> Traced {
    hsa_scenario(Program::new("tracing/hsa_scenarios.c").on_current_rocr(), scenario)
}

fn hsa_scenario(scenarios: Program, scenario: &str) -> Traced {
    Traced::new(scenarios.build())
        .args([scenario])
        .args(["simulator/kernels.cl", "simulator/other_kernels.cl"].map(program))
        .env(KERNEL_TIMES_VARIABLE, "endless=forever,slow=20ms,*=2us")
}

/// A program, and how to trace it.
#[must_use]
pub struct Traced {
    pub program: Command,
    flags: String,
    gpus: u32,
}

impl Traced {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self { program: Command::new(program), flags: String::new(), gpus: 1 }
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.program.args(arguments);
        self
    }

    pub fn env(mut self, variable: &str, value: impl AsRef<OsStr>) -> Self {
        self.program.env(variable, value);
        self
    }

    /// Adds flags for `rocscope run`.
    pub fn flags(self, flags: &str) -> Self {
        Self { flags: format!("{} {flags}", self.flags), ..self }
    }

    /// Preloads a library into the program alone. One that needs the ROCm under test may not load into
    /// `rocscope`, which has the system's C library.
    pub fn preload(self, library: &Path) -> Self {
        self.flags(&format!("--preload {}", library.display()))
    }

    pub fn gpus(self, gpus: u32) -> Self {
        Self { gpus, ..self }
    }

    /// Runs it to whatever end it comes to.
    pub fn finish(self) -> Ended {
        let folder = tempfile::tempdir().unwrap();
        let flags = format!("run --simulate={} {CSV_FLAGS} {}", self.gpus, self.flags);
        let mut command = rocscope_in(&folder, &flags);
        let run = command.env(JOURNAL_VARIABLE, "journal").launching(&self.program).run();
        Ended { run, folder }
    }

    /// Runs it, expects its own checks to pass, and gives the trace of its one process.
    #[track_caller]
    pub fn pass(self) -> (Finished, Trace) {
        let ended = self.finish();
        assert!(ended.run.status.success(), "{}", ended.run);
        let trace = ended.trace();
        (ended.run, trace)
    }
}

/// A run that is over, and its files.
pub struct Ended {
    pub run: Finished,
    pub folder: TempDir,
}

impl Ended {
    pub fn trace_folder(&self) -> PathBuf {
        self.folder.path().join("rocscope-out")
    }

    pub fn process_folders(&self) -> Vec<PathBuf> {
        Run::find(&self.trace_folder()).unwrap()[0].processes().unwrap()
    }

    /// Writes the CSV files, for a run whose launcher did not live to do so.
    pub fn export(&self) {
        rocscope_in(&self.folder, &format!("export rocscope-out {CSV_FLAGS}")).run().success();
    }

    /// Each process's trace, checked as [`Trace::read`] says.
    pub fn traces(&self) -> Vec<Trace> {
        let journals = self.folder.path().join("journal");
        let read = |process: &PathBuf| Trace::read(process, &self.trace_folder(), &journals);
        self.process_folders().iter().map(read).collect()
    }

    #[track_caller]
    pub fn trace(&self) -> Trace {
        let mut traces = self.traces();
        assert_eq!(traces.len(), 1, "processes in the trace\n{}", self.run);
        traces.remove(0)
    }
}

/// The numbers on each line of a program's output.
pub fn numbers<const N: usize>(output: &str) -> Vec<[u64; N]> {
    let parse = |line: &str| {
        let numbers: Option<Vec<u64>> = line.split(' ').map(|word| word.parse().ok()).collect();
        numbers?.try_into().ok()
    };
    output.lines().map(|line| parse(line).unwrap_or_else(|| panic!("bad line {line:?}"))).collect()
}
