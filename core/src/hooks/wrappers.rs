//! The macro that generates a table's wrappers.

/// Generates a wrapper for each function of one of a runtime's tables, from that table's list in a
/// `-sys` crate, and `WRAPPERS`, which has them by slot. The module that uses it has in scope `DOMAIN`,
/// `NESTING` for its calls, and `set_default_scope` and `set_scope`, which are shown the name and
/// then each argument of a call that is entered.
#[macro_export]
macro_rules! wrappers {
    (@status status $result:ident) => { $result as u32 };
    (@status $kind:ident $result:ident) => { 0 };
    (@outcome $packer:ident, status $result:ident) => { $packer.returned_status(&($result as u32)) };
    (@outcome $packer:ident, text $result:ident) => { $packer.returned_text(&$result) };
    (@outcome $packer:ident, value $result:ident) => { $packer.returned_value(&$result) };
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
                    // SAFETY: the slot held a `Function`, whose contract the caller has met.
                    unsafe { NEXT[$slot].get::<Function>()($($argument),*) }
                }

                // Each way is apart, so that the untraced one is a load, a test and a jump.
                #[inline(never)]
                unsafe extern "C-unwind" fn on_top<const IS_STORED: bool>($($argument: $type),*) -> $result {
                    // SAFETY: the caller has met the function's contract.
                    unsafe {
                        let Some(call) = $crate::FastCall::<IS_STORED>::enter(OPERATION, NESTING) else {
                            ::core::hint::cold_path();
                            return traced($($argument),*);
                        };
                        let result = run(call.scope(OPERATION, NESTING), $($argument),*);
                        call.exit(NESTING, $crate::wrappers!(@status $result_kind result));
                        result
                    }
                }

                #[inline(never)]
                unsafe extern "C-unwind" fn traced($($argument: $type),*) -> $result {
                    // SAFETY: the caller has met the function's contract.
                    unsafe {
                        let Some(call) = $crate::QuickCall::enter(OPERATION, NESTING) else {
                            return in_general($($argument),*);
                        };
                        let result = run(call.scope(OPERATION), $($argument),*);
                        call.exit($crate::wrappers!(@status $result_kind result));
                        result
                    }
                }

                #[inline(never)]
                unsafe extern "C-unwind" fn for_one_callback($($argument: $type),*) -> $result {
                    // SAFETY: the values come from C, whose header says that a text is a string, and
                    // the caller has met the function's contract. Only a returned text changes the packer.
                    unsafe {
                        let (mut packer, mut place) = (Packer::new(), ::core::mem::MaybeUninit::uninit());
                        $( packer.$kind(&$argument); )*
                        let Some(call) = $crate::OneCallback::enter(&mut place, OPERATION, NESTING, packer.arguments()) else {
                            return in_general($($argument),*);
                        };
                        let result = run(call.scope(OPERATION), $($argument),*);
                        let outcome = $crate::wrappers!(@outcome packer, $result_kind result);
                        let returns_text = $crate::wrappers!(@texts $result_kind) > 0;
                        call.exit(&outcome, returns_text.then(|| packer.arguments()));
                        result
                    }
                }

                #[inline(never)]
                unsafe extern "C-unwind" fn in_general($($argument: $type),*) -> $result {
                    // SAFETY: as above.
                    unsafe {
                        let (mut packer, mut frame) = (Packer::new(), $crate::ActiveCall::new(OPERATION));
                        $( packer.$kind(&$argument); )*
                        let result = run(frame.enter(NESTING, &packer.arguments()), $($argument),*);
                        let outcome = $crate::wrappers!(@outcome packer, $result_kind result);
                        frame.exit(&outcome, &packer.arguments());
                        result
                    }
                }

                // SAFETY: the slot held a `Function`, whose contract the caller has met.
                unsafe {
                    match $crate::CallPath::of(OPERATION) {
                        $crate::CallPath::Untraced => NEXT[$slot].get::<Function>()($($argument),*),
                        $crate::CallPath::Stored => on_top::<true>($($argument),*),
                        $crate::CallPath::Followed if const { matches!(NESTING, $crate::Nesting::Outermost) } => {
                            on_top::<false>($($argument),*)
                        }
                        $crate::CallPath::OneCallback => for_one_callback($($argument),*),
                        $crate::CallPath::Followed | $crate::CallPath::Other => traced($($argument),*),
                    }
                }
            }
        )*
    };
}
