//! One process's trace from three sides: its records, its CSV rows and the simulator's journal.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use rocscope_gpu_sim_interface::journal::{self, Kind, Row};
use rocscope_plugin::{
    Dispatch, Domain, Ledger, Operation, OwnedRecord, Payload, ProcessInfo, Reason, Record,
    RecordIter, SystemOp, Timing,
};
use rocscope_store::{Batch, Reader};

use crate::rows::{self, CallRow, KernelRow};

/// How far a traced time may be from the hardware's own.
pub const TOLERANCE_NS: u64 = 1000;

pub struct Trace {
    pub process: ProcessInfo,
    /// The definitions, and then each thread's events in the order in which they ended.
    records: Vec<OwnedRecord>,
    pub unfinished: Vec<OwnedRecord>,
    ledger: Ledger,
    pub hip: Vec<CallRow>,
    pub hsa: Vec<CallRow>,
    pub markers: Vec<CallRow>,
    /// In the order of their dispatch ids.
    pub kernels: Vec<KernelRow>,
    /// The journal's kernels that ran to their end, in the order in which they did.
    pub executed: Vec<Row>,
    /// The journal's other rows.
    pub other_rows: Vec<Row>,
}

impl Trace {
    /// Reads a process's files, and checks what holds of every trace: nothing is damaged or
    /// missing, the ledger balances, it counts what the CSV files hold, and no id is given twice.
    pub fn read(folder: &Path, csv_folder: &Path, journal_folder: &Path) -> Self {
        let (mut reader, mut records) = (Reader::new(folder), Vec::new());
        let keep = |batch: Batch<'_>| {
            let (Batch::Definitions(words) | Batch::Events(words)) = batch;
            records.extend(RecordIter::new(words).map(Record::to_owned));
        };
        reader.read(keep).unwrap();
        assert_eq!(reader.damage(), []);

        let process = records.iter().find_map(|record| record.as_record().payload::<ProcessInfo>());
        let process = process.expect("a process defines itself");
        let csv = |name: &str| csv_folder.join(format!("{}_{name}_trace.csv", process.pid));
        let journal = journal::path(journal_folder, process.pid as u32);
        let journal = if journal.exists() { journal::read(&journal).unwrap() } else { Vec::new() };
        let has_run = |row: &Row| row.kind == Kind::Kernel && row.end.is_some();
        let (executed, other_rows) = journal.into_iter().partition(has_run);
        let mut trace = Self {
            process,
            records,
            unfinished: RecordIter::new(&reader.unfinished()).map(Record::to_owned).collect(),
            ledger: Ledger::from_tallies(reader.ledger()),
            hip: rows::read(&csv("hip_api")),
            hsa: rows::read(&csv("hsa_api")),
            markers: rows::read(&csv("marker_api")),
            kernels: rows::read(&csv("kernel")),
            executed,
            other_rows,
        };
        trace.kernels.sort_by_key(|kernel| kernel.dispatch);
        trace.check_ledger();
        trace.check_rows();
        trace
    }

    fn check_ledger(&self) {
        assert_eq!(self.records_of(SystemOp::Process).count(), 1);
        for account in &self.ledger.accounts {
            assert_eq!(account.dropped(), 0, "{account:?}");
            assert_eq!(account.seen, account.recorded + account.unfinished, "{account:?}");
        }
        assert_eq!(self.noted(Reason::INTERNAL_ERROR), 0, "{:?}", self.ledger);
        let rows = [
            (Domain::Hip, self.hip.len()),
            (Domain::Hsa, self.hsa.len()),
            (Domain::Marker, self.markers.len()),
            (Domain::KernelDispatch, self.kernels.len()),
        ];
        for (domain, rows) in rows {
            let recorded = self.ledger.account(domain).map_or(0, |account| account.recorded);
            assert_eq!(recorded, rows as u64, "{domain}: the ledger's count, and the rows");
        }
    }

    fn check_rows(&self) {
        let mut ids = HashSet::new();
        for call in self.hip.iter().chain(&self.hsa).chain(&self.markers) {
            assert!(call.correlation != 0 && ids.insert(call.correlation), "id reused: {call:?}");
            assert!(u64::from(call.process) == self.process.pid, "{call:?}");
            assert!(call.start <= call.end, "{call:?}");
        }
        for pair in self.kernels.windows(2) {
            assert!(pair[0].dispatch < pair[1].dispatch, "id reused: {pair:?}");
        }
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        self.records.iter().map(OwnedRecord::as_record)
    }

    pub fn records_of(&self, operation: impl Into<Operation>) -> impl Iterator<Item = Record<'_>> {
        let operation = operation.into();
        self.records().filter(move |record| record.operation() == operation)
    }

    pub fn payloads<P: Payload>(&self, operation: impl Into<Operation>) -> Vec<P> {
        self.records_of(operation).map(|record| record.payload().unwrap()).collect()
    }

    /// Each dispatch's payload, by its id.
    pub fn dispatches(&self) -> HashMap<u64, Dispatch> {
        let all = self.records().filter_map(Record::payload::<Dispatch>);
        all.map(|dispatch| (dispatch.id, dispatch)).collect()
    }

    /// The ledger's count for a reason, over all domains.
    pub fn noted(&self, reason: Reason) -> u64 {
        let all = self.ledger.accounts.iter().flat_map(|account| &account.reasons);
        all.filter(|(each, _)| *each == reason).map(|(_, count)| count).sum()
    }

    /// Every reason in the ledger, with its count.
    pub fn reasons(&self) -> Vec<(Reason, u64)> {
        self.ledger.accounts.iter().flat_map(|account| account.reasons.clone()).collect()
    }

    pub fn unfinished_in(&self, domain: Domain) -> u64 {
        self.ledger.account(domain).map_or(0, |account| account.unfinished)
    }

    /// The grid widths, in the order of the dispatch ids.
    pub fn widths(&self) -> Vec<u32> {
        self.kernels.iter().map(|kernel| kernel.width).collect()
    }

    pub fn marker_texts(&self) -> Vec<&str> {
        self.markers.iter().map(|marker| marker.function.as_str()).collect()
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
        let mut traced: Vec<_> = self.kernels.iter().filter(|row| is_chosen(row.width)).collect();
        let mut executed: Vec<_> =
            self.executed.iter().filter(|row| is_chosen(row.grid[0])).collect();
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
