//! Dividing a batch's time among its copies.
//!
//! The runtime times a batch as a whole, so each of its copies has the whole span, flagged
//! [`Timing::SHARED`]. A sum of those would count the span once for each copy. For sums, each copy
//! gets a share of the span that follows its bytes. A batch's records come one after another.

use rocscope_plugin::{Direction, MemoryCopy, Record, Timing};

/// The runtime counts a batch's entries in 16 bits, so only a damaged trace has more.
const MAX_COPIES: usize = 1 << 16;

/// The copies of the latest batch.
#[derive(Default)]
pub struct CopyBatch {
    /// The correlation id, the start and the duration that they all have.
    key: (u64, u64, u64),
    copies: Vec<(Direction, u64)>,
}

impl CopyBatch {
    /// Whether this copy has the times of a batch.
    pub fn shares_times(copy: &MemoryCopy) -> bool {
        copy.timing.contains(Timing::SHARED) && !copy.timing.contains(Timing::UNKNOWN)
    }

    /// Adds a copy. If it begins another batch, this returns the last one, which may be empty.
    pub fn add(&mut self, record: Record<'_>, copy: &MemoryCopy) -> Option<Self> {
        let key = (record.correlation_id(), record.start_ns(), record.duration_ns());
        let is_another = key != self.key || self.copies.len() == MAX_COPIES;
        let last = is_another.then(|| std::mem::replace(self, Self { key, copies: Vec::new() }));
        self.copies.push((copy.direction, copy.bytes));
        last
    }

    /// Each copy's direction and its share in nanoseconds. The shares add up to the span exactly.
    pub fn shares(&self) -> impl Iterator<Item = (Direction, u64)> {
        let weight = |bytes: u64| u128::from(bytes.max(1));
        let mut weight_left: u128 = self.copies.iter().map(|(_, bytes)| weight(*bytes)).sum();
        let (.., mut ns_left) = self.key;
        self.copies.iter().map(move |&(direction, bytes)| {
            let ns = (u128::from(ns_left) * weight(bytes) / weight_left) as u64;
            ns_left -= ns;
            weight_left -= weight(bytes);
            (direction, ns)
        })
    }
}
