//! The two kernel drivers that ROCr runs over, as far as a tracer has to tell them apart.

use std::path::Path;

use rocscope_core::clock::now_ns;

use crate::properties;

/// The device by which WSL reaches the GPU of its Windows host.
const DXG: &str = "/dev/dxg";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Driver {
    /// Linux's own, which gives times on `CLOCK_BOOTTIME` as it is outside any time namespace.
    Kfd { namespace_offset_ns: i64 },
    /// WSL's, which has no topology in sysfs and gives times on `CLOCK_MONOTONIC`.
    Dxg,
}

impl Driver {
    pub(crate) fn detect() -> Self {
        if !properties::has_topology() && Path::new(DXG).exists() {
            Self::Dxg
        } else {
            Self::Kfd { namespace_offset_ns: namespace_offset_ns().unwrap_or(0) }
        }
    }

    /// How far `CLOCK_BOOTTIME` is ahead of the driver's clock. It changes when the machine sleeps.
    #[inline]
    pub(crate) fn clock_offset_ns(self) -> i64 {
        match self {
            Self::Kfd { namespace_offset_ns } => namespace_offset_ns,
            // A thread that loses its core between the two readings finds too great a difference.
            Self::Dxg => boottime_less_monotonic().min(boottime_less_monotonic()),
        }
    }
}

/// How far this process's time namespace shifts `CLOCK_BOOTTIME`. That is fixed once a process has entered it.
fn namespace_offset_ns() -> Option<i64> {
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets").ok()?;
    let line = offsets.lines().find_map(|line| line.strip_prefix("boottime"))?;
    let mut numbers = line.split_whitespace().map(|number| number.parse::<i64>().ok());
    let (seconds, nanoseconds) = (numbers.next()??, numbers.next()??);
    seconds.checked_mul(1_000_000_000)?.checked_add(nanoseconds)
}

fn boottime_less_monotonic() -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    now_ns().cast_signed() - (time.tv_sec * 1_000_000_000 + time.tv_nsec)
}
