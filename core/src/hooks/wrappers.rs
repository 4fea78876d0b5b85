//! The macro that generates the wrappers of a dispatch table.

/// Generates a wrapper for each function of a dispatch table, from that table's list in a `-sys` crate.
/// It also generates `WRAPPERS`, which installs them.
///
/// The module that uses the macro has to have these in scope:
///
/// | Name | Is |
/// |---|---|
/// | `DOMAIN` | The domain of the calls |
/// | `NESTING` | Their [`Nesting`](crate::Nesting) |
/// | `set_default_scope` | A function that is given each call's scope and the function's name |
/// | `set_scope` | A function that is then given the scope, the operation and each argument in turn |
#[macro_export]
macro_rules! wrappers {
    (@status status $result:ident) => { $result as u32 };
    (@status $kind:ident $result:ident) => { 0 };
    (@outcome $packer:ident, status $result:ident) => { $packer.returned_status(&($result as u32)) };
    (@outcome $packer:ident, text $result:ident) => { $packer.returned_text(&$result) };
    (@outcome $packer:ident, value $result:ident) => { $packer.returned_value(&$result) };
    (@unless_injected status $injected:ident, $real:expr) => {
        match $injected {
            Some(status) => status.get() as _,
            None => $real,
        }
    };
    (@unless_injected $kind:ident $injected:ident, $real:expr) => {{
        // Only a function that returns a status can be made to fail.
        let _ = $injected;
        $real
    }};
    (@texts text) => { 1 };
    (@texts $kind:ident) => { 0 };
    ($(
        $id:literal $slot:literal $name:ident ( $( $kind:ident $argument:ident : $type:ty ),* )
            -> $result_kind:ident $result:ty ;
    )*) => {
        const SLOTS: usize = { let mut slots = 0; $( if $slot >= slots { slots = $slot + 1; } )* slots };

        static NEXT: [$crate::hooks::Next; SLOTS] = [const { $crate::hooks::Next::new() }; SLOTS];

        pub(crate) static WRAPPERS: $crate::hooks::Wrappers = $crate::hooks::Wrappers {
            next: &NEXT,
            functions: &[$( ($slot, stringify!($name), $crate::hooks::Function($name as *const ())), )*],
        };

        $(
            #[allow(non_snake_case, improper_ctypes_definitions)]
            #[allow(clippy::unused_unit, clippy::too_many_arguments)]
            unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
                const _: () = assert!($id < $crate::api::abi::MAX_OPERATIONS, "too many operations");
                const OPERATION: $crate::api::Operation = $crate::api::Operation::new(DOMAIN, $id);
                type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                type Packer = $crate::Packer<
                    { 0 $(+ size_of::<$type>().div_ceil(8))* },
                    { $crate::wrappers!(@texts $result_kind) $(+ $crate::wrappers!(@texts $kind))* },
                >;

                #[inline(always)]
                unsafe fn run(_scope: Option<$crate::Scope>, $($argument: $type),*) -> $result {
                    set_default_scope(_scope, stringify!($name));
                    $( set_scope(_scope, OPERATION, &$argument); )*
                    // SAFETY: the slot held a `Function`, and the arguments are the program's own.
                    unsafe { NEXT[$slot].get::<Function>()($($argument),*) }
                }

                // Each path is a function of its own, so that an untraced call is a load, a test and a jump.
                #[inline(never)]
                unsafe extern "C-unwind" fn fast<const IS_STORED: bool>($($argument: $type),*) -> $result {
                    // SAFETY: the arguments are the program's own.
                    unsafe {
                        let Some(call) = $crate::FastCall::<IS_STORED>::enter(OPERATION, NESTING) else {
                            ::core::hint::cold_path();
                            return general($($argument),*);
                        };
                        if const { $crate::may_wait(stringify!($name)) } {
                            call.anchor_here();
                        }
                        let result = run(call.scope(OPERATION, NESTING), $($argument),*);
                        call.exit(NESTING, $crate::wrappers!(@status $result_kind result));
                        result
                    }
                }

                #[inline(never)]
                unsafe extern "C-unwind" fn one_callback($($argument: $type),*) -> $result {
                    // SAFETY: the arguments are the program's own. They come from C, so all their bytes
                    // are initialised, and the runtime's header requires each text to be a string.
                    unsafe {
                        let Some(mut call) = $crate::OneCallback::admit(OPERATION, NESTING) else {
                            ::core::hint::cold_path();
                            return general($($argument),*);
                        };
                        let mut packer = Packer::new();
                        $( packer.$kind(&$argument); )*
                        let injected = call.enter(OPERATION, packer.arguments());
                        let result: $result =
                            $crate::wrappers!(@unless_injected $result_kind injected, run(None, $($argument),*));
                        let outcome = match injected {
                            Some(status) => $crate::Outcome::injected(status),
                            None => $crate::wrappers!(@outcome packer, $result_kind result),
                        };
                        call.exit(&outcome, packer.arguments());
                        ::core::mem::forget(call);
                        result
                    }
                }

                #[inline(never)]
                unsafe extern "C-unwind" fn one_record($($argument: $type),*) -> $result {
                    // SAFETY: the arguments are the program's own.
                    unsafe {
                        let Some((call, record)) = $crate::OneRecord::enter(OPERATION, NESTING) else {
                            ::core::hint::cold_path();
                            return general($($argument),*);
                        };
                        if const { $crate::may_wait(stringify!($name)) } {
                            call.anchor_here();
                        }
                        let result = run(call.scope(OPERATION, NESTING), $($argument),*);
                        record.exit(call, NESTING, $crate::wrappers!(@status $result_kind result));
                        result
                    }
                }

                #[inline(never)]
                unsafe extern "C-unwind" fn general($($argument: $type),*) -> $result {
                    // SAFETY: the conditions are those of `one_callback`.
                    unsafe {
                        let mut packer = Packer::new();
                        $( packer.$kind(&$argument); )*
                        let mut call = $crate::ActiveCall::new(OPERATION);
                        let scope = call.enter(NESTING, &packer.arguments());
                        call.anchor_here();
                        let injected = call.injected_failure();
                        let result: $result =
                            $crate::wrappers!(@unless_injected $result_kind injected, run(scope, $($argument),*));
                        let outcome = $crate::wrappers!(@outcome packer, $result_kind result);
                        call.exit(&outcome, &packer.arguments());
                        result
                    }
                }

                // SAFETY: the slot held a `Function`, and the arguments are the program's own.
                unsafe {
                    match $crate::CallPath::of(OPERATION) {
                        $crate::CallPath::Untraced => NEXT[$slot].get::<Function>()($($argument),*),
                        $crate::CallPath::Stored => fast::<true>($($argument),*),
                        // Other calls are seldom followed, so their wrappers are spared this copy.
                        $crate::CallPath::Followed if const { matches!(NESTING, $crate::Nesting::Outermost) } => {
                            fast::<false>($($argument),*)
                        }
                        $crate::CallPath::OneCallback => one_callback($($argument),*),
                        $crate::CallPath::OneRecord => one_record($($argument),*),
                        $crate::CallPath::Followed | $crate::CallPath::General => general($($argument),*),
                    }
                }
            }
        )*
    };
}
