//! The callbacks around a call: its own, and inside those the ones for its stream and its graph.

use rocscope_plugin::{Action, Address, Call, HipOp};

use super::Occasion;
use crate::functions::Function;
use crate::kinds::Kind;
use crate::kinds::operation::{CREATE, DESTROY, USE};
use crate::layouts::{CallbackRecord, CorrelationId, HandleData, Phase, size};
use crate::lock;
use crate::session::{CallPlan, GRAPH_CREATIONS, GRAPH_LAUNCHES, Route, Session, sets_stream};
use crate::setup::Tool;

/// `hipStreamPerThread`. Such a stream's id is that of its thread, with the bit below.
const PER_THREAD: u64 = 2;
const PER_THREAD_BIT: u64 = 1 << 32;

/// What a call with a stream or a graph carries from its enter to its exit. Any other carries only the
/// tool's word.
struct Nested {
    user_data: u64,
    /// Each with the tool's word for it.
    stream: Option<(HandleData, u64)>,
    graph: Option<(HandleData, u64)>,
}

#[inline(always)]
pub(crate) fn enter(session: &Session, route: &Route, call: &mut Call) {
    let Some(plan) = route.call_plan(call.operation()) else { return };
    let mut user_data = 0;
    tell_of_call(route, plan, call, Phase::ENTER, &mut user_data);
    if plan.is_nested {
        let nested = enter_nested(session, route, plan.function, call, user_data);
        user_data = Box::into_raw(nested).expose_provenance() as u64;
    }
    call.set_data(user_data);
}

/// The call's record has the word that this leaves, so that is the external id as it now stands.
#[inline(always)]
pub(crate) fn exit(session: &Session, route: &Route, call: &mut Call) {
    let Some(plan) = route.call_plan(call.operation()) else { return };
    let mut user_data = call.data();
    if plan.is_nested {
        let nested = std::ptr::with_exposed_provenance_mut(user_data as usize);
        // SAFETY: a plan never changes, so `enter` has left a box here, and a call has one exit.
        let nested = unsafe { Box::from_raw(nested) };
        user_data = exit_nested(session, route, plan.function, call, nested);
    }
    let external_id = tell_of_call(route, plan, call, Phase::EXIT, &mut user_data);
    call.set_data(external_id);
}

/// Returns the external id that the tool was given.
#[inline(always)]
fn tell_of_call(
    route: &Route,
    plan: &CallPlan,
    call: &Call,
    phase: Phase,
    user_data: &mut u64,
) -> u64 {
    let thread = call.thread();
    let external = if plan.has_request { call.external_id() } else { route.pushed.latest(thread) };
    let Some(callback) = plan.callback else { return external };
    let tool = route.context.tool;
    if plan.function.kind == Kind::MarkerCore && is_heard_through_roctx(tool, call) {
        return external;
    }
    let result = if phase == Phase::EXIT { call.result_words() } else { [0; 3] };
    let mut data = [0; _];
    plan.function.pack(call.argument_words(), result, &mut data);
    let ancestor = call.parent_id().unwrap_or(0);
    let record = CallbackRecord {
        thread: thread.into(),
        id: CorrelationId { internal: call.correlation_id(), external, ancestor },
        phase,
        payload: data.as_mut_ptr().cast(),
        context: route.context.handle,
        event: plan.event,
    };
    tool.call_back(callback, &record, user_data);
    external
}

/// Whether the tool has registered with the old ROCTx library too, and so would see each range twice.
#[inline(never)]
fn is_heard_through_roctx(tool: &Tool, call: &Call) -> bool {
    call.other_tool_callback().is_some_and(|other| tool.has_code_at(other.0))
}

fn occasion<'a>(route: &'a Route, function: &Function, call: &Call) -> Occasion<'a> {
    let Function { kind, number: operation, .. } = *function;
    let id = CorrelationId {
        internal: call.correlation_id(),
        external: route.external_id(kind, call.thread(), call.external_id()),
        ancestor: call.parent_id().unwrap_or(0),
    };
    Occasion { route, kind, operation, thread: call.thread(), id }
}

#[inline(never)]
fn enter_nested(
    session: &Session,
    route: &Route,
    function: &Function,
    call: &Call,
    user_data: u64,
) -> Box<Nested> {
    let occasion = occasion(route, function, call);
    let mut nested = Box::new(Nested { user_data, stream: None, graph: None });
    if sets_stream(route.context, function) {
        let (stream, user_data) = nested.stream.insert((stream_of(route, function, call), 0));
        occasion.as_operation(Kind::Stream, USE).tell(Phase::ENTER, &mut { *stream }, user_data);
    }
    let is_launch = GRAPH_LAUNCHES.iter().any(|launch| call.operation() == *launch);
    if route.context.has(Kind::Graph) && (is_launch || call.operation() == HipOp::GraphExecDestroy)
    {
        let address = first_argument(call);
        let known = session.graphs.id(address);
        let id = known.unwrap_or_else(|| session.graphs.id_of_new(address, call.correlation_id()));
        let graph = HandleData { size: size::<HandleData>(), id, address };
        let (_, user_data) = nested.graph.insert((graph, 0));
        if is_launch {
            // It was made before the tool came.
            if known.is_none() {
                occasion.as_operation(Kind::Graph, CREATE).tell(
                    Phase::NONE,
                    &mut { graph },
                    &mut 0,
                );
            }
            if route.context.has_buffer(Kind::Graph) {
                lock(&route.graph_launches).insert(call.correlation_id(), graph.id);
            }
            occasion.as_operation(Kind::Graph, USE).tell(Phase::ENTER, &mut { graph }, user_data);
        }
    }
    nested
}

/// Returns the tool's word for the call itself.
#[inline(never)]
#[allow(clippy::boxed_local, reason = "freeing the box here keeps that out of every call's path")]
fn exit_nested(
    session: &Session,
    route: &Route,
    function: &Function,
    call: &Call,
    nested: Box<Nested>,
) -> u64 {
    let occasion = occasion(route, function, call);
    let has_succeeded = call.error().is_none();
    let of_graph = |operation| occasion.as_operation(Kind::Graph, operation);
    match nested.graph {
        Some((mut graph, _)) if call.operation() == HipOp::GraphExecDestroy => {
            if has_succeeded {
                of_graph(DESTROY).tell(Phase::NONE, &mut graph, &mut 0);
            }
        }
        Some((mut graph, mut user_data)) => {
            of_graph(USE).tell(Phase::EXIT, &mut graph, &mut user_data);
            if !has_succeeded {
                lock(&occasion.route.graph_launches).remove(&call.correlation_id());
            }
        }
        None => {
            if let Some(mut graph) = new_graph(session, call) {
                of_graph(CREATE).tell(Phase::NONE, &mut graph, &mut 0);
            }
        }
    }
    if let Some((mut stream, mut user_data)) = nested.stream {
        occasion.as_operation(Kind::Stream, USE).tell(Phase::EXIT, &mut stream, &mut user_data);
    }
    nested.user_data
}

fn stream_of(route: &Route, function: &Function, call: &Call) -> HandleData {
    let in_configuration = || match call.action()? {
        Action::Launch { stream, .. } => Some(stream?.0),
        _ => None,
    };
    let address = function.stream(call.argument_words()).or_else(in_configuration).unwrap_or(0);
    let is_threads_own =
        address == PER_THREAD || address == 0 && function.name.as_bytes().ends_with(b"_spt");
    let id = if is_threads_own {
        PER_THREAD_BIT | u64::from(call.thread())
    } else {
        lock(&route.streams).get(&address).copied().unwrap_or(0)
    };
    HandleData { size: size::<HandleData>(), id, address }
}

/// Whether the stream at this address is one that the program has created.
pub(super) fn is_created(address: Address) -> bool {
    address.0 != PER_THREAD
}

/// At a call's exit, numbers the executable graph that it has made, if any.
pub(crate) fn new_graph(session: &Session, call: &Call) -> Option<HandleData> {
    if call.error().is_some() || GRAPH_CREATIONS.iter().all(|it| call.operation() != *it) {
        return None;
    }
    let address = call.host().read(Address(first_argument(call)))?;
    let id = session.graphs.id_of_new(address, call.correlation_id());
    Some(HandleData { size: size::<HandleData>(), id, address })
}

fn first_argument(call: &Call) -> u64 {
    call.argument_words().first().copied().unwrap_or(0)
}
