//! The CPUs and GPUs that the runtime shows the program.

use std::ffi::{CStr, c_void};
use std::sync::Mutex;

use rocscope_core::os::lock;
use rocscope_hsa_sys::*;
use rocscope_plugin::{AgentInfo, Handle, OwnedRecord, SystemOp, topology};

use crate::properties::{self, Place};
use crate::runtime::{Runtime, attribute};

/// An agent.
#[derive(Clone)]
pub struct Agent {
    /// What the trace says of it.
    pub info: AgentInfo,
    /// For a GPU its architecture, such as `gfx942`.
    pub name: String,
    /// The handles of its memory pools, which are those of its regions too.
    pools: Vec<u64>,
    /// Whether it is a GPU that shares the CPU's memory.
    is_apu: bool,
}

static AGENTS: Mutex<Vec<Agent>> = Mutex::new(Vec::new());

/// The agent with this handle.
pub fn find(agent: hsa_agent_t) -> Option<Agent> {
    lock(&AGENTS).iter().find(|known| known.info.handle.0 == agent.handle).cloned()
}

/// What the trace says of the agent with this handle.
pub fn info(agent: hsa_agent_t) -> Option<AgentInfo> {
    first(|known| known.info.handle.0 == agent.handle)
}

/// What the trace says of the agent with this id.
pub fn with_id(id: u32) -> Option<AgentInfo> {
    first(|known| known.info.id == id)
}

/// The agent whose memory pool or region has this handle.
pub fn owner_of_pool(pool: u64) -> Option<AgentInfo> {
    first(|known| known.pools.contains(&pool))
}

pub(crate) fn is_apu(agent: hsa_agent_t) -> bool {
    first(|known| known.info.handle.0 == agent.handle && known.is_apu).is_some()
}

pub(crate) fn first_cpu() -> Option<AgentInfo> {
    first(|known| known.info.device_type == HSA_DEVICE_TYPE_CPU)
}

fn first(is_wanted: impl Fn(&&Agent) -> bool) -> Option<AgentInfo> {
    lock(&AGENTS).iter().find(is_wanted).map(|agent| agent.info)
}

pub(crate) fn discover(runtime: &Runtime) {
    // SAFETY: `collect` takes the pointer for a list of what it is given, and only during this call.
    let handles: Vec<hsa_agent_t> =
        attribute(|list| Some(unsafe { runtime.core.hsa_iterate_agents_fn?(Some(collect), list) }))
            .unwrap_or_default();
    // A neural processor is an agent too, but gives no node, and would pass for the first CPU.
    let agents = handles
        .into_iter()
        .map(|handle| AgentQuery { runtime, handle })
        .filter(|agent| [HSA_DEVICE_TYPE_CPU, HSA_DEVICE_TYPE_GPU].contains(&agent.device_type()));
    let gpus: Vec<AgentQuery<'_>> =
        agents.clone().filter(|agent| agent.device_type() == HSA_DEVICE_TYPE_GPU).collect();
    let order = topology::hip_order(
        &gpus.iter().map(|gpu| gpu.text(HSA_AMD_AGENT_INFO_UUID)).collect::<Vec<String>>(),
    );
    let ordinal = |agent: &AgentQuery<'_>| {
        order.iter().position(|index| gpus[*index].handle.handle == agent.handle.handle)
    };
    let place = |agent: &AgentQuery<'_>| {
        let earlier = agents.clone().filter(|other| other.node() < agent.node());
        Place::among(earlier.map(|other| other.device_type() == agent.device_type()))
    };
    let agents = agents.clone().map(|agent| agent.define(ordinal(&agent), place(&agent))).collect();
    *lock(&AGENTS) = agents;
}

unsafe extern "C-unwind" fn collect<T>(item: T, list: *mut c_void) -> hsa_status_t {
    // SAFETY: whoever passes this function passes a list of that type with it.
    unsafe { &mut *list.cast::<Vec<T>>() }.push(item);
    HSA_STATUS_SUCCESS
}

/// Asks the runtime for the attributes of one agent.
struct AgentQuery<'a> {
    runtime: &'a Runtime,
    handle: hsa_agent_t,
}

impl AgentQuery<'_> {
    /// The attribute, or zero if this runtime or this agent lacks it.
    fn get<T: Default>(&self, what: u32) -> T {
        attribute(|into| {
            // SAFETY: each attribute is asked for with room for its type, as the headers give it.
            Some(unsafe { self.runtime.core.hsa_agent_get_info_fn?(self.handle, what, into) })
        })
        .unwrap_or_default()
    }

    fn device_type(&self) -> hsa_device_type_t {
        self.get(HSA_AGENT_INFO_DEVICE)
    }

    fn node(&self) -> u32 {
        self.get(HSA_AMD_AGENT_INFO_DRIVER_NODE_ID)
    }

    /// A name has up to 64 bytes, and need not end within them.
    fn text(&self, what: u32) -> String {
        let bytes = self.get::<[[u8; 32]; 3]>(what);
        CStr::from_bytes_until_nul(bytes.as_flattened())
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    fn define(&self, hip_ordinal: Option<usize>, place: Place) -> Agent {
        let mut info = AgentInfo::default();
        info.id = self.node();
        info.handle = Handle(self.handle.handle);
        info.device_type = self.device_type();
        info.compute_units = self.get(HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT);
        info.wavefront_size = self.get(HSA_AGENT_INFO_WAVEFRONT_SIZE);
        info.max_clock_mhz = self.get(HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY);
        info.pci_domain = self.get(HSA_AMD_AGENT_INFO_DOMAIN);
        info.pci_location = self.get(HSA_AMD_AGENT_INFO_BDFID);
        info.hip_ordinal_plus_one = hip_ordinal.map_or(0, |ordinal| ordinal as u64 + 1);

        let pools = self.pools();
        let node = properties::Node::read(info.id)
            .unwrap_or_else(|| properties::Node::new(info.id, place, self.topology(&info, &pools)));
        let name = self.text(HSA_AGENT_INFO_NAME);
        let product_name = self.text(HSA_AMD_AGENT_INFO_PRODUCT_NAME);
        let text = format!("{name}\0{product_name}\0{}", node.lines(self.properties(&info)));
        let definition = OwnedRecord::new(SystemOp::Agent).with_payload(&info).with_text(text);
        self.runtime.tracer.define(definition);
        Agent {
            info,
            name,
            pools: pools.iter().map(|pool| pool.handle).collect(),
            // Being an APU is the only memory property that the runtime has a flag for in this byte.
            is_apu: self.get::<[u8; 8]>(HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES)[0] != 0,
        }
    }

    fn pools(&self) -> Vec<hsa_amd_memory_pool_t> {
        let iterate = self.runtime.amd.hsa_amd_agent_iterate_memory_pools_fn;
        // SAFETY: `collect` takes the pointer for a list of what it is given, and only during this call.
        attribute(|list| Some(unsafe { iterate?(self.handle, Some(collect), list) }))
            .unwrap_or_default()
    }

    /// What the driver's topology would say of the agent, as far as the runtime knows it.
    fn topology(&self, info: &AgentInfo, pools: &[hsa_amd_memory_pool_t]) -> Vec<(&str, u32)> {
        if !info.is_gpu() {
            return vec![
                ("cpu_cores_count", info.compute_units),
                ("max_engine_clk_ccompute", info.max_clock_mhz),
            ];
        }
        let number = |what: u32| self.get::<u32>(what);
        let simds_per_cu = number(HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU);
        let waves_per_cu = number(HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU);
        let arrays_per_engine = number(HSA_AMD_AGENT_INFO_NUM_SHADER_ARRAYS_PER_SE);
        let lds_bytes = pools.iter().find_map(|pool| self.size_if_lds(*pool)).unwrap_or(0);
        vec![
            ("simd_count", info.compute_units * simds_per_cu),
            ("simd_per_cu", simds_per_cu),
            ("max_waves_per_simd", waves_per_cu.checked_div(simds_per_cu).unwrap_or(0)),
            ("wave_front_size", info.wavefront_size),
            ("lds_size_in_kb", (lds_bytes / 1024) as u32),
            ("array_count", number(HSA_AMD_AGENT_INFO_NUM_SHADER_ENGINES) * arrays_per_engine),
            ("simd_arrays_per_engine", arrays_per_engine),
            ("gfx_target_version", properties::target_version(&self.text(HSA_AGENT_INFO_NAME))),
            ("device_id", number(HSA_AMD_AGENT_INFO_CHIP_ID)),
            ("location_id", info.pci_location),
            ("domain", info.pci_domain),
            ("max_engine_clk_fcompute", info.max_clock_mhz),
            ("num_xcc", number(HSA_AMD_AGENT_INFO_NUM_XCC)),
            ("num_sdma_engines", number(HSA_AMD_AGENT_INFO_NUM_SDMA_ENG)),
            ("gpu_id", number(HSA_AMD_AGENT_INFO_DRIVER_UID)),
        ]
    }

    fn size_if_lds(&self, pool: hsa_amd_memory_pool_t) -> Option<usize> {
        let get = self.runtime.amd.hsa_amd_memory_pool_get_info_fn?;
        // SAFETY: each attribute is asked for with room for its type, as the headers give it.
        unsafe {
            let segment: hsa_amd_segment_t =
                attribute(|into| Some(get(pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, into)))?;
            let size = attribute(|into| Some(get(pool, HSA_AMD_MEMORY_POOL_INFO_SIZE, into)));
            size.filter(|_| segment == HSA_AMD_SEGMENT_GROUP)
        }
    }

    fn properties(&self, info: &AgentInfo) -> Vec<(&'static str, String)> {
        let [workgroup_x, workgroup_y, workgroup_z] =
            self.get::<[u16; 3]>(HSA_AGENT_INFO_WORKGROUP_MAX_DIM).map(u32::from);
        let [grid_x, grid_y, grid_z] = self.get::<[u32; 3]>(HSA_AGENT_INFO_GRID_MAX_DIM);
        let numbers = [
            ("family_id", self.get(HSA_AMD_AGENT_INFO_ASIC_FAMILY_ID)),
            ("workgroup_max_size", self.get(HSA_AGENT_INFO_WORKGROUP_MAX_SIZE)),
            ("workgroup_max_dim_x", workgroup_x),
            ("workgroup_max_dim_y", workgroup_y),
            ("workgroup_max_dim_z", workgroup_z),
            ("grid_max_size", self.get(HSA_AGENT_INFO_GRID_MAX_SIZE)),
            ("grid_max_dim_x", grid_x),
            ("grid_max_dim_y", grid_y),
            ("grid_max_dim_z", grid_z),
        ];
        let texts = [
            ("agent_type", if info.is_gpu() { "GPU" } else { "CPU" }.to_owned()),
            ("name", self.text(HSA_AGENT_INFO_NAME)),
            ("vendor_name", self.text(HSA_AGENT_INFO_VENDOR_NAME)),
            ("product_name", self.text(HSA_AMD_AGENT_INFO_PRODUCT_NAME)),
            ("uuid", self.text(HSA_AMD_AGENT_INFO_UUID)),
        ];
        numbers.into_iter().map(|(name, number)| (name, number.to_string())).chain(texts).collect()
    }
}
