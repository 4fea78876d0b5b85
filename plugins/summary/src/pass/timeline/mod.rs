//! Events on lanes, for the page, in bounded memory.
//!
//! Each event goes into two lists of [slices](slices). Its lane's list is the picture. The list of its
//! *series*, which is its name on that lane, is the index: it lets a search or a total see into the
//! slices of the picture that stand for many events.

mod facts;
mod filter;
mod flame;
mod kind;
mod labels;
mod lanes;
mod slices;

use std::collections::BTreeMap;
use std::ops::Range;

use rocscope_export_kit::{CopyBatch, Event, Marker, PluginEvent, agent_of_copy};
use rocscope_plugin::prelude::*;
use rocscope_plugin::{RecordIter, demangle};
use rustc_hash::FxHashMap;

use self::facts::Describer;
pub(super) use self::facts::{Detail, FactTable, Facts, GapDetail, Known};
pub(super) use self::filter::Filter;
pub(super) use self::flame::Node as FlameNode;
use self::flame::{Flame, StackTimes};
pub(super) use self::kind::Kind;
use self::labels::Labels;
pub(super) use self::labels::{LabelId, Role, Tally, kernel_key};
pub(super) use self::lanes::Heading;
use self::lanes::{Heights, Lane, Track};
pub(super) use self::slices::Slice;
use self::slices::Slices;
use super::kernels::{Identity, Kernels};
use super::time_of;
use crate::occupancy::Resources;
use crate::report::Cause;

const MAX_SLICES: usize = 200_000;
const MAX_INDEX_SLICES: usize = 30_000;
/// An excerpt is drawn once, a few thousand pixels wide at most.
const MAX_EXCERPT_SLICES: usize = 30_000;
/// Events of further lanes are only counted. Half of these are kept for GPUs.
const MAX_LANES: usize = 20_000;
/// Of ranges and marks, and as many of all else. The index lacks further ones.
const MAX_SERIES: usize = 40_000;

/// One name on one lane.
pub(super) struct Series {
    pub(super) label: LabelId,
    pub(super) tally: Tally,
}

/// The lane and the series that take the events of one name and track.
#[derive(Clone, Copy)]
struct Spot {
    lane: u32,
    label: LabelId,
    series: Option<u32>,
}

/// One process's look-up tables, which are dropped when that process is over.
#[derive(Default)]
struct Sheet {
    lanes: FxHashMap<Track, u32>,
    series: FxHashMap<(u32, LabelId), u32>,
    /// By the thread and the function's code. It has `None` for calls that are not drawn.
    calls: FxHashMap<u64, Option<Spot>>,
    /// By a kernel's id, as is the next.
    kernels: FxHashMap<u64, Option<LabelId>>,
    resources: FxHashMap<u64, Resources>,
    heights: FxHashMap<u32, Heights>,
    /// The track and the time of the last batch of copies.
    batch: Option<(Track, Range<u64>)>,
    stack_times: StackTimes,
    longest_lead_ns: u64,
}

pub(crate) struct Timeline {
    pub(super) lanes: Vec<Lane>,
    /// It has a list for each lane.
    pub(super) picture: Slices,
    pub(super) series: Vec<Series>,
    /// It has a list for each series.
    pub(super) index: Slices,
    pub(super) is_index_whole: bool,
    pub(super) labels: Labels,
    pub(super) facts: FactTable,
    pub(super) flame: Flame,
    /// How many events are on no lane.
    pub(super) left_out: u64,
    /// By process, the longest time from a launch to its work's start. It bounds the search for a
    /// call's work.
    pub(super) longest_leads_ns: BTreeMap<usize, u64>,
    /// How many more series of ranges and marks there is room for, and how many of the others.
    room_for_series: [usize; 2],
    sheets: BTreeMap<usize, Sheet>,
    /// An excerpt's time, on the clock of the process that is being read.
    window: Option<Range<u64>>,
    filter: Filter,
    /// By their keys, the names that the report has given to kernels.
    kernel_names: FxHashMap<u64, String>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            lanes: Vec::new(),
            picture: Slices::new(MAX_SLICES),
            series: Vec::new(),
            index: Slices::new(MAX_INDEX_SLICES),
            is_index_whole: true,
            labels: Labels::default(),
            facts: FactTable::default(),
            flame: Flame::default(),
            left_out: 0,
            longest_leads_ns: BTreeMap::new(),
            room_for_series: [MAX_SERIES; 2],
            sheets: BTreeMap::new(),
            window: None,
            filter: Filter::default(),
            kernel_names: FxHashMap::default(),
        }
    }
}

impl Timeline {
    /// A timeline of some events, which has no index.
    pub(super) fn for_excerpt(filter: Filter, kernel_names: FxHashMap<u64, String>) -> Self {
        let picture = Slices::new(MAX_EXCERPT_SLICES);
        Self { picture, room_for_series: [0; 2], filter, kernel_names, ..Self::default() }
    }

    /// From now on it has only the events that touch this time, and counts only their parts in it.
    pub(super) fn set_window(&mut self, window: Range<u64>) {
        self.window = Some(window);
    }

    pub(super) fn add(&mut self, process: Process, records: RecordIter<'_>) {
        let mut sheet = self.sheets.remove(&process.index()).unwrap_or_default();
        let is_narrowed = self.window.is_some();
        for record in records {
            if is_narrowed && !self.wants(record) {
                continue;
            }
            let time = time_of(record);
            match Event::of(record) {
                Some(Event::Call) => {
                    if let Some(spot) = self.spot_of_call(&mut sheet, process, record) {
                        self.put(spot, time, record);
                    }
                }
                Some(event) => self.add_other(&mut sheet, process, record, &event, time),
                None => {}
            }
        }
        self.sheets.insert(process.index(), sheet);
    }

    #[inline]
    fn wants(&self, record: Record<'_>) -> bool {
        self.is_in_window(record.start_ns()..record.end_ns())
            && (!self.filter.has_numbers() || self.filter.wants_numbers(record))
    }

    #[inline]
    fn is_in_window(&self, time: Range<u64>) -> bool {
        self.window.as_ref().is_none_or(|it| time.start <= it.end && it.start <= time.end)
    }

    #[inline(always)]
    fn spot_of_call(
        &mut self,
        sheet: &mut Sheet,
        process: Process,
        record: Record<'_>,
    ) -> Option<Spot> {
        let key = u64::from(record.thread()) << 32 | u64::from(record.operation().code());
        if let Some(spot) = sheet.calls.get(&key) {
            return *spot;
        }
        let (track, label) = self.classify(sheet, process, record, &Event::Call).unzip();
        // A call that has no lane is looked up each time, which counts it.
        let spot = match track.zip(label) {
            Some((track, label)) => Some(self.spot(sheet, process, track, label)?),
            None => None,
        };
        sheet.calls.insert(key, spot);
        spot
    }

    #[inline(never)]
    fn add_other(
        &mut self,
        sheet: &mut Sheet,
        process: Process,
        record: Record<'_>,
        event: &Event,
        time: Range<u64>,
    ) {
        let Some((track, label)) = self.classify(sheet, process, record, event) else { return };
        let launched = match event {
            Event::Kernel(dispatch) => dispatch.enqueue_ns,
            Event::Copy(copy) => copy.enqueue_ns,
            Event::Barrier(barrier) => barrier.enqueue_ns,
            _ => time.start,
        };
        sheet.longest_lead_ns = sheet.longest_lead_ns.max(time.start.saturating_sub(launched));
        let takes_gpu_time = match event {
            Event::Kernel(_) => true,
            // A batch whose copies share their times is drawn once.
            Event::Copy(copy) if CopyBatch::shares_times(copy) => {
                let batch = (track, time.clone());
                if sheet.batch.replace(batch.clone()) == Some(batch) {
                    return;
                }
                true
            }
            Event::Copy(copy) => copy.dispatch_id == 0 || sheet.kernels.is_empty(),
            _ => false,
        };
        if takes_gpu_time && self.window.is_none() {
            let ns = sheet.stack_times.entry((record.stack(), label)).or_default();
            *ns = ns.saturating_add(time.end - time.start);
        }
        if let Some(spot) = self.spot(sheet, process, track, label) {
            self.put(spot, time, record);
        }
    }

    /// An event's track and name, unless it is not drawn.
    fn classify(
        &mut self,
        sheet: &mut Sheet,
        process: Process,
        record: Record<'_>,
        event: &Event,
    ) -> Option<(Track, LabelId)> {
        let (thread, operation) = (record.thread(), record.operation());
        let (labels, filter) = (&mut self.labels, &self.filter);
        let on_gpu = |kind, agent, stream, queue| Track::Gpu { kind, agent, stream, queue };
        let by_text = |labels: &mut Labels, kind| {
            Some((
                Track::Thread { kind, thread },
                labels.of_text(kind, record.text_bytes(), filter)?,
            ))
        };
        let mut by_operation =
            |track, kind| Some((track, labels.of_operation(kind, operation, filter)?));
        match event {
            Event::Call => {
                by_operation(Track::Calls { thread, domain: record.domain() }, Kind::Call)
            }
            Event::Allocation(_) | Event::Scratch(_) => {
                by_operation(Track::Thread { kind: Kind::Memory, thread }, Kind::Memory)
            }
            Event::Marker(Marker::OtherCall) => {
                by_operation(Track::Thread { kind: Kind::Mark, thread }, Kind::Mark)
            }
            Event::Barrier(it) => {
                let track = on_gpu(Kind::Barrier, it.agent_id, it.stream_id, Some(it.queue_id));
                by_operation(track, Kind::Barrier)
            }
            Event::Collective(_) => {
                let label = labels.of_word(Kind::Collective, operation.name(), filter)?;
                Some((Track::Thread { kind: Kind::Collective, thread }, label))
            }
            Event::GraphLaunch(it) if it.kernels > 0 || it.copies > 0 => {
                let name = format!("graph {}", it.graph.graph_id);
                let label = labels.of_text(Kind::Graph, name.as_bytes(), filter)?;
                Some((on_gpu(Kind::Graph, it.agent_id, it.stream_id, None), label))
            }
            Event::Copy(copy) => {
                let label = labels.of_word(Kind::Copy, &copy.direction.to_string(), filter)?;
                Some((on_gpu(Kind::Copy, agent_of_copy(copy), copy.stream_id, None), label))
            }
            Event::Kernel(it) => {
                let label = self.label_of_kernel(sheet, process, record, it)?;
                Some((on_gpu(Kind::Kernel, it.agent_id, it.stream_id, Some(it.queue_id)), label))
            }
            Event::Marker(Marker::PushedRange) => {
                let height = match record.end_ns() {
                    0 => u8::MAX,
                    _ => sheet.heights.entry(thread).or_default().of_next(record.start_ns()),
                };
                let label = labels.of_text(Kind::Range, record.text_bytes(), filter)?;
                Some((Track::Ranges { thread, height }, label))
            }
            Event::Marker(Marker::StartedRange) | Event::Plugin(PluginEvent::Range) => {
                by_text(labels, Kind::Range)
            }
            Event::Marker(Marker::Mark) | Event::Plugin(_) => by_text(labels, Kind::Mark),
            Event::GraphLaunch(_) | Event::KernelArguments(_) => None,
            Event::Fault | Event::Recording | Event::Definition => None,
        }
    }

    fn label_of_kernel(
        &mut self,
        sheet: &mut Sheet,
        process: Process,
        record: Record<'_>,
        dispatch: &Dispatch,
    ) -> Option<LabelId> {
        let own = *sheet.kernels.entry(dispatch.kernel_id).or_insert_with(|| {
            let mut kernels = Kernels::default();
            kernels.define(process, dispatch);
            let (identity, _) = kernels.rows.first()?;
            let Identity::Code { symbol, resources, .. } = identity else { return None };
            sheet.resources.insert(dispatch.kernel_id, *resources);
            let key = kernel_key(identity);
            let name = self.kernel_names.get(&key).cloned();
            let name = name.unwrap_or_else(|| demangle::short_name(symbol));
            self.labels.of_kernel(key, name, &self.filter)
        });
        match record.text_bytes() {
            [] => own,
            renamed => self.labels.of_text(Kind::Kernel, renamed, &self.filter),
        }
    }

    /// Nothing, if there is no room for its lane.
    fn spot(
        &mut self,
        sheet: &mut Sheet,
        process: Process,
        track: Track,
        label: LabelId,
    ) -> Option<Spot> {
        let lane = self.lane(sheet, process, track)?;
        let known = sheet.series.get(&(lane, label)).copied();
        Some(Spot { lane, label, series: known.or_else(|| self.add_series(sheet, lane, label)) })
    }

    fn add_series(&mut self, sheet: &mut Sheet, lane: u32, label: LabelId) -> Option<u32> {
        let is_text = matches!(self.labels.all[label as usize].kind, Kind::Range | Kind::Mark);
        let room = &mut self.room_for_series[usize::from(is_text)];
        if *room == 0 {
            self.is_index_whole = false;
            return None;
        }
        *room -= 1;
        let series = self.series.len() as u32;
        self.series.push(Series { label, tally: Tally::default() });
        self.index.lists.push(Vec::new());
        sheet.series.insert((lane, label), series);
        Some(series)
    }

    fn lane(&mut self, sheet: &mut Sheet, process: Process, track: Track) -> Option<u32> {
        if let Some(lane) = sheet.lanes.get(&track) {
            return Some(*lane);
        }
        let limit = if matches!(track, Track::Gpu { .. }) { MAX_LANES } else { MAX_LANES / 2 };
        if self.lanes.len() >= limit {
            self.left_out += 1;
            return None;
        }
        let lane = self.lanes.len() as u32;
        let heading = Heading::of(track);
        self.lanes.push(Lane { process: process.index(), heading, unfinished: Vec::new() });
        self.picture.lists.push(Vec::new());
        sheet.lanes.insert(track, lane);
        Some(lane)
    }

    #[inline(always)]
    fn put(&mut self, spot: Spot, time: Range<u64>, record: Record<'_>) {
        let Spot { lane, label, series } = spot;
        let counted_ns = match &self.window {
            Some(window) => super::overlap(&time, window),
            None => time.end - time.start,
        };
        // An event that only borders on the window is no part of its totals.
        if counted_ns > 0 || time.is_empty() {
            self.labels.all[label as usize].tally.add(lane, time.start, counted_ns);
        }
        if let Some(series) = series {
            self.series[series as usize].tally.add(lane, time.start, counted_ns);
            self.index.add(series as usize, Slice::of(time.clone(), label), || None);
        }
        self.picture.add(lane as usize, Slice::of(time, label), || Some(detail_of(record)));
    }

    /// `detail` is called only if the gap gets a slice of its own.
    pub(super) fn add_gap(
        &mut self,
        (process, agent): (Process, u32),
        time: Range<u64>,
        cause: Cause,
        detail: impl FnOnce() -> GapDetail,
    ) {
        if !self.is_in_window(time.clone()) {
            return;
        }
        let Some(label) = self.labels.of_word(Kind::Idle, cause.label(), &self.filter) else {
            return;
        };
        let Some(lane) = self.lane_of_gaps(process, agent) else { return };
        let detail = || Some(Box::new(Detail::Gap(detail())));
        self.picture.add(lane as usize, Slice::of(time, label), detail);
    }

    /// Removes the gaps in a time that has proved to have none.
    pub(super) fn erase_gaps(&mut self, process: Process, agent: u32, time: Range<u64>) {
        if let Some(lane) = self.lane_of_gaps(process, agent) {
            self.picture.erase(lane as usize, time);
        }
    }

    #[inline]
    fn lane_of_gaps(&mut self, process: Process, agent: u32) -> Option<u32> {
        let track = Track::Gpu { kind: Kind::Idle, agent, stream: 0, queue: None };
        let known = self.sheets.get(&process.index()).and_then(|sheet| sheet.lanes.get(&track));
        known.copied().or_else(|| {
            let mut sheet = self.sheets.remove(&process.index()).unwrap_or_default();
            let lane = self.lane(&mut sheet, process, track);
            self.sheets.insert(process.index(), sheet);
            lane
        })
    }

    /// Adds what the process left unfinished, and looks up all that needs its definitions.
    pub(super) fn finish_process(&mut self, process: Process) {
        let mut sheet = self.sheets.remove(&process.index()).unwrap_or_default();
        for record in process.unfinished() {
            self.add_unfinished(&mut sheet, process, record.as_record());
        }
        let (resources, table) = (&sheet.resources, &mut self.facts);
        let mut describer = Describer { process, resources, sites: FxHashMap::default(), table };
        for &index in sheet.lanes.values() {
            let lane = &mut self.lanes[index as usize];
            lane.heading.take_names_from(process);
            let slices = self.picture.lists[index as usize].iter_mut().chain(&mut lane.unfinished);
            for detail in slices.filter_map(|slice| slice.detail.as_deref_mut()) {
                describer.describe(detail);
            }
        }
        self.longest_leads_ns.insert(process.index(), sheet.longest_lead_ns);
        self.flame.add(process, sheet.stack_times);
    }

    fn add_unfinished(&mut self, sheet: &mut Sheet, process: Process, record: Record<'_>) {
        // A call that is only followed for the sake of its work has no start.
        let start = record.start_ns();
        let Some(event) = Event::of(record).filter(|_| start != 0) else { return };
        let Some((track, label)) = self.classify(sheet, process, record, &event) else { return };
        let Some(lane) = self.lane(sheet, process, track) else { return };
        let mut slice = Slice::of(start..start, label);
        slice.detail = Some(detail_of(record));
        self.lanes[lane as usize].unfinished.push(slice);
    }

    /// Makes the next drawing smaller.
    pub(super) fn coarsen(&mut self) {
        self.picture.coarsen();
        self.index.coarsen();
    }
}

fn detail_of(record: Record<'_>) -> Box<Detail> {
    let has_facts = match Event::of(record) {
        Some(Event::Call) => record.stack().is_some() || record.error().is_some(),
        Some(Event::Marker(_)) => false,
        _ => true,
    };
    Box::new(if has_facts {
        Detail::Record(record.to_owned())
    } else {
        Detail::Known(Known { id: record.correlation_id(), ..Known::default() })
    })
}
