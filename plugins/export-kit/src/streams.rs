//! The stream of a HIP call, which rocprofv3 writes beside each one.
//!
//! A call's record has no stream, because that would make every call dearer. It follows from the
//! call's arguments where those were kept, and otherwise from the GPU work that bears the call's id.
//! That work mostly ends after the call, so the call is held until the work has come.

use std::collections::VecDeque;

use rocscope_plugin::{
    Address, Argument, CallClass, Domain, Operation, Process, Record, StreamInfo, Value,
};
use rustc_hash::FxHashMap;

use crate::event::Event;

/// `hipStreamPerThread`, which is another stream on each thread.
const PER_THREAD: Address = Address(2);
/// A call that has been held for longer than this many others is given up with no stream.
const MAX_HELD: usize = 64 * 1024;

/// The ids of a process's streams, by their addresses.
#[derive(Default)]
pub struct StreamIds {
    /// The streams that have had each address: when each was made, on which thread, and its id.
    by_address: FxHashMap<Address, Vec<(u64, u32, u64)>>,
}

impl StreamIds {
    /// Takes note of a definition, if it is a stream's.
    pub fn define(&mut self, definition: Record<'_>) {
        if let Some(stream) = definition.payload::<StreamInfo>() {
            let made = (definition.start_ns(), definition.thread(), stream.id);
            self.by_address.entry(stream.address).or_default().push(made);
        }
    }

    /// The stream that a call meant by this address.
    pub fn at(&self, address: Address, call: Record<'_>) -> Option<u64> {
        let Some(streams) = self.by_address.get(&address) else {
            return (address < PER_THREAD).then_some(0);
        };
        let made = &streams[..streams.partition_point(|(made_ns, ..)| *made_ns <= call.end_ns())];
        let is_own = |thread: u32| address != PER_THREAD || thread == call.thread();
        made.iter().rfind(|(_, thread, _)| is_own(*thread)).map(|(.., id)| *id)
    }
}

/// What is known of a call's stream when its record comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallStream {
    /// Its id, or `None` if the trace cannot tell. As in rocprofv3, a function that takes no stream has 0.
    Settled(Option<u64>),
    /// The work that has this correlation id will tell.
    Awaited(u64),
}

/// How a function of HIP's uses streams.
#[derive(Clone, Copy)]
pub struct StreamUse {
    takes_stream: bool,
    /// A null stream stands for the thread's own.
    is_per_thread: bool,
    makes_work: bool,
}

impl StreamUse {
    /// There is none for a function that is not HIP's.
    pub fn of(function: Operation) -> Option<Self> {
        const STREAM_TYPES: [&str; 3] = ["hipStream_t", "hipLaunchConfig_t", "HIP_LAUNCH_CONFIG"];
        const BARRIERS: [&str; 4] = ["EventRecord", "StreamWaitEvent", "HostFunc", "AddCallback"];

        if function.domain() != Domain::Hip {
            return None;
        }
        let name = function.name();
        let has_stream = |it: &Argument| {
            // A `hipStream_t*` is where a new stream goes.
            STREAM_TYPES.iter().any(|part| it.c_type.contains(part)) && it.c_type != "hipStream_t*"
        };
        let is_per_thread = name.ends_with("_spt");
        let has_work =
            matches!(function.class(), Some(CallClass::Launch | CallClass::Copy | CallClass::Fill));
        Some(Self {
            takes_stream: is_per_thread || function.arguments(&[], &[]).iter().any(has_stream),
            is_per_thread,
            makes_work: has_work || BARRIERS.iter().any(|part| name.contains(part)),
        })
    }
}

/// Finds the streams of one process's HIP calls. It holds a `T` for each call that has to wait.
pub struct CallStreams<T> {
    ids: StreamIds,
    /// Whether every stream that a call names has been defined before that call comes.
    knows_all_streams: bool,
    /// By thread, the correlation id and the stream of the work that was launched last. It may end
    /// before its call does.
    latest_work: FxHashMap<u32, (u64, u64)>,
    /// By the correlation id of each call that waits, its stream once that is known.
    awaited: FxHashMap<u64, Option<u64>>,
    held: VecDeque<(CallStream, T)>,
}

impl<T> CallStreams<T> {
    /// For this process.
    pub fn new(process: Process) -> Self {
        let has_kernels = process.info().stores(Domain::KernelDispatch) == Some(true);
        Self {
            ids: StreamIds::default(),
            knows_all_streams: has_kernels && !process.host().is_live(),
            latest_work: FxHashMap::default(),
            awaited: FxHashMap::default(),
            held: VecDeque::new(),
        }
    }

    /// Learns from any record. Returns whether a call may now be [released](Self::release).
    #[inline]
    pub fn observe(&mut self, record: Record<'_>, event: &Event) -> bool {
        let stream_id = match event {
            Event::Kernel(dispatch) => dispatch.stream_id,
            Event::Copy(copy) => copy.stream_id,
            Event::Barrier(barrier) => barrier.stream_id,
            Event::GraphLaunch(launch) => launch.stream_id,
            Event::Definition => {
                self.ids.define(record);
                return false;
            }
            _ => return self.held.len() > MAX_HELD,
        };
        let id = record.correlation_id();
        if let Some(stream) = self.awaited.get_mut(&id) {
            stream.get_or_insert(stream_id);
            return true;
        }
        // A thread's ids only rise.
        let latest = self.latest_work.entry(record.thread()).or_default();
        if id > latest.0 {
            *latest = (id, stream_id);
        }
        false
    }

    /// What is known by now of the stream of a call to a function that has this use of streams.
    #[inline]
    pub fn of_call(&self, call: Record<'_>, usage: StreamUse) -> CallStream {
        if !usage.takes_stream || self.knows_all_streams && self.ids.by_address.is_empty() {
            return CallStream::Settled(Some(0));
        }
        let id = call.correlation_id();
        let of_work = self.latest_work.get(&call.thread()).filter(|(latest, _)| *latest == id);
        match of_work.map(|(_, stream)| *stream).or_else(|| self.of_arguments(call, usage)) {
            None if usage.makes_work && call.error().is_none() => CallStream::Awaited(id),
            settled => CallStream::Settled(settled),
        }
    }

    fn of_arguments(&self, call: Record<'_>, usage: StreamUse) -> Option<u64> {
        match call.arguments()?.find(|argument| argument.c_type == "hipStream_t")?.value {
            Value::Address(address) if usage.is_per_thread && address < PER_THREAD => {
                self.ids.at(PER_THREAD, call)
            }
            Value::Address(address) => self.ids.at(address, call),
            _ => None,
        }
    }

    /// Whether any call is held.
    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// Holds a call behind those that are held already.
    pub fn hold(&mut self, stream: CallStream, call: T) {
        if let CallStream::Awaited(id) = stream {
            self.awaited.insert(id, None);
        }
        self.held.push_back((stream, call));
    }

    /// Gives up the oldest call with its stream, if that is settled or there is no room to wait for it.
    pub fn release(&mut self) -> Option<(T, Option<u64>)> {
        let is_ready = match self.held.front()?.0 {
            CallStream::Awaited(id) => self.awaited.get(&id) != Some(&None),
            CallStream::Settled(_) => true,
        };
        if is_ready || self.held.len() > MAX_HELD { self.release_oldest() } else { None }
    }

    /// Gives up the oldest call, with its stream if that is known.
    pub fn release_oldest(&mut self) -> Option<(T, Option<u64>)> {
        Some(match self.held.pop_front()? {
            (CallStream::Awaited(id), call) => (call, self.awaited.remove(&id).flatten()),
            (CallStream::Settled(stream), call) => (call, stream),
        })
    }
}
