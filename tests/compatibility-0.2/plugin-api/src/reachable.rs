//! Which subscriptions can never fire. Every host warns of those in the same words.
//!
//! A whole domain or table nearly always includes a few such operations, and its subscriber does
//! not mean those. So it is only warned if none of them can fire.

use crate::operation_set::MAX_OPERATIONS;
use crate::{
    CorrelationOp, Domain, KernelDispatchOp, MarkerCoreOp, Operation, OperationSet, SystemOp, Table,
};

/// A warning for each part of a context that can never fire. A replay says more of its own.
pub fn dead_subscriptions(
    callbacks: &OperationSet,
    records: &OperationSet,
    is_live: bool,
) -> Vec<String> {
    let pauses = OperationSet::from([SystemOp::Pause, SystemOp::Resume]);
    let only_records = OperationSet::from(CorrelationOp::Retire).with(Domain::Plugin);
    let range_ends = OperationSet::from([MarkerCoreOp::RangePop, MarkerCoreOp::RangeStop]);
    let enqueues = OperationSet::from(KernelDispatchOp::Enqueue);
    let mut rules = vec![
        ("records", records, enqueues, "it has only a callback; kernel-complete has the record"),
        ("records", records, range_ends, "a range's one record bears the call that began it"),
    ];
    if is_live {
        let only_replayed = "only a replay has it";
        rules.push(("callbacks", callbacks, only_records, "it has only records"));
        rules.push(("callbacks", callbacks, pauses.clone(), only_replayed));
        rules.push(("records", records, pauses, only_replayed));
    } else {
        rules.push(("records", records, SystemOp::StreamDestroy.into(), "no trace keeps it"));
    }
    let mut warnings = Vec::new();
    for (way, subscribed, dead, reason) in rules {
        for operation in dead.iter().filter(|operation| is_meant(*operation, subscribed, &dead)) {
            warnings
                .push(format!("subscribes to {way} of {operation}, which never come: {reason}"));
        }
    }
    warnings
}

/// Whether the subscriber chose this operation, and did not just take it along with live ones.
fn is_meant(operation: Operation, subscribed: &OperationSet, dead: &OperationSet) -> bool {
    let has_all = |group: OperationSet| group.without(subscribed.clone()).is_empty();
    let has_whole_domain = |domain| subscribed.contains(Operation::new(domain, LAST_ID));
    let domain = operation.domain();
    let is_taken_along = if has_whole_domain(domain) {
        // Whoever takes every domain does not mean any one of them.
        domain.operations().any(|other| subscribed.contains(other) && !dead.contains(other))
            || has_whole_domain(Domain::System) && has_whole_domain(Domain::CodeObject)
    } else {
        domain == Domain::Marker && has_all(Table::RoctxCore.into())
    };
    subscribed.contains(operation) && !is_taken_along
}

/// No operation has this id, so only a subscription to its whole domain includes it.
const LAST_ID: u16 = MAX_OPERATIONS as u16 - 1;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::PluginOp;

    fn of_records(records: impl Into<OperationSet>) -> Vec<String> {
        dead_subscriptions(&OperationSet::new(), &records.into(), true)
    }

    fn of_callbacks(callbacks: impl Into<OperationSet>) -> Vec<String> {
        dead_subscriptions(&callbacks.into(), &OperationSet::new(), true)
    }

    #[test]
    fn an_operation_that_was_chosen_and_cannot_fire_is_named() {
        let warnings = of_records([KernelDispatchOp::Enqueue, KernelDispatchOp::Complete]);
        let [warning] = &warnings[..] else { panic!("{warnings:?}") };
        assert!(warning.starts_with("subscribes to records of kernel-enqueue, "), "{warning}");
        assert_eq!(of_records([MarkerCoreOp::RangePushA, MarkerCoreOp::RangePop]).len(), 1);
        assert_eq!(of_records(SystemOp::Pause).len(), 1);
        assert_eq!(of_callbacks(CorrelationOp::Retire).len(), 1);
        assert_eq!(of_callbacks(Domain::Plugin).len(), PluginOp::ALL.len());
    }

    #[test]
    fn one_that_came_with_its_domain_or_table_is_not() {
        assert_eq!(of_records(Domain::KernelDispatch), [""; 0]);
        assert_eq!(of_records(Table::RoctxCore), [""; 0]);
        assert_eq!(of_records(Domain::ALL), [""; 0]);
        assert_eq!(of_callbacks(Domain::ALL), [""; 0]);
    }
}
