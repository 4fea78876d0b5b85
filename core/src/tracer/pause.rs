//! Whether the stored trace is taking events, and from that and the contexts, who wants each operation.

use std::sync::atomic::Ordering::{Relaxed, Release};

use rocscope_plugin::abi::{IN_TICKS, first_word};
use rocscope_plugin::{Domain, OperationSet, SystemOp};

use crate::Tracer;
use crate::buffer::board;
use crate::buffer::lane::SEEN;
use crate::buffer::record::RecordBuilder;
use crate::clock::{ticks, uses_counter};
use crate::os::lock;
use crate::plugins::context::Context;
use crate::settings::{Settings, Switches};
use crate::tracer::interest::{self, Interest};
use crate::tracer::reentry;
use crate::tracer::thread::{Shared, Thread};

/// Each party that can pause has a gate of its own, so that none undoes another's pause.
pub(crate) struct PauseState {
    /// Until the first plugins have all started, every event of other threads is to wait for them.
    is_ready: bool,
    /// The program's resumes less its pauses, which unless they nest is 0 or 1.
    open_regions: u64,
    /// Only the regions that the program opens are stored.
    selects_regions: bool,
    regions_nest: bool,
    /// The id of the thread for each region that is open for one thread alone. Such a region begins
    /// with a resume that names the thread while the process has no region open.
    thread_regions: Vec<u32>,
    /// The threads that the program has paused by their ids, which may be before their first event.
    paused_threads: Vec<u32>,
    is_paused_from_outside: bool,
    /// The user gave periods to store, and none of them is now.
    is_between_periods: bool,
    /// What the trace last said.
    was_storing: bool,
}

impl PauseState {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            is_ready: false,
            open_regions: (!settings.switches.contains(Switches::SELECTED_REGIONS)).into(),
            selects_regions: settings.switches.contains(Switches::SELECTED_REGIONS),
            regions_nest: settings.switches.contains(Switches::NESTED_REGIONS),
            thread_regions: Vec::new(),
            paused_threads: Vec::new(),
            is_paused_from_outside: settings.switches.contains(Switches::START_PAUSED),
            is_between_periods: settings.periods.first().is_some_and(|one| !one.delay.is_zero()),
            was_storing: true,
        }
    }

    /// Whether any thread's events are stored.
    pub(crate) fn is_storing(&self) -> bool {
        let has_region = self.open_regions > 0 || !self.thread_regions.is_empty();
        has_region && !self.is_paused_from_outside && !self.is_between_periods
    }

    fn is_thread_paused(&self, id: u32) -> bool {
        let has_region = self.open_regions > 0 || self.thread_regions.contains(&id);
        !has_region || self.paused_threads.contains(&id)
    }

    fn may_any_thread_be_paused(&self) -> bool {
        self.open_regions == 0 || !self.paused_threads.is_empty()
    }

    fn resume_process(&mut self) {
        self.open_regions = if self.regions_nest { self.open_regions + 1 } else { 1 };
    }

    fn pause_process(&mut self) {
        if !self.regions_nest || self.open_regions == 0 {
            self.thread_regions.clear();
        }
        self.open_regions = self.open_regions.saturating_sub(1);
    }

    fn resume_thread(&mut self, id: u32) {
        let was_paused = self.paused_threads.contains(&id);
        self.paused_threads.retain(|paused| *paused != id);
        // A thread that has only hidden some work of its own does not undo the process's pause.
        if was_paused && !self.selects_regions {
            return;
        }
        let has_region = self.thread_regions.contains(&id);
        let opens_region = if has_region { self.regions_nest } else { self.open_regions == 0 };
        if opens_region {
            self.thread_regions.push(id);
        }
    }

    fn pause_thread(&mut self, id: u32) {
        if let Some(index) = self.thread_regions.iter().position(|owner| *owner == id) {
            self.thread_regions.swap_remove(index);
            if self.open_regions == 0 || self.thread_regions.contains(&id) {
                return;
            }
        }
        if !self.paused_threads.contains(&id) {
            self.paused_threads.push(id);
        }
    }
}

impl Tracer {
    /// The program pauses or resumes the stored trace, for the whole process or for one thread.
    pub(crate) fn set_paused(&'static self, thread_id: Option<u32>, is_paused: bool) {
        self.change_gates(|gates| {
            match (thread_id, is_paused) {
                (Some(id), true) => gates.pause_thread(id),
                (Some(id), false) => gates.resume_thread(id),
                (None, true) => gates.pause_process(),
                (None, false) => gates.resume_process(),
            }
            self.threads.set_paused(|id| gates.is_thread_paused(id));
        });
    }

    /// Tells a thread that has its first event whether it is paused.
    pub(crate) fn admit_thread(&self, thread: &Shared) {
        let gates = lock(&self.gates);
        thread.is_paused.store(gates.is_thread_paused(thread.id.load(Relaxed)), Relaxed);
    }

    /// Forgets the pause and the regions of a thread that is ending, whose id will be used again.
    pub(crate) fn dismiss_thread(&'static self, id: u32) {
        let gates = lock(&self.gates);
        let is_known = gates.paused_threads.contains(&id) || gates.thread_regions.contains(&id);
        drop(gates);
        if is_known {
            self.change_gates(|gates| {
                gates.paused_threads.retain(|paused| *paused != id);
                gates.thread_regions.retain(|owner| *owner != id);
            });
        }
    }

    /// Someone outside the process does so.
    pub fn set_paused_from_outside(&'static self, is_paused: bool) {
        self.change_gates(|gates| gates.is_paused_from_outside = is_paused);
    }

    pub(crate) fn set_between_periods(&'static self, is_between_periods: bool) {
        self.change_gates(|gates| gates.is_between_periods = is_between_periods);
    }

    pub(crate) fn set_ready(&'static self) {
        self.change_gates(|gates| gates.is_ready = true);
    }

    /// The trace gets a record of each change, so that a reader does not take a pause for idleness.
    fn change_gates(&'static self, change: impl FnOnce(&mut PauseState)) {
        let mut gates = lock(&self.gates);
        change(&mut gates);
        let (is_storing, now) = (gates.is_storing(), ticks());
        let is_news =
            gates.is_ready && std::mem::replace(&mut gates.was_storing, is_storing) != is_storing;
        self.board.set(board::IS_PAUSED, !is_storing);
        drop(gates);
        self.refresh_interest();
        if is_news && self.sink.is_some() {
            let operation = if is_storing { SystemOp::Resume } else { SystemOp::Pause };
            let thread = Thread::of(self);
            let first = first_word(operation.into(), thread.id.get()) | IN_TICKS;
            RecordBuilder::new([first, now, now, 0]).store(thread, SEEN, 1);
        }
    }

    /// Works out anew who wants each operation.
    pub(crate) fn refresh_interest(&self) {
        let gates = lock(&self.gates);
        if !gates.is_ready {
            return;
        }
        let mut subscribed = OperationSet::new();
        for context in self.contexts.iter() {
            let is_active = context.is_started.load(Relaxed) && context.plugin.is_running();
            context.is_active.store(is_active, Relaxed);
            if is_active {
                subscribed = subscribed
                    .with(context.subscriptions.callbacks.clone())
                    .with(context.subscriptions.records.clone());
            }
        }
        let counts_retirements = self.contexts.active().any(|context| context.wants_retirements());
        self.counts_retirements.store(counts_retirements, Relaxed);
        let mut active = self.contexts.active();
        let only = active.next().filter(|context| {
            active.next().is_none() && context.has_plain_callbacks() && !counts_retirements
        });
        self.only_context.store(
            only.map_or(std::ptr::null_mut(), |context| std::ptr::from_ref(context).cast_mut()),
            Release,
        );
        let needs_care = !uses_counter() || gates.may_any_thread_be_paused();
        let stored = if gates.is_storing() { &self.stored } else { &OperationSet::new() };
        let is_scope_read = |stored: &OperationSet| {
            let mut readers = self.domains.iter().filter(|domain| domain.reads_scope());
            readers.any(|domain| stored.touches(domain.id()) || subscribed.touches(domain.id()))
        };
        // A call that begins during a pause may launch its work after the resume.
        let needs_scope = is_scope_read(&self.stored);
        // A range that is pushed during a pause may be open still when a kernel is named after it.
        let needs_ranges =
            is_scope_read(stored) || self.settings.switches.contains(Switches::RENAME_KERNELS);
        for operation in Domain::ALL.iter().flat_map(|domain| domain.operations()) {
            let is_needed =
                if operation.domain() == Domain::Marker { needs_ranges } else { needs_scope };
            let sets_scope = is_needed && self.scope_setters.contains(operation);
            let mut interest = Interest::empty();
            interest.set(Interest::STORE, stored.contains(operation));
            interest.set(
                Interest::ARGUMENTS,
                stored.contains(operation) && self.settings.switches.contains(Switches::ARGUMENTS),
            );
            interest.set(Interest::SCOPE, sets_scope);
            // A call holds its id while it launches work, even if only that work is subscribed to.
            interest.set(
                Interest::CONTEXTS,
                subscribed.contains(operation) || sets_scope && counts_retirements,
            );
            interest.set(Interest::SLOW_PATH, needs_care && stored.contains(operation));
            let is_one_callback = |context: &Context| {
                context.subscriptions.callbacks.contains(operation)
                    && !context.subscriptions.records.contains(operation)
            };
            // That path does not show the call in the lane, where `status` and launches look for it.
            interest.set(
                Interest::ONE_CALLBACK,
                !stored.contains(operation) && !sets_scope && only.is_some_and(is_one_callback),
            );
            interest.assign_to(operation);
        }
        if reentry::has_deferred_requests() {
            interest::close_quick_paths();
        }
    }
}
