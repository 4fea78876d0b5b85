//! What a context wants of each operation. It is worked out once, so that an event costs one load for
//! each context.

use rocscope_plugin::abi::ContextFlags;
use rocscope_plugin::{KernelDispatchOp, Operation, SystemOp};

use super::subscriptions::Subscriptions;
use crate::tracer::interest::{BARRIERS, TABLE_SIZE, index_of, known_operations};

bitflags::bitflags! {
    /// What one context wants of an event, or what at least one of several does.
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    pub(crate) struct Wants: u8 {
        const CALLBACKS = 1;
        /// The callbacks are given the call's times.
        const TIMED_CALLBACKS = 2;
        const RECORDS = 4;
        /// The records keep the call's arguments.
        const ARGUMENTS = 8;
        /// The context has to hear of each kernel on the thread that launches it.
        const EACH_LAUNCH = 16;
        /// The plugin is asked for the event's external id.
        const EXTERNAL_ID = 32;
        /// The event has to be traced, although the context may get nothing of it. A fault names the
        /// kernels in flight, and only traced kernels are known.
        const TRACED = 64;
    }
}

pub(super) struct WantsTable {
    by_operation: Box<[Wants; TABLE_SIZE]>,
    of_barriers: Wants,
}

impl WantsTable {
    pub(super) fn new(subscriptions: &Subscriptions) -> Self {
        let mut by_operation = vec![Wants::empty(); TABLE_SIZE];
        for operation in known_operations() {
            by_operation[index_of(operation)] = wants_of(subscriptions, operation);
        }
        let barriers = BARRIERS.into_iter().map(|barrier| by_operation[index_of(barrier)]);
        let of_barriers = barriers.collect();
        let Ok(by_operation) = by_operation.try_into() else { unreachable!("the sizes are equal") };
        Self { by_operation, of_barriers }
    }

    #[inline(always)]
    pub(super) fn of(&self, operation: Operation) -> Wants {
        self.by_operation[index_of(operation)]
    }

    /// What is wanted of any kind of barrier.
    #[inline(always)]
    pub(super) fn of_barriers(&self) -> Wants {
        self.of_barriers
    }

    /// What is wanted of an event that may be recorded as any of these operations. A queue's slot, whose
    /// first operation is a kernel's, may also turn out to be a barrier.
    #[inline(always)]
    pub(super) fn of_event(&self, operations: &[Operation]) -> Wants {
        let mut wants: Wants = operations.iter().map(|operation| self.of(*operation)).collect();
        if operations[0] == KernelDispatchOp::Complete {
            wants |= self.of_barriers;
        } else {
            wants.remove(Wants::EACH_LAUNCH);
        }
        wants
    }
}

fn wants_of(subscriptions: &Subscriptions, operation: Operation) -> Wants {
    let Subscriptions { callbacks, records, flags, .. } = subscriptions;
    let has_callbacks = callbacks.contains(operation);
    let has_records = records.contains(operation);
    let has_faults = callbacks.contains(SystemOp::Fault) || records.contains(SystemOp::Fault);
    let is_traced =
        has_callbacks || has_records || has_faults && operation == KernelDispatchOp::Complete;
    if !is_traced {
        return Wants::empty();
    }
    let is_timed = flags.contains(ContextFlags::TIMED_CALLBACKS);
    let keeps_arguments = flags.contains(ContextFlags::ARGUMENTS_IN_RECORDS);
    let mut wants = Wants::TRACED;
    wants.set(Wants::CALLBACKS, has_callbacks);
    wants.set(Wants::TIMED_CALLBACKS, has_callbacks && is_timed);
    wants.set(Wants::RECORDS, has_records);
    wants.set(Wants::ARGUMENTS, has_records && keeps_arguments);
    wants.set(Wants::EACH_LAUNCH, flags.contains(ContextFlags::EACH_LAUNCH));
    wants.set(Wants::EXTERNAL_ID, flags.contains(ContextFlags::ASK_EXTERNAL_IDS));
    wants
}

impl Wants {
    /// Whether this is a call's callbacks, with no times, no external id and no record.
    #[inline(always)]
    pub(crate) fn is_plain_callbacks(self) -> bool {
        self.difference(Self::EACH_LAUNCH) == Self::TRACED | Self::CALLBACKS
    }

    /// Whether this is a call's record, with no arguments and no callbacks.
    #[inline(always)]
    pub(crate) fn is_plain_record(self) -> bool {
        self.difference(Self::EACH_LAUNCH | Self::EXTERNAL_ID) == Self::TRACED | Self::RECORDS
    }
}
