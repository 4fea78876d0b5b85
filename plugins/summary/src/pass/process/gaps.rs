//! Charging a process's gaps: to its GPUs' accounts, to its steps, and on the timeline.
//!
//! Over a whole run, a GPU's time is that from its first work to its last. The steps also need the
//! time before and after that, which goes into no account. In a window, a GPU's time is the window's.

use super::ProcessState;
use crate::pass::cover::Gap;
use crate::pass::idle::{Charges, Ender, Surroundings};
use crate::pass::threads::Thread;
use crate::report::Cause;

/// Stands for a GPU's place where idle time is only divided for the steps.
pub(super) const NO_ACCOUNT: usize = usize::MAX;

impl ProcessState {
    /// Charges the gaps that a thread may have ended, before it forgets what it did up to a time.
    #[cold]
    pub(super) fn settle_before_forgetting(&mut self, thread: usize, horizon: u64) {
        if self.threads[thread].has_launched {
            self.settle(horizon);
        }
    }

    pub(super) fn settle(&mut self, before: u64) {
        (0..self.gpus.len()).for_each(|gpu| self.settle_gpu(gpu, before));
    }

    pub(super) fn settle_gpu(&mut self, place: usize, before: u64) {
        if !self.gpus[place].is_lead_charged {
            self.charge_lead(place);
        }
        let mut all = std::mem::take(&mut self.gpus[place].all);
        all.settle(before, |gap, charges| self.charge_gap(place, gap, charges));
        self.gpus[place].all = all;
    }

    /// Charges the time before a GPU's first work.
    #[cold]
    fn charge_lead(&mut self, place: usize) {
        let Some(ender) = self.gpus[place].all.first_ender() else { return };
        self.gpus[place].is_lead_charged = true;
        let end = self.gpus[place].all.extent().start;
        if self.window.is_some() {
            return self.charge_edge(place, &Gap { start: 0, end, ender });
        }
        let start = self.began();
        if self.first_gpu.is_none() {
            self.first_gpu = Some(place);
            if start < end {
                self.divide(place, &Gap { start, end, ender }, None);
            }
        }
    }

    /// Charges the time after the GPUs' last work. Every other gap has been settled.
    pub(super) fn charge_tails(&mut self) {
        let last = (0..self.gpus.len()).max_by_key(|place| self.gpus[*place].all.extent().end);
        for place in 0..self.gpus.len() {
            let gpu = &self.gpus[place];
            let of_window = self.window.as_ref().and_then(|window| window.thread);
            let of_work = gpu.all.first_ender().map(|_| gpu.last_thread);
            let thread = of_window.or(of_work).or_else(|| self.threads.latest()).unwrap_or(0);
            let ender = Ender { thread, launched: u64::MAX, ..Ender::default() };
            let start = gpu.all.extent().end;
            if self.window.is_some() {
                self.charge_edge(place, &Gap { start, end: u64::MAX, ender });
            } else if Some(place) == last && of_work.is_some() && start < self.last_end {
                let gap = Gap { start, end: self.last_end, ender };
                self.divide(place, &gap, None);
                self.show_tail(place, &gap);
            }
        }
    }

    fn charge_edge(&mut self, place: usize, gap: &Gap<Ender>) {
        let mut edges = std::mem::take(&mut self.gpus[place].edges);
        self.charge_gap(place, gap, &mut edges);
        self.gpus[place].edges = edges;
    }

    #[inline]
    fn charge_gap(&mut self, place: usize, gap: &Gap<Ender>, charges: &mut Charges) {
        if let Some(window) = &self.window {
            let pieces = window.clip(gap.start..gap.end).filter(|piece| !piece.is_empty());
            for piece in Vec::from_iter(pieces) {
                let clipped = Gap { start: piece.start, end: piece.end, ender: gap.ender };
                self.divide(place, &clipped, Some(charges));
            }
        } else if self.gpus[place].first_kernel.is_some_and(|first| gap.end <= first) {
            self.charge_start_up(place, gap, charges);
        } else {
            self.divide(place, gap, Some(charges));
        }
    }

    /// The account has such a gap as start-up, and the phase of that name has what it went into.
    #[cold]
    fn charge_start_up(&mut self, place: usize, gap: &Gap<Ender>, charges: &mut Charges) {
        if self.first_gpu == Some(place) {
            self.divide(place, gap, None);
        }
        let is_paused = self.pauses.iter().any(|it| it.start < gap.end && gap.start < it.end);
        let cause = if is_paused { Cause::Paused } else { Cause::StartUp };
        let (mut surroundings, _) = self.surroundings(place, place, gap.ender.thread);
        surroundings.give_whole(gap, cause);
        surroundings.charge(gap, charges);
        self.show_gap(place, gap, cause);
    }

    /// Divides a gap among its causes for the steps, and for an account if there is one.
    #[inline]
    fn divide(&mut self, place: usize, gap: &Gap<Ender>, charges: Option<&mut Charges>) {
        let account = if charges.is_some() { place } else { NO_ACCOUNT };
        let (mut surroundings, thread) = self.surroundings(place, account, gap.ender.thread);
        match thread {
            Some(thread) => surroundings.divide(gap, thread),
            None => surroundings.divide(gap, &Thread::default()),
        }
        if let Some(charges) = charges {
            if let Some(thread) = thread {
                surroundings.locate(gap, thread, charges);
            }
            let cause = surroundings.charge(gap, charges);
            self.show_gap(place, gap, cause);
        }
        self.steps.add_gap(&mut self.pieces[0], gap.ender.thread, self.gpus[place].agent_id);
    }

    #[inline]
    fn surroundings(
        &mut self,
        place: usize,
        account: usize,
        thread: u32,
    ) -> (Surroundings<'_>, Option<&Thread>) {
        let [pieces, parts] = &mut self.pieces;
        let surroundings = Surroundings {
            gpu: account,
            agent_id: self.gpus[place].agent_id,
            has_other_gpus: self.gpus.len() > 1,
            has_all_calls: self.has_hip_calls && self.window.is_some(),
            scratch: &self.gpus[place].scratch,
            pauses: &self.pauses,
            process: self.process,
            waits: &self.waits,
            awaited: &mut self.awaited,
            pieces,
            parts,
        };
        (surroundings, self.threads.get(thread))
    }
}
