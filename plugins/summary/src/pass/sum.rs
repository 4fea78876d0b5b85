//! The events of one name, summed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::durations::Durations;
use crate::report::{Failure, Row};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Sum {
    pub(super) durations: Durations,
    pub(super) failed: u64,
    /// By the name of the status.
    pub(super) errors: BTreeMap<String, u64>,
    pub(super) untimed: u64,
    pub(super) bytes: u64,
    /// Those bytes whose copies have times.
    pub(super) timed_bytes: u64,
    /// Those bytes whose host memory was pageable.
    pub(super) pageable_bytes: u64,
    /// Those bytes of which the trace cannot tell that.
    pub(super) maybe_pageable_bytes: u64,
}

impl Sum {
    pub(super) fn merge(&mut self, other: &Self) {
        self.durations.merge(&other.durations);
        self.failed += other.failed;
        for (name, count) in &other.errors {
            *self.errors.entry(name.clone()).or_default() += count;
        }
        self.untimed += other.untimed;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.timed_bytes = self.timed_bytes.saturating_add(other.timed_bytes);
        self.pageable_bytes = self.pageable_bytes.saturating_add(other.pageable_bytes);
        self.maybe_pageable_bytes =
            self.maybe_pageable_bytes.saturating_add(other.maybe_pageable_bytes);
    }

    pub(super) fn count(&self) -> u64 {
        self.durations.count() + self.untimed
    }

    pub(super) fn row(&self, name: String) -> Row {
        let mut times = self.durations.times();
        let speed = self.timed_bytes as f64 * 1e9 / times.total_ns as f64;
        times.count = self.count();
        let failure =
            |(name, count): (&String, &u64)| Failure { name: name.clone(), count: *count };
        let mut errors = Vec::from_iter(self.errors.iter().map(failure));
        errors.sort_by_key(|error| std::cmp::Reverse(error.count));
        Row {
            name,
            times,
            failed: self.failed,
            errors,
            untimed: self.untimed,
            bytes: self.bytes,
            pageable_bytes: self.pageable_bytes,
            maybe_pageable_bytes: self.maybe_pageable_bytes,
            bytes_per_second: speed.is_normal().then_some(speed),
            ..Row::default()
        }
    }
}
