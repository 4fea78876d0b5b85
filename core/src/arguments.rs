//! Copying a call's arguments, for callbacks and for records.

use std::ffi::{CStr, c_char};

use abi_stable::std_types::RSlice;
use rocscope_plugin::abi::{ARGUMENTS, HEADER_WORDS, MAX_FIELDS, PAYLOAD, RawCall};
use smallvec::SmallVec;

use crate::call::CallbackRecord;
use crate::draft::Draft;

/// A record keeps this much of each string.
const MAX_KEPT_TEXT_BYTES: usize = 1024;

/// A call's arguments, and later its result, in the form that plugins are given.
pub struct Arguments {
    words: SmallVec<[u64; 16]>,
    texts: SmallVec<[RSlice<'static, u8>; 2]>,
    result_at: Option<usize>,
}

impl Default for Arguments {
    #[inline(always)]
    fn default() -> Self {
        Self { words: SmallVec::new_const(), texts: SmallVec::new_const(), result_at: None }
    }
}

impl Arguments {
    /// What is added from now on is the result.
    #[inline(always)]
    pub fn end_arguments(&mut self) {
        self.result_at = Some(self.words.len());
    }

    /// The words of the arguments, and those of the result.
    #[inline(always)]
    fn split(&self) -> (&[u64], &[u64]) {
        self.result_at.and_then(|at| self.words.split_at_checked(at)).unwrap_or((&self.words, &[]))
    }

    /// A call with this record, into which it puts the result if there is one yet.
    #[inline(always)]
    pub(crate) fn as_raw_call<'a>(&'a self, record: &'a mut CallbackRecord) -> RawCall<'a> {
        let (arguments, result) = self.split();
        record[HEADER_WORDS + PAYLOAD..]
            .iter_mut()
            .zip(result)
            .for_each(|(word, value)| *word = *value);
        RawCall {
            record: record[..].into(),
            arguments: arguments.into(),
            texts: self.texts.as_slice().into(),
        }
    }

    /// Adds an argument.
    ///
    /// # Safety
    /// `T` has no padding, or the value comes from C, where every byte holds something.
    #[inline(always)]
    pub unsafe fn value<T: Copy>(&mut self, value: &T) {
        // SAFETY: the caller vouches that all of its bytes are initialised.
        let bytes =
            unsafe { std::slice::from_raw_parts(std::ptr::from_ref(value).cast(), size_of::<T>()) };
        for chunk in bytes.chunks(8) {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            self.words.push(u64::from_le_bytes(word));
        }
    }

    /// Adds an argument that is a C string.
    ///
    /// # Safety
    /// It is null, or a string that outlives the call.
    pub unsafe fn text(&mut self, text: &*const c_char) {
        self.words.push(*text as u64);
        if !text.is_null() {
            // SAFETY: the caller vouches for the string, and `self` does not outlive the call.
            self.texts.push(unsafe { CStr::from_ptr(*text) }.to_bytes().into());
        }
    }
}

/// A call's result and arguments as its record holds them.
pub(crate) struct KeptArguments {
    payload: SmallVec<[u64; 32]>,
    /// Each string, followed by a NUL.
    text: SmallVec<[u8; 256]>,
}

impl KeptArguments {
    pub(crate) fn new(packed: &Arguments) -> Self {
        let (arguments, result) = packed.split();
        let mut payload = SmallVec::from_slice(result);
        payload.resize(ARGUMENTS - PAYLOAD, 0);
        payload.extend(arguments.iter().copied().take(MAX_FIELDS - ARGUMENTS));
        let each =
            packed.texts.iter().map(|text| text.iter().take(MAX_KEPT_TEXT_BYTES).chain(&[0]));
        Self { payload, text: each.flatten().copied().collect() }
    }

    pub(crate) fn add_to<'a>(&'a self, record: Draft<'a>) -> Draft<'a> {
        Draft {
            payload: &self.payload,
            text: Some(&self.text[..]).filter(|text| !text.is_empty()),
            ..record
        }
    }
}
