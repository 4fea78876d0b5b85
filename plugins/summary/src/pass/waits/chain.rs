//! A chain of things that each waited for the one before, kept as sums and as a rough route.

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::pass::names::Subject;

/// A route with this many legs has its short ones merged into their neighbours.
pub(super) const MAX_LEGS: usize = 1024;

/// One kind of thing that a chain spends time in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(in crate::pass) enum Part {
    /// The host, before the program's first kernel.
    StartUp,
    /// The host between long calls, in this range or in none.
    Host(Subject),
    /// The host in a long call, for as long as it was not waiting for the GPU.
    Call(Subject),
    HostFunction,
    /// A barrier that waited for something outside the trace.
    Signal,
    /// Work that was free to start, and had not.
    Queued,
    Kernel(Subject),
    Copy(Subject),
    /// A collective from its last rank's arrival on: the index of its row, and its kernel.
    Collective(u32, Subject),
    /// The host, at a time whose calls and ranges had been forgotten.
    Forgotten,
}

impl Part {
    pub(super) fn renamed(self, rename: impl Fn(Subject) -> Subject) -> Self {
        match self {
            Self::Host(range) => Self::Host(rename(range)),
            Self::Kernel(kernel) => Self::Kernel(rename(kernel)),
            Self::Collective(row, kernel) => Self::Collective(row, rename(kernel)),
            Self::StartUp
            | Self::Call(_)
            | Self::HostFunction
            | Self::Signal
            | Self::Queued
            | Self::Copy(_)
            | Self::Forgotten => self,
        }
    }
}

/// Where in a process something ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(in crate::pass) enum Place {
    Thread(u32),
    Queue { agent_id: u32, queue_id: u32 },
    CopyEngines { agent_id: u32 },
}

impl Place {
    pub(super) fn agent_id(self) -> Option<u32> {
        match self {
            Self::Thread(_) => None,
            Self::Queue { agent_id, .. } | Self::CopyEngines { agent_id } => Some(agent_id),
        }
    }
}

/// A time for which a chain stayed in one place, on that process's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Leg {
    /// It is filled in when the processes are merged.
    pub(super) process: u32,
    pub(super) place: Place,
    pub(super) start: u64,
    pub(super) end: u64,
}

impl Leg {
    fn ns(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }
}

/// The places that a chain went through, in order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Route {
    pub(super) legs: Vec<Leg>,
    /// Whether short legs have been merged into their neighbours.
    pub(super) is_summarised: bool,
}

impl Route {
    #[inline]
    pub(super) fn push(&mut self, leg: Leg) {
        match self.legs.last_mut() {
            Some(last)
                if (last.process, last.place, last.end) == (leg.process, leg.place, leg.start) =>
            {
                last.end = leg.end;
            }
            _ => {
                self.legs.push(leg);
                self.summarise(MAX_LEGS);
            }
        }
    }

    pub(super) fn extend(&mut self, later: &Self) {
        self.is_summarised |= later.is_summarised;
        later.legs.iter().for_each(|leg| self.push(*leg));
    }

    /// If there are `limit` legs or more, leaves about half as many. Of two short neighbours, the
    /// longer takes the time of both.
    #[inline]
    pub(super) fn summarise(&mut self, limit: usize) {
        if self.legs.len() < limit {
            return;
        }
        let total_ns = crate::report::sum(self.legs.iter().map(Leg::ns));
        let short_ns = (total_ns / (limit / 4) as u64).saturating_add(1);
        self.legs.dedup_by(|later, earlier| {
            let are_short = earlier.ns() < short_ns && later.ns() < short_ns;
            if are_short && later.ns() > earlier.ns() {
                *earlier = Leg { start: later.start.saturating_sub(earlier.ns()), ..*later };
            } else if are_short {
                earlier.end = earlier.end.saturating_add(later.ns());
            }
            are_short
        });
        self.is_summarised = true;
    }
}

/// A chain that is being followed forwards.
#[derive(Clone, Default)]
pub(super) struct Chain {
    /// The index of the arrival with whose kernel's end it begins. What came before that depends on
    /// the other ranks.
    pub(super) after_arrival: Option<u32>,
    /// How far it has come.
    pub(super) end: u64,
    sums: FxHashMap<Part, u64>,
    /// The sum of [`Part::Queued`], which comes before every kernel and so is spared the hashing.
    queued_ns: u64,
    /// Host time in ranges that have not ended, by the id of its [bucket](super::host::Buckets).
    unnamed: Vec<(u32, u64)>,
    route: Route,
}

impl Chain {
    pub(super) fn starting(time: u64, after_arrival: Option<u32>) -> Self {
        Self { after_arrival, end: time, ..Self::default() }
    }

    #[inline]
    pub(super) fn add(&mut self, part: Part, place: Place, time: Range<u64>) {
        let sum = match part {
            Part::Queued => &mut self.queued_ns,
            _ => self.sums.entry(part).or_default(),
        };
        *sum += time.end - time.start;
        self.route.push(Leg { process: 0, place, start: time.start, end: time.end });
    }

    pub(super) fn add_unnamed(&mut self, bucket: u32, place: Place, time: Range<u64>) {
        match self.unnamed.last_mut() {
            Some((last, ns)) if *last == bucket => *ns += time.end - time.start,
            _ => self.unnamed.push((bucket, time.end - time.start)),
        }
        self.route.push(Leg { process: 0, place, start: time.start, end: time.end });
    }

    /// `fate` gives a bucket's range, or else the bucket that stands for it now.
    pub(super) fn name_buckets(&mut self, fate: impl Fn(u32) -> Result<Subject, u32>) {
        for (bucket, ns) in std::mem::take(&mut self.unnamed) {
            match fate(bucket) {
                Ok(range) => *self.sums.entry(Part::Host(range)).or_default() += ns,
                Err(bucket) => self.unnamed.push((bucket, ns)),
            }
        }
        add_up(&mut self.unnamed);
    }

    pub(super) fn close(self, max_legs: usize) -> Segment {
        let queued = Some((Part::Queued, self.queued_ns)).filter(|(_, ns)| *ns > 0);
        let mut route = self.route;
        route.summarise(max_legs);
        route.legs.shrink_to_fit();
        Segment {
            after_arrival: self.after_arrival,
            parts: self.sums.into_iter().chain(queued).collect(),
            unnamed: self.unnamed,
            route,
        }
    }
}

/// A chain that has come to a collective's kernel, or to its process's end.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Segment {
    /// As in [`Chain`].
    pub(super) after_arrival: Option<u32>,
    pub(super) parts: Vec<(Part, u64)>,
    /// As in [`Chain`]. It is empty once the process has ended.
    unnamed: Vec<(u32, u64)>,
    pub(super) route: Route,
}

impl Segment {
    /// Its size, in entries of about 32 bytes.
    pub(super) fn entries(&self) -> usize {
        self.parts.len() + self.unnamed.len() + self.route.legs.len()
    }

    pub(super) fn name_buckets(&mut self, range_of: impl Fn(u32) -> Subject) {
        let unnamed = std::mem::take(&mut self.unnamed).into_iter();
        self.parts.extend(unnamed.map(|(bucket, ns)| (Part::Host(range_of(bucket)), ns)));
    }

    /// Renames its subjects, and leaves its parts sorted and distinct.
    pub(super) fn relabel(&mut self, process: u32, rename: impl Fn(Subject) -> Subject) {
        for (part, _) in &mut self.parts {
            *part = part.renamed(&rename);
        }
        add_up(&mut self.parts);
        self.route.legs.iter_mut().for_each(|leg| leg.process = process);
    }
}

/// Sorts the times by their keys, and adds up those that have the same key.
fn add_up<K: Ord>(times: &mut Vec<(K, u64)>) {
    times.sort_unstable();
    times.dedup_by(|(key, ns), (earlier_key, earlier_ns)| {
        let is_same = key == earlier_key;
        if is_same {
            *earlier_ns = earlier_ns.saturating_add(*ns);
        }
        is_same
    });
}
