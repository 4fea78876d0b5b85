//! What a call wrote through its pointers, such as the address that `hipMalloc` made.
//!
//! The generator lists each function's out-parameters. They are read when the call has succeeded,
//! and a record keeps them after the arguments:
//!
//! ```text
//! arguments | a bit for each output that was read | those outputs, each in whole words
//! ```
//!
//! A string takes one word, and its bytes follow the arguments' strings in the record's text.

use crate::arguments::{CType, Reader, Texts};
use crate::classes::facts;
use crate::{Argument, Operation, Text, Value};

/// The largest is a `hipPitchedPtr`.
const MAX_OUTPUT_WORDS: usize = 4;
/// The strings that functions write are devices' names and addresses.
const MAX_OUTPUT_TEXT_BYTES: usize = 256;
const PAGE_BYTES: u64 = 4096;

/// One out-parameter of a function.
pub(crate) struct Output {
    /// Its place among the parameters.
    index: usize,
    /// The size of what it points to, or `None` for a string.
    bytes: Option<usize>,
    read: fn(&mut Reader<'_>) -> Value,
}

impl Output {
    pub(crate) const fn of<T: CType>(index: usize) -> Self {
        // Of the types that stand for C's, only `Text` owns memory.
        let is_text = std::mem::needs_drop::<T>();
        assert!(is_text || size_of::<T>() <= 8 * MAX_OUTPUT_WORDS);
        let bytes = if is_text { None } else { Some(size_of::<T>()) };
        Self { index, bytes, read: |from| T::read(from).into_value() }
    }
}

/// Reads the outputs of a call that has succeeded, and appends them to its record's words and
/// text. `read_memory` returns false for an address that cannot be read.
pub fn capture_outputs(
    function: Operation,
    arguments: &[u64],
    mut read_memory: impl FnMut(u64, &mut [u8]) -> bool,
    words: &mut impl Extend<u64>,
    text: &mut impl Extend<u8>,
) {
    let outputs = facts::of(function).map_or(&[][..], |facts| facts.outputs);
    if outputs.is_empty() {
        return;
    }
    let arguments = Reader { words: arguments, texts: Texts::Joined(&[]) }.arguments(function);
    let mut present = 0;
    let mut values = Vec::new();
    for (bit, output) in outputs.iter().enumerate() {
        let Value::Address(address) = arguments[output.index].value else { continue };
        if address.0 == 0 {
            continue;
        }
        if let Some(bytes) = output.bytes {
            let mut value = [0_u64; MAX_OUTPUT_WORDS];
            if !read_memory(address.0, &mut bytemuck::bytes_of_mut(&mut value)[..bytes]) {
                continue;
            }
            values.extend_from_slice(&value[..bytes.div_ceil(8)]);
        } else {
            let string = read_c_string(address.0, MAX_OUTPUT_TEXT_BYTES, &mut read_memory);
            let Some(string) = string else { continue };
            values.push(address.0);
            text.extend(string.into_iter().chain([0]));
        }
        present |= 1 << bit;
    }
    if present != 0 {
        words.extend([present].into_iter().chain(values));
    }
}

/// Gives arguments the outputs that [`capture_outputs`] laid out.
pub(crate) fn attach(function: Operation, mut captured: Reader<'_>, arguments: &mut [Argument]) {
    let present = captured.word();
    let outputs = facts::of(function).map_or(&[][..], |facts| facts.outputs);
    for (bit, output) in outputs.iter().enumerate() {
        if present >> bit & 1 == 1 {
            // A record that was cut to fit a buffer may have lost the string.
            let value = Some((output.read)(&mut captured));
            arguments[output.index].written = value.filter(|it| *it != Value::Text(Text(None)));
        }
    }
}

/// A string up to its NUL, or its first `max_bytes`. It is read a page at a time, because the page
/// after its end may not be mapped.
pub(crate) fn read_c_string(
    mut address: u64,
    max_bytes: usize,
    mut read_memory: impl FnMut(u64, &mut [u8]) -> bool,
) -> Option<Vec<u8>> {
    let mut string = Vec::new();
    while string.len() < max_bytes {
        let start = string.len();
        let piece = (max_bytes - start).min((PAGE_BYTES - address % PAGE_BYTES) as usize);
        string.resize(start + piece, 0);
        if !read_memory(address, &mut string[start..]) {
            return None;
        }
        if let Some(length) = string[start..].iter().position(|byte| *byte == 0) {
            string.truncate(start + length);
            break;
        }
        address = address.checked_add(piece as u64)?;
    }
    Some(string)
}
