//! Agents, code objects and kernels as the JSON objects that rocprofv3 makes of them, for its JSON
//! file and for the `extdata` columns of its database. AMD's reader of those wants every field, so
//! one that a trace does not hold is there as 0 or as an empty list.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rocscope_plugin::{
    Agent, CodeObject, Dispatch, Domain, Kernel, KernelInfo, MarkerCoreOp, OwnedRecord, Process,
    Record,
};
use serde_json::{Map, Value, json};

use crate::kernels::{UNKNOWN_KERNEL, truncated_name};
use crate::{AgentIndex, KernelNames, names};

#[rustfmt::skip]
const AGENT_NUMBERS: &[&str] = &[
    "cpu_cores_count", "simd_count", "mem_banks_count", "caches_count", "io_links_count",
    "cpu_core_id_base", "simd_id_base", "max_waves_per_simd", "lds_size_in_kb", "gds_size_in_kb",
    "num_gws", "wave_front_size", "num_xcc", "cu_count", "array_count", "num_shader_banks",
    "simd_arrays_per_engine", "cu_per_simd_array", "simd_per_cu", "max_slots_scratch_cu",
    "gfx_target_version", "vendor_id", "device_id", "location_id", "domain", "drm_render_minor",
    "num_sdma_engines", "num_sdma_xgmi_engines", "num_sdma_queues_per_engine", "num_cp_queues",
    "max_engine_clk_ccompute", "max_engine_clk_fcompute", "cu_per_engine", "max_waves_per_cu",
    "family_id", "workgroup_max_size", "grid_max_size", "local_mem_size", "hive_id", "gpu_id",
];

/// The names and widths of a word's bit fields, from its lowest bit up.
type BitFields = &'static [(&'static str, u32)];

const SDMA_FIRMWARE: BitFields = &[("uCodeSDMA", 10), ("uCodeRes", 10)];
const FIRMWARE: BitFields = &[("uCode", 10), ("Major", 6), ("Minor", 8), ("Stepping", 8)];
#[rustfmt::skip]
const CAPABILITY: BitFields = &[
    ("HotPluggable", 1), ("HSAMMUPresent", 1), ("SharedWithGraphics", 1), ("QueueSizePowerOfTwo", 1),
    ("QueueSize32bit", 1), ("QueueIdleEvent", 1), ("VALimit", 1), ("WatchPointsSupported", 1),
    ("WatchPointsTotalBits", 4), ("DoorbellType", 2), ("AQLQueueDoubleMap", 1),
    ("DebugTrapSupported", 1), ("WaveLaunchTrapOverrideSupported", 1), ("WaveLaunchModeSupported", 1),
    ("PreciseMemoryOperationsSupported", 1), ("DEPRECATED_SRAM_EDCSupport", 1), ("Mem_EDCSupport", 1),
    ("RASEventNotify", 1), ("ASICRevision", 4), ("SRAM_EDCSupport", 1), ("SVMAPISupported", 1),
    ("CoherentHostAccess", 1), ("DebugSupportedFirmware", 1),
];

/// An agent, whose handle is its id.
pub fn agent(process: Process, agent: &Agent) -> Value {
    let properties: BTreeMap<String, String> = agent.properties().into_iter().collect();
    let text = |name: &str| properties.get(name).map_or("", String::as_str);
    let number = |name: &str| text(name).parse::<u64>().unwrap_or(0);
    let sizes = |name: &str| {
        let [x, y, z] = ["x", "y", "z"].map(|axis| number(&format!("{name}_{axis}")));
        json!({ "x": x, "y": y, "z": z })
    };
    let bits = |name: &str, fields: BitFields| {
        let mut rest = number(name);
        let take = |&(field, width): &(&str, u32)| {
            let value = rest % (1 << width);
            rest >>= width;
            (field.to_owned(), Value::from(value))
        };
        fields.iter().map(take).collect::<Map<String, Value>>()
    };
    let type_index = AgentIndex::TypeRelative.of(process, agent.id.into());
    let mut all = json!({
        "size": 0,
        "id": { "handle": agent.id },
        "type": agent.device_type + 1,
        "name": agent.name(),
        "product_name": agent.product_name(),
        "vendor_name": text("vendor_name"),
        "model_name": text("model_name"),
        "node_id": agent.id,
        "logical_node_id": AgentIndex::Relative.of(process, agent.id.into()),
        "logical_node_type_id": type_index,
        "gpu_index": if agent.is_gpu() { type_index.cast_signed() } else { -1 },
        "sdma_fw_version": bits("sdma_fw_version", SDMA_FIRMWARE),
        "fw_version": bits("fw_version", FIRMWARE),
        "capability": bits("capability", CAPABILITY),
        "workgroup_max_dim": sizes("workgroup_max_dim"),
        "grid_max_dim": sizes("grid_max_dim"),
        "mem_banks": [],
        "caches": [],
        "io_links": [],
    });
    for name in AGENT_NUMBERS {
        all[name] = number(name).into();
    }
    all
}

/// A code object, or with `None` the empty one that rocprofv3 has under id 0.
pub fn code_object(object: Option<&CodeObject>) -> Value {
    let info = object.map(|object| **object).unwrap_or_default();
    let uri = object.map(CodeObject::uri).unwrap_or_default();
    let mut all = json!({
        "size": 0,
        "code_object_id": info.id,
        "agent_id": { "handle": info.agent_id },
        "uri": uri,
        "load_base": info.load_address.0,
        "load_size": info.load_bytes,
        // A code object's own addresses begin at 0.
        "load_delta": info.load_address.0,
        "storage_type": u8::from(object.is_some()),
    });
    let in_memory = || {
        let (_, place) = uri.strip_prefix("memory://")?.split_once("#offset=0x")?;
        let (base, size) = place.split_once("&size=")?;
        u64::from_str_radix(base, 16).ok().zip(size.parse::<u64>().ok())
    };
    if let Some((base, size)) = in_memory() {
        all["storage_type"] = 2.into();
        all["memory_base"] = base.into();
        all["memory_size"] = size.into();
    }
    all
}

/// The kernel with this id, which the trace need not define.
pub fn kernel(id: u64, kernel: Option<&Kernel>, form: KernelNames) -> Value {
    let info: KernelInfo = kernel.map(|kernel| **kernel).unwrap_or_default();
    let name = |of: &dyn Fn(&Kernel) -> String| kernel.map_or(UNKNOWN_KERNEL.to_owned(), of);
    json!({
        "size": 0,
        "kernel_id": id,
        "code_object_id": info.code_object_id,
        "kernel_name": name(&|kernel| kernel.symbol().into_owned()),
        "formatted_kernel_name": name(&|kernel| form.of(kernel)),
        "demangled_kernel_name": name(&Kernel::name),
        "truncated_kernel_name": name(&truncated_name),
        "kernel_object": info.kernel_object.0,
        "kernarg_segment_size": info.kernarg_bytes,
        "kernarg_segment_alignment": info.kernarg_alignment,
        "group_segment_size": info.group_segment_bytes,
        "private_segment_size": info.private_segment_bytes,
        "sgpr_count": info.sgprs,
        "arch_vgpr_count": info.vgprs,
        "accum_vgpr_count": info.accum_vgprs,
        "kernel_code_entry_byte_offset": info.entry_offset,
        "kernel_address": { "handle": 0 },
    })
}

/// As [`names::operation`], but a range is named as in rocprofv3's JSON and database.
pub fn operation(record: Record<'_>) -> &'static str {
    match MarkerCoreOp::try_from(record.operation()) {
        Ok(MarkerCoreOp::RangePushA) => "roctxThreadRangeA",
        Ok(MarkerCoreOp::RangeStartA) => "roctxProcessRangeA",
        _ => names::operation(record),
    }
}

/// A process's unfinished work in the order in which it would have ended: the innermost first.
pub fn unfinished_in_order(process: Process) -> Vec<OwnedRecord> {
    let mut all = process.unfinished();
    all.sort_by_key(|open| {
        Reverse((open.as_record().start_ns(), open.as_record().correlation_id()))
    });
    all
}

/// What to call a piece of unfinished work: its kernel, its message or its function.
pub fn unfinished_name(process: Process, record: Record<'_>, form: KernelNames) -> String {
    match (record.payload::<Dispatch>(), record.domain()) {
        (Some(dispatch), _) => form.of_id(process, dispatch.kernel_id),
        (None, Domain::Marker) => record.text().into_owned(),
        (None, _) => names::operation(record).to_owned(),
    }
}

/// The ledger as rows of a domain, what is counted, and the count: `seen`, `recorded`, `dropped`,
/// `unfinished`, and then each reason by its phrase.
pub fn ledger(process: Process) -> Vec<(Domain, String, u64)> {
    let mut rows = Vec::new();
    for account in process.ledger().accounts {
        let sums = [
            ("seen", account.seen),
            ("recorded", account.recorded),
            ("dropped", account.dropped()),
            ("unfinished", account.unfinished),
        ];
        rows.extend(sums.map(|(name, count)| (account.domain, name.to_owned(), count)));
        let reasons = account.reasons.iter();
        rows.extend(reasons.map(|(reason, count)| (account.domain, reason.to_string(), *count)));
    }
    rows
}

/// What rocprofv3 does not say of a process. Its times plus `unix_offset_ns` are Unix times.
pub fn process(process: Process) -> Value {
    json!({
        "rank": process.rank(),
        "unix_offset_ns": unix_offset_ns(process),
        "simulated_gpus": process.info().simulated_gpus,
    })
}

/// When the process's machine booted, by its wall clock when tracing began.
pub fn unix_offset_ns(process: Process) -> i64 {
    let start_ns = process.start_ns();
    process.wall_clock().unix_ns(start_ns).wrapping_sub(start_ns).cast_signed()
}

/// FNV-1a, for ids that go into files. Unlike the standard library's hash it is the same in every build.
pub fn stable_hash(text: &str) -> u64 {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    text.bytes().fold(0xcbf2_9ce4_8422_2325, step)
}
