//! A process's GPU faults, each with its kernels and with the allocation that is to blame.

use std::path::Path;

use anyhow::Result;
use rocscope_plugin::{
    Allocation, Domain, Fault, FaultKind, MemoryOp, OwnedRecord, Process, Record, RecordIter,
    StackId, SystemOp, printable,
};
use rocscope_store::{Batch, EventFilter, Reader};
use rocscope_summary::{counted, duration, name};

/// A fault this far past the end of an allocation is still put down to it.
const NEAR_BYTES: u64 = 4 << 20;

pub(super) struct ExaminedFault {
    record: OwnedRecord,
    pub(super) fault: Fault,
    /// The allocation that held the page at the fault, or that last held it.
    holder: Option<Lifetime>,
    /// The live allocations that end not far below the page.
    below: Vec<Lifetime>,
    /// The trace has records of allocations.
    has_allocations: bool,
}

/// The records of an allocation and of its free.
struct Lifetime {
    allocation: Allocation,
    allocated: OwnedRecord,
    freed: Option<OwnedRecord>,
}

impl Lifetime {
    fn end(&self) -> u64 {
        self.allocation.address.0.saturating_add(self.allocation.bytes)
    }
}

/// Finds the faults among a process's definitions. Only for a memory fault are its events read.
pub(super) fn examine(folder: &Path, definitions: &[u64]) -> Result<Vec<ExaminedFault>> {
    let records = RecordIter::new(definitions).filter(|it| it.operation() == SystemOp::Fault);
    let mut faults = Vec::from_iter(records.map(|record| ExaminedFault {
        record: record.to_owned(),
        fault: record.payload().unwrap_or_default(),
        holder: None,
        below: Vec::new(),
        has_allocations: false,
    }));
    if faults.iter().any(|examined| examined.fault.kind == FaultKind::MEMORY) {
        let filter = EventFilter { domains: vec![Domain::Memory], ..EventFilter::default() };
        Reader::new(folder).read_part(&filter, |batch| {
            let Batch::Events(events) = batch else { return };
            for event in RecordIter::new(events) {
                faults.iter_mut().for_each(|fault| fault.follow(event));
            }
        })?;
    }
    Ok(faults)
}

impl ExaminedFault {
    pub(super) fn lines(&self, process: Process) -> Vec<String> {
        let agent = process.agent(self.fault.agent_id);
        let mut place = match agent.and_then(|agent| agent.hip_ordinal()) {
            Some(ordinal) => format!("GPU {ordinal}"),
            None => format!("Agent {}", self.fault.agent_id),
        };
        if self.fault.queue_id != 0 {
            place += &format!(", in queue {},", self.fault.queue_id);
        }
        let text = self.record.as_record().text();
        let mut lines = vec![format!("  {place} had a {}", printable(&text))];
        if self.fault.kind == FaultKind::MEMORY {
            self.describe_memory(process, &mut lines);
        }
        for kernel in self.fault.kernels() {
            let own_name = process.kernel(kernel.kernel_id).map(|kernel| kernel.short_name());
            lines.push(format!(
                "    in flight: {} on queue {} (id {}){}",
                own_name.map_or("an unknown kernel".to_owned(), |own_name| name(&own_name)),
                kernel.queue_id,
                kernel.correlation_id,
                site(process, kernel.stack())
            ));
        }
        let others = self.fault.kernel_count - self.fault.kernels().len() as u64;
        if others > 0 {
            lines.push(format!("    in flight: {}", counted(others, "more kernel")));
        }
        lines
    }

    /// The stacks whose sites its lines have.
    pub(super) fn stacks(&self) -> impl Iterator<Item = StackId> {
        let lifetime = self.blamed().into_iter();
        let records = lifetime.flat_map(|it| std::iter::once(&it.allocated).chain(&it.freed));
        let of_kernels = self.fault.kernels().iter().filter_map(|kernel| kernel.stack());
        of_kernels.chain(records.filter_map(|record| record.as_record().stack()))
    }

    fn describe_memory(&self, process: Process, lines: &mut Vec<String>) {
        let Some(lifetime) = self.blamed() else {
            let verdict = if self.has_allocations {
                "no allocation in the trace has held that page"
            } else {
                "the trace has no allocations to tell whose page that is"
            };
            return lines.push(format!("    {verdict}"));
        };
        let Allocation { address, bytes, .. } = lifetime.allocation;
        let page = self.fault.address.0;
        let relation = match page.checked_sub(lifetime.end()) {
            Some(0) => "is just past the end of".to_owned(),
            Some(gap) => format!("begins {} past the end of", counted(gap, "byte")),
            None if lifetime.freed.is_some() => "was last held by".to_owned(),
            None => "is in".to_owned(),
        };
        let bytes = counted(bytes, "byte");
        lines.push(format!("    that page {relation} the allocation of {bytes} at {address}"));
        for (verb, record) in
            [("made", Some(&lifetime.allocated)), ("freed", lifetime.freed.as_ref())]
        {
            let Some(record) = record.map(OwnedRecord::as_record) else { continue };
            lines.push(format!(
                "      {verb} {} earlier on thread {}{}",
                duration(self.time_ns().saturating_sub(record.start_ns())),
                record.thread(),
                site(process, record.stack())
            ));
        }
    }

    fn blamed(&self) -> Option<&Lifetime> {
        self.holder.as_ref().or(self.below.iter().max_by_key(|lifetime| lifetime.end()))
    }

    fn time_ns(&self) -> u64 {
        self.record.as_record().start_ns()
    }

    /// Takes the process's events in order.
    fn follow(&mut self, event: Record<'_>) {
        let Some(allocation) = event.payload::<Allocation>() else { return };
        self.has_allocations = true;
        if event.start_ns() > self.time_ns() {
            return;
        }
        let page = self.fault.address.0;
        if event.operation() == MemoryOp::Allocate {
            let lifetime = Lifetime { allocation, allocated: event.to_owned(), freed: None };
            if allocation.address.0 >= page.saturating_add(Fault::PAGE_BYTES) {
                return;
            }
            if page < lifetime.end() {
                self.holder = Some(lifetime);
            } else if page - lifetime.end() < NEAR_BYTES {
                self.below.push(lifetime);
            }
        } else if event.operation() == MemoryOp::Free {
            let is_this = |lifetime: &Lifetime| lifetime.allocation.address == allocation.address;
            self.below.retain(|lifetime| !is_this(lifetime));
            if let Some(holder) = self.holder.as_mut().filter(|holder| is_this(holder)) {
                holder.freed.get_or_insert_with(|| event.to_owned());
            }
        }
    }
}

/// Such as `, at main (/src/a.hip:12)`.
fn site(process: Process, stack: Option<StackId>) -> String {
    let Some(frame) = stack.and_then(|stack| process.site(stack)) else { return String::new() };
    format!(", at {}", printable(&frame.to_string()))
}
