//! The CPUs and GPUs that the runtime shows the program.

use std::ffi::{CStr, c_void};
use std::sync::Mutex;

use rocscope_core::os::lock;
use rocscope_hsa_sys::*;
use rocscope_plugin::{AgentInfo, Handle, OwnedRecord, Record, SystemOp};

use crate::{Runtime, attribute};

/// An agent.
#[derive(Clone)]
pub struct Agent {
    /// What the trace says of it.
    pub info: AgentInfo,
    /// For a GPU its architecture, such as `gfx942`.
    pub name: String,
    pub(crate) definition: Record<'static>,
}

static AGENTS: Mutex<Vec<Agent>> = Mutex::new(Vec::new());

/// The agent with this handle.
pub fn find(agent: hsa_agent_t) -> Option<Agent> {
    lock(&AGENTS).iter().find(|known| known.info.handle.0 == agent.handle).cloned()
}

pub(crate) fn all() -> Vec<Agent> {
    lock(&AGENTS).clone()
}

pub(crate) fn discover(runtime: &Runtime) {
    unsafe extern "C-unwind" fn collect(agent: hsa_agent_t, agents: *mut c_void) -> hsa_status_t {
        // SAFETY: the pointer is the one passed below.
        unsafe { &mut *agents.cast::<Vec<hsa_agent_t>>() }.push(agent);
        HSA_STATUS_SUCCESS
    }

    let mut handles: Vec<hsa_agent_t> = Vec::new();
    if let Some(iterate) = runtime.core.hsa_iterate_agents_fn {
        // SAFETY: `collect` takes the pointer for what it is, and only during this call.
        unsafe { iterate(Some(collect), std::ptr::from_mut(&mut handles).cast()) };
    }
    let agents = handles.into_iter().map(|handle| define(runtime, handle)).collect();
    *lock(&AGENTS) = agents;
}

fn define(runtime: &Runtime, agent: hsa_agent_t) -> Agent {
    // SAFETY: each attribute below is asked for with room for its type, as the headers give it.
    let get =
        |what: u32, into| Some(unsafe { runtime.core.hsa_agent_get_info_fn?(agent, what, into) });
    let number = |what: u32| attribute::<u32>(|into| get(what, into)).unwrap_or(0);
    let text = |what: u32| {
        // A name has 64 bytes, and need not end within them.
        let mut bytes = [0_u8; 65];
        get(what, bytes.as_mut_ptr().cast());
        CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into_owned()
    };
    let mut info = AgentInfo::default();
    info.id = number(HSA_AMD_AGENT_INFO_DRIVER_NODE_ID).into();
    info.handle = Handle(agent.handle);
    info.device_type = number(HSA_AGENT_INFO_DEVICE);
    info.compute_units = number(HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT);
    info.wavefront_size = number(HSA_AGENT_INFO_WAVEFRONT_SIZE);
    info.max_clock_mhz = number(HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY);
    info.pci_domain = number(HSA_AMD_AGENT_INFO_DOMAIN);
    info.pci_location = number(HSA_AMD_AGENT_INFO_BDFID);
    let name = text(HSA_AGENT_INFO_NAME);
    let names = format!("{name}\0{}", text(HSA_AMD_AGENT_INFO_PRODUCT_NAME));
    let definition = runtime
        .tracer
        .define(OwnedRecord::new(SystemOp::Agent).with_payload(&info).with_text(names));
    Agent { info, name, definition }
}
