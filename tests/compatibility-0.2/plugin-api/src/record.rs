//! Records: the one layout that the threads' buffers, the trace and plugins all share.
//!
//! ```text
//! word 0    operation: u16 | domain: u8 | layout: u8 | thread: u32
//! word 1-3  start, end, correlation id
//! fields    parent, status and stack, external id, subscriber's data, then the payload
//! text      length: u32, bytes, zeros up to a whole word
//!
//! layout    bits 0-5: how many fields; bit 6: has a text; bit 7: the times are still clock ticks
//! ```
//!
//! A field past a record's last reads as zero. So a plain call takes four words, and a payload can
//! grow at its end without breaking old plugins or old traces. Any other change here is a change
//! of both the trace format and the ABI.

use std::borrow::Cow;
use std::fmt::{self, Debug, Formatter};

use crate::arguments::{Reader, Texts, from_words};
use crate::description::Class;
use crate::{
    Action, Argument, Domain, Function, KernelArgumentsOp, Operation, Payload, StackId, Value,
    classes, outputs,
};

/// Words before the fields.
pub const HEADER_WORDS: usize = 4;
/// Index among the fields of the parent's correlation id.
pub const PARENT: usize = 0;
/// Index of a call's status, which is the field's lower half.
pub const STATUS: usize = 1;
/// Where the id of any record's stack sits in that field.
pub const STACK_SHIFT: u32 = 32;
/// Index of the context's external id.
pub const EXTERNAL_ID: usize = 2;
/// Index of the subscriber's data.
pub const DATA: usize = 3;
/// Index of the payload's first word.
pub const PAYLOAD: usize = 4;
/// Index of the field that is 1 if a plugin made the call fail. A status leaves it free.
pub const INJECTED: usize = PAYLOAD + 1;
/// Index of a call's first argument, where those are kept. The result is the payload before them:
/// the largest, a channel's format, has 20 bytes.
pub const ARGUMENTS: usize = PAYLOAD + 3;
/// The most fields that a record can have.
pub const MAX_FIELDS: usize = 63;
/// The most bytes that a record's text can have.
pub const MAX_TEXT_BYTES: usize = 128 * 1024;

/// The bit of the first word that says that a text follows the fields.
pub const HAS_TEXT: u64 = 1 << 30;
/// The bit of the first word that says that start and end are clock ticks, not nanoseconds.
pub const IN_TICKS: u64 = 1 << 31;
/// Where the number of fields sits in the first word.
pub const FIELDS_SHIFT: u32 = 24;

/// A record's first word, with no fields, text or flags.
#[inline]
pub const fn first_word(operation: Operation, thread: u32) -> u64 {
    operation.code() as u64 | (thread as u64) << 32
}

/// How many fields the record with this first word has.
#[inline]
pub const fn field_count(first_word: u64) -> usize {
    (first_word >> FIELDS_SHIFT) as usize & MAX_FIELDS
}

/// How many words a text of this many bytes takes.
#[inline]
pub const fn text_words(bytes: usize) -> usize {
    (bytes + 4).div_ceil(8)
}

/// Lays a text out in exactly [`text_words`] words.
#[inline]
pub fn write_text(words: &mut [u64], text: &[u8]) {
    words[words.len() - 1] = 0;
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(words);
    bytes[..4].copy_from_slice(&(text.len() as u32).to_le_bytes());
    bytes[4..][..text.len()].copy_from_slice(text);
}

/// Data about one event: a call, a range, a kernel, a code object and so on.
///
/// Times are nanoseconds of `CLOCK_BOOTTIME`. What is particular to the operation is in its
/// [`payload`](Self::payload) and its [`text`](Self::text).
#[derive(Clone, Copy)]
pub struct Record<'a> {
    words: &'a [u64],
}

impl<'a> Record<'a> {
    /// The record at the front of `words`, if a whole one is there.
    #[doc(hidden)]
    #[inline]
    pub fn parse(words: &'a [u64]) -> Option<Self> {
        let first = *words.first()?;
        // Most have no more. A branch lets the processor go on to the next before it has this word.
        if first & (HAS_TEXT | (MAX_FIELDS as u64) << FIELDS_SHIFT) == 0 {
            return words.get(..HEADER_WORDS).map(|words| Self { words });
        }
        let mut length = HEADER_WORDS + field_count(first);
        if first & HAS_TEXT != 0 {
            length += text_words(*words.get(length)? as u32 as usize);
        }
        words.get(..length).map(|words| Self { words })
    }

    #[doc(hidden)]
    #[inline]
    pub fn words(self) -> &'a [u64] {
        self.words
    }

    #[doc(hidden)]
    #[inline]
    pub fn fields(self) -> &'a [u64] {
        &self.words[HEADER_WORDS..][..field_count(self.words[0])]
    }

    #[doc(hidden)]
    #[inline]
    pub fn field(self, index: usize) -> u64 {
        self.fields().get(index).copied().unwrap_or(0)
    }

    /// What happened.
    #[inline]
    pub fn operation(self) -> Operation {
        Operation::from_code(self.words[0] as u32)
    }

    /// The operation's domain.
    #[inline]
    pub fn domain(self) -> Domain {
        self.operation().domain()
    }

    /// The Linux id of the thread that made the call, began the range or launched the kernel.
    #[inline]
    pub fn thread(self) -> u32 {
        (self.words[0] >> 32) as u32
    }

    /// When it began.
    #[inline]
    pub fn start_ns(self) -> u64 {
        self.words[1]
    }

    /// When it ended. An instant ends as it starts; unfinished work has 0 here.
    #[inline]
    pub fn end_ns(self) -> u64 {
        self.words[2]
    }

    /// How long it took.
    #[inline]
    pub fn duration_ns(self) -> u64 {
        self.end_ns().saturating_sub(self.start_ns())
    }

    /// The id of a call or range, unique in its process. A kernel bears that of the HIP call that
    /// launched it, else of the HSA call, else one of its own.
    #[inline]
    pub fn correlation_id(self) -> u64 {
        self.words[3]
    }

    /// The correlation id of the call around a call, or of the range around a range or mark.
    #[inline]
    pub fn parent_id(self) -> Option<u64> {
        Some(self.field(PARENT)).filter(|id| *id != 0)
    }

    /// The status that a call returned, unless it was success or the function returns none.
    #[inline]
    pub fn error(self) -> Option<Value> {
        if self.words.len() == HEADER_WORDS {
            return None;
        }
        match self.field(STATUS) as i32 {
            0 => None,
            status => (self.domain().library()?.error)(status),
        }
    }

    /// Whether the call was never made, because a plugin [failed it](crate::Call::fail) on purpose.
    #[inline]
    pub fn is_injected_failure(self) -> bool {
        self.field(INJECTED) == 1 && self.error().is_some()
    }

    /// Where the call was made, or the kernel, copy or allocation was asked for, if that was kept.
    /// A graph's kernel has the stack of the call that captured or added its node.
    ///
    /// Live, a context gets one for every record by
    /// [`with_stacks`](crate::ContextBuilder::with_stacks). A trace has what `--stacks` chose.
    #[inline]
    pub fn stack(self) -> Option<StackId> {
        StackId::new((self.field(STATUS) >> STACK_SHIFT) as u32)
    }

    /// The context's external id when the call was made or the kernel launched, or 0.
    #[inline]
    pub fn external_id(self) -> u64 {
        self.field(EXTERNAL_ID)
    }

    /// What this context's callbacks for the same call or kernel left with `set_data`, or 0.
    #[inline]
    pub fn data(self) -> u64 {
        self.field(DATA)
    }

    /// The record's particulars, if its operation carries this type.
    ///
    /// ```
    /// # use rocscope_plugin::prelude::*;
    /// # fn example(record: Record) {
    /// if let Some(dispatch) = record.payload::<Dispatch>() {
    ///     println!("kernel {} ran for {} ns", dispatch.kernel_id, record.duration_ns());
    /// }
    /// # }
    /// ```
    #[inline]
    pub fn payload<P: Payload>(self) -> Option<P> {
        P::is_carried_by(self.operation())
            .then(|| from_words(self.fields().get(PAYLOAD..).unwrap_or_default()))
    }

    /// A call's arguments, if it is to this function and they were kept: by `--args` in a
    /// trace, and by [`with_arguments`](crate::ContextBuilder::with_arguments) live. Strings are cut
    /// to 1 KiB.
    pub fn args<F: Function>(self) -> Option<F> {
        self.argument_reader()
            .filter(|_| self.operation() == F::OPERATION)
            .map(|mut reader| F::read(&mut reader))
    }

    /// The name, type and value of each argument, on the same terms as [`args`](Self::args).
    pub fn arguments(self) -> Option<impl Iterator<Item = Argument> + use<'a>> {
        let mut reader = self.argument_reader()?;
        let mut arguments = reader.arguments(self.operation());
        outputs::attach(self.operation(), reader, &mut arguments);
        Some(arguments.into_iter())
    }

    /// Words that begin with a call's [argument words](crate::Call::argument_words), on the same terms
    /// as [`args`](Self::args). The record's text has the strings, each followed by a NUL.
    pub fn argument_words(self) -> Option<&'a [u64]> {
        self.argument_reader().map(|reader| reader.words)
    }

    /// The bytes of a call's result, followed by zeros, if its arguments were kept.
    #[inline]
    pub fn result_words(self) -> [u64; 3] {
        let first = self.field(PAYLOAD);
        if self.is_injected_failure() {
            return [first, 0, 0];
        }
        [first, self.field(PAYLOAD + 1), self.field(PAYLOAD + 2)]
    }

    /// What the call did, if it is in a [class](crate::CallClass), on the same terms as
    /// [`args`](Self::args).
    pub fn action(self) -> Option<Action> {
        self.operation().class()?;
        classes::decode(self.operation(), self.arguments()?, None)
    }

    /// The bytes that a kernel was given, if this is a record of
    /// [`KernelArgumentsOp::Capture`]. [`Kernel::parameters`](crate::Kernel::parameters) divides them.
    pub fn argument_bytes(self) -> Option<&'a [u8]> {
        (self.operation() == KernelArgumentsOp::Capture).then(|| self.text_bytes())
    }

    /// What the call returned, on the same terms as [`args`](Self::args).
    pub fn result(self) -> Option<Value> {
        let (signature, mut reader) = self.operation().signature().zip(self.argument_reader())?;
        // A returned string follows those of the arguments.
        signature.parameters.iter().for_each(|parameter| drop(parameter.read(&mut reader)));
        reader.words = &self.fields()[PAYLOAD..ARGUMENTS];
        Some(signature.result.read(&mut reader).value)
    }

    fn argument_reader(self) -> Option<Reader<'a>> {
        let words = self
            .fields()
            .get(ARGUMENTS..)
            .filter(|_| self.domain().description().class == Class::Calls)?;
        Some(Reader { words, texts: Texts::Joined(self.text_bytes()) })
    }

    /// A marker's message, a kernel's symbol, a code object's URI and the like, as valid text.
    pub fn text(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.text_bytes())
    }

    /// The [`text`](Self::text) exactly as the program gave it.
    #[inline]
    pub fn text_bytes(self) -> &'a [u8] {
        let words = &self.words[HEADER_WORDS + field_count(self.words[0])..];
        let Some(first) = words.first() else { return &[] };
        &bytemuck::cast_slice(words)[4..][..*first as u32 as usize]
    }

    /// A copy that can outlive the batch.
    pub fn to_owned(self) -> OwnedRecord {
        OwnedRecord { words: self.words.to_vec() }
    }
}

impl Debug for Record<'_> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Record")
            .field("operation", &self.operation())
            .field("thread", &self.thread())
            .field("start_ns", &self.start_ns())
            .field("end_ns", &self.end_ns())
            .field("correlation_id", &self.correlation_id())
            .field("fields", &self.fields())
            .field("text", &self.text())
            .finish()
    }
}

/// The records that lie end to end in some words.
#[derive(Clone)]
pub struct RecordIter<'a> {
    words: &'a [u64],
}

impl<'a> RecordIter<'a> {
    #[doc(hidden)]
    #[inline]
    pub fn new(words: &'a [u64]) -> Self {
        Self { words }
    }
}

impl<'a> Iterator for RecordIter<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        let record = Record::parse(self.words)?;
        self.words = &self.words[record.words.len()..];
        Some(record)
    }
}

/// A record that owns its memory. Tests also build records with it.
#[derive(Clone, PartialEq, Eq)]
pub struct OwnedRecord {
    words: Vec<u64>,
}

impl OwnedRecord {
    /// A record of this operation in which all else is zero.
    pub fn new(operation: impl Into<Operation>) -> Self {
        Self { words: vec![first_word(operation.into(), 0), 0, 0, 0] }
    }

    /// The record, to read.
    pub fn as_record(&self) -> Record<'_> {
        Record { words: &self.words }
    }

    /// Sets the thread.
    #[must_use]
    pub fn with_thread(mut self, thread: u32) -> Self {
        self.words[0] = self.words[0] & u64::from(u32::MAX) | u64::from(thread) << 32;
        self
    }

    /// Sets the start and the end.
    #[must_use]
    pub fn with_times(mut self, start_ns: u64, end_ns: u64) -> Self {
        self.words[1..3].copy_from_slice(&[start_ns, end_ns]);
        self
    }

    /// Sets the correlation id.
    #[must_use]
    pub fn with_correlation_id(mut self, id: u64) -> Self {
        self.words[3] = id;
        self
    }

    /// Sets the stack.
    #[must_use]
    pub fn with_stack(self, stack: Option<StackId>) -> Self {
        let status = self.as_record().field(STATUS) as u32;
        let stack = u64::from(stack.map_or(0, StackId::get));
        self.with_field(STATUS, stack << STACK_SHIFT | u64::from(status))
    }

    /// Sets the payload.
    #[must_use]
    pub fn with_payload<P: Payload>(self, payload: &P) -> Self {
        let words = payload.as_words().iter().enumerate();
        words.fold(self, |record, (index, word)| record.with_field(PAYLOAD + index, *word))
    }

    /// Sets the text, of which 128 KiB are kept.
    #[must_use]
    pub fn with_text(mut self, text: impl AsRef<[u8]>) -> Self {
        let text = text.as_ref();
        let text = &text[..text.len().min(MAX_TEXT_BYTES)];
        let fields_end = HEADER_WORDS + field_count(self.words[0]);
        self.words.resize(fields_end + text_words(text.len()), 0);
        write_text(&mut self.words[fields_end..], text);
        self.words[0] |= HAS_TEXT;
        self
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_field(mut self, index: usize, value: u64) -> Self {
        assert!(index < MAX_FIELDS);
        let count = field_count(self.words[0]);
        let added = (index + 1).saturating_sub(count);
        let fields_end = HEADER_WORDS + count;
        self.words.splice(fields_end..fields_end, std::iter::repeat_n(0, added));
        self.words[0] += (added as u64) << FIELDS_SHIFT;
        self.words[HEADER_WORDS + index] = value;
        self
    }
}

impl Debug for OwnedRecord {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        self.as_record().fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Dispatch, HipOp, HsaOp, KernelDispatchOp, MarkerCoreOp};

    #[test]
    fn a_payload_reads_as_zero_where_an_older_record_ends() {
        let older = OwnedRecord::new(KernelDispatchOp::Complete).with_field(PAYLOAD, 7);
        let dispatch = older.as_record().payload::<Dispatch>().unwrap();
        assert_eq!((dispatch.id, dispatch.kernel_id, dispatch.grid_work_items.x), (7, 0, 0));
    }

    #[test]
    fn fields_that_a_newer_record_adds_are_passed_over() {
        let newer = OwnedRecord::new(KernelDispatchOp::Complete)
            .with_text("after")
            .with_field(PAYLOAD, 7)
            .with_field(MAX_FIELDS - 1, 9);
        assert_eq!(newer.as_record().payload::<Dispatch>().unwrap().id, 7);
        assert_eq!(newer.as_record().text(), "after");
    }

    #[test]
    fn texts_of_every_length_come_back_and_a_cut_record_does_not() {
        for length in 0..20 {
            let text = vec![b'x'; length];
            let record = OwnedRecord::new(MarkerCoreOp::MarkA).with_text(&text);
            let words = record.as_record().words();
            assert_eq!(Record::parse(words).unwrap().text_bytes(), text);
            assert!(Record::parse(&words[..words.len() - 1]).is_none());
        }
    }

    #[test]
    fn errors_print_by_name() {
        let error = |record: OwnedRecord, status| {
            record.with_field(STATUS, status).as_record().error().map(|error| error.to_string())
        };
        assert_eq!(error(OwnedRecord::new(HipOp::Malloc), 2).unwrap(), "hipErrorOutOfMemory");
        assert_eq!(error(OwnedRecord::new(HipOp::Malloc), 0), None);
        assert_eq!(error(OwnedRecord::new(HsaOp::IterateAgents), 1), None);
    }
}
