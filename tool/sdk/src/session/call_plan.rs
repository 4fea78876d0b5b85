//! What a context needs around the calls of each function. It is worked out once, so that a callback
//! costs one look-up.

use rocscope_plugin::Operation;
use rocscope_plugin::abi::MAX_DOMAINS;

use super::subscriptions::{sets_stream, wants_callbacks};
use crate::functions::Function;
use crate::kinds::{Kind, Service};
use crate::layouts::{Callback, EventKind};
use crate::setup::{Bound, Context};

#[derive(Clone)]
pub(crate) struct CallPlan {
    pub(crate) function: &'static Function,
    pub(crate) event: EventKind,
    /// The tool's callback for the function itself.
    pub(crate) callback: Option<Bound<Callback>>,
    /// The tool supplies the call's external id.
    pub(crate) has_request: bool,
    /// The tool may have callbacks for the call's stream or graph, inside those of the call.
    pub(crate) is_nested: bool,
}

/// By a domain's id, and then by an operation's.
pub(super) struct CallPlans([Vec<Option<CallPlan>>; MAX_DOMAINS]);

impl CallPlans {
    pub(super) fn new(context: &Context) -> Self {
        let mut domains = [const { Vec::new() }; MAX_DOMAINS];
        for function in Function::all().iter().filter(|it| wants_callbacks(context, it)) {
            let plans = &mut domains[usize::from(function.operation.domain_id())];
            let id = usize::from(function.operation.id());
            plans.resize(plans.len().max(id + 1), None);
            plans[id] = Some(CallPlan::new(context, function));
        }
        Self(domains)
    }

    #[inline(always)]
    pub(super) fn get(&self, operation: Operation) -> Option<&CallPlan> {
        self.0.get(usize::from(operation.domain_id()))?.get(usize::from(operation.id()))?.as_ref()
    }
}

impl CallPlan {
    fn new(context: &Context, function: &'static Function) -> Self {
        let Function { kind, number, .. } = *function;
        let is_of_graphs = function.name.as_bytes().starts_with(b"hipGraph");
        Self {
            function,
            event: EventKind { kind: kind.number(Service::Callback), operation: number },
            callback: context.callback(kind, number),
            has_request: context.request(kind).is_some(),
            is_nested: sets_stream(context, function) || context.has(Kind::Graph) && is_of_graphs,
        }
    }
}
