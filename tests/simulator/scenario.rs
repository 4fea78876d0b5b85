//! Runs one scenario of a program in `tests/programs/simulator`, and reads its journal.

use std::process::Command;

use rocscope_gpu_sim_interface::journal::{self, Kind, Row};
use rocscope_gpu_sim_interface::{
    FAULTS_VARIABLE, GPUS_VARIABLE, JOURNAL_VARIABLE, KERNEL_TIMES_VARIABLE,
};
use rocscope_tests::{CommandExt, Finished, Program, program};
use tempfile::TempDir;

pub(crate) struct Scenario {
    pub(crate) command: Command,
    pub(crate) journals: TempDir,
}

impl Scenario {
    pub(crate) fn hsa(name: &str) -> Self {
        Self::hsa_built(name, |program| program)
    }

    /// An HSA scenario, compiled with other options.
    pub(crate) fn hsa_built(name: &str, options: impl FnOnce(Program) -> Program) -> Self {
        let code_objects = ["simulator/kernels.cl", "simulator/other_kernels.cl"].map(program);
        let mut scenario = Self::new(options(Program::new("simulator/scenarios.c")), name);
        scenario.command.args(code_objects);
        scenario
    }

    pub(crate) fn hip(name: &str) -> Self {
        Self::new(Program::new("simulator/hip_scenarios.hip"), name)
    }

    fn new(program: Program, name: &str) -> Self {
        let journals = tempfile::tempdir().unwrap();
        let mut command = Command::new(program.build());
        command.arg(name).on_simulator(1).env(JOURNAL_VARIABLE, journals.path());
        Self { command, journals }
    }

    pub(crate) fn env(mut self, variable: &str, value: &str) -> Self {
        self.command.env(variable, value);
        self
    }

    pub(crate) fn gpus(self, count: u32) -> Self {
        self.env(GPUS_VARIABLE, &count.to_string())
    }

    pub(crate) fn times(self, times: &str) -> Self {
        self.env(KERNEL_TIMES_VARIABLE, times)
    }

    pub(crate) fn faults(self, faults: &str) -> Self {
        self.env(FAULTS_VARIABLE, faults)
    }

    /// Runs it to whatever end it comes to.
    pub(crate) fn finish(&mut self) -> (Finished, Journal) {
        let running = self.command.start();
        let path = journal::path(self.journals.path(), running.id());
        let run = running.wait();
        let rows = journal::read(&path).unwrap_or_else(|error| panic!("{error}\n{run}"));
        (run, Journal(rows))
    }

    /// Runs it, expects its own checks to pass, and returns its output and journal.
    #[track_caller]
    pub(crate) fn pass(&mut self) -> (String, Journal) {
        let (run, journal) = self.finish();
        (run.success().stdout, journal)
    }
}

/// A scenario's output, where each line is so many numbers.
pub(crate) fn numbers<const N: usize>(output: &str) -> Vec<[u64; N]> {
    let parse = |line: &str| line.split(' ').map(|word| word.parse().unwrap()).collect::<Vec<_>>();
    output.lines().map(|line| parse(line).try_into().unwrap()).collect()
}

pub(crate) struct Journal(pub(crate) Vec<Row>);

impl Journal {
    pub(crate) fn of(&self, kind: Kind) -> Vec<&Row> {
        self.0.iter().filter(|row| row.kind == kind).collect()
    }

    /// The program's own kernels, in the order in which they finished.
    pub(crate) fn kernels(&self) -> Vec<&Row> {
        let mut kernels = self.of(Kind::Kernel);
        kernels.retain(|row| !row.symbol.starts_with("__amd_rocclr_"));
        kernels
    }

    pub(crate) fn kernel_names(&self) -> Vec<&str> {
        self.kernels().iter().map(|row| row.symbol.as_str()).collect()
    }

    pub(crate) fn has_transfer(&self, kind: Kind, bytes: u64) -> bool {
        self.of(kind).iter().any(|row| row.bytes == bytes)
    }
}
