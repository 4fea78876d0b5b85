//! Whether the stored trace is taking events, and from that and the contexts, who wants each operation.

use std::sync::atomic::Ordering::{Relaxed, Release};

use rocscope_plugin::abi::{IN_TICKS, first_word};
use rocscope_plugin::{OperationSet, SystemOp};

use crate::clock::{ticks, uses_counter};
use crate::context::Context;
use crate::draft::Draft;
use crate::interest::Interest;
use crate::lane::SEEN;
use crate::os::lock;
use crate::settings::{Settings, Switches};
use crate::thread::Thread;
use crate::{Tracer, board};

/// Each party that can pause has a gate of its own, so that none undoes another's pause.
pub(crate) struct Gates {
    /// Until the first plugins have all started, every event of other threads is to wait for them.
    is_ready: bool,
    /// The program's resumes less its pauses, which unless they nest is 0 or 1.
    open_regions: u64,
    is_paused_from_outside: bool,
    /// The user gave periods to store, and none of them is now.
    is_between_periods: bool,
    /// What the trace last said.
    was_storing: bool,
}

impl Gates {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            is_ready: false,
            open_regions: (!settings.switches.contains(Switches::SELECTED_REGIONS)).into(),
            is_paused_from_outside: settings.switches.contains(Switches::START_PAUSED),
            is_between_periods: settings.periods.first().is_some_and(|one| !one.delay.is_zero()),
            was_storing: true,
        }
    }

    pub(crate) fn is_storing(&self) -> bool {
        self.open_regions > 0 && !self.is_paused_from_outside && !self.is_between_periods
    }
}

impl Tracer {
    /// The program pauses or resumes the stored trace, for the whole process or for one thread.
    pub fn set_paused(&'static self, thread_id: Option<u32>, is_paused: bool) {
        self.change_gates(|gates| match thread_id {
            Some(id) => self.threads.set_paused(id, is_paused),
            None if self.settings.switches.contains(Switches::NESTED_REGIONS) => {
                gates.open_regions =
                    gates.open_regions.saturating_add_signed(if is_paused { -1 } else { 1 })
            }
            None => gates.open_regions = (!is_paused).into(),
        });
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
    fn change_gates(&'static self, change: impl FnOnce(&mut Gates)) {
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
            Draft::new([first, now, now, 0]).store(thread, SEEN, 1);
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
        let needs_care = !uses_counter() || self.threads.is_any_paused();
        let stored = if gates.is_storing() { &self.stored } else { &OperationSet::new() };
        let mut readers = self.domains.iter().filter(|domain| domain.reads_scope());
        let needs_scope =
            readers.any(|domain| stored.touches(domain.id()) || subscribed.touches(domain.id()));
        for operation in rocscope_plugin::Domain::ALL.iter().flat_map(|domain| domain.operations())
        {
            let sets_scope = needs_scope && self.scope_setters.contains(operation);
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
            interest.set(Interest::WITH_CARE, needs_care && stored.contains(operation));
            let is_one_callback = |context: &Context| {
                context.subscriptions.callbacks.contains(operation)
                    && !context.subscriptions.records.contains(operation)
            };
            interest.set(
                Interest::ONE_CALLBACK,
                !stored.contains(operation) && only.is_some_and(is_one_callback),
            );
            interest.assign_to(operation);
        }
    }
}
