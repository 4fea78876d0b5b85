//! What the page says of one event, beside its name and its times.
//!
//! An event keeps its record until its process is over, because most events are merged into their
//! neighbours before then, and a site costs a look into debug information. What many events have in
//! common is then stored once, as [`Facts`].

use rocscope_export_kit::Event;
use rocscope_plugin::prelude::*;
use rocscope_plugin::{
    AwaitedKind, Barrier, Collective, Frame, GraphNode, OwnedRecord, Scratch, Timing,
};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::occupancy::Resources;
use crate::report::{Limit, Occupancy};
use crate::text::units::shortened;

const MAX_SITE_CHARACTERS: usize = 200;

pub(in crate::pass) enum Detail {
    Record(OwnedRecord),
    Gap(GapDetail),
    Known(Known),
}

/// The largest part of a gap.
pub(in crate::pass) struct GapDetail {
    /// The thread that ended the gap.
    pub(in crate::pass) thread: u32,
    /// How long after the gap's start the middle of that part is.
    pub(in crate::pass) middle_ns: u64,
    /// The call that the time went to.
    pub(in crate::pass) call: Option<Operation>,
    /// That call's stack, or those before and after the program's own code.
    pub(in crate::pass) stacks: [Option<StackId>; 2],
}

/// An event's own numbers.
#[derive(Clone, Copy, Default)]
pub(in crate::pass) struct Known {
    /// Its correlation id, or for a collective that of its first kernel.
    pub(in crate::pass) id: u64,
    /// An index into the [`FactTable`], from 1.
    pub(in crate::pass) facts: u32,
    /// For GPU work, the time from its launch to its start. For a gap, `middle_ns`.
    pub(in crate::pass) lead_ns: u64,
    /// A collective's number, or the correlation id of what a barrier waited for.
    pub(in crate::pass) other: u64,
}

macro_rules! facts {
    ($( $(#[$doc:meta])* $field:ident: $type:ty, )*) => {
        #[derive(Clone, Default, PartialEq, Eq, Hash, Serialize)]
        pub(in crate::pass) struct Facts {$(
            $(#[$doc])*
            #[serde(skip_serializing_if = "Option::is_none")]
            $field: Option<$type>,
        )*}
    };
}

facts! {
    /// That which launched the work or ended the gap.
    thread: u32,
    queue: u32,
    grid: [u32; 3],
    workgroup: [u32; 3],
    lds_bytes: u32,
    scratch_bytes: u32,
    /// The wavefronts that a SIMD can hold, the hardware's most, and what limits them.
    occupancy: (u32, u32, Option<&'static str>),
    /// Its graph, and its node there or 0.
    graph: [u32; 2],
    timing: &'static str,
    bytes: u64,
    error: String,
    site: String,
    /// The site at the other end of a gap.
    later_site: String,
    call: String,
    /// The kind of what a barrier waited for.
    awaited: String,
    communicator: String,
    /// A collective's rank, and how many there are.
    ranks: [u32; 2],
    peer: u32,
    /// How far the id of a collective's last kernel is above that of its first.
    further_ids: u64,
    /// In a graph, which of the launch's RCCL kernels is its first; and how many it has.
    kernels: [u32; 2],
    value: String,
}

impl Facts {
    fn of_work(thread: u32, graph: GraphNode, timing: Timing) -> Self {
        let remarks = [
            (Timing::UNKNOWN, "not known"),
            (Timing::REPAIRED, "repaired"),
            (Timing::SHARED, "those of a whole batch"),
        ];
        Self {
            thread: Some(thread),
            graph: (graph.graph_id != 0).then_some([graph.graph_id, graph.node]),
            timing: remarks.iter().find(|(flag, _)| timing.contains(*flag)).map(|(_, it)| *it),
            ..Self::default()
        }
    }

    fn of_kernel(thread: u32, dispatch: &Dispatch, resources: Option<&Resources>) -> Self {
        let [grid, workgroup] = [dispatch.grid_work_items, dispatch.workgroup_work_items]
            .map(|size| [size.x, size.y, size.z]);
        let lds_bytes = dispatch.group_segment_bytes;
        let occupancy = resources.and_then(|resources| resources.occupancy(workgroup, lds_bytes));
        Self {
            queue: Some(dispatch.queue_id),
            grid: Some(grid),
            workgroup: Some(workgroup),
            lds_bytes: Some(lds_bytes),
            scratch_bytes: Some(dispatch.private_segment_bytes),
            occupancy: occupancy.as_ref().map(in_brief),
            ..Self::of_work(thread, dispatch.graph, dispatch.timing)
        }
    }

    fn of_barrier(thread: u32, barrier: &Barrier) -> Self {
        let kind = barrier.awaited.kind;
        Self {
            queue: Some(barrier.queue_id),
            awaited: (kind != AwaitedKind::default()).then(|| kind.to_string()),
            ..Self::of_work(thread, barrier.graph, barrier.timing)
        }
    }

    fn of_collective(collective: &Collective) -> Self {
        Self {
            bytes: Some(collective.bytes),
            communicator: Some(format!("{:016x}", collective.communicator)),
            ranks: Some([collective.rank, collective.ranks]),
            peer: collective.peer(),
            kernels: Some([collective.first_kernel, collective.kernels]),
            further_ids: Some(collective.last_launch_id.saturating_sub(collective.launch_id)),
            ..Self::default()
        }
    }
}

fn in_brief(occupancy: &Occupancy) -> (u32, u32, Option<&'static str>) {
    let limit = occupancy.limited_by.map(|limit| match limit {
        Limit::Vgprs => "VGPRs",
        Limit::Sgprs => "SGPRs",
        Limit::Lds => "LDS",
        Limit::WorkgroupSize => "the workgroup's size",
    });
    (occupancy.waves_per_simd, occupancy.max_waves_per_simd, limit)
}

/// A frame in few words: its function, and its file by the last name.
pub(super) fn frame_name(frame: &Frame) -> String {
    let location = frame.location();
    let place = location.rsplit('/').next().unwrap_or_default();
    match (&frame.function, &frame.file) {
        (Some(function), Some(_)) => {
            format!("{} ({place})", shortened(function, MAX_SITE_CHARACTERS))
        }
        (Some(function), None) => shortened(function, MAX_SITE_CHARACTERS),
        (None, _) => place.to_owned(),
    }
}

/// Each distinct set of facts, with its number.
pub(in crate::pass) type FactTable = FxHashMap<Facts, u32>;

/// Turns one process's details into known ones.
pub(super) struct Describer<'a> {
    pub(super) process: Process,
    /// By a kernel's id.
    pub(super) resources: &'a FxHashMap<u64, Resources>,
    pub(super) sites: FxHashMap<StackId, Option<String>>,
    pub(super) table: &'a mut FactTable,
}

impl Describer<'_> {
    pub(super) fn describe(&mut self, detail: &mut Detail) {
        let (facts, known) = match detail {
            Detail::Known(_) => return,
            Detail::Record(record) => self.of_record(record.as_record()),
            Detail::Gap(gap) => self.of_gap(gap),
        };
        let next = self.table.len() as u32 + 1;
        *detail = Detail::Known(Known { facts: *self.table.entry(facts).or_insert(next), ..known });
    }

    fn of_gap(&mut self, gap: &GapDetail) -> (Facts, Known) {
        let [site, later_site] = gap.stacks.map(|stack| self.site(stack));
        let call = gap.call.map(|call| call.to_string());
        let facts = Facts { thread: Some(gap.thread), call, site, later_site, ..Facts::default() };
        (facts, Known { lead_ns: gap.middle_ns, ..Known::default() })
    }

    fn of_record(&mut self, record: Record<'_>) -> (Facts, Known) {
        let thread = record.thread();
        let mut known = Known { id: record.correlation_id(), ..Known::default() };
        let mut launched = record.start_ns();
        let facts = match Event::of(record) {
            Some(Event::Kernel(dispatch)) => {
                launched = dispatch.enqueue_ns;
                Facts::of_kernel(thread, &dispatch, self.resources.get(&dispatch.kernel_id))
            }
            Some(Event::Copy(copy)) => {
                launched = copy.enqueue_ns;
                Facts { bytes: Some(copy.bytes), ..Facts::of_work(thread, copy.graph, copy.timing) }
            }
            Some(Event::Barrier(barrier)) => {
                launched = barrier.enqueue_ns;
                known.other = barrier.awaited.correlation_id;
                Facts::of_barrier(thread, &barrier)
            }
            Some(Event::GraphLaunch(launch)) => {
                launched = launch.enqueue_ns;
                Facts::of_work(thread, launch.graph, launch.timing)
            }
            Some(Event::Collective(collective)) => {
                known.id = collective.launch_id;
                known.other = collective.sequence;
                Facts::of_collective(&collective)
            }
            Some(
                Event::Allocation(Allocation { bytes, .. }) | Event::Scratch(Scratch { bytes, .. }),
            ) => Facts { bytes: Some(bytes), ..Facts::default() },
            Some(Event::Plugin(event)) => {
                Facts { value: event.value().map(|value| value.to_string()), ..Facts::default() }
            }
            Some(Event::Call) => {
                Facts { error: record.error().map(|error| error.to_string()), ..Facts::default() }
            }
            Some(Event::Marker(_) | Event::KernelArguments(_))
            | Some(Event::Fault | Event::Recording | Event::Definition)
            | None => Facts::default(),
        };
        // Unfinished work has the time of its launch as its start.
        if record.end_ns() != 0 {
            known.lead_ns = record.start_ns().saturating_sub(launched);
        }
        (Facts { site: self.site(record.stack()), ..facts }, known)
    }

    fn site(&mut self, stack: Option<StackId>) -> Option<String> {
        let stack = stack?;
        let look_up = || self.process.site(stack).as_ref().map(frame_name);
        self.sites.entry(stack).or_insert_with(look_up).clone()
    }
}
