//! Look-ups in one traced process.

use std::borrow::Cow;
use std::ops::Deref;

use crate::record::RecordIter;
use crate::{
    AgentInfo, CodeObjectInfo, CodeObjectOp, Host, KernelInfo, Ledger, MarkerNameOp, NameInfo,
    Operation, OwnedRecord, Payload, ProcessInfo, QueueInfo, Record, Result, StreamInfo, SystemOp,
    demangle,
};

/// The null stream, and `hipStreamLegacy`.
const DEFAULT_STREAMS: [u64; 2] = [0, 1];
/// `hipStreamPerThread`, which means another stream on each thread.
const PER_THREAD_STREAM: u64 = 2;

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

/// Something that records refer to by id. It dereferences to its payload.
#[derive(Clone, Copy, Debug)]
pub struct Definition<P> {
    info: P,
    record: Record<'static>,
    process: Process,
}

/// A CPU or a GPU.
pub type Agent = Definition<AgentInfo>;
/// An HSA queue.
pub type Queue = Definition<QueueInfo>;
/// GPU code that was loaded for one agent.
pub type CodeObject = Definition<CodeObjectInfo>;
/// A kernel.
pub type Kernel = Definition<KernelInfo>;
/// A HIP stream.
pub type Stream = Definition<StreamInfo>;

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
        self.info().rank_plus_one.checked_sub(1).map(|rank| rank as u32)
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

    /// Its program and arguments.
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

    /// The name that the program last gave a thread through ROCTx.
    pub fn thread_name(&self, thread: u32) -> Option<String> {
        self.given_name(|name| name.is_for(MarkerNameOp::NameOsThread, thread.into()))
    }

    /// Everything that the program has named through ROCTx, such as `stream 2`, each with its name.
    pub fn given_names(&self) -> Vec<(String, String)> {
        let names = self.all::<NameInfo>(SystemOp::Name);
        let of_threads =
            names.iter().filter(|name| name.is_for(MarkerNameOp::NameOsThread, name.target));
        let threads: std::collections::BTreeMap<u64, String> =
            of_threads.map(|name| (name.target, name.record.text().into_owned())).collect();
        let mut all: Vec<(String, String)> =
            threads.into_iter().map(|(id, name)| (format!("thread {id}"), name)).collect();
        if all.len() < names.len() {
            all.extend(
                self.agents()
                    .iter()
                    .filter_map(|agent| Some((format!("agent {}", agent.id), agent.given_name()?))),
            );
            let is_default = |name: &&Definition<NameInfo>| {
                DEFAULT_STREAMS
                    .iter()
                    .any(|address| name.is_for(MarkerNameOp::NameHipStream, *address))
            };
            all.extend(
                names
                    .iter()
                    .rfind(is_default)
                    .map(|name| ("stream 0".to_owned(), name.record.text().into_owned())),
            );
            let is_named = |stream: &&Stream| {
                names.iter().any(|name| name.is_for(MarkerNameOp::NameHipStream, stream.address.0))
            };
            all.extend(self.streams().iter().filter(is_named).filter_map(|stream| {
                Some((format!("stream {}", stream.id), stream.given_name()?))
            }));
        }
        all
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

    fn given_name(&self, is_wanted: impl Fn(&Definition<NameInfo>) -> bool) -> Option<String> {
        self.all(SystemOp::Name)
            .into_iter()
            .rfind(is_wanted)
            .map(|name| name.record.text().into_owned())
    }

    fn own_definition(&self) -> Option<Definition<ProcessInfo>> {
        self.all(SystemOp::Process).pop()
    }

    fn find<P: Payload>(&self, operation: impl Into<Operation>, id: u64) -> Option<Definition<P>> {
        let words = self.host.abi.definition(self.index, operation.into().code(), id);
        self.define(words.into_option()?.into())
    }

    fn all<P: Payload>(&self, operation: impl Into<Operation>) -> Vec<Definition<P>> {
        let records = self.host.abi.definitions(self.index, operation.into().code());
        records.into_iter().filter_map(|words| self.define(words.into())).collect()
    }

    fn define<P: Payload>(&self, words: &'static [u64]) -> Option<Definition<P>> {
        let record = Record::parse(words)?;
        Some(Definition { info: record.payload()?, record, process: *self })
    }
}

impl<P> Definition<P> {
    /// The record that announced it.
    pub fn record(&self) -> Record<'static> {
        self.record
    }

    /// A text that holds several has a NUL between each two.
    fn text_parts(&self) -> impl Iterator<Item = Cow<'static, str>> + use<P> {
        self.record.text_bytes().split(|byte| *byte == 0).map(String::from_utf8_lossy)
    }

    fn text_part(&self, index: usize) -> Cow<'static, str> {
        self.text_parts().nth(index).unwrap_or_default()
    }
}

impl<P> Deref for Definition<P> {
    type Target = P;

    fn deref(&self) -> &P {
        &self.info
    }
}

impl Agent {
    /// A GPU's architecture, such as `gfx942`, or a CPU's model.
    pub fn name(&self) -> Cow<'static, str> {
        self.text_part(0)
    }

    /// The name that it is sold under.
    pub fn product_name(&self) -> Cow<'static, str> {
        self.text_part(1)
    }

    /// The name that the program last gave it through ROCTx, as an agent or as a HIP device.
    pub fn given_name(&self) -> Option<String> {
        let is_device = |name: &Definition<NameInfo>| {
            self.hip_ordinal()
                .is_some_and(|ordinal| name.is_for(MarkerNameOp::NameHipDevice, ordinal.into()))
        };
        self.process.given_name(|name| {
            name.is_for(MarkerNameOp::NameHsaAgent, self.handle.0) || is_device(name)
        })
    }

    /// All that the driver and the runtime say of it, such as `simd_count` and `gfx_target_version`.
    /// Every column of rocprofv3's `agent_info` is among the names, in lower case.
    pub fn properties(&self) -> Vec<(String, String)> {
        let pair = |line: &str| {
            line.split_once(' ').map(|(name, value)| (name.to_owned(), value.to_owned()))
        };
        self.text_part(2).lines().filter_map(pair).collect()
    }
}

impl Stream {
    /// The name that the program last gave it through ROCTx.
    pub fn given_name(&self) -> Option<String> {
        let mut later = self.process.streams().into_iter().filter(|other| other.id > self.id);
        let reused_ns = later
            .find(|other| other.address == self.address)
            .map_or(u64::MAX, |other| other.record.start_ns());
        let life = self.record.start_ns()..reused_ns;
        self.process.given_name(|name| {
            name.is_for(MarkerNameOp::NameHipStream, self.address.0)
                && match self.address.0 {
                    PER_THREAD_STREAM => name.record.thread() == self.record.thread(),
                    _ => life.contains(&name.record.start_ns()),
                }
        })
    }
}

impl Definition<NameInfo> {
    fn is_for(&self, function: MarkerNameOp, target: u64) -> bool {
        self.function == u64::from(function.id()) && self.target == target
    }
}

impl CodeObject {
    /// Where it was loaded from: `file://PATH#offset=N&size=N` or `memory://PID#offset=N&size=N`.
    pub fn uri(&self) -> Cow<'static, str> {
        self.record.text()
    }

    /// Whether it has not been unloaded.
    pub fn is_loaded(&self) -> bool {
        self.process.find::<CodeObjectInfo>(CodeObjectOp::Unload, self.id).is_none()
    }

    /// Its kernels.
    pub fn kernels(&self) -> Vec<Kernel> {
        let mut kernels = self.process.kernels();
        kernels.retain(|kernel| kernel.code_object_id == self.id);
        kernels
    }

    /// Its ELF file, read from where the program had it. That always works in the callback for its
    /// load. Later, or in a replay, it is an error if those bytes are gone or have changed.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        let bytes = self.process.host.abi.code_object_bytes(self.process.index, self.id);
        Ok(bytes.into_result().map_err(String::from)?.into_vec())
    }
}

impl Kernel {
    /// Its symbol, such as `_Z5scalePff.kd`.
    pub fn raw_name(&self) -> Cow<'static, str> {
        self.record.text()
    }

    /// Its demangled name, such as `scale(float*, float)`. Each call demangles anew.
    pub fn name(&self) -> String {
        demangle::full_name(&self.raw_name())
    }

    /// Its name without result and parameters, and with long template arguments left out, such as
    /// `scale` or `assign<float>`.
    pub fn short_name(&self) -> String {
        demangle::short_name(&self.raw_name())
    }
}
