//! The few of Perfetto's messages that a trace needs, by the field numbers of its `.proto` files.
//!
//! Each process is a *sequence*, with interned names of its own. Perfetto sorts events by time when it
//! loads them, and keeps the file's order among those of one time.

use rocscope_export_kit::fields::Field;
use rocscope_plugin::description::{MAX_SECTIONS, Section};
use rocscope_plugin::{Operation, Record, Text, Value};

use crate::span::Span;
use crate::wire::{Varint, Wire, message_key, number_key};

const TRACE_PACKET: u64 = 1;

// The keys that every event has, which are written several at a time.
const PACKET: u8 = message_key(TRACE_PACKET);
const SEQUENCE: u8 = number_key(packet::SEQUENCE);
const TIMESTAMP: u8 = number_key(packet::TIMESTAMP);
const TRACK_EVENT: u8 = message_key(packet::TRACK_EVENT);
const TYPE: u8 = number_key(event::TYPE);
const TRACK: u8 = number_key(event::TRACK);

mod packet {
    pub(super) const TIMESTAMP: u64 = 8;
    pub(super) const SEQUENCE: u64 = 10;
    pub(super) const TRACK_EVENT: u64 = 11;
    pub(super) const INTERNED_DATA: u64 = 12;
    pub(super) const SEQUENCE_FLAGS: u64 = 13;
    pub(super) const TRACK_DESCRIPTOR: u64 = 60;
    pub(super) const STATE_IS_CLEARED: u64 = 1;
}

mod event {
    pub(super) const CATEGORY_IID: u64 = 3;
    pub(super) const ANNOTATION: u64 = 4;
    pub(super) const LEGACY: u64 = 6;
    pub(super) const TYPE: u64 = 9;
    pub(super) const NAME_IID: u64 = 10;
    pub(super) const TRACK: u64 = 11;
    pub(super) const NAME: u64 = 23;
    pub(super) const COUNTER_VALUE: u64 = 44;
    pub(super) const LEGACY_BIND_ID: u64 = 8;
    pub(super) const LEGACY_FLOW_DIRECTION: u64 = 13;
}

mod annotation {
    pub(super) const NAME_IID: u64 = 1;
    pub(super) const BOOL: u64 = 2;
    pub(super) const UNSIGNED: u64 = 3;
    pub(super) const SIGNED: u64 = 4;
    pub(super) const DOUBLE: u64 = 5;
    pub(super) const TEXT: u64 = 6;
    pub(super) const POINTER: u64 = 7;
    pub(super) const NAME: u64 = 10;
    pub(super) const TEXT_IID: u64 = 17;
}

mod descriptor {
    pub(super) const UUID: u64 = 1;
    pub(super) const NAME: u64 = 2;
    pub(super) const PROCESS: u64 = 3;
    pub(super) const THREAD: u64 = 4;
    pub(super) const PARENT: u64 = 5;
    pub(super) const COUNTER: u64 = 8;
    pub(super) const PID: u64 = 1;
    pub(super) const PROCESS_COMMAND: u64 = 2;
    pub(super) const PROCESS_NAME: u64 = 6;
    pub(super) const THREAD_TID: u64 = 2;
    pub(super) const THREAD_NAME: u64 = 5;
    pub(super) const COUNTER_UNIT: u64 = 3;
    pub(super) const UNIT_BYTES: u64 = 3;
}

/// The lists of `InternedData`. An entry of each has its id in field 1 and its text in field 2.
#[derive(Clone, Copy)]
pub(crate) enum Interned {
    Category = 1,
    EventName = 2,
    AnnotationName = 3,
    AnnotationText = 29,
}

#[derive(Clone, Copy)]
enum Type {
    Begin = 1,
    End = 2,
    Instant = 3,
    Counter = 4,
}

/// One end of an arrow.
#[derive(Clone, Copy)]
pub(crate) enum Flow {
    In = 1,
    Out = 2,
}

/// A category's interned id. Each section of the table of domains is a category, and ours follow.
#[derive(Clone, Copy)]
pub(crate) struct Category(u64);

impl Category {
    const OWN_NAMES: [&str; 4] = ["gpu_range", "plugin", "ledger", "recording"];
    pub(crate) const PROJECTION: Self = Self::at(MAX_SECTIONS);
    pub(crate) const PLUGIN: Self = Self::at(MAX_SECTIONS + 1);
    pub(crate) const LEDGER: Self = Self::at(MAX_SECTIONS + 2);
    pub(crate) const RECORDING: Self = Self::at(MAX_SECTIONS + 3);

    /// The category of an operation's section.
    #[inline]
    pub(crate) fn of(operation: Operation) -> Self {
        Section::of(operation).map_or(Self::RECORDING, |section| Self::at(section.index))
    }

    const fn at(index: usize) -> Self {
        Self(index as u64 + 1)
    }
}

/// Declares names that every sequence interns when it begins.
macro_rules! names {
    ($(#[$doc:meta])* $type:ident { $( $variant:ident $name:literal, )* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(crate) enum $type { $( $variant, )* }

        const _: () = assert!($type::NAMES.len() < 0x80, "`Wire::note` writes an id as one byte");

        impl $type {
            const NAMES: &[&str] = &[$( $name, )*];

            fn iid(self) -> u64 {
                self as u64 + 1
            }
        }
    };
}

names! {
    /// Annotations' names, spelt as rocprofv3's are where it has them.
    Key {
        Begin "begin_ns",
        End "end_ns",
        Delta "delta_ns",
        Kind "kind",
        Operation "operation",
        Correlation "corr_id",
        Ancestor "ancestor_id",
        Thread "tid",
        Agent "agent",
        AgentType "agent_type",
        Queue "queue",
        Stream "stream_ID",
        Kernel "kernel_id",
        Dispatch "dispatch_id",
        Symbol "symbol",
        ScratchSize "Scratch_Size",
        LdsSize "LDS_Block_Size",
        Vgprs "VGPR_Count",
        AccumVgprs "Accum_VGPR_Count",
        Sgprs "SGPR_Count",
        Workgroup "workgroup_size",
        Grid "grid_size",
        SourceAgent "src_agent",
        DestinationAgent "dst_agent",
        CopyBytes "copy_bytes",
        Bytes "bytes",
        Range "range_id",
        Graph "graph_id",
        GraphNode "graph_node",
        GraphLaunch "graph_launch",
        Timing "timing",
        RawStart "raw_start_ns",
        RawEnd "raw_end_ns",
        Error "error",
        Unfinished "unfinished",
        Site "site",
        Stack "stack",
    }
}

/// A track's uuid.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Track(Varint);

/// Which process the packets are of.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sequence {
    pub(crate) id: u64,
    /// What puts its times on the trace's clock.
    shift_ns: i64,
    encoded: Varint,
}

impl Sequence {
    pub(crate) fn new(id: u64, shift_ns: i64) -> Self {
        Self { id, shift_ns, encoded: Varint::new(id) }
    }
}

/// What an event says, apart from its time and track.
impl Wire {
    #[inline]
    pub(crate) fn named(&mut self, category: Category, name: &str) {
        self.number(event::CATEGORY_IID, category.0);
        self.text(event::NAME, name);
    }

    #[inline(always)]
    pub(crate) fn named_by(&mut self, category: Category, name_iid: u64) {
        self.number(event::CATEGORY_IID, category.0);
        self.number(event::NAME_IID, name_iid);
    }

    #[inline(always)]
    pub(crate) fn note(&mut self, key: Key, value: impl Into<u64>) {
        let (field, name) = (message_key(event::ANNOTATION), number_key(annotation::NAME_IID));
        let (iid, kind) = (key.iid() as u8, number_key(annotation::UNSIGNED));
        match value.into() {
            value @ ..0x80 => self.0.extend_from_slice(&[field, 4, name, iid, kind, value as u8]),
            value @ ..=Varint::MAX => {
                let value = Varint::new(value);
                self.put([field, 3 + value.length, name, iid, kind], value);
            }
            value => self.annotation(key, |note| note.number(annotation::UNSIGNED, value)),
        }
    }

    /// These repeat the slice, but Perfetto's converter to JSON gives a GPU's slices no duration.
    #[inline(always)]
    pub(crate) fn note_span(&mut self, span: Span, Sequence { shift_ns, .. }: Sequence) {
        self.note(Key::Begin, span.start.wrapping_add_signed(shift_ns));
        if span.end == Span::NEVER {
            self.note(Key::Unfinished, true);
        } else {
            self.note(Key::End, span.end.wrapping_add_signed(shift_ns));
            self.note(Key::Delta, span.end.saturating_sub(span.start));
        }
    }

    /// The numbers that [`Kinds`](rocscope_export_kit::Kinds) gives.
    #[inline(always)]
    pub(crate) fn note_kind(&mut self, [kind, operation]: [usize; 2]) {
        self.note(Key::Kind, kind as u64);
        self.note(Key::Operation, operation as u64);
    }

    /// For ids of which 0 means none.
    #[inline(always)]
    pub(crate) fn note_id(&mut self, key: Key, id: impl Into<u64>) {
        match id.into() {
            0 => {}
            id => self.note(key, id),
        }
    }

    pub(crate) fn note_text(&mut self, key: Key, text: &str) {
        self.annotation(key, |note| note.text(annotation::TEXT, text));
    }

    #[inline]
    pub(crate) fn note_interned(&mut self, key: Key, text_iid: u64) {
        self.annotation(key, |note| note.number(annotation::TEXT_IID, text_iid));
    }

    pub(crate) fn note_value(&mut self, name: &str, value: &Value) {
        self.message(event::ANNOTATION, |note| {
            note.text(annotation::NAME, name);
            match value {
                Value::Bool(value) => note.number(annotation::BOOL, u64::from(*value)),
                Value::Signed(value) => note.number(annotation::SIGNED, value.cast_unsigned()),
                Value::Unsigned(value) => note.number(annotation::UNSIGNED, *value),
                Value::Float(value) => note.double(annotation::DOUBLE, *value),
                Value::Address(address) => note.number(annotation::POINTER, address.0),
                Value::Handle(handle) => note.number(annotation::POINTER, handle.0),
                Value::Text(Text(Some(text))) => note.text(annotation::TEXT, text),
                other => note.text(annotation::TEXT, &other.to_string()),
            }
        });
    }

    /// Names an event that rocprofv3 has no annotations for, and notes its ids and those fields that apply.
    pub(crate) fn describe(
        &mut self,
        record: Record<'_>,
        name: &str,
        fields: impl IntoIterator<Item = Field>,
    ) {
        self.named(Category::of(record.operation()), name);
        self.note(Key::Correlation, record.correlation_id());
        self.note(Key::Thread, record.thread());
        for (name, value) in fields.into_iter().filter(|(_, value)| *value != Value::Void) {
            self.note_value(name, &value);
        }
    }

    /// Perfetto's newer `flow_ids` would chain a graph's kernels one to the next. With a `bind_id`
    /// each of them gets its arrow from the launch.
    #[inline(always)]
    pub(crate) fn flow(&mut self, end: Flow, id: u64) {
        let [direction, bind] =
            [event::LEGACY_FLOW_DIRECTION, event::LEGACY_BIND_ID].map(number_key);
        let id = Varint::new(id);
        self.put([message_key(event::LEGACY), 3 + id.length, direction, end as u8, bind], id);
    }

    #[inline]
    fn annotation(&mut self, key: Key, value: impl FnOnce(&mut Self)) {
        self.message(event::ANNOTATION, |note| {
            note.number(annotation::NAME_IID, key.iid());
            value(note);
        });
    }
}

/// The part of the trace that is not in its file yet.
#[derive(Default)]
pub(crate) struct Packets {
    pub(crate) wire: Wire,
    pub(crate) sequence: Sequence,
    last_track: u64,
    last_iid: u64,
}

impl Packets {
    pub(crate) fn begin_sequence(&mut self, sequence: Sequence) {
        self.sequence = sequence;
        self.packet(|fields| fields.number(packet::SEQUENCE_FLAGS, packet::STATE_IS_CLEARED));
        for section in Section::all() {
            let name = section.name.to_lowercase();
            self.intern_as(Interned::Category, Category::at(section.index).0, &name);
        }
        for (iid, name) in (Category::PROJECTION.0..).zip(Category::OWN_NAMES) {
            self.intern_as(Interned::Category, iid, name);
        }
        for (iid, name) in (1..).zip(Key::NAMES) {
            self.intern_as(Interned::AnnotationName, iid, name);
        }
    }

    pub(crate) fn intern(&mut self, list: Interned, text: &str) -> u64 {
        self.last_iid += 1;
        self.intern_as(list, self.last_iid, text);
        self.last_iid
    }

    pub(crate) fn process_track(&mut self, pid: u32, name: &str, command: &[String]) -> Track {
        self.describe(|track| {
            track.message(descriptor::PROCESS, |process| {
                process.number(descriptor::PID, pid.into());
                command.iter().for_each(|word| process.text(descriptor::PROCESS_COMMAND, word));
                process.text(descriptor::PROCESS_NAME, name);
            });
        })
    }

    pub(crate) fn thread_track(&mut self, pid: u32, tid: u32, name: &str) -> Track {
        self.describe(|track| {
            track.message(descriptor::THREAD, |thread| {
                thread.number(descriptor::PID, pid.into());
                thread.number(descriptor::THREAD_TID, tid.into());
                thread.text(descriptor::THREAD_NAME, name);
            });
        })
    }

    /// Perfetto shows tracks of one name and parent as one.
    pub(crate) fn track(&mut self, parent: Track, name: &str) -> Track {
        self.describe(|track| {
            track.put([number_key(descriptor::PARENT)], parent.0);
            track.text(descriptor::NAME, name);
        })
    }

    pub(crate) fn counter_track(&mut self, parent: Track, name: &str, is_bytes: bool) -> Track {
        self.describe(|track| {
            track.put([number_key(descriptor::PARENT)], parent.0);
            track.text(descriptor::NAME, name);
            track.message(descriptor::COUNTER, |counter| {
                if is_bytes {
                    counter.number(descriptor::COUNTER_UNIT, descriptor::UNIT_BYTES);
                }
            });
        })
    }

    #[inline]
    pub(crate) fn begin(&mut self, track: Track, time_ns: u64, says: impl FnOnce(&mut Wire)) {
        self.event(Type::Begin, track, time_ns, says);
    }

    #[inline]
    pub(crate) fn end(&mut self, track: Track, time_ns: u64) {
        let (time, sequence) = (self.time(time_ns), self.sequence.encoded);
        let event_bytes = 3 + track.0.length;
        let packet_bytes = 4 + sequence.length + time.length + event_bytes;
        self.wire.put([PACKET, packet_bytes, SEQUENCE], sequence);
        self.wire.put([TIMESTAMP], time);
        self.wire.put([TRACK_EVENT, event_bytes, TYPE, Type::End as u8, TRACK], track.0);
    }

    /// A slice, an instant if it takes no time, or one that is marked and has no end.
    #[inline]
    pub(crate) fn slice(&mut self, track: Track, span: Span, says: impl FnOnce(&mut Wire)) {
        self.begin_slice(track, span, says);
        self.end_slice(track, span);
    }

    #[inline]
    pub(crate) fn begin_slice(&mut self, track: Track, span: Span, says: impl FnOnce(&mut Wire)) {
        let kind = if span.start == span.end { Type::Instant } else { Type::Begin };
        let sequence = self.sequence;
        self.event(kind, track, span.start, |fields| {
            says(fields);
            fields.note_span(span, sequence);
        });
    }

    #[inline]
    pub(crate) fn end_slice(&mut self, track: Track, span: Span) {
        if span.start != span.end && span.end != Span::NEVER {
            self.end(track, span.end);
        }
    }

    pub(crate) fn count(&mut self, track: Track, time_ns: u64, value: f64) {
        self.event(Type::Counter, track, time_ns, |says| says.double(event::COUNTER_VALUE, value));
    }

    #[inline(always)]
    fn event(&mut self, kind: Type, track: Track, time_ns: u64, says: impl FnOnce(&mut Wire)) {
        let (time, wire) = (self.time(time_ns), &mut self.wire);
        let packet_start = wire.0.len() + 3;
        wire.put([PACKET, 0, 0, SEQUENCE], self.sequence.encoded);
        wire.put([TIMESTAMP], time);
        let event_start = wire.0.len() + 3;
        wire.put([TRACK_EVENT, 0, 0, TYPE, kind as u8, TRACK], track.0);
        says(wire);
        wire.close(event_start);
        wire.close(packet_start);
    }

    #[inline(always)]
    fn time(&self, time_ns: u64) -> Varint {
        Varint::new(time_ns.wrapping_add_signed(self.sequence.shift_ns))
    }

    fn intern_as(&mut self, list: Interned, iid: u64, text: &str) {
        self.packet(|fields| {
            fields.message(packet::INTERNED_DATA, |data| {
                data.message(list as u64, |entry| {
                    entry.number(1, iid);
                    entry.text(2, text);
                });
            });
        });
    }

    fn describe(&mut self, says: impl FnOnce(&mut Wire)) -> Track {
        self.last_track += 1;
        let uuid = self.last_track;
        self.packet(|fields| {
            fields.message(packet::TRACK_DESCRIPTOR, |track| {
                track.number(descriptor::UUID, uuid);
                says(track);
            });
        });
        Track(Varint::new(uuid))
    }

    fn packet(&mut self, says: impl FnOnce(&mut Wire)) {
        self.wire.message(TRACE_PACKET, |fields| {
            fields.number(packet::SEQUENCE, self.sequence.id);
            says(fields);
        });
    }
}
