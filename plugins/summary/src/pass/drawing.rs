//! What the page draws beside the report: the timeline's lanes, and the memory curves.

use std::collections::BTreeMap;

use rocscope_plugin::Host;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::conclude::Conclusion;
use super::names::Subject;
use super::timeline::{Slice, Track};
use crate::text::units::shortened;

const MAX_LABEL_CHARACTERS: usize = 160;
/// For all curves together.
const MAX_POINTS: usize = 40_000;

#[derive(Serialize)]
pub(crate) struct Drawing {
    /// Events that together fit within this time may be one slice. It is 0 if none are.
    grain_ns: u64,
    /// Events that are on no lane.
    left_out: u64,
    labels: Vec<String>,
    groups: Vec<Group>,
    curves: Vec<Curve>,
}

/// A GPU or a thread.
#[derive(Serialize)]
struct Group {
    process: usize,
    name: String,
    /// An index into the report's GPUs.
    gpu: Option<usize>,
    thread: Option<u32>,
    lanes: Vec<Lane>,
}

#[derive(Serialize)]
struct Lane {
    kind: &'static str,
    name: String,
    /// For each slice, by their starts: the time since the last start, its duration and twice its
    /// label's index. For a slice of several events that last number is one higher, and their
    /// count and the sum of their durations follow.
    slices: Vec<u64>,
}

#[derive(Serialize)]
struct Curve {
    process: usize,
    name: String,
    is_gpu: bool,
    /// Each is a moment, the most bytes in use from then to the next, and the bytes at the end.
    points: Vec<[u64; 3]>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Gpu(usize),
    Thread(u32),
}

impl Conclusion {
    /// Makes the next drawing smaller.
    pub(crate) fn coarsen(&mut self) {
        self.timeline.iter_mut().for_each(|timeline| timeline.coarsen());
    }

    /// The host is asked for the names of threads.
    pub(crate) fn drawing(&self, host: &Host) -> Drawing {
        let timeline = self.timeline.as_ref();
        let processes = Vec::from_iter(host.processes());
        let mut holders = BTreeMap::<_, BTreeMap<(u32, &'static str, String), Vec<&Slice>>>::new();
        for &((index, track), ref slices) in timeline.iter().flat_map(|timeline| &timeline.lanes) {
            let gpu = |agent| self.gpu_index(index, agent).map(Holder::Gpu);
            let thread = |id| Some(Holder::Thread(id));
            let (holder, order, kind, name) = match track {
                Track::Kernels { agent, queue } => {
                    (gpu(agent), queue.min(u32::MAX - 2), "kernel", format!("queue {queue}"))
                }
                Track::Copies { agent, .. } => (gpu(agent), u32::MAX - 1, "copy", "copies".into()),
                Track::Idle { agent } => (gpu(agent), u32::MAX, "idle", "idle".into()),
                Track::Ranges { thread: id, .. } => (thread(id), 0, "range", "ranges".into()),
                Track::StartedRanges { thread: id } => {
                    (thread(id), 1, "range", "started ranges".into())
                }
                Track::Marks { thread: id } => (thread(id), 2, "mark", "marks".into()),
                Track::Calls { thread: id, domain } => {
                    let order = if domain == rocscope_plugin::Domain::Hip { 3 } else { 4 };
                    let label = domain.library().map_or(domain.name(), |library| library.label);
                    (thread(id), order, "call", label.into())
                }
            };
            if let Some(holder) = holder {
                let lanes = holders.entry((self.merged.processes[index].rank, index, holder));
                lanes.or_default().entry((order, kind, name)).or_default().extend(slices);
            }
        }

        let mut labels = Labels::default();
        let groups = holders.into_iter().map(|((_, index, holder), lanes)| {
            let process = processes[index];
            let (name, gpu, thread) = match holder {
                Holder::Gpu(gpu) => {
                    let (_, place) = self.gpu_order[gpu];
                    (self.merged.processes[index].gpus[place].row.name.clone(), Some(gpu), None)
                }
                Holder::Thread(id) => {
                    let given = process.thread_name(id).map(|name| format!("{name} ({id})"));
                    (given.unwrap_or_else(|| format!("thread {id}")), None, Some(id))
                }
            };
            let lanes = lanes.into_iter().map(|((_, kind, name), slices)| Lane {
                kind,
                name,
                slices: self.encode(index, slices, &mut labels),
            });
            let name = shortened(&name, MAX_LABEL_CHARACTERS);
            Group { process: index, name, gpu, thread, lanes: lanes.collect() }
        });
        Drawing {
            grain_ns: timeline.map_or(0, |timeline| timeline.grain_ns),
            left_out: timeline.map_or(0, |timeline| timeline.left_out),
            groups: groups.collect(),
            labels: labels.texts,
            curves: self.curves(),
        }
    }

    fn encode(&self, process: usize, mut slices: Vec<&Slice>, labels: &mut Labels) -> Vec<u64> {
        slices.sort_by_key(|slice| (slice.start, std::cmp::Reverse(slice.end)));
        let (mut numbers, mut last) = (Vec::new(), 0);
        for slice in slices {
            let subject = match slice.subject {
                Subject::Cause(cause) => Subject::Cause(self.cause_in(process, cause)),
                other => other,
            };
            let label = *labels.places.entry(subject).or_insert_with(|| {
                let text = self.name_of(subject).unwrap_or_default();
                labels.texts.push(shortened(&text, MAX_LABEL_CHARACTERS));
                labels.texts.len() as u64 - 1
            });
            let start = self.moment(process, slice.start).max(last);
            let is_several = slice.count > 1;
            numbers.extend([
                start - last,
                slice.end - slice.start,
                label * 2 + u64::from(is_several),
            ]);
            numbers.extend([slice.count, slice.inside_ns].into_iter().filter(|_| is_several));
            last = start;
        }
        numbers
    }

    fn curves(&self) -> Vec<Curve> {
        let processes = self.merged.processes.iter().enumerate();
        let pools =
            processes.flat_map(|(index, facts)| facts.memory.iter().map(move |pool| (index, pool)));
        let allowed = (MAX_POINTS / pools.clone().count().max(1)).max(1);
        let curves = pools.map(|(process, pool)| {
            let points =
                pool.curve.chunks(pool.curve.len().div_ceil(allowed).max(1)).map(|points| {
                    let highest = points.iter().map(|point| point.highest).max().unwrap_or(0);
                    [self.moment(process, points[0].time), highest, points[points.len() - 1].last]
                });
            let (name, is_gpu) = (pool.row.name.clone(), pool.row.is_gpu);
            Curve { process, name, is_gpu, points: points.collect() }
        });
        curves.collect()
    }
}

#[derive(Default)]
struct Labels {
    places: FxHashMap<Subject, u64>,
    texts: Vec<String>,
}
