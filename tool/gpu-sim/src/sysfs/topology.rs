//! The machine as the driver describes it: node 0 is the CPU, and a node for each GPU follows.
//!
//! Property files are lines of `key decimal`. The runtime takes a missing key as 0.

use rocscope_gpu_sim_interface::Settings;

use super::tree::{Node, Owner, Tree};
use crate::gpu::{Gpu, VRAM_BYTES};
use crate::model::{Attachment, Model};

const KFD: &str = "/sys/devices/virtual/kfd/kfd";
const CPU_NODE: u32 = 0;

/// The kind of doorbell that takes AQL packet indices.
const AQL_DOORBELLS: u32 = 2 << 12;
/// Without this, ROCr 7.2 gives up halfway through `hsa_shut_down`, and cannot start again.
const DEBUGGABLE_FIRMWARE: u32 = 1 << 29;
/// The bit for shared virtual memory is left out, so the runtime sends none of its ioctls.
const CAPABILITY: u32 = AQL_DOORBELLS | DEBUGGABLE_FIRMWARE;
const REVISION_SHIFT: u32 = 22;

pub(super) fn describe(settings: &Settings, tree: &mut Tree) {
    for folder in ["/sys/class/kfd", "/sys/devices/virtual/kfd", &format!("{KFD}/proc")] {
        tree.add(folder, Node::Folder(Owner::Simulator));
    }
    tree.add_link("/sys/class/kfd/kfd", KFD);
    let system = properties(&[("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)]);
    let files = [("generation_id", "1\n".to_owned()), ("system_properties", system)];
    tree.add_files(&format!("{KFD}/topology"), files);

    let model = Model::of(settings);
    let gpus = Gpu::all(settings.gpus).map(|gpu| (gpu.node(), gpu_files(gpu, settings, &model)));
    for (node, files) in gpus.chain([(CPU_NODE, cpu_files(settings))]) {
        let folder = format!("{KFD}/topology/nodes/{node}");
        tree.add_files(&folder, files);
        tree.add(&format!("{folder}/p2p_links"), Node::Folder(Owner::Simulator));
        for (index, peer) in (0..=settings.gpus).filter(|&peer| peer != node).enumerate() {
            let path = format!("{folder}/io_links/{index}/properties");
            tree.add(&path, Node::File(link(node, peer, &model)));
        }
    }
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
        ("vendor_id", 0),
        ("device_id", 0),
        ("location_id", 0),
        ("domain", 0),
        ("hive_id", 0),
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

fn gpu_files(gpu: Gpu, settings: &Settings, model: &Model) -> Vec<(&'static str, String)> {
    const HOST_VISIBLE_VRAM_HEAP: u32 = 1;
    let first_simd = 0x8000_0000 + gpu.node() * 0x1000;
    let is_in_hive = settings.gpus > 1 && model.attachment == Attachment::Xgmi;
    let (bus, function) = gpu.pci_place(model.partitions);
    let node = [
        ("cpu_cores_count", 0),
        ("simd_count", model.simds()),
        ("mem_banks_count", 1),
        ("caches_count", 2),
        ("io_links_count", settings.gpus),
        ("p2p_links_count", 0),
        ("cpu_core_id_base", 0),
        ("simd_id_base", first_simd),
        ("max_waves_per_simd", model.waves_per_simd),
        ("lds_size_in_kb", model.lds_kib),
        ("gds_size_in_kb", 0),
        ("num_gws", 64),
        ("wave_front_size", model.wavefront_size),
        ("array_count", model.xccs * model.engines_per_xcc * model.arrays_per_engine),
        ("simd_arrays_per_engine", model.arrays_per_engine),
        ("cu_per_simd_array", model.units_per_array),
        ("simd_per_cu", model.simds_per_unit),
        ("max_slots_scratch_cu", 32),
        ("gfx_target_version", model.target_version),
        ("vendor_id", 0x1002),
        ("device_id", model.pci_device),
        ("location_id", bus << 8 | function),
        ("domain", 0),
        ("drm_render_minor", gpu.render_minor()),
        ("hive_id", is_in_hive.into()),
        ("num_sdma_engines", 2),
        ("num_sdma_xgmi_engines", if is_in_hive { 3 } else { 0 }),
        ("num_sdma_queues_per_engine", 8),
        ("num_cp_queues", 24),
        ("max_engine_clk_fcompute", model.megahertz),
        ("local_mem_size", 0),
        ("fw_version", model.firmware),
        ("capability", CAPABILITY | model.revision << REVISION_SHIFT),
        ("debug_prop", 0),
        ("sdma_fw_version", 8),
        ("unique_id", gpu.unique_id()),
        ("num_xcc", model.xccs),
        ("max_engine_clk_ccompute", 2000),
    ];
    vec![
        ("gpu_id", format!("{}\n", gpu.kfd_id())),
        ("name", "simulated\n".to_owned()),
        ("properties", properties(&node)),
        ("mem_banks/0/properties", memory_bank(HOST_VISIBLE_VRAM_HEAP, VRAM_BYTES, 4096)),
        ("caches/0/properties", cache(first_simd, 1, model.l1_kib)),
        ("caches/1/properties", cache(first_simd, 2, model.l2_kib)),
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

fn link(from: u32, to: u32, model: &Model) -> String {
    const PCIE: u32 = 2;
    const XGMI: u32 = 11;
    const MAX_BANDWIDTH: u32 = 32000;
    let (kind, weight) = if from == CPU_NODE || to == CPU_NODE {
        (PCIE, 20)
    } else if model.attachment == Attachment::Xgmi {
        (XGMI, 15)
    } else {
        (PCIE, 40)
    };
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
