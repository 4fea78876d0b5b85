//! Copying a call's arguments, for callbacks and for records.

use std::ffi::{CStr, c_char};

use abi_stable::std_types::RSlice;
use rocscope_plugin::abi::{ARGUMENTS, MAX_FIELDS, PAYLOAD};
use smallvec::SmallVec;

use crate::draft::Draft;

/// A record keeps this much of each string.
const MAX_KEPT_TEXT_BYTES: usize = 1024;

/// A call's arguments, in the form that plugins are given.
#[derive(Default)]
pub struct Arguments {
    pub(crate) words: SmallVec<[u64; 16]>,
    pub(crate) texts: SmallVec<[RSlice<'static, u8>; 2]>,
}

impl Arguments {
    /// Adds an argument.
    ///
    /// # Safety
    /// `T` has no padding, or the value comes from C, where every byte holds something.
    #[inline]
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

/// Writes a call's arguments, or its result. It is run only if someone wants them.
pub(crate) type Pack<'a> = &'a dyn Fn(&mut Arguments);

/// A call's result and arguments as its record holds them.
pub(crate) struct KeptArguments {
    payload: SmallVec<[u64; 32]>,
    /// Each string, followed by a NUL.
    text: SmallVec<[u8; 256]>,
}

impl KeptArguments {
    pub(crate) fn new([arguments, result]: [Pack<'_>; 2]) -> Self {
        let mut packed = Arguments::default();
        arguments(&mut packed);
        let argument_words = packed.words.len();
        result(&mut packed);
        let mut payload: SmallVec<[u64; 32]> = packed.words.drain(argument_words..).collect();
        payload.resize(ARGUMENTS - PAYLOAD, 0);
        payload.extend(packed.words.into_iter().take(MAX_FIELDS - ARGUMENTS));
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
