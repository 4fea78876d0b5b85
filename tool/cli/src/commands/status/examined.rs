//! One process as `status` sees it.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use rocscope_core::buffer::board::Role;
use rocscope_core::catalog::key_of;
use rocscope_plugin::description::Class;
use rocscope_plugin::{
    CodeObjectOp, Collective, Dispatch, Domain, Process, Record, RecordIter, StackOp,
};
use rocscope_store::{Liveness, ProcessStatus, Reader};

use super::collectives::Entered;
use super::faults::{self, ExaminedFault};
use crate::replay;

pub(super) struct Examined {
    pub(super) process: Process,
    pub(super) status: ProcessStatus,
    pub(super) faults: Vec<ExaminedFault>,
    pub(super) entered: Entered,
}

/// What processes in the same state have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct State {
    pub(super) liveness: Liveness,
    pub(super) has_faulted: bool,
    /// The oldest unfinished kernel of each queue: its symbol, and which launch of it that is.
    pub(super) kernels: Vec<(String, u64)>,
    /// With no such kernel, the outermost calls that its threads are in.
    pub(super) calls: Vec<&'static str>,
}

impl Examined {
    /// There is none if the process has only begun to make its files.
    pub(super) fn read(folder: &Path) -> Result<Option<Self>> {
        let mut reader = Reader::new(folder);
        let mut words = Vec::new();
        let mut status = reader.status(|definitions| words.extend(definitions))?;
        replay::print_damage(&reader.damage());
        // A framework defines tens of thousands of kernels, and there may be thousands of ranks.
        let stuck = status.work.iter().filter_map(|(work, _)| work.as_record().payload());
        let mut stuck: BTreeSet<u64> = stuck.map(|dispatch: Dispatch| dispatch.kernel_id).collect();
        let faults = faults::examine(folder, &words)?;
        let in_flight = faults.iter().flat_map(|examined| examined.fault.kernels());
        stuck.extend(in_flight.map(|kernel| kernel.kernel_id));
        let open = status.threads.values().flat_map(|thread| &thread.open);
        let unfinished = open.chain(status.work.iter().map(|(work, _)| work));
        let stacks = unfinished.filter_map(|record| record.as_record().stack());
        let stacks = stacks.chain(faults.iter().flat_map(ExaminedFault::stacks));
        let stacks: BTreeSet<u64> = stacks.map(|stack| stack.get().into()).collect();
        let is_needed_by_stack = |definition: Record<'_>| {
            if definition.operation() == StackOp::Stack {
                stacks.contains(&key_of(definition).1)
            } else {
                definition.domain() == Domain::Stack && !stacks.is_empty()
            }
        };
        let is_needed = |definition: &Record<'_>| {
            definition.domain() == Domain::System
                || is_needed_by_stack(*definition)
                || definition.operation() == CodeObjectOp::KernelRegister
                    && stuck.contains(&key_of(*definition).1)
        };
        let process = replay::process_defined_by(RecordIter::new(&words).filter(is_needed));
        if words.is_empty() {
            return Ok(None);
        }
        let launched = std::mem::take(&mut status.collectives);
        let unfinished = status.work.iter().map(|(work, _)| work.as_record());
        let is_waiting = unfinished.clone().any(|work| is_of_collective(process, work));
        let records = launched.iter().map(|record| record.as_record()).chain(unfinished);
        let entered = Entered::of_process(records, process.rank(), is_waiting);
        Ok(Some(Self { process, status, faults, entered }))
    }

    pub(super) fn state(&self) -> State {
        let work = self.status.work.iter().filter(|(_, backlog)| backlog.role == Role::OLDEST);
        let mut kernels: Vec<(String, u64)> = work
            .filter_map(|(work, backlog)| {
                let kernel = self.process.kernel(work.as_record().payload::<Dispatch>()?.kernel_id);
                let symbol = kernel.map(|kernel| kernel.symbol().into_owned());
                Some((symbol.unwrap_or_default(), backlog.launch_number))
            })
            .collect();
        kernels.sort();
        let threads = self.status.threads.values().filter(|_| kernels.is_empty());
        let calls = BTreeSet::from_iter(threads.filter_map(|thread| {
            let mut open = thread.open.iter().map(|open| open.as_record());
            let call = open.find(|open| open.domain().description().class == Class::Calls)?;
            call.operation().known_name()
        }));
        State {
            liveness: self.status.liveness,
            has_faulted: !self.faults.is_empty(),
            kernels,
            calls: calls.into_iter().collect(),
        }
    }

    /// Whether `later` is this process after an `exec`.
    pub(super) fn has_become(&self, later: &Self) -> bool {
        self.status.liveness == Liveness::Died
            && self.process.pid() == later.process.pid()
            && self.process.rank() == later.process.rank()
            && self.status.now_ns < later.process.start_ns()
            && self.process.host_name() == later.process.host_name()
    }
}

/// Whether some unfinished work is a collective that is not launched yet, or the kernel of one.
fn is_of_collective(process: Process, work: Record<'_>) -> bool {
    let kernel = work.payload::<Dispatch>().and_then(|dispatch| process.kernel(dispatch.kernel_id));
    work.domain() == Domain::Collective
        || kernel.is_some_and(|kernel| Collective::is_kernel(&kernel.symbol()))
}
