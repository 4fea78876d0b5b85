//! What a context subscribes to. The live host and the replay host both use this.

use std::ops::RangeInclusive;

use abi_stable::std_types::RString;
use rocscope_plugin::OperationSet;
use rocscope_plugin::abi::{ContextFlags, RawContext};

const BUFFER_BYTES: RangeInclusive<u64> = 4 << 10..=1 << 30;

/// What a context subscribes to, and how.
pub struct Subscriptions {
    /// The operations that the context wants callbacks for.
    pub callbacks: OperationSet,
    /// The operations that the context wants records of.
    pub records: OperationSet,
    /// The size of each thread's buffer, which is a power of two.
    pub buffer_bytes: usize,
    /// The context's other options.
    pub flags: ContextFlags,
}

impl TryFrom<RawContext<'_>> for Subscriptions {
    type Error = RString;

    fn try_from(raw: RawContext<'_>) -> Result<Self, RString> {
        if !BUFFER_BYTES.contains(&raw.buffer_bytes) {
            return Err(format!(
                "a buffer of {} bytes is not between 4 KiB and 1 GiB",
                raw.buffer_bytes
            )
            .into());
        }
        Ok(Self {
            callbacks: OperationSet::from_words(&raw.callbacks),
            records: OperationSet::from_words(&raw.records),
            buffer_bytes: raw.buffer_bytes.next_power_of_two() as usize,
            flags: ContextFlags::from_bits_truncate(raw.flags),
        })
    }
}
