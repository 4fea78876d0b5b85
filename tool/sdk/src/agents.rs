//! The list of agents, which tools ask for before HSA has started.

use std::ffi::{CString, c_char};
use std::sync::OnceLock;

use rocscope_plugin::Host;
use rocscope_plugin::topology::{self, Properties};

use crate::layouts::{agent_handle, size};

const CPU: u32 = 1;
const GPU: u32 = 2;
/// The bits of `visibility`: HSA's, and then those of HIP and of the libraries on it.
const VISIBLE_TO_HSA: u32 = 0b0001;
const VISIBLE_TO_HIP: u32 = 0b1110;

/// The properties that make up three runs of 32-bit fields, in the order of those fields.
const SHAPE: [&str; 21] = [
    "cpu_cores_count",
    "simd_count",
    "mem_banks_count",
    "caches_count",
    "io_links_count",
    "cpu_core_id_base",
    "simd_id_base",
    "max_waves_per_simd",
    "lds_size_in_kb",
    "gds_size_in_kb",
    "num_gws",
    "wave_front_size",
    "num_xcc",
    "cu_count",
    "array_count",
    "num_shader_banks",
    "simd_arrays_per_engine",
    "cu_per_simd_array",
    "simd_per_cu",
    "max_slots_scratch_cu",
    "gfx_target_version",
];
const ENGINES: [&str; 15] = [
    "location_id",
    "domain",
    "drm_render_minor",
    "num_sdma_engines",
    "num_sdma_xgmi_engines",
    "num_sdma_queues_per_engine",
    "num_cp_queues",
    "max_engine_clk_ccompute",
    "max_engine_clk_fcompute",
    "sdma_fw_version",
    "fw_version",
    "capability",
    "cu_per_engine",
    "max_waves_per_cu",
    "family_id",
];
const LINK: [&str; 12] = [
    "type",
    "version_major",
    "version_minor",
    "node_from",
    "node_to",
    "weight",
    "min_latency",
    "max_latency",
    "min_bandwidth",
    "max_bandwidth",
    "recommended_transfer_size",
    "flags",
];

/// `rocprofiler_agent_v0_t`.
#[repr(C)]
pub(crate) struct Agent {
    size: u64,
    handle: u64,
    kind: u32,
    shape: [u32; SHAPE.len()],
    vendor_and_device: [u16; 2],
    engines: [u32; ENGINES.len()],
    max_workgroup: u32,
    max_grid: u32,
    local_memory_bytes: u64,
    hive_id: u64,
    gpu_id: u64,
    max_workgroup_sides: [u32; 3],
    max_grid_sides: [u32; 3],
    banks: *const Bank,
    caches: *const Cache,
    links: *const [u32; LINK.len()],
    name: *const c_char,
    vendor_name: *const c_char,
    product_name: *const c_char,
    model_name: *const c_char,
    node_id: u32,
    place_among_all: u32,
    place_among_its_kind: u32,
    visibility: u32,
    uuid: [u64; 2],
}

#[repr(C)]
struct Bank([u32; 4], u64);

#[repr(C)]
struct Cache([u64; 2], [u32; 6]);

const _: () =
    assert!(size_of::<Agent>() == 312 && size_of::<Bank>() == 24 && size_of::<Cache>() == 40);

// SAFETY: its pointers lead to memory that is never changed or freed.
unsafe impl Sync for Agent {}

/// What is known of an agent, from the driver or from the runtime.
#[derive(Default)]
struct Facts {
    id: u32,
    is_gpu: bool,
    name: String,
    product_name: String,
    model_name: String,
    properties: Properties,
    /// The properties of each memory bank, each cache and each link.
    parts: [Vec<Properties>; 3],
    is_visible: bool,
    has_hip_ordinal: bool,
}

/// The agents. Tools keep these pointers, so the first list that has any stands.
pub(crate) fn all(host: Option<Host>) -> &'static [&'static Agent] {
    static ALL: OnceLock<Vec<&'static Agent>> = OnceLock::new();
    if ALL.get().is_none() {
        let mut all: Vec<Facts> = topology::nodes().into_iter().map(from_driver).collect();
        // Under WSL only the runtime knows them.
        if all.is_empty() {
            all.extend(host.iter().flat_map(|host| host.process().agents()).map(from_runtime));
        }
        if !all.is_empty() {
            ALL.get_or_init(|| (0..all.len()).map(|at| lay_out(&all[at], &all[..at])).collect());
        }
    }
    ALL.get().map_or(&[], Vec::as_slice)
}

fn from_driver(node: topology::Node) -> Facts {
    let name = node.architecture().or_else(processor_name).unwrap_or_default();
    Facts {
        id: node.id,
        is_gpu: node.is_gpu(),
        product_name: name.clone(),
        name,
        parts: ["mem_banks", "caches", "io_links"].map(|kind| node.parts(kind)),
        is_visible: node.is_visible,
        has_hip_ordinal: node.hip_ordinal.is_some(),
        model_name: node.model_name,
        properties: node.properties,
    }
}

fn from_runtime(agent: rocscope_plugin::Agent) -> Facts {
    let numbers = agent.properties().into_iter();
    Facts {
        id: agent.id,
        is_gpu: agent.is_gpu(),
        name: agent.name().into(),
        product_name: agent.product_name().into(),
        properties: numbers.filter_map(|(name, value)| Some((name, value.parse().ok()?))).collect(),
        is_visible: true,
        has_hip_ordinal: agent.hip_ordinal().is_some(),
        ..Facts::default()
    }
}

fn processor_name() -> Option<String> {
    let processors = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    let line = processors.lines().find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}

fn lay_out(facts: &Facts, earlier: &[Facts]) -> &'static Agent {
    let mut properties = facts.properties.clone();
    for (kind, parts) in ["mem_banks", "caches", "io_links"].into_iter().zip(&facts.parts) {
        properties.insert(format!("{kind}_count"), parts.len() as u64);
    }
    let [banks, caches, links] = &facts.parts;
    let bank = |it: &Properties| {
        Bank(
            narrow(it, ["heap_type", "flags", "width", "mem_clk_max"]),
            number(it, "size_in_bytes"),
        )
    };
    let cache = |it: &Properties| {
        let rest =
            ["level", "cache_line_size", "cache_lines_per_tag", "association", "latency", "type"];
        Cache(["processor_id_low", "size"].map(|name| number(it, name)), narrow(it, rest))
    };
    // ROCr has the same limits for every GPU.
    let limit = |limit: u32| if facts.is_gpu { limit } else { 0 };
    let is_hips = facts.has_hip_ordinal || !facts.is_gpu;
    Box::leak(Box::new(Agent {
        size: size::<Agent>(),
        handle: agent_handle(facts.id),
        kind: if facts.is_gpu { GPU } else { CPU },
        shape: narrow(&properties, SHAPE),
        vendor_and_device: ["vendor_id", "device_id"].map(|name| number(&properties, name) as u16),
        engines: narrow(&properties, ENGINES),
        max_workgroup: limit(1024),
        max_grid: limit(u32::MAX),
        local_memory_bytes: number(&properties, "local_mem_size"),
        hive_id: number(&properties, "hive_id"),
        gpu_id: number(&properties, "gpu_id"),
        max_workgroup_sides: [1024; 3].map(limit),
        max_grid_sides: [i32::MAX.cast_unsigned(), 0xffff, 0xffff].map(limit),
        banks: Vec::from_iter(banks.iter().map(bank)).leak().as_ptr(),
        caches: Vec::from_iter(caches.iter().map(cache)).leak().as_ptr(),
        links: Vec::from_iter(links.iter().map(|it| narrow(it, LINK))).leak().as_ptr(),
        name: leak(&facts.name),
        vendor_name: leak(if facts.is_gpu { "AMD" } else { "CPU" }),
        product_name: leak(&facts.product_name),
        model_name: leak(&facts.model_name),
        node_id: facts.id,
        place_among_all: earlier.len() as u32,
        place_among_its_kind: earlier.iter().filter(|it| it.is_gpu == facts.is_gpu).count() as u32,
        visibility: (u32::from(facts.is_visible) * VISIBLE_TO_HSA)
            | (u32::from(is_hips) * VISIBLE_TO_HIP),
        uuid: [number(&properties, "unique_id"), 0],
    }))
}

fn number(properties: &Properties, name: &str) -> u64 {
    properties.get(name).copied().unwrap_or(0)
}

fn narrow<const N: usize>(properties: &Properties, names: [&str; N]) -> [u32; N] {
    names.map(|name| number(properties, name) as u32)
}

fn leak(text: &str) -> *const c_char {
    CString::new(text).unwrap_or_default().into_raw()
}
