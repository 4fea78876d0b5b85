//! The tables of kernels, graphs, calls, copies, memory, ranges and counters.

use serde::{Deserialize, Serialize};

parts! {
    /// The durations of the events of one name.
    Times {
        count: u64,
        total_ns: u64,
        min_ns: u64,
        p25_ns: u64,
        median_ns: u64,
        p75_ns: u64,
        p99_ns: u64,
        max_ns: u64,
        deviation_ns: u64,
        /// For each bin that is not empty: its lowest duration, that of the next, and its count.
        histogram: Vec<[u64; 3]>,
    }

    /// A place in the user's own code. A list of them has the most frequent first.
    #[derive(Eq, PartialOrd, Ord)]
    Site {
        function: Option<String>,
        file: Option<String>,
        line: Option<u32>,
        /// `FILE:LINE`, or without debug information `BINARY+ADDRESS`.
        location: String,
        /// How many of the events that have stacks were made there.
        count: u64,
    }

    Row {
        name: String,
        /// `hip`, `hsa` or nothing.
        api: String,
        #[serde(flatten)]
        times: Times,
        failed: u64,
        /// What those returned, the most frequent first.
        errors: Vec<Failure>,
        /// Those of the count whose times are not known.
        untimed: u64,
        bytes: u64,
        /// Those bytes whose host memory is known to be pageable.
        pageable_bytes: u64,
        /// Those bytes of HIP's copies whose host memory may be pageable or pinned, for all that the trace tells.
        maybe_pageable_bytes: u64,
        bytes_per_second: Option<f64>,
        /// For a range, the time of the kernels and copies that were launched inside it.
        gpu_ns: u64,
        sites: Vec<Site>,
    }

    Failure {
        name: String,
        count: u64,
    }

    KernelRow {
        name: String,
        /// The name, with a number if other rows have it too.
        label: String,
        full_name: String,
        symbol: String,
        /// The checksum of its code object.
        code: Option<String>,
        #[serde(flatten)]
        times: Times,
        untimed: u64,
        launch_delay_median_ns: u64,
        launch_delay_p99_ns: u64,
        vgprs: u32,
        accum_vgprs: u32,
        sgprs: u32,
        lds_bytes: u32,
        scratch_bytes: u32,
        /// That of the first of `shapes`.
        occupancy: Option<Occupancy>,
        /// Those of its GPU.
        compute_units: u32,
        /// The launches that had fewer workgroups than that.
        small_grids: u64,
        /// The launches that were part of a graph.
        in_graphs: u64,
        /// The largest first. Beyond the first few to be launched, shapes are left out.
        shapes: Vec<LaunchShape>,
        sites: Vec<Site>,
    }

    LaunchShape {
        /// In work-items, as is the workgroup.
        grid: [u32; 3],
        workgroup: [u32; 3],
        workgroups: u64,
        lds_bytes: u32,
        count: u64,
        total_ns: u64,
        occupancy: Option<Occupancy>,
        grid_too_small: bool,
    }

    Occupancy {
        waves_per_simd: u32,
        max_waves_per_simd: u32,
        /// Nothing, if it has all that the hardware allows.
        limited_by: Option<Limit>,
    }

    /// The graphs that have one number in their processes.
    GraphRow {
        id: u32,
        /// Of its launches, each from the start of its first work to the end of its last.
        #[serde(flatten)]
        times: Times,
        nodes: u32,
        /// Of all launches together, as are the next two.
        kernels: u64,
        copies: u64,
        gpu_ns: u64,
    }

    /// One process's use of one agent's memory.
    Memory {
        process: usize,
        name: String,
        is_gpu: bool,
        peak_bytes: u64,
        peak_at_ns: u64,
        never_freed_bytes: u64,
        never_freed: Vec<NeverFreed>,
    }

    NeverFreed {
        call: Option<String>,
        range: Option<String>,
        /// Whether the runtime made them for itself, in a call that is no allocation.
        by_runtime: bool,
        count: u64,
        bytes: u64,
        /// When the last of them was allocated.
        last_at_ns: Option<u64>,
        sites: Vec<Site>,
    }

    /// The ranges of one name in one place of the tree. A node's children follow it, heaviest first.
    RangeNode {
        name: String,
        depth: usize,
        count: u64,
        /// Those of the count that had not ended, and are taken to end with the trace.
        open: u64,
        host_ns: u64,
        median_ns: u64,
        max_ns: u64,
        gpu_ns: u64,
        /// Kernels and copies.
        launches: u64,
    }

    CounterRow {
        name: String,
        count: u64,
        max: Option<f64>,
        last: Option<f64>,
    }
}

words! {
    /// What limits a kernel's occupancy.
    Limit { #[default] Vgprs, Sgprs, Lds, WorkgroupSize, }
}

impl NeverFreed {
    /// The sites are only gathered, and still have to be added up.
    pub(crate) fn add(&mut self, more: &Self) {
        self.count += more.count;
        self.bytes = self.bytes.saturating_add(more.bytes);
        self.last_at_ns = self.last_at_ns.max(more.last_at_ns);
        self.sites.extend(more.sites.iter().cloned());
    }
}

impl KernelRow {
    /// Its label. A report that an earlier release saved has only names.
    pub(crate) fn shown_name(&self) -> &str {
        if self.label.is_empty() { &self.name } else { &self.label }
    }
}

impl RangeNode {
    /// How much each matters: twice its share of the GPUs' time plus its share of the host's. One slow call
    /// of a range that is mostly quick, such as its first, does not make it matter.
    pub(crate) fn weights(nodes: &[Self]) -> Vec<u64> {
        let usual_ns =
            |node: &Self| node.host_ns.min(node.median_ns.saturating_mul(2 * node.count));
        let most_host_ns = nodes.iter().map(usual_ns).max().unwrap_or(0);
        let most_gpu_ns = nodes.iter().map(|node| node.gpu_ns).max().unwrap_or(0);
        let share =
            |ns: u64, most_ns: u64| ((u128::from(ns) << 48) / u128::from(most_ns.max(1))) as u64;
        let weight =
            |node| share(usual_ns(node), most_host_ns) + 2 * share(node.gpu_ns, most_gpu_ns);
        nodes.iter().map(weight).collect()
    }
}
