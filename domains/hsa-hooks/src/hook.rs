//! The macro by which a domain puts functions of its own into HSA's tables.

/// Declares functions that take the place of some in HSA's tables, and a function that installs
/// them. Each body is given the function that it replaces, under the name before the `;`. One body
/// may serve several slots of the same type.
#[macro_export]
macro_rules! hooks {
    (fn $install:ident; $( $table:ident [$($field:ident),+ $(,)?] $signature:tt -> $result:ty $body:block )*) => {
        /// # Safety
        /// No thread is calling through the tables yet.
        pub(crate) unsafe fn $install(tables: &$crate::Tables) {
            $($( $crate::hooks!(@one tables, $table, $field, $signature, $result, $body); )+)*
        }
    };
    (@one $tables:ident, $table:ident, $field:ident, ($next:ident; $($argument:ident: $type:ty),*), $result:ty, $body:block) => {{
        type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
        static NEXT: $crate::Next = $crate::Next::new();

        #[allow(clippy::unused_unit)]
        unsafe extern "C-unwind" fn hook($($argument: $type),*) -> $result {
            // SAFETY: the slot held a `Function`, as its type in the table shows below.
            let $next = unsafe { NEXT.get::<Function>() };
            $body
        }

        // SAFETY: the pointer is to the live table, and only the field's address is taken.
        let field: *mut Option<Function> = unsafe { &raw mut (*$tables.$table.table).$field };
        if let Some(slot) = $tables.$table.slot(field) {
            NEXT.wrap(slot, hook as *const ());
        }
    }};
}
