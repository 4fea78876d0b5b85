//! A dispatch table of one copy of HIP, and the macro that puts hooks into it.

use std::sync::atomic::AtomicPtr;

/// A table begins with its size in bytes, and its slots follow.
pub(crate) const HEADER_BYTES: usize = 8;

/// A live table.
#[derive(Clone)]
pub(crate) struct Table<'a> {
    pub(crate) slots: &'a [AtomicPtr<()>],
    /// The slots in which this build of HIP has another function than our bindings say.
    pub(crate) mismatched: Vec<usize>,
}

impl Table<'_> {
    /// The slot with this index, if the table has it and it holds the function that we expect.
    pub(crate) fn slot(&self, index: usize) -> Option<&AtomicPtr<()>> {
        self.slots.get(index).filter(|_| !self.mismatched.contains(&index))
    }

    /// The same, for the field of `HipDispatchTable` at this offset.
    pub(crate) fn field(&self, offset: usize) -> Option<&AtomicPtr<()>> {
        self.slot((offset - HEADER_BYTES) / 8)
    }
}

/// Puts hooks into `$table`. It is used in a function that has the parameter `const COPY: usize`.
///
/// The name before the `;` is a closure that calls the replaced function with the same arguments.
/// One body may serve several slots of the same type, with `|` between their fields.
macro_rules! hooks {
    ($table:ident; $( $($field:ident)|+ ($($signature:tt)*) $body:block )*) => {
        $( $crate::table::hooks!(@each $table, [$($field)+], ($($signature)*), $body); )*
    };
    (@each $table:ident, [$($field:ident)+], $signature:tt, $body:block) => {
        $( $crate::table::hooks!(@one $table, $field, $signature, $body); )+
    };
    (@one $table:ident, $field:ident, ($next:ident; $($argument:ident: $type:ty),*), $body:block) => {{
        use rocscope_core::hooks::Next;
        use rocscope_core::os::dl::MAX_COPIES;
        use rocscope_hip_sys::{HipDispatchTable, hipError_t};

        type Function = unsafe extern "C-unwind" fn($($type),*) -> hipError_t;
        const _: fn(HipDispatchTable) -> Option<Function> = |table| table.$field;
        static NEXT: [Next; MAX_COPIES] = [const { Next::new() }; MAX_COPIES];

        #[allow(clippy::too_many_arguments)]
        unsafe extern "C-unwind" fn hook<const COPY: usize>($($argument: $type),*) -> hipError_t {
            // SAFETY: `wrap` saves the slot's function before it puts this hook there, and the constant
            // above proves that function's type. It gets the program's arguments unchanged.
            let $next = || unsafe { NEXT[COPY].get::<Function>()($($argument),*) };
            $body
        }

        if let Some(slot) = $table.field(std::mem::offset_of!(HipDispatchTable, $field)) {
            NEXT[COPY].wrap(slot, hook::<COPY> as *const ());
        }
    }};
}

pub(crate) use hooks;
