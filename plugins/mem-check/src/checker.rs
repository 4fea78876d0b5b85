//! One process's memory, and the checks of its calls.
//!
//! A free takes effect before its call runs, and an allocation after its call has returned. So the
//! map is right even if another thread is given the same address at once.

use std::collections::BTreeMap;

use rocscope_plugin::prelude::*;
use rocscope_plugin::{Fault, FaultKind, MemoryKind, OwnedRecord, Region};

use crate::blocks::{Block, Blocks};
use crate::calls::{CAPTURE_BEGINS, CAPTURE_ENDS, Step};
use crate::findings::{Finding, Findings, counted, name_of};
use crate::kernels::Kernels;
use crate::leaks::{self, Leaks};
use crate::order::Order;

const PAGE_BYTES: u64 = Fault::PAGE_BYTES;
/// A fault this far past a block's end is still blamed on that block.
const NEAR_BYTES: u64 = 4 << 20;

pub(crate) struct Checker {
    process: Process,
    blocks: Blocks,
    /// HIP's arrays, by their handles.
    arrays: BTreeMap<u64, Block>,
    /// How many streams are being captured into graphs.
    captures: u32,
    order: Order,
    kernels: Kernels,
    findings: Findings,
    /// A replay's faults. They come ahead of the calls that led to them.
    pending_faults: Vec<OwnedRecord>,
}

impl Checker {
    pub(crate) fn new(process: Process, is_strict: bool) -> Self {
        Self {
            process,
            blocks: Blocks::default(),
            arrays: BTreeMap::new(),
            captures: 0,
            order: Order::default(),
            kernels: Kernels::new(process, is_strict),
            findings: Findings::new(process),
            pending_faults: Vec::new(),
        }
    }

    /// Returns whether the call has marked a block as freed.
    pub(crate) fn before_call(&mut self, step: &Step) -> bool {
        match step.action {
            Some(Action::Free { address, memory, stream, .. }) => {
                return self.free(step, address.0, memory, stream.map(|stream| stream.0));
            }
            _ if step.is_runtimes_own => {}
            Some(Action::Copy { destination, source, direction, .. }) => {
                let within = Some(Direction::DEVICE_TO_DEVICE);
                let to_device = [within, Some(Direction::HOST_TO_DEVICE)].contains(&direction);
                let from_device = [within, Some(Direction::DEVICE_TO_HOST)].contains(&direction);
                if let Some(region) = destination {
                    self.check_region(step, region, "writes", to_device);
                }
                if let Some(region) = source {
                    self.check_region(step, region, "reads", from_device);
                }
            }
            Some(Action::Fill { destination, .. }) => {
                self.check_region(step, destination, "writes", true);
            }
            _ => {}
        }
        false
    }

    pub(crate) fn after_call(&mut self, step: &Step, has_freed: bool) {
        // A capture that has gone wrong ends too.
        if step.is_any_of(&CAPTURE_ENDS) {
            self.captures = self.captures.saturating_sub(1);
        }
        if !step.has_failed {
            self.order.add(step);
        }
        if step.has_failed {
            if let Some(Action::Free { address, .. }) = step.action.filter(|_| has_freed) {
                self.blocks.set_freed(address.0, None, None);
            }
        } else if let Some(Action::Allocate { address: Some(at), bytes, memory, stream, .. }) =
            step.action
        {
            let mut allocated = step.origin;
            allocated.time_ns = step.end_ns;
            let block = Block {
                address: at.0,
                bytes: bytes.unwrap_or(0),
                memory,
                allocated,
                freed: None,
                freed_in_stream: None,
            };
            self.allocate(step, block, stream.is_some());
        } else if let Some(address) = step.given_address {
            self.forget_freed(address, 1);
        } else if step.is_any_of(&CAPTURE_BEGINS) {
            self.captures += 1;
        } else if step.is_any_of(&[HipOp::DeviceReset]) {
            self.forget_all();
        }
    }

    pub(crate) fn on_event(&mut self, record: Record) {
        if let Some(whose) = record.payload::<KernelArguments>() {
            self.kernels.check(record, &whose, &self.blocks, &self.order, &mut self.findings);
        } else if let Some(fault) = record.payload::<Fault>() {
            self.report_fault(&fault, &record.text());
        } else if let Some(code) = record.payload::<CodeObjectInfo>() {
            // A program on plain HSA gets its variables' addresses in a way that we cannot see.
            let start = code.load_address.0;
            let is_hsas = |block: &Block| block.freed.is_some() && block.memory == MemoryKind::Pool;
            self.blocks.forget(start..start.saturating_add(code.load_bytes), is_hsas);
        }
    }

    pub(crate) fn on_replayed_event(&mut self, record: Record) {
        if record.operation() == SystemOp::Pause {
            // The trace lacks what was allocated and freed from here on.
            self.forget_all();
        } else if record.operation() == SystemOp::Fault {
            self.pending_faults.push(record.to_owned());
        } else {
            self.on_event(record);
        }
    }

    pub(crate) fn finish(&mut self, leaks: Leaks) {
        for fault in std::mem::take(&mut self.pending_faults) {
            self.on_event(fault.as_record());
        }
        let live = self.blocks.live().chain(self.arrays.values());
        leaks::report(self.process, leaks, live, &mut self.findings);

        let host = self.process.host();
        let whose = self.findings.whose();
        if !host.is_live() && self.process.info().stores(Domain::KernelArguments) == Some(false) {
            host.warn(format_args!(
                "{whose}kernels were not checked; make the trace with --kernel-args"
            ));
        }
        if self.kernels.never_followed > 0 {
            host.warn(format_args!(
                "{whose}kernels were given {} that their code never follows; the option `strict` reports those",
                counted(self.kernels.never_followed, "freed pointer")
            ));
        }
        let count = counted(self.findings.count, "finding");
        match self.findings.repeats {
            0 => host.print(format_args!("mem-check: {whose}{count}")),
            repeats => host.print(format_args!(
                "mem-check: {whose}{count}, and {} of them",
                counted(repeats, "repeat")
            )),
        }
    }

    fn allocate(&mut self, step: &Step, block: Block, is_in_stream: bool) {
        use MemoryKind::{Array, Device, Host, Managed, Physical, Pool};

        // Memory that is allocated in a capture is the graph's, which makes it at each launch.
        let is_captured = is_in_stream && self.captures > 0;
        match block.memory {
            _ if block.address == 0 => {}
            // A program has no business in memory that the runtime keeps for itself. So a pointer to
            // a freed block stays wrong when the runtime takes its address.
            Pool if step.is_runtimes_own => {}
            Physical => {}
            Array => drop(self.arrays.insert(block.address, block)),
            Device | Host | Managed | Pool if !is_captured && block.bytes > 0 => {
                self.blocks.add(block)
            }
            _ => self.forget_freed(block.address, block.bytes.max(1)),
        }
    }

    fn free(&mut self, step: &Step, address: u64, memory: MemoryKind, stream: Option<u64>) -> bool {
        use MemoryKind::{Array, Device, Host, Pool};

        if memory == Array {
            self.arrays.remove(&address);
        }
        let block = self.blocks.holding(address).filter(|_| matches!(memory, Device | Host | Pool));
        let Some(block) = block else { return false };
        // A replay is in the order of ends, so a block may have been made while this call ran.
        if block.allocated.time_ns > step.origin.time_ns {
            return false;
        }
        if step.is_runtimes_own || stream.is_some() && self.captures > 0 {
            // HIP frees its own memory, or a graph will free this at each launch.
            let is_meant = !step.is_runtimes_own || block.memory == Pool;
            self.blocks.forget(address..address + 1, |block| is_meant && block.freed.is_none());
            return false;
        }
        let function = step.origin.function;
        if block.freed.is_some() {
            // HIP's threads free through HSA, long after the program has freed through HIP.
            if memory != Pool || block.memory == Pool {
                let finding = finding("double free", "freed again", step, block);
                self.findings.report(finding, || format!("{function} of {}", name_of(&block)));
            }
            return false;
        }
        if address != block.address {
            self.findings.report(finding("invalid free", "freed", step, block), || {
                let inside = counted(address - block.address, "byte");
                format!("{function} of {address:#x}, which is {inside} inside {}", name_of(&block))
            });
            return false;
        }
        self.blocks.set_freed(address, Some(step.origin), stream);
        true
    }

    /// `is_on_device` says that the program means a GPU's memory. The host's own memory may lie
    /// wherever no live block is, so only then can an address outside those be blamed on one.
    fn check_region(&mut self, step: &Step, region: Region, verb: &str, is_on_device: bool) {
        let start = region.address.0;
        let end = start.saturating_add(region.span_bytes);
        let Some(block) = self.blocks.at_or_before(start).filter(|_| end > start) else { return };
        let function = step.origin.function;
        let is_inside = start < block.end();
        if let Some(freed) = block.freed {
            let is_blamed = is_on_device && block.memory != MemoryKind::Host;
            if is_inside && is_blamed && freed.time_ns <= step.origin.time_ns {
                let headline = || {
                    let bytes = counted(region.span_bytes, "byte");
                    format!("{function} {verb} {bytes} at {start:#x}, in {}", name_of(&block))
                };
                if self.order.may_precede_free(&block, step.stream()) {
                    self.findings
                        .mention(finding("possible use after free", "used", step, block), headline);
                } else {
                    self.findings.report(finding("use after free", "used", step, block), headline);
                }
            }
            return;
        }
        let is_in_last_page = start < block.end().next_multiple_of(PAGE_BYTES);
        let is_just_after = is_on_device && (is_in_last_page || start == block.end());
        if end > block.end() && (is_inside || is_just_after) {
            self.findings.report(finding("past the end", "used", step, block), || {
                let beyond = counted(end - block.end(), "byte");
                let (bytes, offset) = (counted(region.span_bytes, "byte"), start - block.address);
                let name = name_of(&block);
                format!("{function} {verb} {bytes} from offset {offset} of {name}, ending {beyond} past it")
            });
        }
    }

    fn report_fault(&mut self, fault: &Fault, description: &str) {
        let page = fault.address.0;
        let is_near = |block: &Block| page < block.end().saturating_add(NEAR_BYTES);
        let block = self.blocks.at_or_before(page.saturating_add(PAGE_BYTES - 1)).filter(is_near);
        let block = block.filter(|_| fault.kind == FaultKind::MEMORY);
        let kernel = fault.kernels().first();
        let used = kernel.map(|kernel| ("launched", kernel.stack()));
        let process = self.process;
        self.findings.report(
            Finding { kind: "GPU fault", detail: [fault.id, 0], used, block },
            || {
                let mut text = description.to_owned();
                if let Some(kernel) = kernel.and_then(|kernel| process.kernel(kernel.kernel_id)) {
                    text +=
                        &format!(", during {}", rocscope_plugin::printable(&kernel.short_name()));
                }
                match block {
                    Some(block) if page < block.end() => {
                        text + &format!(", in {}", name_of(&block))
                    }
                    Some(block) => text + &format!(", past the end of {}", name_of(&block)),
                    None => text,
                }
            },
        );
    }

    /// The addresses are in use again, as something that is not tracked.
    fn forget_freed(&mut self, address: u64, bytes: u64) {
        self.blocks.forget(address..address.saturating_add(bytes), |block| block.freed.is_some());
    }

    fn forget_all(&mut self) {
        self.blocks = Blocks::default();
        self.arrays.clear();
    }
}

fn finding(kind: &'static str, verb: &'static str, step: &Step, block: Block) -> Finding {
    let detail = [step.origin.function.code().into(), 0];
    Finding { kind, detail, used: Some((verb, step.origin.stack)), block: Some(block) }
}
