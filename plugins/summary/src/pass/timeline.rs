//! Events on lanes, for the page, in bounded memory.
//!
//! All lanes share a budget of slices. When it is spent the *grain* doubles, and neighbours that
//! together fit within the grain become one slice that knows their number and their time. An event
//! that is longer than the grain is always shown as it is.

use rocscope_plugin::{Direction, Domain};
use rustc_hash::FxHashMap;

use super::names::Subject;

const MAX_SLICES: usize = 260_000;
/// Events of further lanes are only counted. Half of these are kept for GPUs.
const MAX_LANES: usize = 20_000;

/// What a lane holds. Neighbours on one lane do not nest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Track {
    Kernels { agent: u32, queue: u32 },
    Copies { agent: u32, direction: Direction },
    Idle { agent: u32 },
    Ranges { thread: u32, height: u8 },
    StartedRanges { thread: u32 },
    Marks { thread: u32 },
    Calls { thread: u32, domain: Domain },
}

#[derive(Clone, Copy)]
pub(super) struct Slice {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) count: u64,
    /// The sum of its events' durations.
    pub(super) inside_ns: u64,
    /// That of its longest event.
    pub(super) subject: Subject,
    longest_ns: u64,
}

#[derive(Default)]
pub(crate) struct Timeline {
    pub(super) lanes: Vec<((usize, Track), Vec<Slice>)>,
    places: FxHashMap<(usize, Track), usize>,
    slices: usize,
    pub(super) grain_ns: u64,
    pub(super) left_out: u64,
}

/// Returns whether it took a new slice.
#[inline]
fn append(lane: &mut Vec<Slice>, slice: Slice, grain_ns: u64) -> bool {
    if let Some(last) = lane.last_mut()
        && let (start, end) = (last.start.min(slice.start), last.end.max(slice.end))
        && end - start < grain_ns
    {
        (last.start, last.end, last.count) = (start, end, last.count + slice.count);
        last.inside_ns = last.inside_ns.saturating_add(slice.inside_ns);
        if slice.longest_ns > last.longest_ns {
            (last.subject, last.longest_ns) = (slice.subject, slice.longest_ns);
        }
        return false;
    }
    lane.push(slice);
    true
}

impl Timeline {
    #[inline]
    pub(super) fn add(&mut self, key: (usize, Track), start: u64, end: u64, subject: Subject) {
        let Some(place) = self.places.get(&key).copied().or_else(|| self.add_lane(key)) else {
            self.left_out += 1;
            return;
        };
        let ns = end - start;
        let slice = Slice { start, end, count: 1, inside_ns: ns, subject, longest_ns: ns };
        self.slices += usize::from(append(&mut self.lanes[place].1, slice, self.grain_ns));
        if self.slices > MAX_SLICES {
            self.coarsen();
        }
    }

    #[cold]
    fn add_lane(&mut self, key: (usize, Track)) -> Option<usize> {
        let is_of_gpu = key.1 < Track::Ranges { thread: 0, height: 0 };
        let place = self.lanes.len();
        (place < if is_of_gpu { MAX_LANES } else { MAX_LANES / 2 }).then(|| {
            self.places.insert(key, place);
            self.lanes.push((key, Vec::new()));
            place
        })
    }

    /// Removes from a lane what lies in a time that has proved to be no gap.
    pub(super) fn erase(&mut self, key: (usize, Track), from: u64, to: u64) {
        let Some(&place) = self.places.get(&key) else { return };
        let lane = &mut self.lanes[place].1;
        let first = lane.partition_point(|slice| slice.end <= from);
        let mut later = lane.split_off(first);
        self.slices -= later.len();
        later.retain_mut(|slice| {
            let covered_ns = super::part_of(slice.inside_ns, slice.start..slice.end, from..to);
            slice.inside_ns -= covered_ns;
            slice.end = if slice.end <= to { from.max(slice.start) } else { slice.end };
            slice.inside_ns > 0
        });
        self.slices += later.len();
        lane.append(&mut later);
    }

    /// Gives a process's slices the subjects that they have among all processes.
    pub(super) fn rename(&mut self, process: usize, rename: impl Fn(Subject) -> Subject) {
        for (_, lane) in self.lanes.iter_mut().filter(|((own, _), _)| *own == process) {
            lane.iter_mut().for_each(|slice| slice.subject = rename(slice.subject));
        }
    }

    /// Widens the grain until a quarter of the slices are gone, or no more can go.
    #[cold]
    pub(super) fn coarsen(&mut self) {
        let wanted = self.slices * 3 / 4;
        while self.slices > wanted && self.grain_ns < u64::MAX {
            self.grain_ns = self.grain_ns.saturating_add(self.grain_ns / 2).max(1000);
            for (_, lane) in &mut self.lanes {
                for slice in std::mem::take(lane) {
                    self.slices -= usize::from(!append(lane, slice, self.grain_ns));
                }
            }
        }
    }
}
