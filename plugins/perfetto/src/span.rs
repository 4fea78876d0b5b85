//! The time that a slice takes.

use rocscope_plugin::Record;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) start: u64,
    pub(crate) end: u64,
}

impl Span {
    /// The end of unfinished work.
    pub(crate) const NEVER: u64 = u64::MAX;

    #[inline]
    pub(crate) fn of(record: Record<'_>) -> Self {
        let start = record.start_ns();
        Self {
            start,
            end: if record.end_ns() == 0 { Self::NEVER } else { record.end_ns().max(start) },
        }
    }

    pub(crate) fn cover(&mut self, other: Self) {
        *self = Self { start: self.start.min(other.start), end: self.end.max(other.end) };
    }
}
