//! The C ABI of ROCr, ROCm's HSA runtime, on x86-64 Linux, up to ROCm 10.2. It is generated from
//! the headers of ROCm 7.2, and from a description of what AMD's table has gained since.
//!
//! Nothing here links to ROCm: functions are reached through the tables under [`HsaApiTable`].
//! An older runtime's tables are shorter than these structs. Each starts with an
//! [`ApiTableVersion`], whose `minor_id` is its size in bytes; touch no field beyond that.
//!
//! # Lists
//!
//! [`core_functions!`], [`amd_functions!`], [`image_functions!`] and [`finalizer_functions!`]
//! stand where an item can. Each calls a macro of yours with every function of one table:
//!
//! ```
//! macro_rules! slots {
//!     ($(
//!         $id:literal $slot:literal $name:ident ($($kind:ident $argument:ident: $type:ty),*)
//!             -> $result_kind:ident $result:ty;
//!     )*) => {
//!         const SLOTS: &[(&str, usize)] = &[$((stringify!($name), $slot)),*];
//!     };
//! }
//! rocscope_hsa_sys::core_functions!(slots);
//! assert!(SLOTS.contains(&("hsa_queue_create", 7)));
//! ```
//!
//! | Part | Meaning |
//! |---|---|
//! | `$id` | rocscope's operation id: dense across this crate's lists, and the same for ever |
//! | `$slot` | the function's place in the table, counting pointers from 0 after the header |
//! | `$name` | the table's field, without `_fn` |
//! | `$kind` | `text` for a C string that the function reads, which may be null; else `value` |
//! | `$result_kind` | `status` for [`hsa_status_t`], `text` for a C string; else `value` |
//!
//! No argument or result has padding, so all of its bytes may be read. The one exception is
//! [`hsa_amd_ais_file_handle_t`], a union: when it holds a descriptor, its upper half is undefined.

#![no_std]

/// Ties a struct to the size and alignment that the C++ compiler gives it.
macro_rules! assert_layout {
    ($type:ty, $size:literal, $alignment:literal) => {
        const _: () = assert!(size_of::<$type>() == $size && align_of::<$type>() == $alignment);
    };
}

/// Ties each field of a table to the slot that the lists give for it.
macro_rules! assert_slots {
    ($table:ident, $header_bytes:literal; $($slot:literal $field:ident)*) => {
        const _: () = {
            $(assert!(core::mem::offset_of!(crate::$table, $field) == $header_bytes + 8 * $slot);)*
        };
    };
}

#[rustfmt::skip]
mod generated {
    mod lists;
    mod slots;
    #[allow(missing_docs, non_camel_case_types, non_snake_case, non_upper_case_globals)]
    #[allow(clippy::type_complexity, clippy::undocumented_unsafe_blocks)]
    pub(crate) mod types;
}

pub use generated::types::*;
