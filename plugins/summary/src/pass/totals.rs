//! One process's sums by name, and its tree of ranges.

use std::collections::BTreeMap;

use rocscope_export_kit::CopyBatch;
use rocscope_plugin::Value;
use rocscope_plugin::abi::{MAX_DOMAINS, STATUS};
use rocscope_plugin::prelude::*;
use serde::{Deserialize, Serialize};

use super::calls::{Activity, queues_work};
use super::durations::{BriefDurations, Durations};
use super::kernels::{Graphs, Kernels};
use super::names::{Name, Names, Subject, entry};
use super::sites::StackCounts;
use super::sum::Sum;
use super::tree::Tree;

/// A text that a process used this often is no counter.
const RECURRING: u64 = 3;
/// Only a damaged trace has more statuses of one function. The rest are counted but not named.
const MAX_ERRORS: usize = 64;

pub(super) struct CallSum {
    pub(super) activity: Activity,
    /// Whether such a call gives the GPU a kernel or a copy.
    pub(super) queues_work: bool,
    failed: u64,
    /// By the status, its name and its count.
    errors: BTreeMap<u64, (String, u64)>,
    durations: BriefDurations,
}

impl CallSum {
    #[cold]
    fn new(call: Operation) -> Box<Self> {
        Box::new(Self {
            activity: Activity::of(call),
            queues_work: queues_work(call),
            failed: 0,
            errors: BTreeMap::new(),
            durations: BriefDurations::new(),
        })
    }

    #[inline(always)]
    pub(super) fn add(&mut self, record: Record<'_>) {
        self.durations.add(record.duration_ns());
        if let Some(error) = record.error() {
            self.add_error(record, &error);
        }
    }

    #[cold]
    fn add_error(&mut self, record: Record<'_>, error: &Value) {
        let status = u64::from(record.field(STATUS) as u32);
        // That is how a query says that the work is still running.
        if record.domain() == Domain::Hip
            && hip::Status(status as i32) == hip::Status::ERROR_NOT_READY
        {
            return;
        }
        self.failed += 1;
        if self.errors.len() < MAX_ERRORS || self.errors.contains_key(&status) {
            self.errors.entry(status).or_insert_with(|| (error.to_string(), 0)).1 += 1;
        }
    }

    fn sum(&self) -> Sum {
        let errors = self.errors.values().cloned().collect();
        Sum { durations: self.durations.all(), failed: self.failed, errors, ..Sum::default() }
    }
}

/// By the operation's id.
pub(super) type CallSums = Vec<Option<Box<CallSum>>>;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Samples {
    pub(super) count: u64,
    pub(super) max: Option<f64>,
    /// The time and value of the latest.
    pub(super) last: (u64, f64),
}

impl Samples {
    pub(super) fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.max = self.max.into_iter().chain(other.max).reduce(f64::max);
        if other.count > 0 && other.last.0 >= self.last.0 {
            self.last = other.last;
        }
    }
}

#[derive(Default)]
pub(super) struct Totals {
    pub(super) events: u64,
    /// How many records were of operations that are newer than this code.
    pub(super) unknown_records: u64,
    pub(super) names: Names,
    /// By the domain's id.
    calls: [CallSums; MAX_DOMAINS],
    pub(super) kernels: Kernels,
    pub(super) graphs: Graphs,
    pub(super) copies: BTreeMap<Direction, Sum>,
    pub(super) memory: BTreeMap<Operation, Sum>,
    /// By name, as are the next two.
    pub(super) ranges: Vec<Durations>,
    pub(super) marks: Vec<u64>,
    pub(super) counters: Vec<Samples>,
    pub(super) tree: Tree,
    pub(super) stacks: StackCounts,
}

impl Totals {
    #[inline]
    pub(super) fn calls(&mut self, domain: Domain) -> &mut CallSums {
        &mut self.calls[usize::from(domain.id())]
    }

    #[inline]
    pub(super) fn call(&mut self, call: Operation) -> &mut CallSum {
        entry(self.calls(call.domain()), call.id().into()).get_or_insert_with(|| CallSum::new(call))
    }

    pub(super) fn add_memory(&mut self, record: Record<'_>, bytes: u64) {
        self.stacks.add(Subject::Call(record.operation()), record);
        let sum = self.memory.entry(record.operation()).or_default();
        sum.durations.add(record.duration_ns());
        sum.bytes = sum.bytes.saturating_add(bytes);
    }

    pub(super) fn has_call(&self, call: Operation) -> bool {
        let sums = self.calls.get(usize::from(call.domain().id()));
        sums.and_then(|sums| sums.get(usize::from(call.id()))).is_some_and(Option::is_some)
    }

    pub(super) fn call_sums(&self) -> impl Iterator<Item = (Operation, Sum)> {
        (0..=u8::MAX).zip(&self.calls).flat_map(|(domain, sums)| {
            (0..=u16::MAX).zip(sums).filter_map(move |(id, call)| {
                Some((Operation::new(Domain::from_id(domain), id), call.as_ref()?.sum()))
            })
        })
    }

    /// Adds the durations of a batch's copies.
    pub(super) fn add_batch(&mut self, batch: &CopyBatch) {
        for (direction, ns) in batch.shares() {
            self.copies.entry(direction).or_default().durations.add(ns);
        }
    }

    /// Tells the names which of them have come again and again so far.
    pub(super) fn note_recurring_names(&mut self) {
        self.names.note_recurring(|name: Name| {
            let uses = [
                self.ranges.get(name.index()).map(Durations::count),
                self.marks.get(name.index()).copied(),
                self.counters.get(name.index()).map(|samples| samples.count),
            ];
            uses.into_iter().flatten().any(|count| count >= RECURRING)
        });
    }
}
