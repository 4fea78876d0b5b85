//! Finding whose memory a copy is between.
//!
//! The agents that a program names for a copy say who is to make it. They are often both the GPU, even
//! when one end is the host's memory. So the runtime is first asked who owns each address.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Mutex;

use rocscope_core::os::lock;
use rocscope_hsa_sys::*;
use rocscope_plugin::{Address, AgentInfo, CopyPath, Direction, MemoryCopy};

use crate::{Runtime, agents, check};

/// Virtual memory that has been mapped. The runtime's pointer information knows nothing of it.
#[derive(Clone, Copy)]
struct Mapping {
    end: u64,
    owner: AgentInfo,
}

/// By the address at which each starts.
static MAPPED: Mutex<BTreeMap<u64, Mapping>> = Mutex::new(BTreeMap::new());

/// Notes that this agent's virtual memory is mapped at these addresses.
pub fn note_mapped(addresses: Range<u64>, owner: AgentInfo) {
    lock(&MAPPED).insert(addresses.start, Mapping { end: addresses.end, owner });
}

/// Forgets every mapping that starts at one of these addresses.
pub fn forget_mapped(addresses: Range<u64>) {
    lock(&MAPPED).extract_if(addresses, |_, _| true).for_each(drop);
}

fn owner_of_mapping(address: u64) -> Option<AgentInfo> {
    let mapped = lock(&MAPPED);
    let (_, mapping) = mapped.range(..=address).next_back()?;
    (address < mapping.end).then_some(mapping.owner)
}

/// One end of a copy.
#[derive(Clone, Copy)]
pub struct End {
    /// Where it is, or 0 if the copy finds that out only as it runs.
    pub address: u64,
    /// The agent that the program named for it, if any.
    pub named: Option<hsa_agent_t>,
}

/// A copy between these ends, with nothing yet of its origin or its times.
pub fn describe(
    runtime: &Runtime,
    path: CopyPath,
    source: End,
    destination: End,
    bytes: u64,
) -> MemoryCopy {
    let [from, to] = [source, destination]
        .map(|end| owner_of_end(runtime, end).or_else(agents::first_cpu).unwrap_or_default());
    let mut copy = MemoryCopy::default();
    copy.path = path;
    copy.bytes = bytes;
    copy.source = Address(source.address);
    copy.source_agent_id = from.id;
    copy.destination = Address(destination.address);
    copy.destination_agent_id = to.id;
    copy.direction = match (from.is_gpu(), to.is_gpu()) {
        (false, false) => Direction::HOST_TO_HOST,
        (false, true) => Direction::HOST_TO_DEVICE,
        (true, false) => Direction::DEVICE_TO_HOST,
        (true, true) => Direction::DEVICE_TO_DEVICE,
    };
    copy
}

/// The agent whose memory this end is in. There is none for the process's ordinary memory.
fn owner_of_end(runtime: &Runtime, end: End) -> Option<AgentInfo> {
    let info = pointer_info(runtime, end.address);
    if info.is_some_and(|info| info.type_ == HSA_EXT_POINTER_TYPE_LOCKED) {
        return None;
    }
    // An APU copies any of the process's memory, so being named does not make it the owner.
    let named = end.named.filter(|agent| end.address == 0 || !agents::is_apu(*agent));
    let allocator = info.and_then(|info| agents::info(info.agentOwner));
    allocator.or_else(|| owner_of_mapping(end.address)).or_else(|| agents::info(named?))
}

/// The agent that the runtime allocated this address from.
pub fn owner(runtime: &Runtime, address: u64) -> Option<AgentInfo> {
    let info =
        pointer_info(runtime, address).filter(|info| info.type_ != HSA_EXT_POINTER_TYPE_LOCKED)?;
    agents::info(info.agentOwner)
}

fn pointer_info(runtime: &Runtime, address: u64) -> Option<hsa_amd_pointer_info_t> {
    let mut info = hsa_amd_pointer_info_t {
        size: size_of::<hsa_amd_pointer_info_t>() as u32,
        ..Default::default()
    };
    let get = runtime.amd.hsa_amd_pointer_info_fn?;
    // SAFETY: `info` gives its own size, the address is only looked up, and no list is asked for.
    check(unsafe {
        get(address as *const c_void, &mut info, None, std::ptr::null_mut(), std::ptr::null_mut())
    })?;
    Some(info).filter(|info| info.type_ != HSA_EXT_POINTER_TYPE_UNKNOWN)
}
