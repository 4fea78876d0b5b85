//! A process's ranges, marks and counters.

use rocscope_plugin::Counter;
use rocscope_plugin::prelude::*;

use super::ProcessState;
use crate::pass::names::{Subject, entry};
use crate::pass::ranges::Ended;
use crate::pass::timeline::Track;
use crate::pass::totals::{Samples, Totals};

impl ProcessState {
    /// Adds a range, mark or counter. A range that had not ended is taken to end at `cut_at`.
    pub(in crate::pass) fn add_marker(
        &mut self,
        record: Record<'_>,
        cut_at: Option<u64>,
        totals: &mut Totals,
    ) {
        let (operation, id, start) = (record.operation(), record.thread(), record.start_ns());
        let is_pushed = operation == MarkerCoreOp::RangePushA;
        let is_range =
            is_pushed || operation == MarkerCoreOp::RangeStartA || operation == PluginOp::Range;
        let has_text =
            is_range || operation == MarkerCoreOp::MarkA || record.domain() == Domain::Plugin;
        let text = if has_text { record.text_bytes() } else { operation.name().as_bytes() };
        let name = totals.names.name_for(text);
        let subject = Subject::Text(name);
        if let Some(Counter { value, .. }) = record.payload() {
            let sample = Samples { count: 1, max: Some(value), last: (start, value) };
            return entry(&mut totals.counters, name.index()).merge(&sample);
        }
        if !is_range {
            *entry(&mut totals.marks, name.index()) += 1;
            return totals.show((self.index, Track::Marks { thread: id }), start, start, subject);
        }

        let range = Ended::new(record, name, cut_at);
        if cut_at.is_none() {
            entry(&mut totals.ranges, name.index()).durations.add(range.end - start);
            let sum = entry(&mut self.range_ns, name.index());
            *sum = sum.saturating_add(range.end - start);
        }
        let place = self.thread_place(id, totals);
        let thread = &mut self.threads[place];
        thread.last_end = thread.last_end.max(range.end);
        if !is_pushed {
            thread.ranges.add_started(range, &mut totals.tree);
            let lane = (self.index, Track::StartedRanges { thread: id });
            return totals.show(lane, start, range.end, subject);
        }
        let height = thread.ranges.add_pushed(range);
        let due = thread.ranges.due_to_retire();
        totals.show((self.index, Track::Ranges { thread: id, height }), start, range.end, subject);
        self.memory.name_origin(record.correlation_id(), subject);
        if !self.awaited.is_empty() {
            self.name_charges(record, subject);
        }
        if let Some(horizon) = due {
            self.settle_before_forgetting(place, horizon, totals);
            self.threads[place].ranges.retire_older(&mut totals.tree);
        }
    }

    /// Names the idle time that was charged to a range before it ended.
    fn name_charges(&mut self, range: Record<'_>, name: Subject) {
        let (id, parent_id) = (range.correlation_id(), range.parent_id().unwrap_or(0));
        for (gpu, first) in self.awaited.remove(&id).unwrap_or_default() {
            for span in &mut self.gpus[gpu].all.settled {
                let range = (id, parent_id, range.start_ns());
                let before = span.account.name_range(span.start..span.end, range, name, &first);
                if let Some(before) = before.filter(|_| parent_id != 0) {
                    let of_parent = self.awaited.entry(parent_id).or_default();
                    if of_parent.iter().all(|(other, _)| *other != gpu) {
                        of_parent.push((gpu, before));
                    }
                }
            }
        }
    }
}
