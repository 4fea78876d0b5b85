//! The GPUs' tracks: for each stream or queue its kernels, its copies, its waits, and the ranges around them.

use rocscope_export_kit::{GpuWork, KernelNames, Options, agent_of_copy, fields, names, renamed};
use rocscope_plugin::prelude::*;
use rocscope_plugin::{Barrier, GraphSpan};
use rustc_hash::FxHashMap;

use crate::graph::HeldNodes;
use crate::group::{Group, with_given};
use crate::launches::Launches;
use crate::layout::Lanes;
use crate::packets::{Category, Interned, Key, Packets};
use crate::projection::Projection;
use crate::span::Span;
use crate::wire::Wire;

/// HIP loads kernels of its own with the first queue that it makes.
const HIP_KERNEL_PREFIX: &[u8] = b"__amd_rocclr_";

/// Where on an agent some work ran.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Stream(u64),
    Queue(u32),
    /// A copy has no queue.
    Engine,
}

/// The tracks of one place.
struct Tracks {
    name: String,
    kernels: Lanes,
    /// Apart from the kernels, as a copy by a kernel is there as both.
    copies: Lanes,
    waits: Lanes,
    held_nodes: HeldNodes,
    /// By thread, as only one thread's ranges nest.
    range_rows: FxHashMap<u32, usize>,
}

struct KnownKernel {
    category: Category,
    name_iid: u64,
    /// The annotations that are the same in each of its dispatches.
    says: Wire,
}

#[derive(Default)]
pub(crate) struct GpuTracks {
    pub(crate) launches: Launches,
    pub(crate) projection: Projection,
    kernel_names: KernelNames,
    /// Without HIP there are no streams, so that is only known at the first GPU work.
    is_by_queue: Option<bool>,
    places: FxHashMap<(u32, Place), Tracks>,
    kernels: FxHashMap<(u64, u32), KnownKernel>,
    /// What the slice in hand says.
    says: Wire,
}

impl GpuTracks {
    pub(crate) fn new(options: &Options) -> Self {
        let is_by_queue = options.group_by_queue.then_some(true);
        Self { kernel_names: options.kernel_names, is_by_queue, ..Self::default() }
    }

    pub(crate) fn write_kernel(
        &mut self,
        packets: &mut Packets,
        group: &mut Group,
        record: Record<'_>,
        dispatch: &Dispatch,
    ) {
        let kernel = self
            .kernels
            .entry((dispatch.kernel_id, dispatch.agent_id))
            .or_insert_with(|| KnownKernel::new(packets, group, self.kernel_names, dispatch));
        let says = &mut self.says;
        match renamed(record) {
            Some(name) => says.named(kernel.category, &name),
            None => says.named_by(kernel.category, kernel.name_iid),
        }
        says.append(&kernel.says);
        says.note(Key::Dispatch, dispatch.id);
        says.note(Key::Queue, dispatch.queue_id);
        says.note(Key::ScratchSize, dispatch.private_segment_bytes);
        says.note(Key::LdsSize, dispatch.group_segment_bytes);
        says.note(Key::Workgroup, dispatch.workgroup_work_items.volume());
        says.note(Key::Grid, dispatch.grid_work_items.volume());
        let place = (dispatch.agent_id, Place::Queue(dispatch.queue_id));
        self.write_work(packets, group, record, place, &GpuWork::from(dispatch));
    }

    pub(crate) fn write_copy(
        &mut self,
        packets: &mut Packets,
        group: &mut Group,
        record: Record<'_>,
        copy: &MemoryCopy,
    ) {
        let says = &mut self.says;
        says.named(Category::of(record.operation()), names::direction(copy.direction));
        says.note(Key::CopyBytes, copy.bytes);
        says.note_text(Key::SourceAgent, group.agent_note(copy.source_agent_id));
        says.note_text(Key::DestinationAgent, group.agent_note(copy.destination_agent_id));
        says.note_id(Key::Dispatch, copy.dispatch_id);
        let place = (agent_of_copy(copy), Place::Engine);
        self.write_work(packets, group, record, place, &GpuWork::from(copy));
    }

    pub(crate) fn write_barrier(
        &mut self,
        packets: &mut Packets,
        group: &mut Group,
        record: Record<'_>,
        barrier: &Barrier,
    ) {
        self.says.describe(record, record.operation().name(), fields::barrier(barrier));
        let (agent, span) = (barrier.agent_id, Span::of(record));
        let place = self.place_of(group, Place::Queue(barrier.queue_id), barrier.stream_id);
        let tracks =
            self.places.entry((agent, place)).or_insert_with(|| Tracks::new(group, agent, place));
        let track = tracks.waits.place(packets, span);
        self.launches.add_work(packets, record.correlation_id(), (track, span), &self.says);
        self.says.0.clear();
    }

    pub(crate) fn write_graph_launch(
        &mut self,
        packets: &mut Packets,
        group: &mut Group,
        record: Record<'_>,
        launch: &GraphSpan,
    ) {
        let name = format!("graph {}", launch.graph.graph_id);
        self.says.describe(record, &name, fields::graph_launch(launch));
        let agent = launch.agent_id;
        let place = self.place_of(group, Place::Queue(launch.queue_id), launch.stream_id);
        let tracks =
            self.places.entry((agent, place)).or_insert_with(|| Tracks::new(group, agent, place));
        let lanes = (&mut tracks.kernels, &mut self.launches);
        let span = Span::of(record);
        tracks.held_nodes.add_launch(packets, lanes, record.correlation_id(), span, &self.says);
        self.says.0.clear();
    }

    /// Writes the nodes whose graph's launch has not come.
    pub(crate) fn release_nodes(&mut self, packets: &mut Packets) {
        for tracks in self.places.values_mut() {
            tracks.held_nodes.release(packets, (&mut tracks.kernels, &mut self.launches));
        }
    }

    #[inline]
    fn place_of(&mut self, group: &Group, queue: Place, stream_id: u64) -> Place {
        let is_by_queue = *self.is_by_queue.get_or_insert_with(|| !uses_hip(group.process));
        if is_by_queue { queue } else { Place::Stream(stream_id) }
    }

    /// Adds what kernels and copies both say, and writes the slice.
    #[inline]
    fn write_work(
        &mut self,
        packets: &mut Packets,
        group: &mut Group,
        record: Record<'_>,
        (agent, queue): (u32, Place),
        work: &GpuWork,
    ) {
        let place = self.place_of(group, queue, work.stream_id);
        let (says, span) = (&mut self.says, Span::of(record));
        says.note(Key::Correlation, record.correlation_id());
        says.note(Key::Thread, record.thread());
        says.note_kind(group.kinds.numbers(record));
        says.note(Key::Stream, work.stream_id);
        says.note_id(Key::Range, work.range_id);
        says.note_id(Key::Graph, work.graph.graph_id);
        says.note_id(Key::GraphNode, work.graph.node);
        says.note_id(Key::GraphLaunch, work.graph.launch);
        group.stacks.notes(packets, record).add_to(says);
        if let Some(word) = work.timing_word() {
            says.note_text(Key::Timing, word);
            says.note_id(Key::RawStart, work.raw_start_ns);
            says.note_id(Key::RawEnd, work.raw_end_ns);
        }

        let tracks =
            self.places.entry((agent, place)).or_insert_with(|| Tracks::new(group, agent, place));
        let correlation = record.correlation_id();
        if queue == Place::Engine {
            let track = tracks.copies.place(packets, span);
            self.launches.add_work(packets, correlation, (track, span), says);
        } else {
            let lanes = (&mut tracks.kernels, &mut self.launches);
            tracks.held_nodes.add_kernel(packets, lanes, (correlation, work.graph), span, says);
        }
        says.0.clear();

        if work.range_id != 0 && span.start != span.end && span.end != Span::NEVER {
            let row = *tracks.range_rows.entry(record.thread()).or_insert_with(|| {
                self.projection.add_row(packets, group.track, format!("{} ranges", tracks.name))
            });
            self.projection.add_work(packets, work.range_id, row, span);
        }
    }
}

fn uses_hip(process: Process) -> bool {
    let is_hips = |kernel: &Kernel| kernel.record().text_bytes().starts_with(HIP_KERNEL_PREFIX);
    !process.streams().is_empty() || process.kernels().iter().any(is_hips)
}

impl Tracks {
    #[cold]
    fn new(group: &mut Group, agent: u32, place: Place) -> Self {
        let agent = group.agent_name(agent.into());
        let name = match place {
            Place::Stream(id) => {
                with_given(&format!("{agent} stream {id}"), group.names.streams.get(&id))
            }
            Place::Queue(id) => format!("{agent} queue {id}"),
            Place::Engine => agent,
        };
        Self {
            kernels: Lanes::new(group.track, &name),
            copies: Lanes::new(group.track, format!("{name} copies")),
            waits: Lanes::new(group.track, format!("{name} waits")),
            held_nodes: HeldNodes::default(),
            range_rows: FxHashMap::default(),
            name,
        }
    }
}

impl KnownKernel {
    #[cold]
    fn new(packets: &mut Packets, group: &mut Group, form: KernelNames, first: &Dispatch) -> Self {
        let kernel = group.process.kernel(first.kernel_id);
        let mut says = Wire::default();
        says.note_text(Key::Agent, group.agent_note(first.agent_id));
        says.note_text(Key::AgentType, "GPU");
        says.note(Key::Kernel, first.kernel_id);
        if let Some(kernel) = &kernel {
            let symbol = packets.intern(Interned::AnnotationText, &kernel.symbol());
            says.note_interned(Key::Symbol, symbol);
            says.note(Key::Vgprs, kernel.vgprs);
            says.note(Key::AccumVgprs, kernel.accum_vgprs);
            says.note(Key::Sgprs, kernel.sgprs);
        }
        let name = form.of_id(group.process, first.kernel_id);
        let category = Category::of(KernelDispatchOp::Complete.into());
        Self { category, name_iid: packets.intern(Interned::EventName, &name), says }
    }
}
