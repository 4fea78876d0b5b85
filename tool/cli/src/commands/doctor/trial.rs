//! Running the workload in a child, under a time limit, and reading what it leaves.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::ValueEnum;
use rocscope::bundled::TRACER;
use rocscope_core::settings::Settings;
use rocscope_gpu_sim_interface::KERNEL_TIMES_VARIABLE;
use rocscope_plugin::{Ledger, OperationSet, Record, RecordIter};
use rocscope_store::{Batch, Reader, Run};
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::workload::{Compiler, SPIN_KERNEL, SPIN_TIME};
use crate::flags::recording::QueueMethod;
use crate::flags::simulation::Simulation;

/// The workload takes some seconds.
const TIME_LIMIT: Duration = Duration::from_secs(90);
const SHOWN_LINES: usize = 10;

/// How workloads are run.
pub(super) struct Trial {
    pub(super) simulation: Simulation,
    pub(super) method: QueueMethod,
}

/// What one run has left.
pub(super) struct Outcome<T> {
    /// What the workload had written down when it ended.
    pub(super) observed: T,
    /// How it ended, with the last lines of its output, if it failed.
    pub(super) failure: Option<String>,
    pub(super) trace: Trace,
    pub(super) folder: TempDir,
}

#[derive(Default)]
pub(super) struct Trace {
    /// Definitions and events, end to end.
    pub(super) words: Vec<u64>,
    pub(super) ledger: Ledger,
}

impl Trace {
    pub(super) fn records(&self) -> impl Iterator<Item = Record<'_>> {
        RecordIter::new(&self.words)
    }

    fn read(run: &Run) -> Result<Self> {
        let Some(process) = run.processes()?.pop() else { return Ok(Self::default()) };
        let mut reader = Reader::new(&process);
        let mut words = Vec::new();
        reader.read(|(Batch::Definitions(more) | Batch::Events(more))| words.extend(more))?;
        Ok(Self { words, ledger: Ledger::from_tallies(reader.ledger()) })
    }
}

impl Trial {
    pub(super) fn is_simulated(&self) -> bool {
        self.simulation.simulate.is_some()
    }

    pub(super) fn describe(&self) -> String {
        let method = self.method.to_possible_value().unwrap_or_default();
        let driver = if self.is_simulated() { ", simulated" } else { "" };
        format!("--queue-method {}{driver}", method.get_name())
    }

    /// Runs the self-test's workload on a GPU, or else the probe of the libraries. With no
    /// operations to store, the tracer is not loaded.
    pub(super) fn run<T: DeserializeOwned + Default>(
        &self,
        exercise: Option<(u32, Compiler)>,
        stored: Option<OperationSet>,
    ) -> Result<Outcome<T>> {
        let folder = tempfile::Builder::new().prefix("rocscope-doctor-").tempdir();
        let folder =
            folder.context("cannot make a temporary folder; set TMPDIR to a writable one")?;
        let answer = folder.path().join("answer.json");
        let log = folder.path().join("output.txt");
        let run = Run::create(folder.path(), "doctor")?;

        let mut command = this_program()?;
        command.arg("workload").arg(&answer);
        if let Some((gpu, compiler)) = exercise {
            let compiler = compiler.to_possible_value().unwrap_or_default();
            command.arg(gpu.to_string()).arg(compiler.get_name());
        }
        // The user's own libraries come first, as they do under `run`.
        let mut preloads: Vec<_> = std::env::var_os("LD_PRELOAD").into_iter().collect();
        if let Some(stored) = stored {
            let switches = self.method.switches();
            let run_folder = Some(run.folder().to_owned());
            let settings = Settings { run_folder, stored, switches, ..Settings::default() };
            command.envs(settings.to_variables());
            preloads.push(TRACER.unpack()?.into());
        }
        self.simulation.preload(&mut command, preloads)?;
        command.env(KERNEL_TIMES_VARIABLE, format!("{SPIN_KERNEL}={}ms", SPIN_TIME.as_millis()));
        // A compiler that ends the process leaves its temporary files.
        command.env("TMPDIR", folder.path());
        let output = File::create(&log)?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);

        let child = command.spawn().context("cannot start the workload")?;
        let failure = end(child, TIME_LIMIT)?.map(|how| {
            let log = String::from_utf8_lossy(&fs::read(&log).unwrap_or_default()).into_owned();
            let last = log.lines().skip(log.lines().count().saturating_sub(SHOWN_LINES));
            last.fold(how, |text, line| text + "\n" + line)
        });
        let answer = fs::read(answer).unwrap_or_default();
        let observed = serde_json::from_slice(&answer).unwrap_or_default();
        Ok(Outcome { observed, failure, trace: Trace::read(&run)?, folder })
    }
}

/// A command that runs this binary again. If the user started it through a dynamic loader,
/// `current_exe` is that loader, and the kernel's command line has the loader's arguments before
/// ours.
fn this_program() -> Result<Command> {
    let line = fs::read("/proc/self/cmdline").context("cannot read /proc; mount it")?;
    let words: Vec<&[u8]> = line.split(|byte| *byte == 0).collect();
    let loaders = words.len().saturating_sub(1 + std::env::args_os().len());
    let mut command = Command::new(std::env::current_exe()?);
    command.args(words.iter().skip(1).take(loaders).map(|word| OsStr::from_bytes(word)));
    Ok(command)
}

/// Returns how the child ended, unless that was well.
fn end(mut child: Child, limit: Duration) -> Result<Option<String>> {
    let began = Instant::now();
    while began.elapsed() < limit {
        if let Some(status) = child.try_wait()? {
            return Ok((!status.success()).then(|| format!("ended with {status}")));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    // A child that is stuck in the driver may never end, so it is not waited for.
    child.kill()?;
    Ok(Some(format!("was still running after {limit:?}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hang_is_a_result() {
        let sleeper = Command::new("sleep").arg("600").spawn().unwrap();
        let how = end(sleeper, Duration::from_millis(20)).unwrap();
        assert_eq!(how.unwrap(), "was still running after 20ms");
    }
}
