//! What a trace says of the process itself.

use std::ffi::CStr;

use rocscope_core::clock::{now_ns, unix_ns};
use rocscope_core::settings::Settings;
use rocscope_core::weak_function;
use rocscope_plugin::abi::MAX_DOMAINS;
use rocscope_plugin::secrets::mask_process_text;
use rocscope_plugin::{OwnedRecord, ProcessInfo, SystemOp};
use rocscope_store::JobRank;

/// Both clocks are read this many times, and the quickest reading is kept.
const CLOCK_READINGS: usize = 4;

pub(crate) fn host_name() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: the function is given one byte less than there is room for, so a NUL always follows.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

/// The process's definition. Its text is the host's name and the words of the command, separated by NULs.
pub(crate) fn definition(host_name: &str, settings: &Settings) -> OwnedRecord {
    let place = JobRank::of_this_process();
    let mut info = ProcessInfo::default();
    info.pid = std::process::id().into();
    info.parent_pid = std::os::unix::process::parent_id();
    info.simulated_gpus = simulated_gpus();
    info.rank_plus_one = place.map_or(0, |place| u64::from(place.rank) + 1);
    info.job_size = place.and_then(|place| place.size).map_or(0, u64::from);
    const { assert!(MAX_DOMAINS <= u64::BITS as usize) };
    for operation in settings.stored.iter() {
        info.stored_domains |= 1 << operation.domain_id();
    }
    let (now, unix_time_ns) = clock_pair();
    info.unix_time_ns = unix_time_ns;
    // `/proc/self/cmdline` would be empty once its main thread has ended.
    let command = std::fs::read("/proc/thread-self/cmdline").unwrap_or_default();
    let text = [host_name.as_bytes(), command.strip_suffix(&[0]).unwrap_or(&command)].join(&0);
    OwnedRecord::new(SystemOp::Process)
        .with_thread(std::process::id())
        .with_times(now, now)
        .with_payload(&info)
        .with_text(mask_process_text(&text))
}

/// The records' clock and the wall clock at one moment, even if the thread is interrupted meanwhile.
fn clock_pair() -> (u64, u64) {
    let read = |_| {
        let before = now_ns();
        let wall = unix_ns();
        let after = now_ns();
        (after.saturating_sub(before), (before.midpoint(after), wall))
    };
    let (_, quickest) = (0..CLOCK_READINGS).map(read).min().unwrap_or_default();
    quickest
}

/// We ask the simulator and not the environment, so that the answer is right however it was loaded.
fn simulated_gpus() -> u32 {
    weak_function! { fn ask() -> Option<extern "C" fn() -> u32> = "rocscope_simulated_gpus" }
    ask().map_or(0, |ask| ask())
}
