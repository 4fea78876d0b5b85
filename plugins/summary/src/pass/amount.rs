//! The parts that a stretch of a run is made of, and how much there is of each.

use serde::{Deserialize, Serialize};

use super::names::Subject;
use super::scale;
use crate::report::{Cause, sum};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum Kind {
    Kernel,
    Copy,
    Synchronize,
    Range,
    Idle(Cause),
}

impl Kind {
    pub(super) fn is_idle(self) -> bool {
        matches!(self, Self::Idle(_))
    }
}

/// One kernel, direction of copies, synchronizing call, range, or cause of idle time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Part {
    pub(super) kind: Kind,
    pub(super) subject: Subject,
    /// The id that stands in for the subject while that is a range that has not ended, or 0.
    pub(super) open_range: u64,
}

impl Part {
    pub(super) fn new(kind: Kind, subject: Subject) -> Self {
        Self { kind, subject, open_range: 0 }
    }

    pub(super) fn idle(cause: Cause, subject: Subject) -> Self {
        Self::new(Kind::Idle(cause), subject)
    }

    /// Idle time that has a cause and no name.
    pub(super) fn nameless(cause: Cause) -> Self {
        Self::idle(cause, Subject::Nothing)
    }

    pub(super) fn cause(&self) -> Option<Cause> {
        match self.kind {
            Kind::Idle(cause) => Some(cause),
            Kind::Kernel | Kind::Copy | Kind::Synchronize | Kind::Range => None,
        }
    }
}

/// What one part has of one gap in a GPU's work.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct GapShare {
    pub(super) start: u64,
    pub(super) ns: u64,
    /// The thread that ended the gap.
    pub(super) thread: u32,
    pub(super) agent_id: u32,
    /// It is filled in when the processes are merged.
    pub(super) process: u32,
}

/// How much there is of a [`Part`]. What does not apply to its kind is 0.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Amount {
    /// Events, or the gaps that it has a share in.
    pub(super) count: u64,
    pub(super) ns: u64,
    pub(super) bytes: u64,
    /// The time of those copies whose host memory was pageable.
    pub(super) pageable_ns: u64,
    /// The time of the work that was launched in a range.
    pub(super) gpu_ns: u64,
    /// The idle time that went into starting the GPU again, and not into the cause itself.
    pub(super) restart_ns: u64,
    /// Summed over a cause's parts, this counts each of the cause's gaps once.
    pub(super) cause_gaps: u64,
    pub(super) largest: GapShare,
}

impl Amount {
    #[inline(always)]
    pub(super) fn add(&mut self, more: &Self) {
        self.count += more.count;
        self.ns = self.ns.saturating_add(more.ns);
        self.bytes = self.bytes.saturating_add(more.bytes);
        self.pageable_ns = self.pageable_ns.saturating_add(more.pageable_ns);
        self.gpu_ns = self.gpu_ns.saturating_add(more.gpu_ns);
        self.restart_ns = self.restart_ns.saturating_add(more.restart_ns);
        self.cause_gaps += more.cause_gaps;
        if more.largest.ns > self.largest.ns {
            self.largest = more.largest;
        }
    }

    /// Scales idle time by a fraction of at most 1.
    pub(super) fn shrink(&mut self, numerator: u64, denominator: u64) {
        self.ns = scale(self.ns, numerator, denominator);
        self.restart_ns = scale(self.restart_ns, numerator, denominator);
        self.largest.ns = self.largest.ns.min(self.ns);
    }
}

/// The sum of one field over the parts of some kinds.
pub(super) fn sum_of(
    contents: &[(Part, Amount)],
    is_counted: fn(Kind) -> bool,
    field: fn(&Amount) -> u64,
) -> u64 {
    sum(contents.iter().filter(|(part, _)| is_counted(part.kind)).map(|(_, amount)| field(amount)))
}
