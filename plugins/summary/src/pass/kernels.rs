//! The sums of kernels and of graphs.
//!
//! Two kernels are one if they have the same symbol and come from the same code, on whichever GPU or
//! rank. Compilers such as Triton and XLA give one symbol to many kernels, each in a code object of
//! its own.

use rocscope_plugin::prelude::*;
use rocscope_plugin::{GraphNode, demangle};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::durations::Durations;
use super::names::Name;
use super::sum::Sum;
use crate::occupancy::Resources;
use crate::report::RUNTIME_KERNELS;

const COPY_PREFIX: &str = "__amd_rocclr_copy";
/// Launches of further shapes are only counted.
const MAX_SHAPES: usize = 16;
/// Further graphs share the id 0.
const MAX_GRAPHS: usize = 10_000;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum KernelKind {
    #[default]
    Program,
    /// One of RCCL's, which spends its time waiting for other ranks.
    Collective,
    /// One that HIP launches for itself, to fill memory for instance.
    Runtime,
    /// One with which HIP copies.
    Copy,
}

impl KernelKind {
    pub(crate) fn of(symbol: &str) -> Self {
        let is_of_rccl = |prefix: &&str| {
            symbol.contains(*prefix) && demangle::short_name(symbol).starts_with(*prefix)
        };
        if symbol.starts_with(COPY_PREFIX) {
            Self::Copy
        } else if symbol.starts_with(RUNTIME_KERNELS) {
            Self::Runtime
        } else if ["nccl", "rccl", "msccl"].iter().any(is_of_rccl) {
            Self::Collective
        } else {
            Self::Program
        }
    }

    /// Whether the program or one of its libraries launched it, and not the runtime.
    pub(super) fn is_of_program(self) -> bool {
        matches!(self, Self::Program | Self::Collective)
    }
}

/// What tells one row of kernels from another.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Identity {
    Code {
        symbol: String,
        /// That of its code object, or 0.
        checksum: u64,
        resources: Resources,
    },
    /// The name of its range, under `--kernel-rename`.
    Renamed(Name),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Shape {
    /// In work-items, as is the workgroup.
    pub(super) grid: [u32; 3],
    pub(super) workgroup: [u32; 3],
    pub(super) lds_bytes: u32,
}

impl Shape {
    fn of(dispatch: &Dispatch) -> Self {
        let (grid, workgroup) = (dispatch.grid_work_items, dispatch.workgroup_work_items);
        Self {
            grid: [grid.x, grid.y, grid.z],
            workgroup: [workgroup.x, workgroup.y, workgroup.z],
            lds_bytes: dispatch.group_segment_bytes,
        }
    }

    pub(super) fn workgroups(&self) -> u64 {
        let along = |axis: usize| u64::from(self.grid[axis].div_ceil(self.workgroup[axis].max(1)));
        (0..3).map(along).fold(1, u64::saturating_mul)
    }

    /// Whether it leaves some of so many compute units without a workgroup.
    pub(super) fn is_too_small(&self, compute_units: u32) -> bool {
        (1..u64::from(compute_units)).contains(&self.workgroups())
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct ShapeSum {
    pub(super) shape: Shape,
    pub(super) count: u64,
    pub(super) total_ns: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct KernelSum {
    pub(super) kind: KernelKind,
    /// Those of a renamed row are the most of any kernel in it.
    pub(super) resources: Resources,
    pub(super) compute_units: u32,
    pub(super) sum: Sum,
    pub(super) delays: Durations,
    /// The most of any launch, as is the next.
    pub(super) lds_bytes: u32,
    pub(super) scratch_bytes: u32,
    pub(super) shapes: Vec<ShapeSum>,
    /// The launches that have none of `shapes`, and too small a grid.
    pub(super) other_small_grids: u64,
    pub(super) in_graphs: u64,
}

impl KernelSum {
    /// Adds a launch, with its start and duration if those are known.
    #[inline]
    pub(super) fn add(&mut self, dispatch: &Dispatch, times: Option<(u64, u64)>) {
        self.lds_bytes = self.lds_bytes.max(dispatch.group_segment_bytes);
        self.scratch_bytes = self.scratch_bytes.max(dispatch.private_segment_bytes);
        self.in_graphs += u64::from(dispatch.graph.graph_id != 0);
        if let Some((start, ns)) = times {
            self.sum.durations.add(ns);
            self.delays.add(start.saturating_sub(dispatch.enqueue_ns));
        } else {
            self.sum.untimed += 1;
        }
        let total_ns = times.map_or(0, |(_, ns)| ns);
        self.add_shape(ShapeSum { shape: Shape::of(dispatch), count: 1, total_ns });
    }

    #[inline]
    fn add_shape(&mut self, more: ShapeSum) {
        if let Some(known) = self.shapes.iter_mut().find(|known| known.shape == more.shape) {
            known.count += more.count;
            known.total_ns = known.total_ns.saturating_add(more.total_ns);
        } else if self.shapes.len() < MAX_SHAPES {
            self.shapes.push(more);
        } else if more.shape.is_too_small(self.compute_units) {
            self.other_small_grids += more.count;
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.take_hardware_of(other);
        self.sum.merge(&other.sum);
        self.delays.merge(&other.delays);
        self.lds_bytes = self.lds_bytes.max(other.lds_bytes);
        self.scratch_bytes = self.scratch_bytes.max(other.scratch_bytes);
        self.other_small_grids += other.other_small_grids;
        self.in_graphs += other.in_graphs;
        other.shapes.iter().for_each(|shape| self.add_shape(*shape));
    }

    fn take_hardware_of(&mut self, other: &Self) {
        self.resources.widen(&other.resources);
        self.compute_units = self.compute_units.max(other.compute_units);
    }
}

/// The rows of kernels, in the order of their first launches.
#[derive(Default)]
pub(super) struct Kernels {
    pub(super) rows: Vec<(Identity, KernelSum)>,
    places: FxHashMap<Identity, u32>,
}

impl Kernels {
    #[inline]
    pub(super) fn sum(&mut self, place: u32) -> &mut KernelSum {
        &mut self.rows[place as usize].1
    }

    pub(super) fn kind(&self, place: u32) -> KernelKind {
        self.rows[place as usize].1.kind
    }

    pub(super) fn place(&mut self, identity: &Identity, kind: KernelKind) -> u32 {
        if let Some(place) = self.places.get(identity) {
            return *place;
        }
        let place = self.rows.len() as u32;
        self.places.insert(identity.clone(), place);
        self.rows.push((identity.clone(), KernelSum { kind, ..KernelSum::default() }));
        place
    }

    /// The place for a dispatch's kernel, which may be one that no code object has.
    #[cold]
    pub(super) fn define(&mut self, process: Process, dispatch: &Dispatch) -> u32 {
        let kernel = process.kernel(dispatch.kernel_id);
        let symbol = kernel.map(|kernel| kernel.symbol().into_owned()).unwrap_or_default();
        let info = kernel.map(|kernel| *kernel).unwrap_or_default();
        let kind = KernelKind::of(&symbol);
        // HIP compiles its own kernels anew in each process, and not always to the same bytes.
        let code_object = process.code_object(info.code_object_id).filter(|_| kind.is_of_program());
        let checksum = code_object.map_or(0, |code_object| code_object.checksum);
        let agent = process.agent(dispatch.agent_id);
        let architecture = agent.map(|agent| agent.name()).unwrap_or_default();
        let resources = Resources::of(&info, &architecture);

        let place = self.place(&Identity::Code { symbol, checksum, resources }, kind);
        let sum = self.sum(place);
        sum.resources = resources;
        sum.compute_units = sum.compute_units.max(agent.map_or(0, |agent| agent.compute_units));
        place
    }

    /// The place for the kernels that are named after a range, such as the one at `original`.
    pub(super) fn rename(&mut self, original: u32, name: Name) -> u32 {
        let &KernelSum { kind, resources, compute_units, .. } = &self.rows[original as usize].1;
        let place = self.place(&Identity::Renamed(name), kind);
        let hardware = KernelSum { resources, compute_units, ..KernelSum::default() };
        self.sum(place).take_hardware_of(&hardware);
        place
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct GraphSum {
    /// For each launch, the time from the start of its first work to the end of its last.
    pub(super) spans: Durations,
    pub(super) nodes: u32,
    pub(super) kernels: u64,
    pub(super) copies: u64,
    pub(super) gpu_ns: u64,
}

impl GraphSum {
    pub(super) fn merge(&mut self, other: &Self) {
        self.spans.merge(&other.spans);
        self.nodes = self.nodes.max(other.nodes);
        self.kernels += other.kernels;
        self.copies += other.copies;
        self.gpu_ns = self.gpu_ns.saturating_add(other.gpu_ns);
    }
}

/// The latest launch of a graph, whose span may still grow.
#[derive(Default)]
struct OpenLaunch {
    /// The graph's id and the launch's number.
    key: (u32, u64),
    start: u64,
    end: u64,
}

/// One process's graphs.
#[derive(Default)]
pub(super) struct Graphs(FxHashMap<u32, (GraphSum, Option<OpenLaunch>)>);

impl Graphs {
    /// Adds a kernel or a copy of a graph.
    pub(super) fn add(&mut self, node: GraphNode, is_copy: bool, start: u64, ns: u64) {
        let has_row = self.0.len() < MAX_GRAPHS || self.0.contains_key(&node.graph_id);
        let (sum, open) = self.0.entry(if has_row { node.graph_id } else { 0 }).or_default();
        sum.nodes = sum.nodes.max(node.node);
        sum.kernels += u64::from(!is_copy);
        sum.copies += u64::from(is_copy);
        sum.gpu_ns = sum.gpu_ns.saturating_add(ns);

        let (key, end) = ((node.graph_id, node.launch), start + ns);
        match open {
            Some(open) if open.key == key => {
                open.start = open.start.min(start);
                open.end = open.end.max(end);
            }
            // A straggler of a launch that has been counted.
            Some(open) if open.key.0 == key.0 && open.key.1 > key.1 => {}
            _ => {
                if let Some(last) = open.replace(OpenLaunch { key, start, end }) {
                    sum.spans.add(last.end - last.start);
                }
            }
        }
    }

    /// By their ids.
    pub(super) fn finish(self) -> Vec<(u32, GraphSum)> {
        let mut graphs = Vec::from_iter(self.0.into_iter().map(|(id, (mut sum, open))| {
            if let Some(last) = open {
                sum.spans.add(last.end - last.start);
            }
            (id, sum)
        }));
        graphs.sort_by_key(|(id, _)| *id);
        graphs
    }
}
