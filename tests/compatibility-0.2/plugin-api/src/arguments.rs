//! How arguments cross the boundary, and how they become typed again.
//!
//! The host copies each argument's bytes into as many 64-bit words as it needs. A C string's word
//! is its address; unless that is null, its bytes are the next entry in a list of texts.

use std::fmt::{self, Display, Formatter};

use abi_stable::std_types::RSlice;
use bytemuck::Pod;

use crate::{Operation, Value};

/// The arguments of one traced function, such as [`hip::Memcpy`](crate::hip::Memcpy).
/// Only this crate implements it.
pub trait Function: Sized {
    /// The function.
    const OPERATION: Operation;
    /// What it returns.
    type Result: CType;

    #[doc(hidden)]
    fn read(from: &mut Reader<'_>) -> Self;
    #[doc(hidden)]
    fn write(&self, to: &mut Writer);
}

/// One argument of a call. It prints as `name=value`, or as `name=value -> written`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Argument {
    /// The parameter's name, in snake case.
    pub name: &'static str,
    /// Its type in C.
    pub c_type: &'static str,
    /// What the program passed.
    pub value: Value,
    /// What the call wrote where this points, once it has succeeded. Numbers, handles, pointers and
    /// devices' names are kept; arrays, large structs and what a `void*` points to are not.
    pub written: Option<Value>,
}

impl Display for Argument {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}={}", self.name, self.value)?;
        self.written.iter().try_for_each(|written| write!(formatter, " -> {written}"))
    }
}

/// A type that stands for one of C's.
pub trait CType: Sized {
    /// Takes one from the front of the arguments.
    fn read(from: &mut Reader<'_>) -> Self;
    /// Appends it, as the host would.
    fn write(&self, to: &mut Writer);
    /// Forgets its static type.
    fn into_value(self) -> Value;
}

/// The arguments that are not read yet. Past their end everything reads as zero.
///
/// No other crate can name it, which seals [`Function`].
pub struct Reader<'a> {
    pub(crate) words: &'a [u64],
    pub(crate) texts: Texts<'a>,
}

/// A call's strings.
pub(crate) enum Texts<'a> {
    /// Where the program has them, during the call.
    Listed(&'a [RSlice<'a, u8>]),
    /// In a record's text, each followed by a NUL.
    Joined(&'a [u8]),
}

impl<'a> Reader<'a> {
    #[inline]
    pub(crate) fn word(&mut self) -> u64 {
        self.words.split_off_first().copied().unwrap_or(0)
    }

    #[inline]
    pub(crate) fn plain<T: Pod>(&mut self) -> T {
        let taken = size_of::<T>().div_ceil(8).min(self.words.len());
        let (words, rest) = self.words.split_at(taken);
        self.words = rest;
        from_words(words)
    }

    pub(crate) fn text(&mut self) -> Option<&'a [u8]> {
        if self.word() == 0 {
            return None;
        }
        match &mut self.texts {
            Texts::Listed(texts) => texts.split_off_first().map(RSlice::as_slice),
            Texts::Joined(bytes) => {
                let length = bytes.iter().position(|byte| *byte == 0)?;
                bytes.split_off(..=length).map(|text| &text[..length])
            }
        }
    }

    /// Takes the name, type and value of each argument of this function.
    pub(crate) fn arguments(&mut self, function: Operation) -> Vec<Argument> {
        let parameters = function.signature().map_or(&[][..], |known| known.parameters);
        parameters.iter().map(|parameter| parameter.read(self)).collect()
    }
}

/// Arguments in the host's form, made from typed ones for tests.
#[derive(Default)]
pub struct Writer {
    pub(crate) words: Vec<u64>,
    pub(crate) texts: Vec<String>,
}

impl Writer {
    pub(crate) fn plain<T: Pod>(&mut self, value: &T) {
        self.words.extend(bytemuck::bytes_of(value).chunks(8).map(word_from_bytes));
    }
}

pub(crate) struct Signature {
    pub(crate) parameters: &'static [Parameter],
    pub(crate) result: Parameter,
}

pub(crate) struct Parameter {
    name: &'static str,
    pub(crate) c_type: &'static str,
    read: fn(&mut Reader<'_>) -> Value,
}

impl Parameter {
    pub(crate) const fn of<T: CType>(name: &'static str, c_type: &'static str) -> Self {
        Self { name, c_type, read: |from| T::read(from).into_value() }
    }

    pub(crate) fn read(&self, from: &mut Reader<'_>) -> Argument {
        Argument { name: self.name, c_type: self.c_type, value: (self.read)(from), written: None }
    }
}

/// Reads a value from the front of `words`. What they lack is zero, which lets a type gain fields.
#[inline]
pub(crate) fn from_words<T: Pod>(words: &[u64]) -> T {
    let bytes: &[u8] = bytemuck::cast_slice(words);
    if let Some(whole) = bytes.get(..size_of::<T>()) {
        return bytemuck::pod_read_unaligned(whole);
    }
    let mut value = T::zeroed();
    bytemuck::bytes_of_mut(&mut value)[..bytes.len()].copy_from_slice(bytes);
    value
}

fn word_from_bytes(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}
