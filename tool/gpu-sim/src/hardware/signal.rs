//! Signals as the hardware sees them, and the conditions that a packet can wait for.
//!
//! A signal's handle is the address of an `amd_signal_t`:
//!
//! ```text
//! 0 kind | 8 value | 16 mailbox address | 24 event id | 32 start tick | 40 end tick
//! ```

#![forbid(unsafe_code)]

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use crate::clock;
use crate::events::Events;
use crate::memory::{Memory, PageFault};

#[derive(Clone, Copy)]
pub(super) struct Signal(NonZeroU64);

impl Signal {
    pub(super) fn new(handle: u64) -> Option<Self> {
        NonZeroU64::new(handle).map(Self)
    }

    pub(super) fn value_address(self) -> u64 {
        self.field(8)
    }

    pub(super) fn stamp(self, memory: &Memory, start: u64, end: u64) -> Result<(), PageFault> {
        memory.word::<AtomicU64>(self.field(32))?.store(clock::counter(start), Ordering::Relaxed);
        memory.word::<AtomicU64>(self.field(40))?.store(clock::counter(end), Ordering::Relaxed);
        Ok(())
    }

    /// Takes one off the value, and interrupts if the signal has a mailbox.
    pub(super) fn complete(self, memory: &Memory, events: &Events) -> Result<(), PageFault> {
        // These come first, because the owner may reuse the signal as soon as it drops.
        let mailbox: u64 = memory.read(self.field(16))?;
        let event: u32 = memory.read(self.field(24))?;
        memory.word::<AtomicU64>(self.value_address())?.fetch_sub(1, Ordering::SeqCst);
        if mailbox != 0 {
            memory.word::<AtomicU64>(mailbox)?.store(event.into(), Ordering::Release);
            // The event may have gone with the signal by now.
            let _ = events.set(event);
        }
        Ok(())
    }

    fn field(self, offset: u64) -> u64 {
        self.0.get().saturating_add(offset)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    SignedLess,
    SignedAtLeast,
    AtLeast,
    AnyBitInBoth,
    AnyBitInNeither,
}

#[derive(Clone, Copy)]
pub(super) enum Condition {
    AllZero([Option<Signal>; 5]),
    AnyZero([Option<Signal>; 5]),
    /// The masked bits of a 32-bit or 64-bit word compare with a value.
    Word {
        address: u64,
        is_wide: bool,
        mask: u64,
        comparison: Comparison,
        value: u64,
    },
}

impl Condition {
    /// Whether it names nothing to wait for.
    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::AllZero(signals) | Self::AnyZero(signals) => signals.iter().all(Option::is_none),
            Self::Word { .. } => false,
        }
    }

    pub(super) fn holds(&self, memory: &Memory) -> Result<bool, PageFault> {
        let load = |address| Ok(memory.word::<AtomicU64>(address)?.load(Ordering::Acquire));
        let zeroes = |signals: &[Option<Signal>]| -> Result<usize, PageFault> {
            let values = signals.iter().flatten().map(|signal| load(signal.value_address()));
            values.map(|value| Ok(usize::from(value? == 0))).sum()
        };
        Ok(match *self {
            Self::AllZero(signals) => zeroes(&signals)? == signals.iter().flatten().count(),
            Self::AnyZero(signals) => self.is_empty() || zeroes(&signals)? > 0,
            Self::Word { address, is_wide, mask, comparison, value } => {
                let word = match is_wide {
                    true => load(address)?,
                    false => memory.word::<AtomicU32>(address)?.load(Ordering::Acquire).into(),
                } & mask;
                match comparison {
                    Comparison::Equal => word == value,
                    Comparison::NotEqual => word != value,
                    Comparison::SignedLess => word.cast_signed() < value.cast_signed(),
                    Comparison::SignedAtLeast => word.cast_signed() >= value.cast_signed(),
                    Comparison::AtLeast => word >= value,
                    Comparison::AnyBitInBoth => word & value != 0,
                    Comparison::AnyBitInNeither => !(word | value) & mask != 0,
                }
            }
        })
    }
}
