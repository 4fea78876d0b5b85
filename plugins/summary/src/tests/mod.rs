//! The plugin on made-up records, whose times are exact.

mod batches;
mod diff;
mod diff_errors;
mod diff_gate;
mod findings;
mod idle;
mod ranges;
mod ranks;
mod sites;
mod steps;
mod tables;
mod untraced;
mod waits;
mod windows;

use fastrand::Rng;
use rocscope_plugin::abi::PARENT;
use rocscope_plugin::prelude::*;
use rocscope_plugin::testing::Harness;
use rocscope_plugin::{GraphNode, OwnedRecord, Payload, Reason};

use crate::report::{Cause, Report};
use crate::{Diff, Kind, Saved, Summary};

const US: u64 = 1000;
const MS: u64 = 1000 * US;

/// A program on one thread at a time, with a clock of its own and two GPUs.
struct Program {
    now: u64,
    thread: u32,
    gpu: u32,
    /// When the work that has been launched will be done.
    done: u64,
    last_id: u64,
    range_id: u64,
    /// That of the next kernel.
    graph: GraphNode,
    /// The line of `train.hip` that the next events are made on, or 0 if they have no stack.
    line: u32,
    symbols: Vec<String>,
    records: Vec<OwnedRecord>,
    /// What its ledger has, each twice.
    reasons: Vec<Reason>,
}

impl Program {
    /// A launch call takes this long, and its kernel can start as it returns.
    const LAUNCH_NS: u64 = 4 * US;

    fn new() -> Self {
        let (symbols, records, reasons) = Default::default();
        Self {
            now: MS,
            thread: 1,
            gpu: 1,
            done: 0,
            last_id: 0,
            range_id: 0,
            graph: GraphNode::default(),
            line: 0,
            symbols,
            records,
            reasons,
        }
    }

    fn record(&self, operation: impl Into<Operation>, start: u64, end: u64) -> OwnedRecord {
        let mut record = OwnedRecord::new(operation).with_times(start, end);
        if self.line != 0 {
            record = record.with_stack(StackId::new(self.line));
        }
        record.with_thread(self.thread).with_correlation_id(self.last_id)
    }

    fn add(
        &mut self,
        operation: impl Into<Operation>,
        start: u64,
        end: u64,
        payload: &impl Payload,
    ) {
        self.records.push(self.record(operation, start, end).with_payload(payload));
    }

    fn compute(&mut self, ns: u64) {
        self.now += ns;
    }

    fn call(&mut self, call: impl Into<Operation>, ns: u64) {
        self.last_id += 1;
        self.records.push(self.record(call, self.now, self.now + ns));
        self.now += ns;
    }

    /// A call that returns so long after the GPU is done.
    fn wait(&mut self, call: HipOp, late_ns: u64) {
        self.call(call, self.done.saturating_sub(self.now) + late_ns);
    }

    fn launch(&mut self, symbol: &str, ns: u64) {
        self.call(HipOp::LaunchKernel, Self::LAUNCH_NS);
        let start = self.done.max(self.now);
        self.kernel_at(symbol, start, start + ns);
        self.done = start + ns;
    }

    /// A kernel that the last call launched.
    fn kernel_at(&mut self, symbol: &str, start: u64, end: u64) {
        if !self.symbols.iter().any(|known| known == symbol) {
            self.symbols.push(symbol.to_owned());
        }
        let mut dispatch = Dispatch::default();
        dispatch.kernel_id =
            1 + self.symbols.iter().position(|known| known == symbol).unwrap() as u64;
        (dispatch.agent_id, dispatch.range_id) = (self.gpu, self.range_id);
        dispatch.enqueue_ns = self.now.min(start);
        dispatch.graph = self.graph;
        self.add(KernelDispatchOp::Complete, start, end, &dispatch);
    }

    fn copy_at(&mut self, bytes: u64, start: u64, end: u64) {
        let mut copy = MemoryCopy::default();
        (copy.bytes, copy.direction) = (bytes, Direction::HOST_TO_DEVICE);
        (copy.destination_agent_id, copy.range_id) = (self.gpu, self.range_id);
        copy.enqueue_ns = self.now.min(start);
        self.add(MemoryOp::Copy, start, end, &copy);
    }

    fn range(&mut self, name: &str, body: impl FnOnce(&mut Self)) {
        self.last_id += 1;
        let (id, start) = (self.last_id, self.now);
        let parent = std::mem::replace(&mut self.range_id, id);
        body(self);
        self.range_id = parent;
        let range = self.record(MarkerCoreOp::RangePushA, start, self.now).with_correlation_id(id);
        self.records.push(range.with_field(PARENT, parent).with_text(name));
    }

    /// What the plugin prints for the records as they lie now.
    fn output(&self, options: &[(&str, &str)]) -> String {
        let harness = Harness::<Summary>::start(options).unwrap();
        assert_eq!([harness.gpu("gfx942"), harness.gpu("gfx942")], [1, 2]);
        harness.code_object("", &[], &Vec::from_iter(self.symbols.iter().map(String::as_str)));
        for record in &self.records {
            let event = || harness.event(record.clone().with_stack(None));
            match record.as_record().stack() {
                Some(line) => harness.with_stack(&[("train", "/src/train.hip", line.get())], event),
                None => event(),
            }
        }
        self.reasons.iter().for_each(|reason| harness.note(Domain::KernelDispatch, *reason, 2));
        harness.finish().unwrap()
    }

    /// Puts the records in the order of a replay.
    fn sort(&mut self) {
        self.records.sort_by_key(|record| record.as_record().end_ns());
    }

    fn json(mut self) -> String {
        self.sort();
        self.output(&[("json", "yes")])
    }

    fn saved(self) -> Saved {
        Saved::parse(self.json().as_bytes()).unwrap()
    }

    fn report(self) -> Report {
        let report: Report = serde_json::from_str(&self.json()).unwrap();
        let idle_ns: u64 = report.gpus.iter().map(|gpu| gpu.idle_ns).sum();
        assert_eq!(idle_ns, report.idle.iter().map(|cause| cause.total_ns).sum::<u64>());
        report
    }
}

/// The comparison of one run on each side.
fn compare(a: &Saved, b: &Saved, kinds: &[Kind], limit: Option<f64>) -> Diff {
    Diff::new(std::slice::from_ref(a), std::slice::from_ref(b), kinds, limit)
}

/// Each part of the idle time, as its cause, its name and its length.
fn charged(report: &Report) -> Vec<(Cause, &str, u64)> {
    let parts =
        report.idle.iter().flat_map(|idle| idle.parts.iter().map(|part| (idle.cause, part)));
    parts.map(|(cause, part)| (cause, part.name.as_deref().unwrap_or(""), part.total_ns)).collect()
}
