//! Runs a program in its root, untraced, traced and under mem-check, and checks what must hold of every one.
//!
//! A case works in `field/ROOT-NAME` in the target folder, which stays until the case runs again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use regex_lite::Regex;
use rocscope_gpu_sim_interface::JOURNAL_VARIABLE;
use rocscope_gpu_sim_interface::journal::{self, Kind, Row};
use rocscope_store::Run;
use rocscope_tests::{CommandExt, Finished, Trace, rocscope};

use crate::process::{Kernel, Process};
use crate::report::Report;

const SUITE_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/field");

/// It catches hangs. Some programs compile or load code for a minute on a busy machine.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(600);

const MEM_CHECK: &str = "--plugin mem-check --error-exitcode 1";

/// The simulator's journals of one run, by process id.
pub(crate) type Journals = BTreeMap<u32, Vec<Row>>;

/// One way to run one program.
#[must_use]
pub(crate) struct Case {
    root: PathBuf,
    folder: PathBuf,
    gpus: u32,
    variables: Vec<(&'static str, &'static str)>,
    flags: &'static str,
    prints_timings: bool,
}

impl Case {
    /// Starts with an empty folder, in which `programs` leads to the suite's drivers.
    pub(crate) fn new(root_name: &str, name: &str) -> Self {
        let binary = rocscope();
        let target = binary.ancestors().nth(2).expect("binaries are in TARGET/PROFILE");
        let root = target.join("field-roots").join(root_name);
        assert!(root.exists(), "{root_name} is not installed: run `cargo xtask field {root_name}`");

        let folder = target.join("field").join(format!("{root_name}-{name}"));
        if folder.exists() {
            fs::remove_dir_all(&folder).unwrap();
        }
        fs::create_dir_all(&folder).unwrap();
        symlink(Path::new(SUITE_FOLDER).join("programs"), folder.join("programs")).unwrap();
        Self { root, folder, gpus: 1, variables: Vec::new(), flags: "", prints_timings: false }
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn gpus(self, gpus: u32) -> Self {
        Self { gpus, ..self }
    }

    /// Sets the flags of the traced run.
    pub(crate) fn flags(self, flags: &'static str) -> Self {
        Self { flags, ..self }
    }

    /// A file in the case's folder.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Sets a variable for every command of the case. None is inherited.
    pub(crate) fn env(mut self, variable: &'static str, value: &'static str) -> Self {
        self.variables.push((variable, value));
        self
    }

    /// Runs the program only once, traced with these flags and with no common checks, and reads the
    /// traces that it leaves in the folder `stage`.
    #[track_caller]
    pub(crate) fn run_once(
        &self,
        stage: &str,
        flags: &str,
        command_line: &str,
    ) -> (Finished, Vec<Trace>) {
        let arguments = format!("run -q --simulate={} -f none -d {stage}/trace {flags}", self.gpus);
        let run = self.succeed(stage, &arguments, command_line);
        let processes = read_processes(&self.path(stage).join("trace"));
        (run, processes.into_iter().map(|process| process.trace).collect())
    }

    /// The program prints what it measures, so its two outputs are compared without their numbers.
    pub(crate) fn prints_timings(self) -> Self {
        Self { prints_timings: true, ..self }
    }

    /// Runs a command that makes something for the program, such as a compiler.
    #[track_caller]
    pub(crate) fn prepare(self, command_line: &str) -> Self {
        let mut command = self.enter("preparation");
        command.args(command_line.split_whitespace()).run_within(TIME_LIMIT).success();
        self
    }

    /// A command that runs its arguments in the root.
    ///
    /// Each `stage` has its own home folder, so no run finds the kernels that another compiled.
    pub(crate) fn enter(&self, stage: &str) -> Command {
        let home = self.folder.join(stage);
        fs::create_dir_all(&home).unwrap();
        let mut command = Command::new(Path::new(SUITE_FOLDER).join("enter"));
        command.arg(&self.root).current_dir(&self.folder);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", &home);
        command.env(JOURNAL_VARIABLE, home.join("journal"));
        command.envs(self.variables.iter().copied());
        command
    }

    /// Runs the program untraced, and then traced with the case's flags. Asserts that it ends
    /// alike, that the trace has just the journal's kernels and copies, and that the ledger is clean.
    /// Then runs it under mem-check, which must find nothing.
    #[track_caller]
    pub(crate) fn trace(self, command_line: &str) -> Outcome {
        let gpus = self.gpus;
        let (untraced, untraced_journals) =
            self.launch("untraced", &format!("simulate --gpus {gpus}"), command_line);
        let arguments = format!("run -q --simulate={gpus} -d trace {}", self.flags);
        let (traced, journals) = self.launch("traced", &arguments, command_line);

        self.assert_same_output(&untraced, &traced);
        assert_same_launches(&untraced_journals, &journals);

        let trace_folder = self.folder.join("trace");
        let processes = read_processes(&trace_folder);
        assert_journals_are_traced(&journals, &processes);
        for process in &processes {
            process.assert_clean_ledger();
            let journal = journals.get(&process.pid).map_or(&[][..], Vec::as_slice);
            process.assert_kernels_match(journal);
            process.assert_copies_match(journal);
        }
        let checking = format!("run --no-record --simulate={gpus} {MEM_CHECK}");
        let (checked, _) = self.launch("checked", &checking, command_line);
        assert!(checked.stderr.contains("0 findings"), "mem-check did not finish\n{checked}");
        assert!(!checked.stderr.contains("possible use after free"), "{checked}");

        Outcome {
            run: traced,
            folder: self.folder,
            processes,
            journals,
            report: Report::of(&trace_folder),
        }
    }

    #[track_caller]
    fn launch(&self, stage: &str, arguments: &str, command_line: &str) -> (Finished, Journals) {
        let run = self.succeed(stage, arguments, command_line);
        (run, journal::read_folder(&self.path(stage).join("journal")).unwrap())
    }

    #[track_caller]
    fn succeed(&self, stage: &str, arguments: &str, command_line: &str) -> Finished {
        let mut command = self.enter(stage);
        command.arg(rocscope()).args(arguments.split_whitespace());
        command.arg("--").args(command_line.split_whitespace());
        let run = command.run_within(TIME_LIMIT);

        let home = self.folder.join(stage);
        fs::write(home.join("stdout"), &run.stdout).unwrap();
        fs::write(home.join("stderr"), &run.stderr).unwrap();
        assert!(run.status.success(), "the {stage} run failed\n{run}");
        run
    }

    #[track_caller]
    fn assert_same_output(&self, untraced: &Finished, traced: &Finished) {
        if self.prints_timings {
            assert_eq!(without_numbers(&traced.stdout), without_numbers(&untraced.stdout));
        } else {
            assert_eq!(traced.stdout, untraced.stdout);
        }
        assert_eq!(messages(traced), messages(untraced), "traced, and untraced");
    }
}

/// A traced run that passed the common checks.
pub(crate) struct Outcome {
    pub(crate) run: Finished,
    /// The case's folder, which has the trace in `trace`.
    pub(crate) folder: PathBuf,
    pub(crate) processes: Vec<Process>,
    pub(crate) journals: Journals,
    pub(crate) report: Report,
}

impl Outcome {
    /// The kernels of all processes.
    pub(crate) fn kernels(&self) -> impl Iterator<Item = &Kernel> {
        self.processes.iter().flat_map(|process| &process.kernels)
    }

    /// The kernels whose symbol contains `part`.
    pub(crate) fn kernels_named(&self, part: &str) -> Vec<&Kernel> {
        self.kernels().filter(|kernel| kernel.symbol.contains(part)).collect()
    }

    /// How many copies have exactly this size.
    pub(crate) fn copies_of(&self, bytes: u64) -> usize {
        let copies = self.processes.iter().flat_map(|process| &process.copies);
        copies.filter(|copy| copy.payload.bytes == bytes).count()
    }
}

fn read_processes(trace_folder: &Path) -> Vec<Process> {
    let runs = Run::find(trace_folder).unwrap();
    assert_eq!(runs.len(), 1, "{runs:?}");
    runs[0].processes().unwrap().iter().map(|folder| Process::read(folder)).collect()
}

/// Asserts that some process ran a kernel, and that each one that used a GPU is in the trace.
#[track_caller]
fn assert_journals_are_traced(journals: &Journals, processes: &[Process]) {
    assert!(!launches(journals).is_empty(), "the program launched no kernel");
    for (&pid, journal) in journals {
        let has_work = journal.iter().any(|row| matches!(row.kind, Kind::Kernel | Kind::Copy));
        let is_traced = processes.iter().any(|process| process.pid == pid);
        assert!(is_traced || !has_work, "process {pid} used a GPU, and is not in the trace");
    }
}

/// Asserts that tracing did not change which kernels the program had the GPUs run.
#[track_caller]
fn assert_same_launches(untraced: &Journals, traced: &Journals) {
    let untraced = launches(untraced);
    let traced = launches(traced);
    for launch in untraced.keys().chain(traced.keys()) {
        assert_eq!(traced.get(launch), untraced.get(launch), "traced, and untraced: {launch:?}");
    }
}

/// How often each of the program's own kernels ran, by GPU, symbol and grid. The runtime's kernels
/// are left out, because it chooses between them and a copy engine by which is free.
fn launches(journals: &Journals) -> BTreeMap<(u32, &str, [u32; 3]), usize> {
    let mut counts = BTreeMap::new();
    for row in journals.values().flatten() {
        if row.kind == Kind::Kernel && !row.symbol.starts_with("__amd_rocclr_") {
            *counts.entry((row.gpu, row.symbol.as_str(), row.grid)).or_default() += 1;
        }
    }
    counts
}

/// The lines of standard error, without what differs from run to run: their order, and numbers such
/// as times and process ids.
fn messages(run: &Finished) -> BTreeSet<String> {
    run.messages().into_iter().map(without_numbers).collect()
}

/// Replaces each number, with the spaces that align it, by `#`.
fn without_numbers(text: &str) -> String {
    let number = Regex::new(r" *(0x[0-9a-f]+|[0-9][0-9.]*(e[+-]?[0-9]+)?) *").unwrap();
    number.replace_all(text, "#").into_owned()
}
