//! Payloads that rocprofv3 has no columns for, as the named values that every format writes.

use rocscope_plugin::{Collective, Reduction, Text, Value};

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

/// A value as the formats show it in a column of texts: a string stands without its quotes.
pub fn as_text(value: Value) -> Option<String> {
    match value {
        Value::Text(Text(text)) => text,
        other => Some(other.to_string()),
    }
}
