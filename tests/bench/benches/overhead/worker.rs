//! A long-lived worker process on the simulated driver, with or without `rocscope run` around it.

use std::env;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

const WORKER: &str = env!("CARGO_BIN_EXE_rocscope-bench-worker");

pub(crate) struct Worker {
    process: Child,
    answers: BufReader<ChildStdout>,
    /// Holds the trace and the standard error. In the target folder, as `/tmp` may be no disk.
    folder: TempDir,
    operations_done: u64,
}

impl Worker {
    pub(crate) fn untraced(operation: &str, core: Option<i32>) -> Result<Self> {
        let mut command = launcher(core);
        command.env("LD_PRELOAD", built("librocscope_gpu_sim.so")?).env("ROCSCOPE_SIM_GPUS", "1");
        Self::start(command, operation, TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?)
    }

    pub(crate) fn traced(operation: &str, core: Option<i32>, flags: &[&str]) -> Result<Self> {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?;
        let mut command = launcher(core);
        command.arg(built("rocscope")?).args(["run", "--simulate", "-d"]);
        command.arg(folder.path().join("trace")).args(flags).arg("--");
        Self::start(command, operation, folder)
    }

    fn start(mut command: Command, operation: &str, folder: TempDir) -> Result<Self> {
        let rocm = env::var_os("ROCSCOPE_BENCH_ROCM_LIB").context("run `cargo xtask bench`")?;
        match env::var_os("ROCSCOPE_BENCH_LOADER") {
            Some(loader) => command.arg(loader).arg("--library-path").arg(rocm),
            None => command.env("LD_LIBRARY_PATH", rocm),
        };
        command.args([WORKER, operation]).current_dir(build_folder());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.stderr(File::create(folder.path().join("errors"))?).spawn()?;
        let answers = BufReader::new(process.stdout.take().expect("the output is piped"));
        Ok(Self { process, answers, folder, operations_done: 0 })
    }

    /// Has the worker do `count` operations, and returns their CPU time.
    pub(crate) fn run(&mut self, count: u64) -> Result<Duration> {
        let requests = self.process.stdin.as_mut().context("the worker has finished")?;
        let mut answer = String::new();
        let asked = requests.write_all(format!("{count}\n").as_bytes());
        asked.and_then(|()| self.answers.read_line(&mut answer)).with_context(|| self.errors())?;
        self.operations_done += count;
        Ok(Duration::from_nanos(answer.trim().parse().with_context(|| self.errors())?))
    }

    /// Closes the worker's input, which ends it.
    pub(crate) fn finish(&mut self) -> Result<()> {
        let status = self.process.wait()?;
        ensure!(status.success(), "{status}: {}", self.errors());
        Ok(())
    }

    /// Checks that the report counts each name once for every operation, and `extra` more times.
    pub(crate) fn check_recorded(&self, names: &[&str], extra: u64) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let mut report = Command::new(built("rocscope")?);
        report.arg("report").arg(self.folder.path().join("trace")).stderr(Stdio::inherit());
        let report = String::from_utf8(report.output()?.stdout)?;

        let count = (self.operations_done + extra).to_string();
        for name in names {
            let has_count = |line: &str| line.split_whitespace().any(|word| word == count);
            let counted = report.lines().any(|line| line.contains(name) && has_count(line));
            ensure!(counted, "the trace should hold {count} of {name}, but reports:\n{report}");
            println!("the trace holds all {count} of {name}");
        }
        println!();
        Ok(())
    }

    fn errors(&self) -> String {
        let errors = fs::read_to_string(self.folder.path().join("errors")).unwrap_or_default();
        format!("the worker failed, saying:\n{errors}")
    }
}

/// A core that this process may use.
pub(crate) fn current_core() -> i32 {
    // SAFETY: the call has no arguments.
    unsafe { libc::sched_getcpu() }
}

/// A command that runs its arguments, on `core` alone if there is one.
fn launcher(core: Option<i32>) -> Command {
    let mut command = Command::new(if core.is_some() { "taskset" } else { "env" });
    if let Some(core) = core {
        command.arg("--cpu-list").arg(core.to_string());
    }
    command
}

fn build_folder() -> &'static Path {
    Path::new(WORKER).parent().expect("the worker is in the target folder")
}

fn built(name: &str) -> Result<PathBuf> {
    let path = build_folder().join(name);
    ensure!(path.exists(), "{} is not built: run `cargo xtask bench`", path.display());
    Ok(path)
}
