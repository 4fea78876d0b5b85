//! What kernels and copies have in common, which every format writes of both.

use rocscope_plugin::{Direction, Dispatch, GraphNode, MemoryCopy, Record, Timing};
use serde::ser::{Serialize, SerializeMap, Serializer};

/// Where a kernel or a copy came from, and what became of its times. See [`Dispatch`].
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct GpuWork {
    pub enqueue_ns: u64,
    pub stream_id: u64,
    pub range_id: u64,
    pub graph: GraphNode,
    pub timing: Timing,
    pub raw_start_ns: u64,
    pub raw_end_ns: u64,
}

macro_rules! from_payloads {
    ($($payload:ident),*) => {$(
        impl From<&$payload> for GpuWork {
            #[inline]
            fn from(payload: &$payload) -> Self {
                let $payload {
                    enqueue_ns, stream_id, range_id, graph, timing, raw_start_ns, raw_end_ns, ..
                } = *payload;
                Self { enqueue_ns, stream_id, range_id, graph, timing, raw_start_ns, raw_end_ns }
            }
        }
    )*};
}

from_payloads!(Dispatch, MemoryCopy);

impl GpuWork {
    /// That of a record, if it is a kernel's or a copy's.
    pub fn of(record: Record<'_>) -> Option<Self> {
        let of_copy = || record.payload::<MemoryCopy>().as_ref().map(Self::from);
        record.payload::<Dispatch>().as_ref().map(Self::from).or_else(of_copy)
    }

    /// rocprofv3's `graph_exec_id` and `graph_node_id`. It counts nodes from 0, and has 0 for both
    /// outside a graph.
    #[inline]
    pub fn graph_exec_and_node_id(&self) -> [u64; 2] {
        [self.graph.graph_id, self.graph.node.saturating_sub(1)].map(u64::from)
    }

    /// What is amiss with its times, in a word. A batch that was repaired too is `shared`, since
    /// sums depend on that, and its raw times show the repair.
    #[inline]
    pub fn timing_word(&self) -> Option<&'static str> {
        timing_word(self.timing)
    }
}

/// The agent on whose row a copy is shown: the GPU that an upload goes to, or else the source.
#[inline]
pub fn agent_of_copy(copy: &MemoryCopy) -> u32 {
    if copy.direction == Direction::HOST_TO_DEVICE {
        copy.destination_agent_id
    } else {
        copy.source_agent_id
    }
}

#[inline]
pub(crate) fn timing_word(timing: Timing) -> Option<&'static str> {
    match timing {
        _ if timing.contains(Timing::UNKNOWN) => Some("unknown"),
        _ if timing.contains(Timing::SHARED) => Some("shared"),
        _ if timing.contains(Timing::REPAIRED) => Some("repaired"),
        _ => None,
    }
}

/// An object of what rocprofv3 has no field for. Members that do not apply are left out.
impl Serialize for GpuWork {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let numbers = [
            ("enqueue_ns", self.enqueue_ns),
            ("range_id", self.range_id),
            ("graph_id", self.graph.graph_id.into()),
            ("graph_node", self.graph.node.into()),
            ("graph_launch", self.graph.launch),
            ("raw_start_ns", self.raw_start_ns),
            ("raw_end_ns", self.raw_end_ns),
        ];
        let mut object = serializer.serialize_map(None)?;
        for (key, number) in numbers.iter().filter(|(_, number)| *number != 0) {
            object.serialize_entry(key, number)?;
        }
        if let Some(word) = self.timing_word() {
            object.serialize_entry("timing", word)?;
        }
        object.end()
    }
}
