//! Who wants each operation, and so which path its calls take.
//!
//! | Who wants the operation | Its calls go |
//! |---|---|
//! | Nobody | straight to the runtime, after one relaxed load |
//! | Only the stored trace, or only the work that the call launches | down the [fast path](crate::FastCall) |
//! | Only the plain callbacks of the only running context | through [`OneCallback`](crate::OneCallback) |
//! | Only the plain records of the only running context | through [`OneRecord`](crate::OneRecord) |
//! | Anyone else | down the [general path](crate::ActiveCall) |
//!
//! The answer is cached in a table with one entry for each operation. The table is rebuilt whenever the
//! trace is paused or resumed, and whenever a context starts or stops. It is only a hint to a wrapper:
//! each shorter path may decline a call, and the general path handles every case.

use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_plugin::abi::{MAX_DOMAINS, MAX_OPERATIONS};
use rocscope_plugin::description::Class;
use rocscope_plugin::{DependencyOp, KernelDispatchOp, Operation, OperationSet};

use super::pause::PauseState;
use super::stacks::Policy;
use crate::clock::uses_tsc;
use crate::domain::Domain;
use crate::plugins::context::Contexts;
use crate::settings::Switches;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Interest: u16 {
        /// The sink wants the operation's records.
        const STORE = 1;
        /// A context wants its callbacks or its records, or wants to know when its id retires.
        const CONTEXTS = 2;
        /// Other events need to know when a thread is inside this operation.
        const SCOPE = 4;
        /// The process has no tracer yet, and this event has to create one.
        const UNINITIALIZED = 8;
        /// The sink wants the arguments too.
        const ARGUMENTS = 16;
        /// The fast path would be wrong: some thread is paused, the clock is not the TSC, or a pause
        /// or resume has been deferred.
        const SLOW_PATH = 32;
        /// All that is wanted is the plain callbacks of the only running context.
        const ONE_CALLBACK = 64;
        /// The event gets a call stack as it begins.
        const STACK = 128;
        /// All that is wanted is the plain records of the only running context.
        const ONE_RECORD = 256;
    }
}

/// What a queue's slot may turn out to be, if it is no kernel.
pub(crate) const BARRIERS: [Operation; 4] = [
    DependencyOp::EventRecord.operation(),
    DependencyOp::StreamWait.operation(),
    DependencyOp::HostFunction.operation(),
    DependencyOp::Barrier.operation(),
];

pub(crate) const TABLE_SIZE: usize = MAX_DOMAINS * MAX_OPERATIONS;

static TABLE: [AtomicU16; TABLE_SIZE] = [const { AtomicU16::new(0) }; TABLE_SIZE];

/// An operation's place in a table that has an entry for each.
#[inline(always)]
pub(crate) fn index_of(operation: Operation) -> usize {
    let index = usize::from(operation.domain_id()) * MAX_OPERATIONS + usize::from(operation.id());
    // `Operations::new` checks the limits. The remainder only spares the hot path a bounds check.
    index % TABLE_SIZE
}

#[inline]
fn entry(operation: Operation) -> &'static AtomicU16 {
    &TABLE[index_of(operation)]
}

impl Interest {
    #[inline]
    pub(crate) fn of(operation: Operation) -> Self {
        Self::from_bits_retain(entry(operation).load(Relaxed))
    }
}

/// Whether a domain has to report an event of this operation to core at all.
#[inline]
pub fn is_wanted(operation: Operation) -> bool {
    !Interest::of(operation).is_empty()
}

/// Whether a context may want the operation. Nothing else matters for one that has no record.
#[inline]
pub fn has_subscribers(operation: Operation) -> bool {
    Interest::of(operation).intersects(Interest::CONTEXTS | Interest::UNINITIALIZED)
}

/// The path that a wrapper should try first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallPath {
    /// The wrapper only calls the runtime.
    Untraced,
    /// The fast path, with a record.
    Stored,
    /// The fast path without a record, so that the work which the call launches knows its origin.
    Followed,
    /// The shortcut for the callbacks of a single context.
    OneCallback,
    /// The shortcut for the records of a single context.
    OneRecord,
    /// The general path.
    General,
}

impl CallPath {
    /// Chooses the path with one relaxed load.
    #[inline(always)]
    pub fn of(operation: Operation) -> Self {
        match Interest::of(operation) {
            interest if interest.is_empty() => Self::Untraced,
            interest if interest.difference(Interest::SCOPE) == Interest::STORE => Self::Stored,
            Interest::SCOPE => Self::Followed,
            interest if interest.contains(Interest::ONE_CALLBACK) => Self::OneCallback,
            interest if interest.contains(Interest::ONE_RECORD) => Self::OneRecord,
            _ => Self::General,
        }
    }
}

/// Every operation that the plugin API knows. Listing them needs no tracer and no allocation.
pub(crate) fn known_operations() -> impl Iterator<Item = Operation> {
    rocscope_plugin::Domain::ALL.iter().flat_map(|domain| domain.operations())
}

/// Makes the next event of any kind start a tracer. This is safe in a forked child's handler.
pub(super) fn mark_uninitialized() {
    for operation in known_operations() {
        entry(operation).store(Interest::UNINITIALIZED.bits(), Relaxed);
    }
}

/// Sends every event down the general path until the next rebuild. This is safe in a signal handler.
pub(super) fn force_general_path() {
    for operation in known_operations() {
        entry(operation).fetch_or(Interest::SLOW_PATH.bits(), Relaxed);
        entry(operation)
            .fetch_and(!(Interest::ONE_CALLBACK | Interest::ONE_RECORD).bits(), Relaxed);
    }
}

/// What the domains and the settings say of each operation. It does not change while a process runs.
pub(super) struct Operations(Vec<Properties>);

struct Properties {
    operation: Operation,
    is_stored: bool,
    sets_scope: bool,
    opens_range: bool,
    reads_scope: bool,
    always_stores_arguments: bool,
}

impl Operations {
    pub(super) fn new(domains: &[&dyn Domain], stored: &OperationSet) -> Self {
        let mut all = Vec::new();
        for domain in domains {
            let scope_setters = domain.sets_scope();
            let range_openers = domain.opens_ranges();
            for operation in domain.operations() {
                assert!(usize::from(operation.domain_id()) < MAX_DOMAINS, "too many domains");
                // The last id of the system's domain is that of the clock's sync points.
                assert!(usize::from(operation.id()) < MAX_OPERATIONS - 1, "too many operations");
                all.push(Properties {
                    operation,
                    is_stored: stored.contains(operation),
                    sets_scope: scope_setters.contains(operation),
                    opens_range: range_openers.contains(operation),
                    reads_scope: domain.reads_scope(),
                    always_stores_arguments: domain.always_stores_arguments(),
                });
            }
        }
        Self(all)
    }

    pub(super) fn rebuild_table(
        &self,
        pause: &PauseState,
        contexts: &Contexts,
        switches: Switches,
        stacks: Policy,
    ) {
        let is_storing = pause.is_storing();
        let is_subscribed =
            |operation| contexts.active().any(|context| context.takes_part(operation));
        let is_stack_subscribed = |operation: Operation| {
            matches!(operation.domain().description().class, Class::Calls | Class::Work)
                && contexts.active().any(|it| it.wants_stacks() && it.takes_part(operation))
        };
        let readers = || self.0.iter().filter(|properties| properties.reads_scope);
        let has_stored_reader = readers().any(|reader| reader.is_stored);
        let has_subscribed_reader = readers().any(|reader| is_subscribed(reader.operation));
        // A call that begins during a pause may launch its work after the resume.
        let follows_calls = has_stored_reader || has_subscribed_reader;
        // A range that is pushed during a pause may still be open when a kernel is named after it.
        let follows_ranges = has_stored_reader && is_storing
            || has_subscribed_reader
            || switches.contains(Switches::RENAME_KERNELS);
        let needs_slow_path = !uses_tsc() || pause.may_any_thread_be_paused();

        for properties in &self.0 {
            let operation = properties.operation;
            let is_stored = properties.is_stored && is_storing;
            let is_followed =
                properties.sets_scope && follows_calls || properties.opens_range && follows_ranges;
            // A call holds its id while it launches work, even if only that work is subscribed to.
            let holds_id = is_followed && contexts.counts_retirements();
            let has_arguments =
                properties.always_stores_arguments || switches.contains(Switches::ARGUMENTS);
            // A launch reads only the entries of kernels, so one of those stands for barriers too.
            let stands_for_barriers =
                operation == KernelDispatchOp::Enqueue && BARRIERS.into_iter().any(is_subscribed);
            // The work that a followed call launches takes the call's stack.
            let has_stack = (is_stored || is_followed && is_storing) && stacks.covers(operation)
                || is_stack_subscribed(operation);

            let only = contexts.only().filter(|_| !is_stored && !has_stack);
            let only_wants = only.map(|only| only.wants(operation)).unwrap_or_default();
            // That shortcut does not show the call in the lane, where `status` and launches look for it.
            let is_one_callback = only_wants.is_plain_callbacks() && !is_followed;

            let mut interest = Interest::empty();
            interest.set(Interest::STACK, has_stack);
            interest.set(Interest::STORE, is_stored);
            interest.set(Interest::ARGUMENTS, is_stored && has_arguments);
            interest.set(Interest::SLOW_PATH, is_stored && needs_slow_path);
            interest.set(Interest::SCOPE, is_followed);
            interest.set(
                Interest::CONTEXTS,
                is_subscribed(operation) || holds_id || stands_for_barriers,
            );
            interest.set(Interest::ONE_CALLBACK, is_one_callback);
            interest.set(Interest::ONE_RECORD, only_wants.is_plain_record());
            entry(operation).store(interest.bits(), Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::RuntimeTable;

    struct WithLastId(u16);

    impl Domain for WithLastId {
        fn id(&self) -> rocscope_plugin::Domain {
            rocscope_plugin::Domain::Hip
        }

        fn operations(&self) -> Vec<Operation> {
            (0..=self.0).map(|id| Operation::new(self.id(), id)).collect()
        }

        unsafe fn attach(&self, _: RuntimeTable) {}
    }

    #[test]
    #[should_panic = "too many operations"]
    fn a_domain_cannot_spill_into_the_next_ones_entries() {
        let last = MAX_OPERATIONS as u16 - 2;
        assert_eq!(Operations::new(&[&WithLastId(last)], &OperationSet::new()).0.len(), 1023);
        Operations::new(&[&WithLastId(last + 1)], &OperationSet::new());
    }
}
