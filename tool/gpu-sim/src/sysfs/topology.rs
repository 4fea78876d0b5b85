//! The machine as the driver describes it: node 0 is the CPU, and a node for each GPU follows.
//!
//! Property files are lines of `key decimal`. The runtime takes a missing key as 0.

use rocscope_gpu_sim_interface::Settings;

use super::Tree;
use crate::gpu::{self, COMPUTE_UNITS, Gpu, VRAM_BYTES};

const CPU_NODE: u32 = 0;

/// The kind of doorbell that takes AQL packet indices.
const AQL_DOORBELLS: u32 = 2 << 12;
/// Without this, ROCr 7.2 gives up halfway through `hsa_shut_down`, and cannot start again.
const DEBUGGABLE_FIRMWARE: u32 = 1 << 29;
/// The bit for shared virtual memory is left out, so the runtime sends none of its ioctls.
const CAPABILITY: u32 = AQL_DOORBELLS | DEBUGGABLE_FIRMWARE;

pub(super) fn describe(settings: &Settings) -> Tree {
    let system = [("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)];
    let mut tree = Tree::from([
        ("topology/generation_id".to_owned(), "1\n".to_owned()),
        ("topology/system_properties".to_owned(), properties(&system)),
    ]);
    let gpus = Gpu::all(settings.gpus).map(|gpu| (gpu.node(), gpu_files(gpu, settings)));
    for (node, files) in gpus.chain([(CPU_NODE, cpu_files(settings))]) {
        let folder = format!("topology/nodes/{node}");
        tree.extend(files.into_iter().map(|(name, text)| (format!("{folder}/{name}"), text)));
        for (index, peer) in (0..=settings.gpus).filter(|&peer| peer != node).enumerate() {
            tree.insert(format!("{folder}/io_links/{index}/properties"), link(node, peer));
        }
    }
    tree
}

fn cpu_files(settings: &Settings) -> Vec<(&'static str, String)> {
    const SYSTEM_HEAP: u32 = 0;
    // SAFETY: `sysconf` has no preconditions.
    let system = |name| unsafe { libc::sysconf(name) } as u64;
    let node = [
        ("cpu_cores_count", system(libc::_SC_NPROCESSORS_ONLN) as u32),
        ("simd_count", 0),
        ("mem_banks_count", 1),
        ("caches_count", 0),
        ("io_links_count", settings.gpus),
        ("p2p_links_count", 0),
        ("cpu_core_id_base", 0),
        ("gfx_target_version", 0),
        ("max_engine_clk_ccompute", 2000),
    ];
    let bytes = system(libc::_SC_PHYS_PAGES) * system(libc::_SC_PAGESIZE);
    vec![
        ("gpu_id", "0\n".to_owned()),
        ("name", "\n".to_owned()),
        ("properties", properties(&node)),
        ("mem_banks/0/properties", memory_bank(SYSTEM_HEAP, bytes, 64)),
    ]
}

fn gpu_files(gpu: Gpu, settings: &Settings) -> Vec<(&'static str, String)> {
    const HOST_VISIBLE_VRAM_HEAP: u32 = 1;
    let first_simd = 0x8000_0000 + gpu.node() * 0x1000;
    let has_peers = settings.gpus > 1;
    let node = [
        ("cpu_cores_count", 0),
        ("simd_count", COMPUTE_UNITS * 4),
        ("mem_banks_count", 1),
        ("caches_count", 2),
        ("io_links_count", settings.gpus),
        ("p2p_links_count", 0),
        ("cpu_core_id_base", 0),
        ("simd_id_base", first_simd),
        ("max_waves_per_simd", 8),
        ("lds_size_in_kb", 64),
        ("gds_size_in_kb", 0),
        ("num_gws", 64),
        ("wave_front_size", 64),
        ("array_count", 1),
        ("simd_arrays_per_engine", 1),
        ("cu_per_simd_array", COMPUTE_UNITS),
        ("simd_per_cu", 4),
        ("max_slots_scratch_cu", 32),
        ("gfx_target_version", gpu::target_version(settings.gfx)),
        ("vendor_id", 0x1002),
        ("device_id", gpu::pci_device_id(settings.gfx)),
        ("location_id", gpu.node() << 8),
        ("domain", 0),
        ("drm_render_minor", gpu.render_minor()),
        ("hive_id", has_peers.into()),
        ("num_sdma_engines", 2),
        ("num_sdma_xgmi_engines", if has_peers { 3 } else { 0 }),
        ("num_sdma_queues_per_engine", 8),
        ("num_cp_queues", 24),
        ("max_engine_clk_fcompute", 1700),
        ("local_mem_size", 0),
        ("fw_version", 80),
        ("capability", CAPABILITY),
        ("debug_prop", 0),
        ("sdma_fw_version", 8),
        ("unique_id", 0x51300 + gpu.node()),
        ("num_xcc", 1),
        ("max_engine_clk_ccompute", 2000),
    ];
    vec![
        ("gpu_id", format!("{}\n", gpu.kfd_id())),
        ("name", "simulated\n".to_owned()),
        ("properties", properties(&node)),
        ("mem_banks/0/properties", memory_bank(HOST_VISIBLE_VRAM_HEAP, VRAM_BYTES, 4096)),
        ("caches/0/properties", cache(first_simd, 1, 16)),
        ("caches/1/properties", cache(first_simd, 2, 8192)),
    ]
}

fn memory_bank(heap: u32, bytes: u64, bus_bits: u32) -> String {
    format!(
        "heap_type {heap}\nsize_in_bytes {bytes}\nflags 0\nwidth {bus_bits}\nmem_clk_max 1600\n"
    )
}

fn cache(first_simd: u32, level: u32, kibibytes: u32) -> String {
    const GPU_DATA_CACHE: u32 = 9;
    properties(&[
        ("processor_id_low", first_simd),
        ("level", level),
        ("size", kibibytes),
        ("cache_line_size", 64),
        ("cache_lines_per_tag", 1),
        ("association", 4),
        ("latency", 0),
        ("type", GPU_DATA_CACHE),
        ("sibling_map", 1),
    ])
}

fn link(from: u32, to: u32) -> String {
    const PCIE: u32 = 2;
    const XGMI: u32 = 11;
    const MAX_BANDWIDTH: u32 = 32000;
    let (kind, weight) = if from == CPU_NODE || to == CPU_NODE { (PCIE, 20) } else { (XGMI, 15) };
    // ROCr takes the ratio of an xGMI link's two bandwidths for its number of lanes, and would
    // split a peer copy among as many engines. With one lane, a copy is one row in the journal.
    let min_bandwidth = if kind == XGMI { MAX_BANDWIDTH } else { 312 };
    properties(&[
        ("type", kind),
        ("node_from", from),
        ("node_to", to),
        ("weight", weight),
        ("min_bandwidth", min_bandwidth),
        ("max_bandwidth", MAX_BANDWIDTH),
        ("flags", 1),
    ])
}

fn properties(pairs: &[(&str, u32)]) -> String {
    pairs.iter().map(|(key, value)| format!("{key} {value}\n")).collect()
}
