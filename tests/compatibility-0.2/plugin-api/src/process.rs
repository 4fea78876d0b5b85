//! Look-ups in one traced process.

use std::borrow::Cow;

use crate::record::RecordIter;
use crate::{
    Agent, CodeObject, CodeObjectOp, Definition, Host, Kernel, Ledger, Operation, OwnedRecord,
    Payload, ProcessInfo, Queue, Record, Stream, SystemOp,
};

/// A handle to a traced process. What it has once known it keeps: a kernel can still be looked up
/// after its code object is unloaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub(crate) host: Host,
    pub(crate) index: u32,
}

/// Turns one process's times, which count from its machine's boot, into Unix time. Machines then
/// agree as closely as their system clocks did when tracing began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WallClock {
    offset_ns: i64,
}

impl WallClock {
    /// A record's time in nanoseconds since 1970.
    #[inline]
    pub fn unix_ns(self, time_ns: u64) -> u64 {
        time_ns.saturating_add_signed(self.offset_ns)
    }
}

impl Process {
    /// Its place in [`Host::processes`], which unlike a process id is unique in a replay.
    pub fn index(&self) -> usize {
        self.index as usize
    }

    /// The host.
    pub fn host(&self) -> Host {
        self.host
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.info().pid as u32
    }

    /// Its rank, if Slurm, MPI or torchrun started it.
    pub fn rank(&self) -> Option<u32> {
        self.info().rank()
    }

    /// How many ranks its job has, if the job's launcher told.
    pub fn job_size(&self) -> Option<u32> {
        Some(self.info().job_size as u32).filter(|size| *size != 0)
    }

    /// What puts its records' times on the timeline that all machines share.
    pub fn wall_clock(&self) -> WallClock {
        let offset = |own: Definition<ProcessInfo>| {
            own.unix_time_ns.wrapping_sub(own.record.start_ns()).cast_signed()
        };
        WallClock { offset_ns: self.own_definition().map_or(0, offset) }
    }

    /// All that is known of it in numbers.
    pub fn info(&self) -> ProcessInfo {
        self.own_definition().map(|own| own.info).unwrap_or_default()
    }

    /// When tracing began in it.
    pub fn start_ns(&self) -> u64 {
        self.own_definition().map_or(0, |own| own.record.start_ns())
    }

    /// The name of its machine.
    pub fn host_name(&self) -> String {
        self.own_definition().map(|own| own.text_part(0).into_owned()).unwrap_or_default()
    }

    /// Its program and arguments, with their [secrets](crate::secrets) masked.
    pub fn command(&self) -> Vec<String> {
        let parts = self.own_definition().into_iter().flat_map(|own| own.text_parts().skip(1));
        parts.map(Cow::into_owned).collect()
    }

    /// The agent with this id.
    pub fn agent(&self, id: impl Into<u64>) -> Option<Agent> {
        self.find(SystemOp::Agent, id.into())
    }

    /// Its CPUs and GPUs, once HSA has started.
    pub fn agents(&self) -> Vec<Agent> {
        self.all(SystemOp::Agent)
    }

    /// The queue with this id.
    pub fn queue(&self, id: impl Into<u64>) -> Option<Queue> {
        self.find(SystemOp::QueueCreate, id.into())
    }

    /// Every queue that it has made.
    pub fn queues(&self) -> Vec<Queue> {
        self.all(SystemOp::QueueCreate)
    }

    /// The stream with this id.
    pub fn stream(&self, id: u64) -> Option<Stream> {
        self.find(SystemOp::Stream, id)
    }

    /// Every stream that it has made.
    pub fn streams(&self) -> Vec<Stream> {
        self.all(SystemOp::Stream)
    }

    /// The code object with this id.
    pub fn code_object(&self, id: u64) -> Option<CodeObject> {
        self.find(CodeObjectOp::Load, id)
    }

    /// Every code object that it has loaded. [`CodeObject::is_loaded`] tells which are still there.
    pub fn code_objects(&self) -> Vec<CodeObject> {
        self.all(CodeObjectOp::Load)
    }

    /// The kernel with this id.
    pub fn kernel(&self, id: u64) -> Option<Kernel> {
        self.find(CodeObjectOp::KernelRegister, id)
    }

    /// Every kernel that it has loaded.
    pub fn kernels(&self) -> Vec<Kernel> {
        self.all(CodeObjectOp::KernelRegister)
    }

    /// Whether it has ended by `exit` or by returning from `main`, as against running still or
    /// having been killed. Only a replay can know that.
    pub fn has_exited(&self) -> bool {
        self.host.abi.has_exited(self.index)
    }

    /// What became of its events on their way to the stored trace, so far.
    pub fn ledger(&self) -> Ledger {
        Ledger::from_tallies(self.host.abi.ledger(self.index))
    }

    /// Work that has begun and not ended: open calls, open ranges with their texts, and the oldest
    /// kernel in flight on each queue. Their ends are 0.
    pub fn unfinished(&self) -> Vec<OwnedRecord> {
        RecordIter::new(&self.host.abi.unfinished(self.index)).map(Record::to_owned).collect()
    }

    /// The text of an open range, such as the one that [`Dispatch::range_id`](crate::Dispatch) names.
    /// Once a range has ended, its record has the text.
    pub fn open_range_text(&self, correlation_id: u64) -> Option<String> {
        let open = self.host.abi.unfinished(self.index);
        let mut ranges =
            RecordIter::new(&open).filter(|open| open.domain() == crate::Domain::Marker);
        ranges
            .find(|range| range.correlation_id() == correlation_id)
            .map(|range| range.text().into())
    }

    fn own_definition(&self) -> Option<Definition<ProcessInfo>> {
        self.all(SystemOp::Process).pop()
    }

    pub(crate) fn find<P: Payload>(
        &self,
        operation: impl Into<Operation>,
        id: u64,
    ) -> Option<Definition<P>> {
        let words = self.host.abi.definition(self.index, operation.into().code(), id);
        self.define(words.into_option()?.into())
    }

    pub(crate) fn all<P: Payload>(&self, operation: impl Into<Operation>) -> Vec<Definition<P>> {
        let records = self.host.abi.definitions(self.index, operation.into().code());
        records.into_iter().filter_map(|words| self.define(words.into())).collect()
    }

    fn define<P: Payload>(&self, words: &'static [u64]) -> Option<Definition<P>> {
        let record = Record::parse(words)?;
        Some(Definition { info: record.payload()?, record, process: *self })
    }
}
