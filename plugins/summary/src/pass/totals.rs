//! What all processes add to: the sums by name, the tree and the timeline.

use std::collections::BTreeMap;

use rocscope_export_kit::CopyBatch;
use rocscope_plugin::abi::MAX_DOMAINS;
use rocscope_plugin::prelude::*;
use rustc_hash::FxHashMap;

use super::calls::Activity;
use super::durations::{BriefDurations, Durations};
use super::names::{Name, Names, Subject, entry};
use super::timeline::{Timeline, Track};
use super::tree::Tree;
use crate::report::{KernelRow, RUNTIME_KERNELS, Row};

const COPY_PREFIX: &str = "__amd_rocclr_copy";

#[derive(Clone, Default)]
pub(super) struct Sum {
    pub(super) durations: Durations,
    pub(super) failed: u64,
    pub(super) untimed: u64,
    pub(super) bytes: u64,
    /// Those bytes whose copies have times.
    pub(super) timed_bytes: u64,
}

impl Sum {
    pub(super) fn merge(&mut self, other: &Self) {
        self.durations.merge(&other.durations);
        self.untimed += other.untimed;
    }

    pub(super) fn count(&self) -> u64 {
        self.durations.count() + self.untimed
    }

    pub(super) fn row(&self, name: String) -> Row {
        let mut times = self.durations.times();
        let speed = self.timed_bytes as f64 * 1e9 / times.total_ns as f64;
        times.count = self.count();
        let Self { failed, untimed, bytes, .. } = *self;
        let bytes_per_second = speed.is_normal().then_some(speed);
        Row { name, times, failed, untimed, bytes, bytes_per_second, ..Row::default() }
    }
}

pub(super) struct CallSum {
    activity: Activity,
    failed: u64,
    durations: BriefDurations,
}

impl CallSum {
    #[cold]
    fn new(call: Operation) -> Box<Self> {
        Box::new(Self { activity: Activity::of(call), failed: 0, durations: BriefDurations::new() })
    }

    /// Counts a call, and returns what kind it is.
    #[inline(always)]
    pub(super) fn add(&mut self, record: Record<'_>) -> Activity {
        self.durations.add(record.duration_ns());
        self.failed += u64::from(record.error().is_some());
        self.activity
    }

    pub(super) fn row(&self, call: Operation) -> Row {
        let sum = Sum { durations: self.durations.all(), failed: self.failed, ..Sum::default() };
        sum.row(call.to_string())
    }
}

/// By the operation's id.
pub(super) type CallSums = Vec<Option<Box<CallSum>>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum KernelKind {
    Program,
    /// One of RCCL's, which spends its time waiting for other ranks.
    Collective,
    /// One that HIP launches for itself, to fill memory for instance.
    Runtime,
    /// One with which HIP copies.
    Copy,
}

/// Kernels of one symbol are one, in whichever code object, GPU or process they were.
pub(super) struct KernelSum {
    /// Its names and resources.
    pub(super) row: KernelRow,
    /// The name of its range, under `--kernel-rename`.
    pub(super) renamed: Option<Name>,
    pub(super) kind: KernelKind,
    pub(super) sum: Sum,
    pub(super) delays: Durations,
}

#[derive(Clone, Copy, Default)]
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
    /// By the id of their domain.
    pub(super) calls: [CallSums; MAX_DOMAINS],
    pub(super) kernels: Vec<KernelSum>,
    by_symbol: FxHashMap<Box<[u8]>, u32>,
    renamed: FxHashMap<Name, u32>,
    pub(super) copies: BTreeMap<Direction, Sum>,
    pub(super) memory: BTreeMap<Operation, Sum>,
    /// By name, as are the next two.
    pub(super) ranges: Vec<Sum>,
    pub(super) marks: Vec<u64>,
    pub(super) counters: Vec<Samples>,
    pub(super) tree: Tree,
    pub(super) timeline: Option<Timeline>,
}

impl Totals {
    #[inline]
    pub(super) fn calls(&mut self, domain: Domain) -> &mut CallSums {
        &mut self.calls[usize::from(domain.id())]
    }

    pub(super) fn add_memory(&mut self, record: Record<'_>, bytes: u64) {
        let sum = self.memory.entry(record.operation()).or_default();
        sum.durations.add(record.duration_ns());
        sum.bytes = sum.bytes.saturating_add(bytes);
    }

    #[inline]
    pub(super) fn call(&mut self, call: Operation) -> &mut CallSum {
        entry(self.calls(call.domain()), call.id().into()).get_or_insert_with(|| CallSum::new(call))
    }

    #[inline]
    pub(super) fn show(&mut self, lane: (usize, Track), start: u64, end: u64, subject: Subject) {
        if let Some(timeline) = &mut self.timeline {
            timeline.add(lane, start, end, subject);
        }
    }

    /// Adds the durations of a batch's copies.
    pub(super) fn add_batch(&mut self, batch: &CopyBatch) {
        for (direction, ns) in batch.shares() {
            self.copies.entry(direction).or_default().durations.add(ns);
        }
    }

    /// The place of the sum for a kernel, which may be one that no code object has.
    pub(super) fn kernel_place(&mut self, kernel: Option<Kernel>) -> u32 {
        let symbol = kernel.map_or(&[][..], |kernel| kernel.record().text_bytes());
        let place = *self.by_symbol.entry(symbol.into()).or_insert_with(|| {
            let row = kernel.map_or_else(KernelRow::default, |kernel| KernelRow {
                name: kernel.short_name(),
                full_name: kernel.name(),
                symbol: kernel.symbol().into_owned(),
                ..KernelRow::default()
            });
            let kind = match row.name.as_str() {
                name if name.starts_with(COPY_PREFIX) => KernelKind::Copy,
                name if name.starts_with(RUNTIME_KERNELS) => KernelKind::Runtime,
                name if ["nccl", "rccl", "msccl"].iter().any(|start| name.starts_with(start)) => {
                    KernelKind::Collective
                }
                _ => KernelKind::Program,
            };
            self.kernels.push(KernelSum::new(row, kind, None));
            self.kernels.len() as u32 - 1
        });
        if let Some(kernel) = kernel {
            self.kernels[place as usize].widen([kernel.vgprs, kernel.accum_vgprs, kernel.sgprs]);
        }
        place
    }

    /// The place of the sum for the kernels that are named after a range, such as this one.
    pub(super) fn renamed_place(&mut self, text: &[u8], original: u32) -> u32 {
        let name = self.names.name_for(text);
        let KernelSum { kind, row: KernelRow { vgprs, accum_vgprs, sgprs, .. }, .. } =
            self.kernels[original as usize];
        let place = *self.renamed.entry(name).or_insert_with(|| {
            self.kernels.push(KernelSum::new(KernelRow::default(), kind, Some(name)));
            self.kernels.len() as u32 - 1
        });
        self.kernels[place as usize].widen([vgprs, accum_vgprs, sgprs]);
        place
    }
}

impl KernelSum {
    pub(super) fn new(row: KernelRow, kind: KernelKind, renamed: Option<Name>) -> Self {
        Self { row, renamed, kind, sum: Sum::default(), delays: Durations::default() }
    }

    /// Keeps the most registers that any of its builds has.
    pub(super) fn widen(&mut self, registers: [u32; 3]) {
        let most = [&mut self.row.vgprs, &mut self.row.accum_vgprs, &mut self.row.sgprs];
        most.into_iter().zip(registers).for_each(|(most, count)| *most = count.max(*most));
    }

    /// Keeps the most LDS and scratch memory that any launch had.
    #[inline]
    pub(super) fn widen_segments(&mut self, lds_bytes: u32, scratch_bytes: u32) {
        self.row.lds_bytes = self.row.lds_bytes.max(lds_bytes);
        self.row.scratch_bytes = self.row.scratch_bytes.max(scratch_bytes);
    }
}
