//! Each thread's track: its calls, marks and pushed ranges, nested as they were.

use rocscope_export_kit::{CallStream, CallStreams, Event, StreamUse, fields};
use rocscope_plugin::prelude::*;
use rustc_hash::FxHashMap;

use crate::group::{Group, SystemIds};
use crate::launches::{self, Launches};
use crate::layout::{Lanes, Nest, Start};
use crate::packets::{Category, Flow, Interned, Key, Packets, Track};
use crate::span::Span;
use crate::wire::Wire;

struct Thread {
    track: Track,
    nest: Nest,
    /// For what does not nest, such as a range that was pushed inside a call and popped outside.
    overlapping: Lanes,
}

#[derive(Clone, Copy)]
struct Function {
    category: Category,
    name_iid: u64,
    numbers: [usize; 2],
    may_launch: bool,
    stream_use: Option<StreamUse>,
}

/// The beginning of a call's slice, which lacks only its stream. Its end has been written.
type HeldCall = (Track, Span, Wire);

pub(crate) struct ThreadTracks {
    threads: FxHashMap<u32, Thread>,
    functions: FxHashMap<Operation, Function>,
    streams: CallStreams<HeldCall>,
    /// The empty buffers of calls that were held, for the next ones.
    spare: Vec<Wire>,
}

impl ThreadTracks {
    pub(crate) fn new(process: Process) -> Self {
        Self {
            threads: FxHashMap::default(),
            functions: FxHashMap::default(),
            streams: CallStreams::new(process),
            spare: Vec::new(),
        }
    }

    /// Writes the calls whose streams this record tells.
    #[inline]
    pub(crate) fn observe(&mut self, packets: &mut Packets, record: Record<'_>, event: &Event) {
        if self.streams.observe(record, event) {
            while let Some((call, stream)) = self.streams.release() {
                self.begin_held(packets, call, stream);
            }
        }
    }

    /// Writes all calls that are held.
    pub(crate) fn drain(&mut self, packets: &mut Packets) {
        while let Some((call, stream)) = self.streams.release_oldest() {
            self.begin_held(packets, call, stream);
        }
    }

    #[inline]
    pub(crate) fn write(
        &mut self,
        packets: &mut Packets,
        ids: &mut SystemIds,
        group: &mut Group,
        launches: &mut Launches,
        record: Record<'_>,
        message: Option<&str>,
    ) {
        let (id, operation, span) = (record.thread(), record.operation(), Span::of(record));
        let thread = self.threads.entry(id).or_insert_with(|| Thread::new(packets, ids, group, id));
        let nests = thread.nest.admit(span, Start::OnStack);
        let track = if nests { thread.track } else { thread.overlapping.place(packets, span) };
        let function = *self
            .functions
            .entry(operation)
            .or_insert_with(|| Function::new(packets, group, record));
        let correlation = record.correlation_id();
        let arrow = function.may_launch.then(|| launches.add_call(packets, correlation));
        let stack = group.stacks.notes(packets, record);
        let stream = function.stream_use.map(|usage| self.streams.of_call(record, usage));
        let describe = |says: &mut Wire| {
            match message {
                Some(message) => says.named(function.category, message),
                None => says.named_by(function.category, function.name_iid),
            }
            says.note(Key::Correlation, correlation);
            says.note(Key::Thread, id);
            says.note_kind(function.numbers);
            says.note(Key::Ancestor, record.parent_id().unwrap_or(0));
            if let Some(CallStream::Settled(Some(stream_id))) = stream {
                says.note(Key::Stream, stream_id);
            }
            stack.add_to(says);
            if let Some(error) = record.error() {
                says.note_text(Key::Error, &error.to_string());
            }
            if record.argument_words().is_some() || record.is_injected_failure() {
                note_arguments(says, record);
            }
            arrow.into_iter().for_each(|id| says.flow(Flow::Out, id));
        };
        if let Some(awaited @ CallStream::Awaited(_)) = stream {
            let mut says = self.spare.pop().unwrap_or_default();
            describe(&mut says);
            self.streams.hold(awaited, (track, span, says));
            packets.end_slice(track, span);
        } else {
            packets.slice(track, span, describe);
        }
    }

    #[inline]
    fn begin_held(&mut self, packets: &mut Packets, call: HeldCall, stream: Option<u64>) {
        let (track, span, mut says) = call;
        packets.begin_slice(track, span, |fields| {
            fields.append(&says);
            stream.into_iter().for_each(|stream_id| fields.note(Key::Stream, stream_id));
        });
        says.0.clear();
        self.spare.push(says);
    }
}

/// Notes a call's arguments and result, if they were kept, and its effects.
#[inline(never)]
fn note_arguments(says: &mut Wire, call: Record<'_>) {
    if let Some(arguments) = call.arguments() {
        arguments.for_each(|argument| says.note_value(argument.name, &argument.value));
        if let Some(result) = call.result().filter(|result| *result != Value::Void) {
            says.note_value("retval", &result);
        }
    }
    for (name, value) in fields::call_effects(call) {
        says.note_value(&name, &value);
    }
}

impl Thread {
    #[cold]
    fn new(packets: &mut Packets, ids: &mut SystemIds, group: &Group, id: u32) -> Self {
        let is_main = id == group.process.pid();
        let name = match group.names.threads.get(&id.into()) {
            Some(given) => given.clone(),
            None if is_main => "Main thread".to_owned(),
            None => format!("Thread {id}"),
        };
        let shown_id = if is_main { group.pid } else { ids.take(id) };
        let track = packets.thread_track(group.pid, shown_id, &name);
        Self { track, nest: Nest::default(), overlapping: Lanes::new(track, "Overlapping") }
    }
}

impl Function {
    #[cold]
    fn new(packets: &mut Packets, group: &mut Group, first: Record<'_>) -> Self {
        let operation = first.operation();
        Self {
            category: Category::of(operation),
            name_iid: packets.intern(Interned::EventName, operation.name()),
            numbers: group.kinds.numbers(first),
            may_launch: launches::may_launch(operation),
            stream_use: StreamUse::of(operation),
        }
    }
}
