//! RCCL's C types and its lists of functions, generated from the headers of ROCm 7.2 and a
//! description of the later functions. The lists have the grammar of `rocscope-hip-sys`'s.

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

#[macro_use]
#[rustfmt::skip]
#[path = "generated"]
mod generated {
    #[macro_use]
    mod lists;
    mod slots;
    #[allow(missing_docs, non_camel_case_types, non_snake_case, non_upper_case_globals)]
    #[allow(clippy::type_complexity, clippy::undocumented_unsafe_blocks)]
    pub(super) mod types;
}

pub use generated::types::*;
