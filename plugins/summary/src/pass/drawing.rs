//! A timeline as the page gets it. `html/types.d.ts` has the same shapes for the scripts.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::timeline::{Detail, Facts, Heading, Kind, Known, Role, Slice, Tally, Timeline};
use crate::text::units::shortened;

/// As in the report's tables. Once the kernels' names have taken their room, they are cut shorter.
const MAX_LABEL_CHARACTERS: [usize; 2] = [1000, 100];
const ROOM_FOR_KERNEL_NAMES: usize = 1_000_000;

/// Where a process's events go on the page.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    /// Its index in the report.
    pub(super) process: usize,
    /// What turns its times into the timeline's.
    pub(super) offset_ns: i64,
}

#[derive(Serialize)]
pub(super) struct Drawing {
    /// Events that together fit within this time may be one slice. It is 0 if none are.
    pub(super) grain_ns: u64,
    /// How many events are on no lane.
    left_out: u64,
    labels: Vec<Label>,
    facts: Vec<Facts>,
    pub(super) lanes: Vec<Lane>,
}

/// Its kind, text and role, and the numbers of a [`tally`].
#[derive(Serialize)]
struct Label(Kind, String, Role, [u64; 5]);

#[derive(Serialize)]
pub(super) struct Lane {
    pub(super) process: usize,
    #[serde(flatten)]
    pub(super) heading: Heading,
    /// An index into the report's GPUs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) gpu: Option<usize>,
    slices: Vec<i64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unfinished: Vec<i64>,
}

impl Drawing {
    /// `placement` is asked for the index that a process has in the timeline.
    pub(super) fn of(
        timeline: &Timeline,
        kernel_names: &FxHashMap<u64, String>,
        placement: &dyn Fn(usize) -> Placement,
    ) -> Self {
        let mut name_bytes = 0;
        let labels = timeline.labels.all.iter().map(|label| {
            let text = label.kernel.and_then(|key| kernel_names.get(&key)).unwrap_or(&label.text);
            name_bytes += if label.kernel.is_some() { text.len() } else { 0 };
            let is_crowded = label.kernel.is_some() && name_bytes > ROOM_FOR_KERNEL_NAMES;
            let text = shortened(text, MAX_LABEL_CHARACTERS[usize::from(is_crowded)]);
            Label(label.kind, text, label.role, tally(timeline, &label.tally, placement))
        });
        let labels = labels.collect();

        let mut facts = UsedFacts::new(timeline);
        let lanes = timeline.lanes.iter().zip(&timeline.picture.lists).map(|(lane, slices)| {
            let Placement { process, offset_ns } = placement(lane.process);
            Lane {
                process,
                heading: lane.heading.clone(),
                gpu: None,
                slices: encode(slices, offset_ns, &mut facts),
                unfinished: encode(&lane.unfinished, offset_ns, &mut facts),
            }
        });
        let lanes = lanes.collect();
        let (grain_ns, left_out) = (timeline.picture.grain_ns, timeline.left_out);
        Self { grain_ns, left_out, labels, facts: facts.used, lanes }
    }
}

/// The count and the total time, and the lane, the start and the duration of the longest event.
pub(super) fn tally(
    timeline: &Timeline,
    tally: &Tally,
    placement: &dyn Fn(usize) -> Placement,
) -> [u64; 5] {
    let Tally { count, total_ns, longest_ns, longest_start, longest_lane } = *tally;
    let lane = timeline.lanes.get(longest_lane as usize).filter(|_| count > 0);
    let offset_ns = lane.map_or(0, |lane| placement(lane.process).offset_ns);
    [
        count,
        total_ns,
        longest_lane.into(),
        longest_start.saturating_add_signed(offset_ns),
        longest_ns,
    ]
}

/// The facts that slices still refer to, numbered anew from 1.
struct UsedFacts<'a> {
    all: FxHashMap<u32, &'a Facts>,
    numbers: FxHashMap<u32, usize>,
    used: Vec<Facts>,
}

impl<'a> UsedFacts<'a> {
    fn new(timeline: &'a Timeline) -> Self {
        let all = timeline.facts.iter().map(|(facts, number)| (*number, facts)).collect();
        Self { all, numbers: FxHashMap::default(), used: Vec::new() }
    }

    fn number_of(&mut self, old: u32) -> usize {
        let Some(facts) = self.all.get(&old) else { return 0 };
        *self.numbers.entry(old).or_insert_with(|| {
            self.used.push((*facts).clone());
            self.used.len()
        })
    }
}

/// For each slice, by their starts: the time since the last start, its duration, and three times its
/// label's index plus its form. Form 0 is one event, and the change of the id follows. Form 1 adds to
/// that its facts, its lead and its other number. Form 2 has the count and the time of several events.
fn encode(slices: &[Slice], offset_ns: i64, facts: &mut UsedFacts<'_>) -> Vec<i64> {
    let mut slices = Vec::from_iter(slices);
    slices.sort_by_key(|slice| (slice.start, Reverse(slice.end)));
    let mut numbers = Vec::new();
    let (mut last_start, mut last_id) = (0, 0);
    for slice in slices {
        let start = slice.start.saturating_add_signed(offset_ns);
        let code = i64::from(slice.label) * 3;
        numbers.extend([start - last_start, slice.end - slice.start].map(u64::cast_signed));
        last_start = start;
        if slice.count > 1 {
            numbers.extend([code + 2, slice.count.cast_signed(), slice.inside_ns.cast_signed()]);
            continue;
        }
        let known = match slice.detail.as_deref() {
            Some(Detail::Known(known)) => *known,
            _ => Known::default(),
        };
        let id_change = known.id.wrapping_sub(last_id).cast_signed();
        last_id = known.id;
        match facts.number_of(known.facts) {
            0 => numbers.extend([code, id_change]),
            number => {
                numbers.extend([code + 1, id_change, number as i64]);
                numbers.extend([known.lead_ns, known.other].map(u64::cast_signed));
            }
        }
    }
    numbers
}
