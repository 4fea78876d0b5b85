//! A process's ranges, marks and counters.

use rocscope_plugin::Counter;
use rocscope_plugin::prelude::*;

use super::ProcessState;
use crate::pass::names::{Subject, entry};
use crate::pass::ranges::Ended;
use crate::pass::totals::Samples;

impl ProcessState {
    /// Adds a range, mark or counter. A range that had not ended is taken to end at `cut_at`.
    pub(super) fn add_marker(&mut self, record: Record<'_>, cut_at: Option<u64>) {
        let totals = &mut self.totals;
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
            return;
        }

        let range = Ended::new(record, name, cut_at);
        if cut_at.is_none() {
            entry(&mut totals.ranges, name.index()).add(range.end - start);
            self.steps.add_range(name, id, start, range.end);
        }
        let place = self.threads.place(id);
        let thread = &mut self.threads[place];
        thread.last_end = thread.last_end.max(range.end);
        if !is_pushed {
            thread.ranges.add_started(range, &mut totals.tree);
            return;
        }
        self.waits.add_range(id, start..range.end, subject);
        thread.ranges.add_pushed(range);
        let due = thread.ranges.due_to_retire();
        self.memory.name_origin(record.correlation_id(), subject);
        if !self.awaited.is_empty() {
            self.name_charges(record, subject);
        }
        if let Some(horizon) = due {
            self.retire_ranges(place, horizon);
        }
    }

    #[cold]
    fn retire_ranges(&mut self, place: usize, horizon: u64) {
        self.settle_before_forgetting(place, horizon);
        self.totals.note_recurring_names();
        self.totals.names.fold_counters();
        let thread = &mut self.threads[place];
        thread.ranges.retire_older(!thread.has_calls, &self.totals.names, &mut self.totals.tree);
    }

    /// Names the idle time that was charged to a range before it ended.
    fn name_charges(&mut self, range: Record<'_>, name: Subject) {
        let (id, parent_id) = (range.correlation_id(), range.parent_id().unwrap_or(0));
        let Some(awaited) = self.awaited.remove(&id) else { return };
        self.steps.name_range(id, name);
        for (place, first) in awaited {
            let Some(gpu) = self.gpus.get_mut(place) else { continue };
            let spans =
                gpu.all.settled.iter_mut().map(|span| (span.start..span.end, &mut span.account));
            for (span, charges) in spans.chain([(0..u64::MAX, &mut gpu.edges)]) {
                let before =
                    charges.name_range(span, (id, parent_id, range.start_ns()), name, &first);
                if let Some(before) = before.filter(|_| parent_id != 0) {
                    let of_parent = self.awaited.entry(parent_id).or_default();
                    if of_parent.iter().all(|(other, _)| *other != place) {
                        of_parent.push((place, before));
                    }
                }
            }
        }
    }
}
