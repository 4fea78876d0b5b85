//! A process's gaps on the timeline.

use rocscope_plugin::Process;

use super::ProcessState;
use crate::pass::cover::Gap;
use crate::pass::idle::Ender;
use crate::pass::names::Subject;
use crate::pass::timeline::{GapDetail, Timeline};
use crate::report::Cause;
use crate::window::Window;

impl ProcessState {
    /// The gap has just been divided among its causes.
    #[inline]
    pub(super) fn show_gap(&mut self, place: usize, gap: &Gap<Ender>, cause: Cause) {
        let Some(timeline) = &mut self.timeline else { return };
        let detail = || {
            let [pieces, parts] = &self.pieces;
            let part = parts.iter().max_by_key(|piece| piece.ns).map(|piece| piece.part);
            let of_part = pieces.iter().filter(|piece| Some(piece.part) == part);
            let longest = of_part.max_by_key(|piece| piece.ns);
            let time = longest.map_or(gap.start..gap.end, |piece| piece.time.clone());
            let call = match part.map(|part| part.subject) {
                Some(Subject::Call(call)) => Some(call),
                _ => None,
            };
            let on_host = gap.start..gap.ender.launched.clamp(gap.start, gap.end);
            let stacks = match (self.threads.get(gap.ender.thread), call, cause) {
                (Some(thread), Some(call), _) => {
                    [thread.stacks.of_call(call, gap.start..gap.end), None]
                }
                (Some(thread), None, Cause::OwnCode | Cause::Untraced) => {
                    thread.stacks.around(time.clone(), on_host, gap.ender.stacks)
                }
                _ => gap.ender.stacks,
            };
            let middle = time.start.midpoint(time.end).clamp(gap.start, gap.end);
            GapDetail { thread: gap.ender.thread, middle_ns: middle - gap.start, call, stacks }
        };
        let gpu = (self.process, self.gpus[place].agent_id);
        timeline.add_gap(gpu, gap.start..gap.end, cause, detail);
    }

    /// The time after the last work is in no GPU's account, but the last step's findings lead there.
    pub(super) fn show_tail(&mut self, place: usize, gap: &Gap<Ender>) {
        let [_, parts] = &self.pieces;
        let largest = parts.iter().max_by_key(|piece| piece.ns);
        if let Some(cause) = largest.and_then(|piece| piece.part.cause()) {
            self.show_gap(place, gap, cause);
        }
    }

    /// A pass of which only the gaps between the work in a window are wanted.
    pub(in crate::pass) fn for_gaps(process: Process, window: Window) -> Self {
        Self { skips_leads: true, ..Self::new(process, Some(window), None) }
    }

    /// Charges the last of those gaps.
    pub(in crate::pass) fn finish_gaps(mut self, timeline: &mut Option<Timeline>) {
        self.timeline = timeline.take();
        self.settle(u64::MAX);
        *timeline = self.timeline;
    }
}
