//! Payloads that rocprofv3 has no columns for, as the named values that every format writes.

use rocscope_plugin::{
    AwaitedKind, Barrier, Collective, GraphSpan, KernelArguments, Process, Record, Reduction, Text,
    Timing, Value,
};

/// A name in snake case, and a number, a text, or [`Value::Void`] where it does not apply.
pub type Field = (&'static str, Value);

/// The fields of a collective. The communicator is a text, as readers of JSON and SQL would round or
/// negate a number of 64 bits.
pub fn collective(collective: &Collective) -> [Field; 18] {
    let communicator = match collective.communicator {
        0 => Value::Void,
        communicator => text(format!("{communicator:016x}")),
    };
    let reduction = if collective.reduction == Reduction::default() {
        Value::Void
    } else {
        text(collective.reduction.to_string())
    };
    [
        ("communicator", communicator),
        ("sequence", Value::Unsigned(collective.sequence)),
        ("comm_rank", Value::Unsigned(collective.rank.into())),
        ("comm_size", Value::Unsigned(collective.ranks.into())),
        ("hip_device", Value::Unsigned(collective.hip_device.into())),
        ("bytes", Value::Unsigned(collective.bytes)),
        ("count", Value::Unsigned(collective.count)),
        ("data_type", text(collective.data_type.to_string())),
        ("reduction", reduction),
        ("peer", collective.peer().map_or(Value::Void, |peer| Value::Unsigned(peer.into()))),
        ("stream_id", Value::Unsigned(collective.stream_id)),
        ("range_id", id(collective.range_id)),
        ("group_id", id(collective.group_id)),
        ("captured_id", id(collective.captured_id)),
        ("launch_id", id(collective.launch_id)),
        ("last_launch_id", id(collective.last_launch_id)),
        ("first_kernel", Value::Unsigned(collective.first_kernel.into())),
        ("kernels", Value::Unsigned(collective.kernels.into())),
    ]
}

/// The fields of a kernel's arguments. `arguments` has those that the source passes, if the kernel's
/// parameters are known: a pointer as an address, and all else as bytes in the order of memory.
pub fn kernel_arguments(
    process: Process,
    record: Record<'_>,
    whose: &KernelArguments,
) -> [Field; 4] {
    let bytes = record.text_bytes();
    let parameters = process.kernel(whose.kernel_id).and_then(|kernel| kernel.parameters().ok());
    let values = parameters.map(|parameters| {
        let explicit = parameters.iter().filter(|parameter| !parameter.is_hidden());
        let values = explicit.filter_map(|parameter| parameter.value_in(bytes));
        Vec::from_iter(values.map(|value| value.to_string())).join(", ")
    });
    [
        ("dispatch_id", Value::Unsigned(whose.dispatch_id)),
        ("kernel_id", Value::Unsigned(whose.kernel_id)),
        ("arguments", values.map_or(Value::Void, text)),
        ("argument_bytes", text(Value::Bytes(bytes.to_vec()).to_string())),
    ]
}

/// What formats show after a call's arguments: what it wrote through each pointer, named as `*ptr`,
/// and `injected` if a plugin made it fail.
pub fn call_effects(record: Record<'_>) -> impl Iterator<Item = (String, Value)> {
    let arguments = record.arguments().into_iter().flatten();
    let written = arguments.filter_map(|it| Some((format!("*{}", it.name), it.written?)));
    written.chain(record.is_injected_failure().then(|| ("injected".to_owned(), Value::Bool(true))))
}

/// The fields of a barrier. As in rocprofv3, its *source* is where it was released from: the queue of
/// what it waited for, or its own if that is nothing.
pub fn barrier(barrier: &Barrier) -> [Field; 16] {
    let awaited = barrier.awaited;
    let waits = awaited.kind != AwaitedKind::default();
    let source_queue = if waits { awaited.queue_id } else { barrier.queue_id };
    let source_stream = (awaited.correlation_id != 0).then_some(awaited.stream_id);
    [
        ("agent_id", Value::Unsigned(barrier.agent_id.into())),
        ("queue_id", Value::Unsigned(barrier.queue_id.into())),
        ("stream_id", Value::Unsigned(barrier.stream_id)),
        ("enqueue_ns", Value::Unsigned(barrier.enqueue_ns)),
        ("timing", timing(barrier.timing)),
        ("range_id", id(barrier.range_id)),
        ("graph_id", id(barrier.graph.graph_id.into())),
        ("graph_launch", id(barrier.graph.launch)),
        ("hip_event_handle", id(barrier.event.0)),
        ("host_function", id(barrier.function.0)),
        ("waits_for", if waits { text(awaited.kind.to_string()) } else { Value::Void }),
        ("source_agent_id", id(awaited.agent_id.into())),
        ("source_queue_id", id(source_queue.into())),
        ("source_stream_id", source_stream.map_or(Value::Void, Value::Unsigned)),
        ("source_correlation_id", id(awaited.correlation_id)),
        ("source_enqueue_ns", id(awaited.enqueue_ns)),
    ]
}

/// The fields of a graph's launch. Its `graph_exec_id` is the `graph_id` of its kernels and copies.
pub fn graph_launch(launch: &GraphSpan) -> [Field; 10] {
    [
        ("agent_id", Value::Unsigned(launch.agent_id.into())),
        ("queue_id", Value::Unsigned(launch.queue_id.into())),
        ("stream_id", Value::Unsigned(launch.stream_id)),
        ("enqueue_ns", Value::Unsigned(launch.enqueue_ns)),
        ("timing", timing(launch.timing)),
        ("range_id", id(launch.range_id)),
        ("graph_exec_id", Value::Unsigned(launch.graph.graph_id.into())),
        ("graph_launch", Value::Unsigned(launch.graph.launch)),
        ("kernel_dispatch_count", Value::Unsigned(launch.kernels.into())),
        ("memory_copy_count", Value::Unsigned(launch.copies.into())),
    ]
}

/// An id, where 0 is none.
fn id(id: u64) -> Value {
    if id == 0 { Value::Void } else { Value::Unsigned(id) }
}

fn text(text: String) -> Value {
    Value::Text(Text(Some(text)))
}

fn timing(timing: Timing) -> Value {
    crate::gpu_work::timing_word(timing).map_or(Value::Void, |word| text(word.to_owned()))
}

/// The fields that apply, as the members of a JSON object.
pub fn members(fields: impl IntoIterator<Item = Field>) -> serde_json::Value {
    let member = |(name, value): Field| match value {
        Value::Void => None,
        Value::Unsigned(number) => Some((name, serde_json::Value::from(number))),
        other => Some((name, as_text(other).into())),
    };
    fields.into_iter().filter_map(member).collect()
}

/// A value as the formats show it in a column of texts: a string stands without its quotes.
pub fn as_text(value: Value) -> Option<String> {
    match value {
        Value::Text(Text(text)) => text,
        other => Some(other.to_string()),
    }
}
