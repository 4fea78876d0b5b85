//! Misbehaviour that real GPUs have shown, and that the simulator shows only when asked.

use std::fmt;
use std::str::FromStr;

/// How far timestamps are behind the clock counters under [`Fault::Drift`], in nanoseconds. It is
/// more than the simulator usually takes to see a doorbell, so most starts precede their launch.
pub const DRIFT_LAG_NS: u64 = 2_000_000;

/// How far timestamps are behind the clock counters under [`Fault::Offset`], in nanoseconds.
pub const OFFSET_LAG_NS: u64 = 500_000_000;

/// One way to misbehave. Each goes by a count, so the same work meets the same faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// An AQL queue is unmapped and mapped again after every 4th packet that it starts.
    Remap,
    /// Every 5th timed kernel of a queue has its start and end swapped.
    Reversed,
    /// Every 3rd timed kernel of a queue seems to start in the middle of the one before it, or,
    /// every other time, at the very same instant.
    Overlapping,
    /// The GPU's clock runs 50 ppm fast, and timestamps lag it by [`DRIFT_LAG_NS`].
    Drift,
    /// Timestamps count from another epoch, and so lag the GPU's clock by [`OFFSET_LAG_NS`].
    Offset,
    /// A dispatch moves its queue's read index in memory only to a multiple of 8.
    LaggingIndex,
    /// A doorbell lets packets run only up to the index that it was rung with.
    LiteralDoorbell,
}

impl Fault {
    const ALL: [Self; 7] = [
        Self::Remap,
        Self::Reversed,
        Self::Overlapping,
        Self::Drift,
        Self::Offset,
        Self::LaggingIndex,
        Self::LiteralDoorbell,
    ];

    /// Its spelling in the settings and the journal.
    pub fn name(self) -> &'static str {
        match self {
            Self::Remap => "remap",
            Self::Reversed => "reversed",
            Self::Overlapping => "overlapping",
            Self::Drift => "drift",
            Self::Offset => "offset",
            Self::LaggingIndex => "lagging-index",
            Self::LiteralDoorbell => "literal-doorbell",
        }
    }
}

/// A set of faults, written `remap,drift`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Faults(u8);

impl Faults {
    /// Whether the fault is in the set.
    pub fn contains(self, fault: Fault) -> bool {
        self.0 & 1 << fault as u8 != 0
    }

    /// Whether none is.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Adds a fault.
    pub fn insert(&mut self, fault: Fault) {
        self.0 |= 1 << fault as u8;
    }
}

impl FromStr for Faults {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut faults = Self::default();
        for name in text.split_terminator(',').map(str::trim) {
            let known = Fault::ALL.into_iter().find(|fault| fault.name() == name);
            faults.insert(known.ok_or_else(|| {
                let names = Fault::ALL.map(Fault::name).join(", ");
                format!("{name:?} is not a fault; give some of {names}")
            })?);
        }
        Ok(faults)
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let members = Fault::ALL.into_iter().filter(|&fault| self.contains(fault));
        f.write_str(&members.map(Fault::name).collect::<Vec<_>>().join(","))
    }
}
