//! What a trace says of the process itself.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;
use std::time::{SystemTime, UNIX_EPOCH};

use rocscope_core::clock::now_ns;
use rocscope_core::library::global_symbol;
use rocscope_plugin::{OwnedRecord, ProcessInfo, SystemOp};

/// Where launchers put a process's rank. The innermost launcher's comes first: torchrun or mpirun
/// under Slurm inherits one `SLURM_PROCID` for all of its processes.
const RANK_VARIABLES: [&str; 6] = [
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "MV2_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "SLURM_PROCID",
];

pub(crate) fn host_name() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: the function is given one byte less than there is room for, so a NUL always follows.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

/// Its text is the host's name and then each word of the command, with a NUL between each two.
pub(crate) fn definition(host_name: &str) -> OwnedRecord {
    let rank = RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse::<u32>().ok());
    let mut info = ProcessInfo::default();
    info.pid = std::process::id().into();
    info.parent_pid = std::os::unix::process::parent_id();
    info.simulated_gpus = simulated_gpus();
    info.rank_plus_one = rank.map_or(0, |rank| u64::from(rank) + 1);
    info.unix_time_ns =
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    let now = now_ns();
    let command = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    let text = [host_name.as_bytes(), command.strip_suffix(&[0]).unwrap_or(&command)].join(&0);
    OwnedRecord::new(SystemOp::Process)
        .with_thread(std::process::id())
        .with_times(now, now)
        .with_payload(&info)
        .with_text(text)
}

/// The driver is asked, not the environment, so that a trace says so however that was loaded.
fn simulated_gpus() -> u32 {
    // SAFETY: that is the type of the simulated driver's function of this name.
    let ask = |function| unsafe { std::mem::transmute::<NonNull<c_void>, extern "C" fn() -> u32>(function) }();
    global_symbol(c"rocscope_simulated_gpus").map_or(0, ask)
}
