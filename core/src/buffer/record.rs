//! Building records. `plugin-api/src/record.rs` draws their layout.

use bytemuck::{Pod, Zeroable};
use rocscope_plugin::abi::{
    FIELDS_SHIFT, HAS_TEXT, HEADER_WORDS, IN_TICKS, MAX_FIELDS, PAYLOAD, STACK_SHIFT, first_word,
    text_words, write_text,
};
use rocscope_plugin::{Operation, Record, StackId};
use smallvec::SmallVec;

use crate::clock::Ticks;

/// The id of a call, a range or a piece of work. It is unique in its process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct CorrelationId(pub u64);

impl CorrelationId {
    /// Stands for no call or range.
    pub const NONE: Self = Self(0);

    /// Whether it is the id of something.
    #[inline(always)]
    pub fn is_some(self) -> bool {
        self != Self::NONE
    }
}

/// The four words that every record begins with.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Header {
    /// The operation, the thread, and the bits that describe the record's layout.
    pub(super) first_word: u64,
    /// In ticks or in nanoseconds, as the first word says.
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) id: CorrelationId,
}

impl Header {
    /// Creates a header that has no times.
    #[inline(always)]
    pub(crate) fn new(operation: Operation, thread: u32, id: CorrelationId) -> Self {
        Self { first_word: first_word(operation, thread), start: 0, end: 0, id }
    }

    #[inline(always)]
    pub(crate) fn in_ticks(self, start: Ticks, end: Ticks) -> Self {
        Self { first_word: self.first_word | IN_TICKS, start: start.0, end: end.0, ..self }
    }

    #[inline(always)]
    pub(crate) fn in_ns(self, start_ns: u64, end_ns: u64) -> Self {
        Self { first_word: self.first_word & !IN_TICKS, start: start_ns, end: end_ns, ..self }
    }

    /// Replaces the end of a header whose times are ticks.
    #[inline(always)]
    pub(crate) fn ending_at(self, end: Ticks) -> Self {
        Self { end: end.0, ..self }
    }

    #[inline(always)]
    pub(crate) fn operation(self) -> Operation {
        Operation::from_code(self.first_word as u32)
    }

    #[inline(always)]
    pub(crate) fn id(self) -> CorrelationId {
        self.id
    }

    #[inline(always)]
    pub(crate) fn to_words(self) -> [u64; HEADER_WORDS] {
        bytemuck::cast(self)
    }

    /// The header of a record that has been laid out.
    #[inline(always)]
    pub(crate) fn of(record: Record<'_>) -> Self {
        bytemuck::pod_read_unaligned(bytemuck::cast_slice(&record.words()[..HEADER_WORDS]))
    }

    /// The header at the front of a record's words.
    #[inline(always)]
    pub(crate) fn of_words(words: &mut [u64]) -> &mut Self {
        &mut bytemuck::cast_slice_mut(&mut words[..HEADER_WORDS])[0]
    }
}

/// The field that has a record's status and its stack.
#[inline(always)]
pub(super) fn status_with_stack(status: u64, stack: Option<StackId>) -> u64 {
    u64::from(stack.map_or(0, StackId::get)) << STACK_SHIFT | u64::from(status as u32)
}

/// A record in parts, before it is laid out for the sink or for a context.
#[derive(Clone, Copy)]
pub(crate) struct RecordBuilder<'a> {
    /// Its first word does not describe the fields or the text yet.
    header: Header,
    parent: CorrelationId,
    status: u64,
    external_id: u64,
    data: u64,
    payload: &'a [u64],
    text: Option<&'a [u8]>,
}

impl<'a> RecordBuilder<'a> {
    #[inline(always)]
    pub(crate) fn new(header: Header) -> Self {
        let parent = CorrelationId::NONE;
        Self { header, parent, status: 0, external_id: 0, data: 0, payload: &[], text: None }
    }

    /// Starts from a record's header, parent, payload and text.
    pub(crate) fn copy_of(record: Record<'a>) -> Self {
        const LAYOUT_BITS: u64 = HAS_TEXT | (MAX_FIELDS as u64) << FIELDS_SHIFT;
        let header = Header::of(record);
        let has_text = header.first_word & HAS_TEXT != 0;
        Self::new(Header { first_word: header.first_word & !LAYOUT_BITS, ..header })
            .parent(CorrelationId(record.parent_id().unwrap_or(0)))
            .payload(record.fields().get(PAYLOAD..).unwrap_or_default())
            .text(has_text.then(|| record.text_bytes()))
    }

    #[inline(always)]
    pub(crate) fn header(self, header: Header) -> Self {
        Self { header, ..self }
    }

    #[inline(always)]
    pub(crate) fn ending_at(self, end: Ticks) -> Self {
        self.header(self.header.ending_at(end))
    }

    #[inline(always)]
    pub(crate) fn parent(self, parent: CorrelationId) -> Self {
        Self { parent, ..self }
    }

    #[inline(always)]
    pub(crate) fn status(self, status: u64) -> Self {
        Self { status, ..self }
    }

    /// Sets the stack, which shares the status's field. So this comes after [`status`](Self::status).
    #[inline(always)]
    pub(crate) fn stack(self, stack: Option<StackId>) -> Self {
        Self { status: status_with_stack(self.status, stack), ..self }
    }

    #[inline(always)]
    pub(crate) fn payload(self, payload: &'a [u64]) -> Self {
        Self { payload, ..self }
    }

    #[inline(always)]
    pub(crate) fn text(self, text: impl Into<Option<&'a [u8]>>) -> Self {
        Self { text: text.into(), ..self }
    }

    /// Sets the two fields that differ from one context to the next.
    #[inline(always)]
    pub(crate) fn for_context(self, external_id: u64, data: u64) -> Self {
        Self { external_id, data, ..self }
    }

    /// Cuts the text so that the record takes at most this many words.
    pub(crate) fn cut_to(self, words: usize) -> Self {
        const LENGTH_BYTES: usize = size_of::<u32>();
        let words_for_text = words.saturating_sub(HEADER_WORDS + self.field_count());
        let room = (8 * words_for_text).saturating_sub(LENGTH_BYTES);
        self.text(self.text.map(|text| &text[..text.len().min(room)]))
    }

    #[inline(always)]
    pub(crate) fn operation(&self) -> Operation {
        self.header.operation()
    }

    /// The record's size in words.
    #[inline(always)]
    pub(crate) fn length(&self) -> usize {
        HEADER_WORDS + self.field_count() + self.text.map_or(0, |text| text_words(text.len()))
    }

    /// Lays the record out in exactly [`length`](Self::length) words.
    #[inline(always)]
    pub(crate) fn write(&self, words: &mut [u64]) {
        let count = self.field_count();
        let text_bit = if self.text.is_some() { HAS_TEXT } else { 0 };
        let first_word = self.header.first_word | (count as u64) << FIELDS_SHIFT | text_bit;
        *Header::of_words(words) = Header { first_word, ..self.header };
        let (fields, text_words) = words[HEADER_WORDS..].split_at_mut(count);
        for (field, value) in fields.iter_mut().zip(self.common_fields()) {
            *field = value;
        }
        if !self.payload.is_empty() {
            fields[PAYLOAD..].copy_from_slice(self.payload);
        }
        if let Some(text) = self.text {
            write_text(text_words, text);
        }
    }

    pub(crate) fn to_words(self) -> SmallVec<[u64; 32]> {
        let mut words = smallvec::smallvec![0; self.length()];
        self.write(&mut words);
        words
    }

    #[inline(always)]
    fn common_fields(&self) -> [u64; PAYLOAD] {
        [self.parent.0, self.status, self.external_id, self.data]
    }

    /// Trailing fields of zero are left out, because a reader takes a missing field for zero.
    #[inline(always)]
    fn field_count(&self) -> usize {
        if !self.payload.is_empty() {
            return PAYLOAD + self.payload.len();
        }
        match self.common_fields() {
            [0, 0, 0, 0] => 0,
            [_, 0, 0, 0] => 1,
            [_, _, 0, 0] => 2,
            [_, _, _, 0] => 3,
            _ => 4,
        }
    }
}
