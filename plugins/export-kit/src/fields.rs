//! Payloads that rocprofv3 has no columns for, as the named values that every format writes.

use rocscope_plugin::{Collective, KernelArguments, Process, Record, Reduction, Text, Value};

/// A name in snake case, and a number, a text, or [`Value::Void`] where it does not apply.
pub type Field = (&'static str, Value);

/// The fields of a collective. The communicator is a text, as readers of JSON and SQL would round or
/// negate a number of 64 bits.
pub fn collective(collective: &Collective) -> [Field; 18] {
    let id = |id: u64| if id == 0 { Value::Void } else { Value::Unsigned(id) };
    let text = |text: String| Value::Text(Text(Some(text)));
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
    let text = |text: String| Value::Text(Text(Some(text)));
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

/// A value as the formats show it in a column of texts: a string stands without its quotes.
pub fn as_text(value: Value) -> Option<String> {
    match value {
        Value::Text(Text(text)) => text,
        other => Some(other.to_string()),
    }
}
