//! The layout of a call's arguments and result, for callbacks and for records.

use std::ffi::{CStr, c_char};
use std::num::NonZeroU32;

use abi_stable::std_types::RSlice;
use bytemuck::{Pod, Zeroable};
use rocscope_plugin::abi::{
    ARGUMENTS, FIELDS_SHIFT, HEADER_WORDS, INJECTED, MAX_FIELDS, PAYLOAD, RawCall, capture_outputs,
};
use rocscope_plugin::{Operation, StackId};
use smallvec::SmallVec;

use super::record::{CorrelationId, Header, RecordBuilder, status_with_stack};
use crate::os;

/// A record keeps this much of each string.
const MAX_KEPT_TEXT_BYTES: usize = 1024;

/// The most words that a result may take.
const RESULT_WORDS: usize = ARGUMENTS - PAYLOAD;

/// Room on a wrapper's stack for one call's arguments. `WORDS` is their total size, and `TEXTS` is
/// the number of strings among the arguments and the result.
pub struct Packer<const WORDS: usize, const TEXTS: usize> {
    words: [u64; WORDS],
    texts: [RSlice<'static, u8>; TEXTS],
    word_count: usize,
    text_count: usize,
}

/// # Safety
/// All bytes of the value are initialised: `T` has no padding, or the value comes from C.
#[inline(always)]
unsafe fn copy_into<T: Copy>(words: &mut [u64], value: &T) {
    assert!(size_of::<T>() <= size_of_val(words));
    // SAFETY: the assertion has checked the room, and the words receive only initialised bytes.
    unsafe { words.as_mut_ptr().cast::<T>().write_unaligned(*value) };
}

/// The unsafe methods share their conditions. All bytes of a value have to be initialised, as they are
/// if it has no padding or comes from C. A string has to be null or NUL-terminated, and to outlive the
/// packer.
#[allow(clippy::missing_safety_doc, clippy::new_without_default)]
impl<const WORDS: usize, const TEXTS: usize> Packer<WORDS, TEXTS> {
    /// Creates an empty packer.
    #[inline(always)]
    pub const fn new() -> Self {
        const { assert!(WORDS <= MAX_FIELDS - ARGUMENTS, "a record has no room for these arguments") };
        Self { words: [0; WORDS], texts: [RSlice::EMPTY; TEXTS], word_count: 0, text_count: 0 }
    }

    /// Adds an argument.
    #[inline(always)]
    pub unsafe fn value<T: Copy>(&mut self, value: &T) {
        // SAFETY: the caller guarantees that the value's bytes are initialised.
        unsafe { copy_into(&mut self.words[self.word_count..], value) };
        self.word_count += size_of::<T>().div_ceil(8);
    }

    /// Adds an argument that is a C string.
    #[inline(always)]
    pub unsafe fn text(&mut self, text: &*const c_char) {
        // SAFETY: a pointer has no padding, and the caller guarantees that it is null or a string.
        unsafe {
            self.value(text);
            self.add_string(*text);
        }
    }

    /// The outcome of a call whose result is neither a status nor a string.
    #[inline(always)]
    pub unsafe fn returned_value<T: Copy>(&self, value: &T) -> Outcome {
        const { assert!(size_of::<T>() <= 8 * RESULT_WORDS, "a record has no room for this result") };
        let mut result = [0; RESULT_WORDS];
        // SAFETY: the caller guarantees that the value's bytes are initialised.
        unsafe { copy_into(&mut result, value) };
        Outcome { status: 0, result }
    }

    /// The outcome of a call that returns a status.
    #[inline(always)]
    pub fn returned_status(&self, status: &u32) -> Outcome {
        let status = u64::from(*status);
        Outcome { status, result: [status, 0, 0] }
    }

    /// The outcome of a call that returns a C string.
    #[inline(always)]
    pub unsafe fn returned_text(&mut self, text: &*const c_char) -> Outcome {
        // SAFETY: a pointer has no padding, and the caller guarantees that it is null or a string.
        unsafe {
            self.add_string(*text);
            self.returned_value(text)
        }
    }

    /// The arguments that have been added.
    #[inline(always)]
    pub fn arguments(&self) -> Arguments<'_> {
        Arguments { words: &self.words, texts: &self.texts[..self.text_count.min(TEXTS)] }
    }

    #[inline(always)]
    unsafe fn add_string(&mut self, text: *const c_char) {
        if !text.is_null() {
            // SAFETY: the caller guarantees that the string is NUL-terminated and outlives `self`.
            self.texts[self.text_count] = unsafe { CStr::from_ptr(text) }.to_bytes().into();
            self.text_count += 1;
        }
    }
}

/// A call's arguments, as plugins are given them. At the exit, a returned string is among the texts.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    words: &'a [u64],
    texts: &'a [RSlice<'a, u8>],
}

/// How a call ended.
#[derive(Clone, Copy)]
pub struct Outcome {
    status: u64,
    result: [u64; RESULT_WORDS],
}

impl Outcome {
    /// The outcome of a call that was never made, because a plugin had it fail.
    #[inline(always)]
    pub fn injected(status: NonZeroU32) -> Self {
        let status = u64::from(status.get());
        let mut result = [status, 0, 0];
        result[INJECTED - PAYLOAD] = 1;
        Self { status, result }
    }

    /// Gives a record that keeps no arguments the fields up to the mark of an injected failure.
    pub(crate) fn mark<'a>(&'a self, record: RecordBuilder<'a>) -> RecordBuilder<'a> {
        record.payload(&self.result[..=INJECTED - PAYLOAD])
    }

    /// The record's status field. It is 0 for success, and for a function that returns no status.
    #[inline(always)]
    pub(crate) fn status(&self) -> u64 {
        self.status
    }
}

/// A call's record up to its arguments, which callbacks are given separately.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct CallbackRecord {
    header: Header,
    parent: CorrelationId,
    status: u64,
    external_id: u64,
    data: u64,
    result: [u64; RESULT_WORDS],
}

const _: () = assert!(size_of::<CallbackRecord>() == 8 * (HEADER_WORDS + ARGUMENTS));

impl CallbackRecord {
    #[inline(always)]
    pub(crate) fn new(header: Header, parent: CorrelationId) -> Self {
        let first_word = header.first_word | (ARGUMENTS as u64) << FIELDS_SHIFT;
        Self { header: Header { first_word, ..header }, parent, ..Self::zeroed() }
    }

    #[inline(always)]
    pub(crate) fn id(&self) -> CorrelationId {
        self.header.id
    }

    #[inline(always)]
    pub(crate) fn parent(&self) -> CorrelationId {
        self.parent
    }

    #[inline(always)]
    pub(crate) fn set_outcome(&mut self, outcome: &Outcome) {
        self.status = outcome.status;
        self.result = outcome.result;
    }

    /// This comes after [`set_outcome`](Self::set_outcome), because the two share a field.
    #[inline(always)]
    pub(crate) fn set_stack(&mut self, stack: Option<StackId>) {
        self.status = status_with_stack(self.status, stack);
    }

    #[inline(always)]
    pub(crate) fn set_times(&mut self, start_ns: u64, end_ns: u64) {
        self.header = self.header.in_ns(start_ns, end_ns);
    }

    #[inline(always)]
    pub(crate) fn set_external_id(&mut self, external_id: u64) {
        self.external_id = external_id;
    }

    /// The call as a callback is given it.
    #[inline(always)]
    pub(crate) fn with_arguments<'a>(&'a self, arguments: Arguments<'a>) -> RawCall<'a> {
        RawCall {
            record: bytemuck::cast_slice(std::slice::from_ref(self)).into(),
            arguments: arguments.words.into(),
            texts: arguments.texts.into(),
        }
    }
}

/// A copy of a call's result, its arguments and what it has written through them, in the form that its record holds them.
pub(crate) struct KeptArguments {
    payload: SmallVec<[u64; 32]>,
    /// Each string, followed by a NUL.
    text: SmallVec<[u8; 256]>,
}

impl KeptArguments {
    pub(crate) fn new(operation: Operation, arguments: &Arguments<'_>, outcome: &Outcome) -> Self {
        let mut payload = SmallVec::from_slice(&outcome.result);
        payload.extend_from_slice(arguments.words);
        let mut text = SmallVec::new();
        for string in arguments.texts {
            text.extend_from_slice(&string[..string.len().min(MAX_KEPT_TEXT_BYTES)]);
            text.push(0);
        }
        if outcome.status == 0 {
            let without_outputs = payload.len();
            capture_outputs(operation, arguments.words, os::read_memory, &mut payload, &mut text);
            if PAYLOAD + payload.len() > MAX_FIELDS {
                payload.truncate(without_outputs);
            }
        }
        Self { payload, text }
    }

    pub(crate) fn add_to<'a>(&'a self, record: RecordBuilder<'a>) -> RecordBuilder<'a> {
        let text = if self.text.is_empty() { None } else { Some(&self.text[..]) };
        record.payload(&self.payload).text(text)
    }
}
