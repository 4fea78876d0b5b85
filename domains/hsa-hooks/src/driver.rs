//! The two kernel drivers that ROCr runs over, as far as a tracer has to tell them apart.

use std::path::Path;

use rocscope_core::clock::now_ns;

use crate::properties;

/// The device by which WSL reaches the GPU of its Windows host.
const DXG: &str = "/dev/dxg";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Driver {
    /// Linux's own, which gives times on `CLOCK_BOOTTIME`.
    Kfd,
    /// WSL's, which has no topology in sysfs and gives times on `CLOCK_MONOTONIC`.
    Dxg,
}

impl Driver {
    pub(crate) fn detect() -> Self {
        if !properties::has_topology() && Path::new(DXG).exists() { Self::Dxg } else { Self::Kfd }
    }

    /// How far `CLOCK_BOOTTIME` is ahead of the driver's clock. It changes when the machine sleeps.
    #[inline]
    pub(crate) fn clock_offset_ns(self) -> i64 {
        match self {
            Self::Kfd => 0,
            // A thread that loses its core between the two readings finds too great a difference.
            Self::Dxg => boottime_less_monotonic().min(boottime_less_monotonic()),
        }
    }
}

fn boottime_less_monotonic() -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    now_ns().cast_signed() - (time.tv_sec * 1_000_000_000 + time.tv_nsec)
}
