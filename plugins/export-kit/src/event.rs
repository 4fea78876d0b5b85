//! A record as one of the events that every format and the report must handle.
//!
//! The plugin API's enums are open, so a match on them needs a catch-all arm, which would hide a new
//! payload. [`Event`] is closed. A new variant stops each format from compiling until it has an arm
//! for it, and an operation with no variant fails the test at the end of this file.

use std::borrow::Cow;

use rocscope_plugin::description::Class;
use rocscope_plugin::{
    Allocation, Barrier, CodeObjectOp, Collective, CorrelationOp, Counter, Dispatch, Domain,
    GraphSpan, Host, KernelArguments, MarkerCoreOp, MemoryCopy, PluginOp, Record, Scratch,
    SystemOp,
};

/// What a record is, with its payload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    /// A call to any library in the table of domains but ROCTx.
    Call,
    /// A mark, a range or another call to ROCTx.
    Marker(Marker),
    /// A kernel.
    Kernel(Dispatch),
    /// What a kernel was given. It is an instant at the launch.
    KernelArguments(KernelArguments),
    /// A copy.
    Copy(MemoryCopy),
    /// An allocation or a free.
    Allocation(Allocation),
    /// A change of a queue's scratch memory.
    Scratch(Scratch),
    /// An event's record, a stream's wait, a host function or another barrier.
    Barrier(Barrier),
    /// A graph's launch on the GPU.
    GraphLaunch(GraphSpan),
    /// One rank's part in a collective.
    Collective(Collective),
    /// Something that a plugin added. The record's text is its name.
    Plugin(PluginEvent),
    /// The instant at which a GPU faulted. The record's text says how.
    Fault,
    /// The instant at which recording paused or resumed.
    Recording,
    /// Something that other records refer to by id, or the end of such an id. Formats look
    /// definitions up in the [`Process`](rocscope_plugin::Process).
    Definition,
}

/// What a record of ROCTx is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    /// An instant.
    Mark,
    /// A range that nests on its thread.
    PushedRange,
    /// A range that any thread may end.
    StartedRange,
    /// A call with no message, such as `roctxProfilerPause`.
    OtherCall,
}

/// What a plugin added to the trace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PluginEvent {
    /// An instant.
    Instant,
    /// A range.
    Range,
    /// A counter's value.
    Counter(f64),
    /// An instant at which it found something wrong.
    Finding,
}

impl Event {
    /// What the record is, unless its operation is newer than this library.
    #[inline(always)]
    pub fn of(record: Record<'_>) -> Option<Self> {
        let operation = record.operation();
        match record.domain() {
            Domain::KernelDispatch => record.payload().map(Self::Kernel),
            Domain::KernelArguments => record.payload().map(Self::KernelArguments),
            Domain::Marker => Some(Self::Marker(Marker::of(record))),
            Domain::Memory => (record.payload().map(Self::Copy))
                .or_else(|| record.payload().map(Self::Allocation))
                .or_else(|| record.payload().map(Self::Scratch)),
            Domain::Dependency => record
                .payload()
                .map(Self::Barrier)
                .or_else(|| record.payload().map(Self::GraphLaunch)),
            Domain::Collective => record.payload().map(Self::Collective),
            Domain::Plugin => match PluginOp::try_from(operation).ok()? {
                PluginOp::Instant => Some(Self::Plugin(PluginEvent::Instant)),
                PluginOp::Range => Some(Self::Plugin(PluginEvent::Range)),
                PluginOp::Finding => Some(Self::Plugin(PluginEvent::Finding)),
                PluginOp::Counter => {
                    let counter: Counter = record.payload()?;
                    Some(Self::Plugin(PluginEvent::Counter(counter.value)))
                }
                _ => None,
            },
            Domain::System => match SystemOp::try_from(operation).ok()? {
                SystemOp::Pause | SystemOp::Resume => Some(Self::Recording),
                SystemOp::Fault => Some(Self::Fault),
                SystemOp::Process
                | SystemOp::Agent
                | SystemOp::QueueCreate
                | SystemOp::QueueDestroy
                | SystemOp::Stream
                | SystemOp::StreamDestroy
                | SystemOp::Name => Some(Self::Definition),
                _ => None,
            },
            Domain::CodeObject => CodeObjectOp::try_from(operation).ok().map(|_| Self::Definition),
            Domain::Stack => Some(Self::Definition),
            Domain::Correlation => (operation == CorrelationOp::Retire).then_some(Self::Definition),
            domain => (domain.description().class == Class::Calls).then_some(Self::Call),
        }
    }

    /// The domains to subscribe to for every event but the definitions.
    pub fn domains() -> Vec<Domain> {
        let has_events = |domain: &Domain| !domain.description().kinds.is_empty();
        Domain::ALL.iter().copied().filter(has_events).collect()
    }
}

impl Marker {
    /// What this record of the marker domain is.
    #[inline]
    pub fn of(record: Record<'_>) -> Self {
        match MarkerCoreOp::try_from(record.operation()) {
            Ok(MarkerCoreOp::MarkA) => Self::Mark,
            Ok(MarkerCoreOp::RangePushA) => Self::PushedRange,
            Ok(MarkerCoreOp::RangeStartA) => Self::StartedRange,
            _ => Self::OtherCall,
        }
    }

    /// The text of a mark or a range, which rocprofv3 shows in place of the function.
    #[inline]
    pub fn message(self, record: Record<'_>) -> Option<Cow<'_, str>> {
        (self != Self::OtherCall).then(|| record.text())
    }
}

impl PluginEvent {
    /// `instant`, `range`, `counter` or `finding`.
    pub fn word(self) -> &'static str {
        match self {
            Self::Instant => "instant",
            Self::Range => "range",
            Self::Counter(_) => "counter",
            Self::Finding => "finding",
        }
    }

    /// A counter's value.
    pub fn value(self) -> Option<f64> {
        match self {
            Self::Counter(value) => Some(value),
            Self::Instant | Self::Range | Self::Finding => None,
        }
    }
}

/// Says how many records were left out because [`Event::of`] did not know them, if any were.
pub fn warn_of_unknown_records(host: &Host, count: u64) {
    if count > 0 {
        host.warn(format_args!(
            "left out records of operations that it does not know ({count}); \
             read the trace with the release of rocscope that wrote it"
        ));
    }
}

#[cfg(test)]
mod tests {
    use rocscope_plugin::{Operation, OwnedRecord};

    use super::*;

    #[test]
    fn every_operation_is_an_event_that_exporters_subscribe_to_or_a_definition() {
        for operation in Domain::ALL.iter().flat_map(|domain| domain.operations()) {
            let event = Event::of(OwnedRecord::new(operation).as_record());
            let event = event.unwrap_or_else(|| panic!("`Event::of` needs an arm for {operation}"));
            assert!(
                event == Event::Definition || Event::domains().contains(&operation.domain()),
                "{operation} needs a kind in the table of domains"
            );
        }
    }

    #[test]
    fn a_newer_operation_is_no_event_unless_it_is_a_call() {
        let newer = |domain| Event::of(OwnedRecord::new(Operation::new(domain, 1000)).as_record());
        assert_eq!(newer(Domain::Memory), None);
        assert_eq!(newer(Domain::Unknown), None);
        assert_eq!(newer(Domain::Hip), Some(Event::Call));
    }
}
