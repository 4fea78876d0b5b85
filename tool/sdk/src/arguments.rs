//! Describing each argument of a call, from the struct that a tool has been given.

use std::ffi::{CStr, CString, c_char, c_void};

use rocscope_plugin::{Text, Value};

use crate::functions::{Function, Parameter};

pub(crate) struct Described {
    pub(crate) address: *const c_void,
    /// How many stars its type has.
    pub(crate) indirections: i32,
    pub(crate) c_type: CString,
    pub(crate) name: &'static CStr,
    pub(crate) value: CString,
    /// 1 if `value` is what the argument points to, as it is for a string.
    pub(crate) dereferences: i32,
}

/// # Safety
/// `arguments` points to the function's struct, whose strings are null or still valid.
pub(crate) unsafe fn describe(function: &'static Function, arguments: *const u8) -> Vec<Described> {
    let mut words = Vec::new();
    let mut strings = Vec::new();
    for Parameter { offset, bytes, is_text, .. } in &function.parameters {
        // SAFETY: the struct has this member.
        let member = unsafe { std::slice::from_raw_parts(arguments.add(*offset), *bytes) };
        words.extend(member.chunks(8).map(|chunk| {
            u64::from_le_bytes(std::array::from_fn(|index| chunk.get(index).copied().unwrap_or(0)))
        }));
        if let Some(&address) = words.last().filter(|address| *is_text && **address != 0) {
            // SAFETY: the caller guarantees that a string which is not null is valid.
            strings.extend(unsafe { CStr::from_ptr(address as *const c_char) }.to_bytes_with_nul());
        }
    }
    let typed = function.operation.arguments(&words, &strings);
    let described = function.parameters.iter().zip(typed).map(|(parameter, argument)| {
        let (value, dereferences) = match argument.value {
            Value::Text(Text(Some(text))) => (text, 1),
            other => (other.to_string(), 0),
        };
        Described {
            address: arguments.wrapping_add(parameter.offset).cast(),
            indirections: argument.c_type.matches('*').count() as i32,
            c_type: CString::new(argument.c_type).unwrap_or_default(),
            name: &parameter.name,
            value: CString::new(value).unwrap_or_default(),
            dereferences,
        }
    });
    described.collect()
}
