//! The trace reader: one process's records and ledger, its CSV rows, and the simulator's journal.
//!
//! The records are read at once. The rows and the journal are read when a test first asks for them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rocscope_gpu_sim_interface::journal::{Kind, Row};
use rocscope_plugin::{
    Account, Dispatch, Domain, Ledger, MarkerCoreOp, MemoryCopy, Operation, OwnedRecord, Payload,
    ProcessInfo, Reason, Record, RecordIter, StreamInfo, SystemOp, Timing,
};
use rocscope_store::{Batch, Damage, Reader};

use crate::tables::{self, Tables};
use crate::{CallRow, CsvRow, Journal, KernelRow, Sandbox};

/// How far a traced time may be from the hardware's own.
pub const TOLERANCE_NS: u64 = 1000;

/// What one process left.
pub struct Trace {
    /// The calls, ranges and GPU work that had begun and not ended.
    pub unfinished: Vec<OwnedRecord>,
    /// The account of every event.
    pub ledger: Ledger,
    /// What the reader found wrong with the files.
    pub damage: Vec<Damage>,
    words: Vec<u64>,
    folder: PathBuf,
    /// It has the journal, and keeps the files from being removed.
    sandbox: Option<Sandbox>,
    tables: OnceLock<Tables>,
    journal: OnceLock<Journal>,
}

impl Trace {
    /// Reads a process's folder, and checks what holds of every sound trace: nothing is damaged,
    /// the ledger accounts for every event, and the tracer met no internal error.
    #[track_caller]
    pub fn read(folder: &Path) -> Self {
        let trace = Self::read_unchecked(folder);
        assert_eq!(trace.damage, [], "{}", folder.display());
        assert_eq!(trace.noted(Reason::INTERNAL_ERROR), 0, "{:?}", trace.ledger);
        for account in &trace.ledger.accounts {
            let found = trace.records().filter(|record| record.domain() == account.domain).count();
            let accounted_for = found as u64 + account.dropped() + account.unfinished;
            assert_eq!(account.seen, accounted_for, "{found} records for {account:?}");
        }
        trace
    }

    /// Reads a process's folder that may be damaged. Only the order of the events is checked.
    #[track_caller]
    pub fn read_unchecked(folder: &Path) -> Self {
        let mut reader = Reader::new(folder);
        let mut words = Vec::new();
        let mut last_end_ns = 0;
        let keep = |batch: Batch<'_>| match batch {
            Batch::Definitions(definitions) => words.extend_from_slice(definitions),
            Batch::Events(events) => {
                for event in RecordIter::new(events) {
                    assert!(last_end_ns <= event.end_ns(), "{event:?} is out of order");
                    last_end_ns = event.end_ns();
                }
                words.extend_from_slice(events);
            }
        };
        reader.read(keep).unwrap();
        Self {
            unfinished: RecordIter::new(&reader.unfinished()).map(Record::to_owned).collect(),
            ledger: Ledger::from_tallies(reader.ledger()),
            damage: reader.damage(),
            words,
            folder: folder.to_owned(),
            sandbox: None,
            tables: OnceLock::new(),
            journal: OnceLock::new(),
        }
    }

    pub(crate) fn in_sandbox(self, sandbox: &Sandbox) -> Self {
        Self { sandbox: Some(sandbox.clone()), ..self }
    }

    // The records.

    /// The events in the order of their ends, each after the definitions that it refers to.
    pub fn records(&self) -> RecordIter<'_> {
        RecordIter::new(&self.words)
    }

    /// The records of one operation.
    pub fn records_of(&self, operation: impl Into<Operation>) -> impl Iterator<Item = Record<'_>> {
        let operation = operation.into();
        self.records().filter(move |record| record.operation() == operation)
    }

    /// How many records an operation has.
    pub fn count(&self, operation: impl Into<Operation>) -> u64 {
        self.records_of(operation).count() as u64
    }

    /// The payloads of an operation's records.
    pub fn payloads<P: Payload>(&self, operation: impl Into<Operation>) -> Vec<P> {
        self.records_of(operation).map(|record| record.payload().unwrap()).collect()
    }

    /// The process's definition of itself.
    pub fn info(&self) -> ProcessInfo {
        self.records().find_map(Record::payload).expect("a process defines itself")
    }

    /// Each dispatch's payload, by its id.
    pub fn dispatches(&self) -> HashMap<u64, Dispatch> {
        let all = self.records().filter_map(Record::payload::<Dispatch>);
        all.map(|dispatch| (dispatch.id, dispatch)).collect()
    }

    /// The copies, in the order in which they were asked for.
    pub fn copies(&self) -> Vec<(Record<'_>, MemoryCopy)> {
        let all = self.records().filter_map(|record| Some((record, record.payload()?)));
        let mut copies: Vec<(_, MemoryCopy)> = all.collect();
        copies.sort_by_key(|(_, copy)| copy.enqueue_ns);
        copies
    }

    /// The texts of the marks.
    pub fn marks(&self) -> Vec<String> {
        self.records_of(MarkerCoreOp::MarkA).map(|mark| mark.text().into_owned()).collect()
    }

    /// How many marks and ranges have each text.
    pub fn marker_counts(&self) -> BTreeMap<&str, u64> {
        let mut counts = BTreeMap::new();
        for marker in self.records().filter(|record| record.domain() == Domain::Marker) {
            *counts.entry(str::from_utf8(marker.text_bytes()).unwrap()).or_default() += 1;
        }
        counts
    }

    /// The text of the range with this id. It is empty for the id 0.
    pub fn range(&self, id: u64) -> &str {
        if id == 0 {
            return "";
        }
        let mut markers = self.records().filter(|record| record.domain() == Domain::Marker);
        let range = markers.find(|range| range.correlation_id() == id);
        str::from_utf8(range.expect("the range is in the trace").text_bytes()).unwrap()
    }

    /// The program's `hipStream_t` for the stream with this id.
    pub fn stream_address(&self, id: u64) -> u64 {
        if id == 0 {
            return 0;
        }
        let streams = self.payloads::<StreamInfo>(SystemOp::Stream);
        streams.iter().find(|stream| stream.id == id).expect("the stream is defined").address.0
    }

    // The ledger.

    /// The account of a domain, which must have had an event.
    #[track_caller]
    pub fn account(&self, domain: Domain) -> &Account {
        self.ledger.account(domain).unwrap_or_else(|| panic!("{domain} is not in the ledger"))
    }

    /// Every reason in the ledger, with its count.
    pub fn reasons(&self) -> Vec<(Reason, u64)> {
        self.ledger.accounts.iter().flat_map(|account| account.reasons.clone()).collect()
    }

    /// The count for a reason, over all domains.
    pub fn noted(&self, reason: Reason) -> u64 {
        self.ledger.accounts.iter().map(|account| self.noted_in(account.domain, reason)).sum()
    }

    /// The count for a reason in one domain.
    pub fn noted_in(&self, domain: Domain, reason: Reason) -> u64 {
        let reasons = self.ledger.account(domain).into_iter().flat_map(|account| &account.reasons);
        reasons.filter(|(each, _)| *each == reason).map(|(_, count)| count).sum()
    }

    /// How many of a domain's events are unfinished.
    pub fn unfinished_in(&self, domain: Domain) -> u64 {
        self.ledger.account(domain).map_or(0, |account| account.unfinished)
    }

    pub(crate) fn assert_lost_only_to_reentry(&self) {
        for account in &self.ledger.accounts {
            let reentered = self.noted_in(account.domain, Reason::REENTERED);
            assert_eq!(account.dropped(), reentered, "{account:?}");
        }
    }

    // The CSV export, which needs a process that has ended and has dropped nothing.

    fn tables(&self) -> &Tables {
        self.tables.get_or_init(|| Tables::export(&self.folder, self.info().pid, &self.ledger))
    }

    /// The rows of the HIP calls.
    pub fn hip(&self) -> &[CallRow] {
        &self.tables().hip
    }

    /// The rows of the HSA calls.
    pub fn hsa(&self) -> &[CallRow] {
        &self.tables().hsa
    }

    /// The rows of the marks, the ranges and ROCTx's other calls.
    pub fn markers(&self) -> &[CallRow] {
        &self.tables().markers
    }

    /// The rows of the kernels, in the order of their dispatch ids.
    pub fn kernels(&self) -> &[KernelRow] {
        &self.tables().kernels
    }

    /// The grid widths of those kernels.
    pub fn widths(&self) -> Vec<u32> {
        self.kernels().iter().map(|kernel| kernel.width).collect()
    }

    /// The texts of the markers' rows.
    pub fn marker_texts(&self) -> Vec<&str> {
        self.markers().iter().map(|marker| marker.function.as_str()).collect()
    }

    /// The rows of any file of the export, such as `agent_info`.
    pub fn csv(&self, name: &str) -> Vec<CsvRow> {
        tables::parse(&self.tables().text(name))
    }

    /// The lines of such a file as they are written, header first.
    pub fn csv_lines(&self, name: &str) -> Vec<String> {
        self.tables().text(name).lines().map(str::to_owned).collect()
    }

    // The journal, which only the run of a `Scenario` has.

    /// What the simulated hardware did for the process.
    pub fn journal(&self) -> &Journal {
        let sandbox = self.sandbox.as_ref().expect("the trace is of a scenario");
        self.journal.get_or_init(|| Journal::read(sandbox, self.info().pid as u32))
    }

    /// The journal's kernels that ran to their end, in the order in which they did.
    pub fn executed(&self) -> Vec<&Row> {
        let mut kernels = self.journal().of(Kind::Kernel);
        kernels.retain(|row| row.end.is_some());
        kernels
    }

    /// Asserts that the trace has each kernel that the hardware ran, once, with its name, sizes
    /// and times, and no other. Returns the pairs.
    #[track_caller]
    pub fn assert_matches_journal(&self) -> Vec<(&KernelRow, &Row)> {
        self.assert_matches_journal_where(|_| true)
    }

    /// The same, for the kernels whose grid width is chosen.
    #[track_caller]
    pub fn assert_matches_journal_where(
        &self,
        is_chosen: impl Fn(u32) -> bool,
    ) -> Vec<(&KernelRow, &Row)> {
        let mut traced: Vec<_> = self.kernels().iter().filter(|row| is_chosen(row.width)).collect();
        let mut executed: Vec<_> =
            self.executed().into_iter().filter(|row| is_chosen(row.grid[0])).collect();
        assert!(!executed.is_empty(), "the journal has no kernel");
        assert_eq!(traced.len(), executed.len(), "traced and executed\n{:?}", self.ledger);
        traced.sort_by_key(|row| (row.symbol(), row.grid(), row.start));
        executed.sort_by_key(|row| (&row.symbol, row.grid, row.start));

        let dispatches = self.dispatches();
        let pairs: Vec<_> = traced.into_iter().zip(executed).collect();
        for (traced, executed) in &pairs {
            let dispatch = &dispatches[&traced.dispatch];
            assert!(
                traced.symbol() == executed.symbol
                    && traced.grid() == executed.grid
                    && traced.workgroup() == executed.workgroup
                    && traced.start.abs_diff(executed.start) <= TOLERANCE_NS
                    && traced.end.abs_diff(executed.end.unwrap()) <= TOLERANCE_NS
                    && dispatch.timing == Timing::empty(),
                "{traced:?}\n{executed:?}\n{dispatch:?}"
            );
        }
        pairs
    }
}

/// Asserts that the trace's queues and the hardware's correspond one to one. Returns their number.
#[track_caller]
pub fn assert_same_queues(pairs: &[(&KernelRow, &Row)]) -> usize {
    let both: BTreeSet<_> = pairs.iter().map(|(ours, real)| (ours.queue, real.queue)).collect();
    let (ours, real): (BTreeSet<u64>, BTreeSet<u64>) = both.iter().copied().unzip();
    assert!(ours.len() == both.len() && real.len() == both.len(), "traced, real: {both:?}");
    both.len()
}
