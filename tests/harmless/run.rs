//! Runs a program under `rocscope run` in a folder of its own, and reads what it left.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rocscope_plugin::{
    Account, Domain, Ledger, Operation, OwnedRecord, Reason, Record, RecordIter,
};
use rocscope_store::{Batch, Reader};
use rocscope_tests::{CommandExt, Finished, Program, rocscope, workspace_library};
use tempfile::TempDir;

/// Most of the faults that this suite looks for are hangs.
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// A scenario of one of the suite's programs.
pub(crate) fn scenario(file: &str, name: &str) -> Command {
    let mut command = Command::new(Program::new(&format!("harmless/{file}")).with_roctx().build());
    command.args(name.split_whitespace());
    command
}

/// The flag that loads the probe plugin with `SCENARIO[,KEY=VALUE...]`.
pub(crate) fn probe(scenario: &str) -> String {
    format!("--plugin={}:scenario={scenario}", workspace_library("rocscope-probe").display())
}

/// A run that is over.
pub(crate) struct Run {
    pub(crate) finished: Finished,
    pub(crate) folder: TempDir,
}

impl Run {
    pub(crate) fn to_its_end(flags: &[&str], program: &Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut launcher = Command::new(rocscope());
        launcher.current_dir(&folder).args(["run", "-q"]).args(flags).launching(program);
        Self { finished: launcher.run_within(TIME_LIMIT), folder }
    }

    #[track_caller]
    pub(crate) fn passing(flags: &[&str], program: &Command) -> Self {
        let run = Self::to_its_end(flags, program);
        assert!(run.finished.status.success(), "{}", run.finished);
        run
    }

    /// The number on the line `KEY: NUMBER` that the program or a plugin printed.
    #[track_caller]
    pub(crate) fn number(&self, key: &str) -> u64 {
        let mut lines = self.finished.stdout.lines().chain(self.finished.stderr.lines());
        let value = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(": ")?.parse().ok());
        value.unwrap_or_else(|| panic!("no {key}\n{}", self.finished))
    }

    pub(crate) fn process_folders(&self) -> Vec<PathBuf> {
        process_folders(self.folder.path())
    }

    pub(crate) fn traces(&self) -> Vec<Trace> {
        self.process_folders().iter().map(|folder| Trace::read(folder)).collect()
    }

    #[track_caller]
    pub(crate) fn trace(&self) -> Trace {
        let mut traces = self.traces();
        assert_eq!(traces.len(), 1, "processes in the trace\n{}", self.finished);
        traces.remove(0)
    }
}

/// The process folders of the run in a working folder.
pub(crate) fn process_folders(working_folder: &Path) -> Vec<PathBuf> {
    rocscope_store::Run::find(&working_folder.join("rocscope-out")).unwrap()[0].processes().unwrap()
}

/// One process's trace.
pub(crate) struct Trace {
    words: Vec<u64>,
    pub(crate) unfinished: Vec<OwnedRecord>,
    pub(crate) ledger: Ledger,
}

impl Trace {
    /// Reads it, and checks that it is not damaged, that its ledger balances, and that nothing was
    /// lost but by re-entry.
    pub(crate) fn read(folder: &Path) -> Self {
        let mut reader = Reader::new(folder);
        let mut words = Vec::new();
        let keep = |batch: Batch<'_>| {
            let (Batch::Definitions(batch) | Batch::Events(batch)) = batch;
            words.extend_from_slice(batch);
        };
        reader.read(keep).unwrap();
        assert_eq!(reader.damage(), []);
        let unfinished = RecordIter::new(&reader.unfinished()).map(Record::to_owned).collect();
        let trace = Self { words, unfinished, ledger: Ledger::from_tallies(reader.ledger()) };
        let mut found = [0; 256];
        for record in trace.records() {
            found[usize::from(record.domain().id())] += 1;
        }
        for account in &trace.ledger.accounts {
            let found = found[usize::from(account.domain.id())];
            assert_eq!(account.seen, found + account.dropped() + account.unfinished, "{account:?}");
            assert_eq!(account.dropped(), noted(account, Reason::REENTERED), "{account:?}");
            assert_eq!(noted(account, Reason::INTERNAL_ERROR), 0, "{account:?}");
        }
        trace
    }

    pub(crate) fn records(&self) -> RecordIter<'_> {
        RecordIter::new(&self.words)
    }

    pub(crate) fn of(&self, operation: impl Into<Operation>) -> impl Iterator<Item = Record<'_>> {
        let operation = operation.into();
        self.records().filter(move |record| record.operation() == operation)
    }

    pub(crate) fn count(&self, operation: impl Into<Operation>) -> u64 {
        self.of(operation).count() as u64
    }

    /// How many markers have each text.
    pub(crate) fn markers(&self) -> BTreeMap<&str, u64> {
        let mut counts = BTreeMap::new();
        for marker in self.records().filter(|record| record.domain() == Domain::Marker) {
            *counts.entry(str::from_utf8(marker.text_bytes()).unwrap()).or_default() += 1;
        }
        counts
    }

    pub(crate) fn reentered(&self, domain: Domain) -> u64 {
        self.ledger.account(domain).map_or(0, |account| noted(account, Reason::REENTERED))
    }
}

fn noted(account: &Account, reason: Reason) -> u64 {
    account.reasons.iter().filter(|(each, _)| *each == reason).map(|(_, count)| count).sum()
}
