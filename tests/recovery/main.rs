//! The trace and the program under the worst that jobs meet: death, hangs, forks and bad disks.

#![forbid(unsafe_code)]

mod control;
mod damage;
mod deaths;
mod definitions;
mod disks;
mod endings;
mod flight_recorder;
mod privacy;
mod processes;
mod signals;
mod status;
mod storage;
mod stored;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use rocscope_plugin::{
    Account, Domain, Ledger, MarkerCoreOp, Operation, OwnedRecord, Reason, Record, RecordIter,
};
use rocscope_store::{Batch, Reader, Run};
use rocscope_tests::{TIME_LIMIT, program};

/// A scenario of `processes.c`, with its arguments.
fn with_markers(scenario: &str) -> Command {
    let mut command = Command::new(program("survival/processes.c"));
    command.args(scenario.split(' '));
    command
}

/// A scenario of `on_queues.c`.
fn on_queues(scenario: &str, arguments: &str) -> Command {
    let mut command = Command::new(program("survival/on_queues.c"));
    command.arg(scenario).arg(program("simulator/kernels.cl")).args(arguments.split_whitespace());
    command
}

/// A shell that runs a script, in which `"$@"` is a command.
fn around(script: &str, inner: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh"]).arg(inner.get_program()).args(inner.get_args());
    shell
}

/// The process folders of the run in a working folder.
fn processes(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    Run::find(&folder.as_ref().join("rocscope-out")).unwrap()[0].processes().unwrap()
}

#[track_caller]
fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + TIME_LIMIT;
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(state) => assert!(Instant::now() < deadline, "{state}"),
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A process's files, which are not damaged, whose events are in order and whose ledger balances.
struct Stored {
    words: Vec<u64>,
    unfinished: Vec<OwnedRecord>,
    ledger: Ledger,
}

impl Stored {
    fn read(process: &Path) -> Self {
        let (mut reader, mut words, mut last_end) = (Reader::new(process), Vec::new(), 0);
        let keep = |batch: Batch<'_>| match batch {
            Batch::Definitions(definitions) => words.extend(definitions),
            Batch::Events(events) => {
                for event in RecordIter::new(events) {
                    assert!(std::mem::replace(&mut last_end, event.end_ns()) <= event.end_ns());
                }
                words.extend(events)
            }
        };
        reader.read(keep).unwrap();
        assert_eq!(reader.damage(), []);
        let unfinished = RecordIter::new(&reader.unfinished()).map(Record::to_owned).collect();
        let stored = Self { words, unfinished, ledger: Ledger::from_tallies(reader.ledger()) };
        for account in &stored.ledger.accounts {
            let found = stored.records().filter(|record| record.domain() == account.domain).count();
            assert_eq!(account.seen, found as u64 + account.dropped() + account.unfinished);
        }
        stored
    }

    /// The one process of the run in a working folder.
    fn only(folder: impl AsRef<Path>) -> Self {
        let [process] = &processes(folder)[..] else { panic!("not one process") };
        Self::read(process)
    }

    fn records(&self) -> RecordIter<'_> {
        RecordIter::new(&self.words)
    }

    fn of(&self, operation: impl Into<Operation>) -> impl Iterator<Item = Record<'_>> {
        let operation = operation.into();
        self.records().filter(move |record| record.operation() == operation)
    }

    fn marks(&self) -> Vec<String> {
        self.of(MarkerCoreOp::MarkA).map(|mark| mark.text().into_owned()).collect()
    }

    fn numbered_marks(&self) -> Vec<u64> {
        self.of(MarkerCoreOp::MarkA).map(number).collect()
    }

    fn markers(&self) -> &Account {
        self.ledger.account(Domain::Marker).unwrap()
    }

    /// Asserts that this many marks were made, and that those which are not there were lost so.
    #[track_caller]
    fn assert_lost_only_by(&self, reason: Reason, made: u64) {
        let (marks, account) = (self.numbered_marks(), self.markers());
        assert!(marks.is_sorted_by(|one, next| one < next));
        assert_eq!(account.reasons, [(reason, made - marks.len() as u64)]);
        assert_eq!(account.seen, made);
    }
}

fn number(marker: Record<'_>) -> u64 {
    marker.text().trim_start_matches([' ', '0']).parse().unwrap()
}
