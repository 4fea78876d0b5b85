//! Why a GPU was idle, or what else a finding is about, and the words for that.

use serde::{Deserialize, Serialize};

/// Why a GPU was idle, or what else a finding is about.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cause {
    Synchronize,
    BlockingCopy,
    Allocation,
    CodeLoading,
    ShortKernels,
    OwnCode,
    OtherCalls,
    Scratch,
    OtherStream,
    OtherGpu,
    AwaitedCopy,
    HostFunction,
    Signal,
    Queued,
    StartUp,
    Paused,
    UntracedWork,
    /// From here to the last but one, they are no causes of idle time.
    Copies,
    PageableMemory,
    NoOverlap,
    TakingTurns,
    Kernels,
    LateRank,
    /// Also what a cause from a later release reads as.
    #[default]
    #[serde(other)]
    Untraced,
}

impl Cause {
    /// The causes of idle time.
    pub(crate) const ALL: [Self; 18] = [
        Self::Synchronize,
        Self::BlockingCopy,
        Self::Allocation,
        Self::CodeLoading,
        Self::ShortKernels,
        Self::OwnCode,
        Self::OtherCalls,
        Self::Scratch,
        Self::OtherStream,
        Self::OtherGpu,
        Self::AwaitedCopy,
        Self::HostFunction,
        Self::Signal,
        Self::Queued,
        Self::StartUp,
        Self::Paused,
        Self::UntracedWork,
        Self::Untraced,
    ];

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Synchronize => "synchronizing",
            Self::BlockingCopy => "blocking copies",
            Self::Allocation => "allocating and freeing",
            Self::CodeLoading => "loading code objects",
            Self::ShortKernels => "kernels too short",
            Self::OwnCode => "the program's own code",
            Self::OtherCalls => "other runtime calls",
            Self::Scratch => "scratch memory set-up",
            Self::OtherStream => "waiting for another stream",
            Self::OtherGpu => "waiting for another GPU",
            Self::AwaitedCopy => "waiting for a copy",
            Self::HostFunction => "host functions",
            Self::Signal => "waiting for a signal",
            Self::LateRank => "a late rank",
            Self::Queued => "queued but not started",
            Self::StartUp => "before the first kernel",
            Self::Paused => "recording was paused",
            Self::UntracedWork => "unknown, work not traced",
            Self::Untraced => "host, calls not traced",
            Self::Copies => "copies",
            Self::PageableMemory => "pageable memory",
            Self::NoOverlap => "copies that overlap no kernel",
            Self::TakingTurns => "GPUs that take turns",
            Self::Kernels => "kernels",
        }
    }

    /// What follows a length of time, as in "2 ms idle ...".
    pub(crate) fn phrase(self) -> &'static str {
        match self {
            Self::Synchronize => "after synchronizing",
            Self::BlockingCopy => "in blocking copies",
            Self::Allocation => "allocating or freeing",
            Self::CodeLoading => "loading code",
            Self::ShortKernels => "between short kernels",
            Self::OwnCode => "in the program's own code",
            Self::OtherCalls => "in runtime calls",
            Self::Scratch => "setting up scratch memory",
            Self::OtherStream => "waiting for another stream",
            Self::OtherGpu => "waiting for another GPU",
            Self::AwaitedCopy => "waiting for a copy",
            Self::HostFunction => "in host functions",
            Self::Signal => "waiting for a signal",
            Self::LateRank => "waiting for a late rank",
            Self::Queued => "with launched work waiting to start",
            Self::StartUp => "starting the runtime",
            Self::Paused => "with the recording paused",
            Self::UntracedWork => "with work not traced",
            Self::Untraced => "on the host, whose calls were not traced",
            Self::Copies | Self::PageableMemory | Self::NoOverlap => "in copies",
            Self::Kernels | Self::TakingTurns => "in kernels",
        }
    }
}
