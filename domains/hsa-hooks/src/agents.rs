//! The CPUs and GPUs that the runtime shows the program.

use std::ffi::{CStr, c_void};
use std::sync::Mutex;

use rocscope_core::os::lock;
use rocscope_hsa_sys::*;
use rocscope_plugin::{AgentInfo, Handle, OwnedRecord, SystemOp};

use crate::{Runtime, attribute, properties};

/// An agent.
#[derive(Clone)]
pub struct Agent {
    /// What the trace says of it.
    pub info: AgentInfo,
    /// For a GPU its architecture, such as `gfx942`.
    pub name: String,
    /// The handles of its memory pools, which are those of its regions too.
    pools: Vec<u64>,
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
        .map(|handle| Asker { runtime, handle })
        .filter(|agent| [HSA_DEVICE_TYPE_CPU, HSA_DEVICE_TYPE_GPU].contains(&agent.device_type()));
    let gpus: Vec<Asker<'_>> =
        agents.clone().filter(|agent| agent.device_type() == HSA_DEVICE_TYPE_GPU).collect();
    let order = properties::hip_order(
        &gpus.iter().map(|gpu| gpu.text(HSA_AMD_AGENT_INFO_UUID)).collect::<Vec<String>>(),
    );
    let ordinal = |agent: &Asker<'_>| {
        order.iter().position(|index| gpus[*index].handle.handle == agent.handle.handle)
    };
    let agents = agents.map(|agent| agent.define(ordinal(&agent))).collect();
    *lock(&AGENTS) = agents;
}

unsafe extern "C-unwind" fn collect<T>(item: T, list: *mut c_void) -> hsa_status_t {
    // SAFETY: whoever passes this function passes a list of that type with it.
    unsafe { &mut *list.cast::<Vec<T>>() }.push(item);
    HSA_STATUS_SUCCESS
}

struct Asker<'a> {
    runtime: &'a Runtime,
    handle: hsa_agent_t,
}

impl Asker<'_> {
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

    /// A name has up to 64 bytes, and need not end within them.
    fn text(&self, what: u32) -> String {
        let bytes = self.get::<[[u8; 32]; 3]>(what);
        CStr::from_bytes_until_nul(bytes.as_flattened())
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    fn define(&self, hip_ordinal: Option<usize>) -> Agent {
        let mut info = AgentInfo::default();
        info.id = self.get(HSA_AMD_AGENT_INFO_DRIVER_NODE_ID);
        info.handle = Handle(self.handle.handle);
        info.device_type = self.device_type();
        info.compute_units = self.get(HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT);
        info.wavefront_size = self.get(HSA_AGENT_INFO_WAVEFRONT_SIZE);
        info.max_clock_mhz = self.get(HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY);
        info.pci_domain = self.get(HSA_AMD_AGENT_INFO_DOMAIN);
        info.pci_location = self.get(HSA_AMD_AGENT_INFO_BDFID);
        info.hip_ordinal_plus_one = hip_ordinal.map_or(0, |ordinal| ordinal as u64 + 1);
        let (name, product_name) =
            (self.text(HSA_AGENT_INFO_NAME), self.text(HSA_AMD_AGENT_INFO_PRODUCT_NAME));
        let text = format!(
            "{name}\0{product_name}\0{}",
            properties::lines(info.id.into(), &self.properties(&info))
        );
        self.runtime
            .tracer
            .define(OwnedRecord::new(SystemOp::Agent).with_payload(&info).with_text(text));
        let iterate = self.runtime.amd.hsa_amd_agent_iterate_memory_pools_fn;
        // SAFETY: `collect` takes the pointer for a list of what it is given, and only during this call.
        let pools: Vec<hsa_amd_memory_pool_t> =
            attribute(|list| Some(unsafe { iterate?(self.handle, Some(collect), list) }))
                .unwrap_or_default();
        Agent { info, name, pools: pools.iter().map(|pool| pool.handle).collect() }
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
