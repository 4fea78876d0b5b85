//! Copying a call's arguments, for callbacks and for records.

use std::ffi::{CStr, c_char};

use abi_stable::std_types::RSlice;
use rocscope_plugin::abi::{ARGUMENTS, HEADER_WORDS, MAX_FIELDS, PAYLOAD, RawCall, STATUS};
use smallvec::SmallVec;

use crate::buffer::record::RecordBuilder;
use crate::events::call::CallbackRecord;

/// A record keeps this much of each string.
const MAX_KEPT_TEXT_BYTES: usize = 1024;

/// How many words a result may take.
const RESULT_WORDS: usize = ARGUMENTS - PAYLOAD;

/// Room on a wrapper's stack for one call's arguments: exactly so many words, and as many strings as
/// its arguments and its result have.
pub struct Packer<const WORDS: usize, const TEXTS: usize> {
    words: [u64; WORDS],
    texts: [RSlice<'static, u8>; TEXTS],
    word_count: usize,
    text_count: usize,
}

/// A call's arguments, in the form that plugins are given. At exit a returned string is among them.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub(crate) words: &'a [u64],
    pub(crate) texts: &'a [RSlice<'a, u8>],
}

/// How a call ended.
#[derive(Clone, Copy)]
pub struct Outcome {
    /// 0 for success, and for a function that returns no status.
    pub(crate) status: u32,
    pub(crate) result: [u64; RESULT_WORDS],
}

/// # Safety
/// `T` has no padding, or the value comes from C, where every byte holds something.
#[inline(always)]
unsafe fn copy_into<T: Copy>(words: &mut [u64], value: &T) {
    assert!(size_of::<T>() <= size_of_val(words));
    // SAFETY: there is room, and the caller vouches that all of its bytes are initialised.
    unsafe { words.as_mut_ptr().cast::<T>().write_unaligned(*value) };
}

/// Each method is unsafe for one reason: a value has no padding or comes from C, and a text is null or
/// a string that outlives the packer.
#[allow(clippy::missing_safety_doc, clippy::new_without_default)]
impl<const WORDS: usize, const TEXTS: usize> Packer<WORDS, TEXTS> {
    /// An empty one.
    #[inline(always)]
    pub const fn new() -> Self {
        Self { words: [0; WORDS], texts: [RSlice::EMPTY; TEXTS], word_count: 0, text_count: 0 }
    }

    /// Adds an argument.
    #[inline(always)]
    pub unsafe fn value<T: Copy>(&mut self, value: &T) {
        // SAFETY: the caller vouches for the value.
        unsafe { copy_into(&mut self.words[self.word_count..], value) };
        self.word_count += size_of::<T>().div_ceil(8);
    }

    /// Adds an argument that is a C string.
    #[inline(always)]
    pub unsafe fn text(&mut self, text: &*const c_char) {
        // SAFETY: a pointer has no padding, and the caller vouches for the string.
        unsafe {
            self.value(text);
            self.add_string(*text);
        }
    }

    /// Ends a call whose result is neither a status nor a string.
    #[inline(always)]
    pub unsafe fn returned_value<T: Copy>(&self, value: &T) -> Outcome {
        let mut result = [0; RESULT_WORDS];
        // SAFETY: the caller vouches for the value.
        unsafe { copy_into(&mut result, value) };
        Outcome { status: 0, result }
    }

    /// Ends a call that returns a status.
    #[inline(always)]
    pub unsafe fn returned_status(&self, status: &u32) -> Outcome {
        Outcome { status: *status, result: [u64::from(*status), 0, 0] }
    }

    /// Ends a call that returns a C string.
    #[inline(always)]
    pub unsafe fn returned_text(&mut self, text: &*const c_char) -> Outcome {
        // SAFETY: a pointer has no padding, and the caller vouches for the string.
        unsafe {
            self.add_string(*text);
            self.returned_value(text)
        }
    }

    /// What has been added.
    #[inline(always)]
    pub fn arguments(&self) -> Arguments<'_> {
        Arguments { words: &self.words, texts: &self.texts[..self.text_count.min(TEXTS)] }
    }

    #[inline(always)]
    unsafe fn add_string(&mut self, text: *const c_char) {
        if !text.is_null() {
            // SAFETY: the caller vouches for the string.
            self.texts[self.text_count] = unsafe { CStr::from_ptr(text) }.to_bytes().into();
            self.text_count += 1;
        }
    }
}

impl<'a> Arguments<'a> {
    #[inline(always)]
    pub(crate) fn with_record(self, record: &'a CallbackRecord) -> RawCall<'a> {
        RawCall {
            record: record[..].into(),
            arguments: self.words.into(),
            texts: self.texts.into(),
        }
    }
}

impl Outcome {
    #[inline(always)]
    pub(crate) fn write_to(&self, record: &mut CallbackRecord) {
        record[HEADER_WORDS + STATUS] = self.status.into();
        record[HEADER_WORDS + PAYLOAD..].copy_from_slice(&self.result);
    }
}

/// A call's result and arguments as its record holds them.
pub(crate) struct KeptArguments {
    payload: SmallVec<[u64; 32]>,
    /// Each string, followed by a NUL.
    text: SmallVec<[u8; 256]>,
}

impl KeptArguments {
    pub(crate) fn new(packed: &Arguments<'_>, outcome: &Outcome) -> Self {
        let arguments = packed.words.iter().take(MAX_FIELDS - ARGUMENTS);
        let payload = outcome.result.iter().chain(arguments).copied().collect();
        let each =
            packed.texts.iter().map(|text| text.iter().take(MAX_KEPT_TEXT_BYTES).chain(&[0]));
        Self { payload, text: each.flatten().copied().collect() }
    }

    pub(crate) fn add_to<'a>(&'a self, record: RecordBuilder<'a>) -> RecordBuilder<'a> {
        RecordBuilder {
            payload: &self.payload,
            text: Some(&self.text[..]).filter(|text| !text.is_empty()),
            ..record
        }
    }
}
