//! A worker process on the simulated driver, with or without a tracer around it.

use std::env;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use rocscope_bench::{Answer, BACKLOGS_VARIABLE, CODE_OBJECT_VARIABLE, PLAIN_VARIABLE};
use rocscope_plugin::{Ledger, Operation, RecordIter};
use rocscope_store::{Batch, Reader, Run};
use rocscope_tests::{Program, program};
use tempfile::TempDir;

const WORKER: &str = env!("CARGO_BIN_EXE_rocscope-bench-worker");
const KERNEL_TIMES: &str =
    "bench_gemm=43170ns,bench_norm=11290ns,bench_sum=5030ns,bench_long=80ms,*=2us";

/// The files that a worker loads, each with the variable that names it.
static COMPILED: LazyLock<[(&str, PathBuf); 3]> = LazyLock::new(|| {
    let library = |file: &str| Program::new(file).flag("-O2").shared_library().build();
    [
        (PLAIN_VARIABLE, library("bench/plain.hip")),
        (BACKLOGS_VARIABLE, library("bench/backlogs.c")),
        (CODE_OBJECT_VARIABLE, program("simulator/kernels.cl")),
    ]
});

/// Whether all of a worker's threads share one core, so that none gains or suffers by where the others run.
#[derive(Clone, Copy)]
pub(crate) enum Cores {
    Any,
    One,
}

pub(crate) struct Worker {
    process: Child,
    answers: BufReader<ChildStdout>,
    /// Holds the trace and the standard error. In the target folder, as `/tmp` may be no disk.
    folder: TempDir,
}

impl Worker {
    pub(crate) fn untraced(cores: Cores) -> Result<Self> {
        Self::on_simulator(cores, |_, _| ())
    }

    /// `add` gives the command that is to run the worker, and is told of a folder for its files.
    pub(crate) fn on_simulator(
        cores: Cores,
        add: impl FnOnce(&mut Command, &Path),
    ) -> Result<Self> {
        let (mut command, folder) =
            (launcher(cores), TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?);
        command.env("LD_PRELOAD", built("librocscope_gpu_sim.so")?).env("ROCSCOPE_SIM_GPUS", "1");
        add(&mut command, folder.path());
        Self::start(command, folder)
    }

    /// The flags' paths are from the folder of the release build's binaries and plugins.
    pub(crate) fn traced(cores: Cores, flags: &str) -> Result<Self> {
        let (mut command, folder) =
            (launcher(cores), TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?);
        command.arg(built("rocscope")?).args(["run", "--simulate", "-q", "-f", "none", "-d"]);
        command.arg(folder.path().join("trace")).args(flags.split_whitespace()).arg("--");
        Self::start(command, folder)
    }

    fn start(mut command: Command, folder: TempDir) -> Result<Self> {
        let rocm = env::var_os("ROCSCOPE_BENCH_ROCM_LIB").context("run `cargo xtask bench`")?;
        match env::var_os("ROCSCOPE_BENCH_LOADER") {
            Some(loader) => command.arg(loader).arg("--library-path").arg(rocm),
            None => command.env("LD_LIBRARY_PATH", rocm),
        };
        command
            .arg(WORKER)
            .current_dir(build_folder())
            .envs(COMPILED.clone())
            .env("ROCSCOPE_SIM_KERNEL_TIMES", KERNEL_TIMES)
            // Each stream gets a hardware queue of its own.
            .env("GPU_MAX_HW_QUEUES", "256");
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.stderr(File::create(folder.path().join("errors"))?).spawn()?;
        let answers = BufReader::new(process.stdout.take().context("the output is piped")?);
        Ok(Self { process, answers, folder })
    }

    /// Has the worker do an operation of `src/main.rs` this many times.
    pub(crate) fn run(&mut self, operation: &str, count: u64) -> Result<Answer> {
        let requests = self.process.stdin.as_mut().context("the worker has finished")?;
        let mut answer = String::new();
        let asked = requests.write_all(format!("{operation} {count}\n").as_bytes());
        asked.and_then(|()| self.answers.read_line(&mut answer)).with_context(|| self.errors())?;
        answer.parse().with_context(|| self.errors())
    }

    /// Closes the worker's input, which ends it.
    pub(crate) fn finish(&mut self) -> Result<()> {
        let status = self.process.wait()?;
        ensure!(status.success(), "{status}: {}", self.errors());
        Ok(())
    }

    pub(crate) fn reader(&self) -> Result<Reader> {
        let processes = Run::find(&self.folder.path().join("trace"))?[0].processes()?;
        Ok(Reader::new(processes.first().context("nothing was traced")?))
    }

    /// How many records of each operation are in the trace, from which none may be lost.
    pub(crate) fn recorded<const N: usize>(&self, operations: [Operation; N]) -> Result<[u64; N]> {
        let (mut reader, mut counts) = (self.reader()?, [0; N]);
        reader.read(|batch| {
            let (Batch::Definitions(words) | Batch::Events(words)) = batch;
            for record in RecordIter::new(words) {
                let is_it = operations.map(|operation| u64::from(record.operation() == operation));
                counts.iter_mut().zip(is_it).for_each(|(count, more)| *count += more);
            }
        })?;
        let ledger = Ledger::from_tallies(reader.ledger());
        ensure!(ledger.accounts.iter().all(|account| account.dropped() == 0), "{ledger:?}");
        Ok(counts)
    }

    /// Runs `work`, and checks that the trace has gained exactly these records by it.
    pub(crate) fn checking<T, const N: usize>(
        workers: &mut [Self],
        expected: [(Operation, u64); N],
        work: impl FnOnce(&mut [Self]) -> Result<T>,
    ) -> Result<T> {
        let operations = expected.map(|(operation, _)| operation);
        let before = workers[0].recorded(operations)?;
        let result = work(workers)?;
        let after = workers[0].recorded(operations)?;
        for (((operation, expected), before), after) in expected.into_iter().zip(before).zip(after)
        {
            let gained = after - before;
            ensure!(gained == expected, "the trace has {gained} of {expected} {operation}");
        }
        Ok(result)
    }

    pub(crate) fn errors(&self) -> String {
        let errors = fs::read_to_string(self.folder.path().join("errors")).unwrap_or_default();
        format!("the worker failed, saying:\n{errors}")
    }
}

/// The next experiment is not to share the machine with a worker that is still ending.
impl Drop for Worker {
    fn drop(&mut self) {
        drop(self.process.wait());
    }
}

/// A command that runs its arguments.
fn launcher(cores: Cores) -> Command {
    // SAFETY: the call has no arguments.
    static CORE: LazyLock<i32> = LazyLock::new(|| unsafe { libc::sched_getcpu() });
    let mut command = Command::new(if matches!(cores, Cores::One) { "taskset" } else { "env" });
    if matches!(cores, Cores::One) {
        command.arg("--cpu-list").arg(CORE.to_string());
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
