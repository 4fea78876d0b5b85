//! Signals as the hardware sees them, and the conditions that a packet can wait for.
//!
//! A signal's handle is the address of an `amd_signal_t`:
//!
//! ```text
//! 0 kind | 8 value | 16 mailbox address | 24 event id | 32 start tick | 40 end tick
//! ```
//!
//! The structure's alignment leaves the low bits of that address free. In a packet they may hold
//! hints, which change how that one packet completes the signal:
//!
//! | Bits | Hint |
//! |---|---|
//! | 0 | The signal is aligned to 1024 bytes rather than 64, so bits 6 to 9 are hints too |
//! | 1, 2 | Interrupt as usual (0), never (1), or only when the value becomes 0 (2) |
//! | 3 | Store 0 instead of subtracting 1 |
//! | 4, 5 | Write timestamps if the queue is profiling (0), always (1 or 3), or never (2) |
//! | 6 | Leave the value alone |

#![forbid(unsafe_code)]

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use crate::events::Events;
use crate::memory::{Memory, PageFault};

const WIDE_FORMAT: u64 = 1 << 0;
const INTERRUPT_BITS: u64 = 3 << 1;
const INTERRUPT_NEVER: u64 = 1 << 1;
const INTERRUPT_AT_ZERO: u64 = 2 << 1;
const STORE_ZERO: u64 = 1 << 3;
const TIMESTAMP_BITS: u64 = 3 << 4;
const TIMESTAMPS_AS_QUEUE: u64 = 0;
const TIMESTAMPS_NEVER: u64 = 2 << 4;
const KEEP_VALUE: u64 = 1 << 6;

/// A handle, with its hints.
#[derive(Clone, Copy)]
pub(super) struct Signal(NonZeroU64);

impl Signal {
    pub(super) fn new(handle: u64) -> Option<Self> {
        NonZeroU64::new(handle).map(Self)
    }

    pub(super) fn value_address(self) -> u64 {
        self.field(8)
    }

    pub(super) fn stamp(self, memory: &Memory, [start, end]: [u64; 2]) -> Result<(), PageFault> {
        memory.word::<AtomicU64>(self.field(32))?.store(start, Ordering::Relaxed);
        memory.word::<AtomicU64>(self.field(40))?.store(end, Ordering::Relaxed);
        Ok(())
    }

    pub(super) fn is_zero(self, memory: &Memory) -> Result<bool, PageFault> {
        Ok(memory.word::<AtomicU64>(self.value_address())?.load(Ordering::Acquire) == 0)
    }

    /// Whether a packet that completes this signal writes its times there.
    pub(super) fn takes_timestamps(self, queue_is_profiling: bool) -> bool {
        match self.hints() & TIMESTAMP_BITS {
            TIMESTAMPS_AS_QUEUE => queue_is_profiling,
            TIMESTAMPS_NEVER => false,
            _ => true,
        }
    }

    /// Takes one off the value, unless a hint says otherwise.
    pub(super) fn complete(self, memory: &Memory, events: &Events) -> Result<(), PageFault> {
        let hints = self.hints();
        self.change(memory, events, |value| {
            let became_zero = if hints & KEEP_VALUE != 0 {
                false
            } else if hints & STORE_ZERO != 0 {
                value.swap(0, Ordering::SeqCst) != 0
            } else {
                value.fetch_sub(1, Ordering::SeqCst) == 1
            };
            match hints & INTERRUPT_BITS {
                INTERRUPT_NEVER => false,
                INTERRUPT_AT_ZERO => became_zero,
                _ => true,
            }
        })
    }

    /// Sets the value to a code, unless the runtime has put one of its own there.
    pub(super) fn raise(
        self,
        code: u64,
        memory: &Memory,
        events: &Events,
    ) -> Result<(), PageFault> {
        self.change(memory, events, |value| {
            let _ = value.compare_exchange(0, code, Ordering::SeqCst, Ordering::SeqCst);
            true
        })
    }

    /// Changes the value, and interrupts if `change` returns true and the signal has a mailbox.
    fn change(
        self,
        memory: &Memory,
        events: &Events,
        change: impl FnOnce(&AtomicU64) -> bool,
    ) -> Result<(), PageFault> {
        // These come first, because the owner may reuse the signal as soon as it drops.
        let mailbox: u64 = memory.read(self.field(16))?;
        let event: u32 = memory.read(self.field(24))?;
        let interrupts = change(memory.word(self.value_address())?);
        if interrupts && mailbox != 0 {
            memory.word::<AtomicU64>(mailbox)?.store(event.into(), Ordering::Release);
            // The event may have gone with the signal by now.
            let _ = events.set(event);
        }
        Ok(())
    }

    fn hints(self) -> u64 {
        let alignment = if self.0.get() & WIDE_FORMAT != 0 { 1024 } else { 64 };
        self.0.get() % alignment
    }

    fn field(self, offset: u64) -> u64 {
        (self.0.get() - self.hints()).saturating_add(offset)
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
        let zeroes = |signals: &[Option<Signal>]| -> Result<usize, PageFault> {
            signals.iter().flatten().map(|signal| signal.is_zero(memory).map(usize::from)).sum()
        };
        Ok(match *self {
            Self::AllZero(signals) => zeroes(&signals)? == signals.iter().flatten().count(),
            Self::AnyZero(signals) => self.is_empty() || zeroes(&signals)? > 0,
            Self::Word { address, is_wide, mask, comparison, value } => {
                let word = match is_wide {
                    true => memory.word::<AtomicU64>(address)?.load(Ordering::Acquire),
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
