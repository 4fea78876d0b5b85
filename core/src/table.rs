//! Putting wrappers into a runtime's table of function pointers.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// The function that a slot held before it was wrapped.
pub struct Next(AtomicPtr<()>);

impl Next {
    /// None yet.
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    /// Keeps what a slot holds and puts `wrapper` there. An empty slot stays empty.
    pub fn wrap(&self, slot: &AtomicPtr<()>, wrapper: *const ()) {
        let original = slot.load(Relaxed);
        // A table that the runtime has not reset since the last time is already wrapped.
        if !original.is_null() && original.cast_const() != wrapper {
            self.0.store(original, Relaxed);
            slot.store(wrapper.cast_mut(), Release);
        }
    }

    /// As [`wrap`](Self::wrap), for a slot that is there to be filled. What it held may be nothing.
    pub fn fill(&self, slot: &AtomicPtr<()>, wrapper: *const ()) {
        let original = slot.swap(wrapper.cast_mut(), Release);
        if original.cast_const() != wrapper {
            self.0.store(original, Relaxed);
        }
    }

    /// The function.
    ///
    /// # Safety
    /// It has been kept, and `F` is its type.
    #[inline]
    pub unsafe fn get<F: Copy>(&self) -> F {
        const { assert!(size_of::<F>() == size_of::<*mut ()>()) };
        // SAFETY: the caller vouches for the type.
        unsafe { std::mem::transmute_copy(&self.0.load(Relaxed)) }
    }
}

/// The address of a wrapper.
pub struct Function(pub *const ());

// SAFETY: code is immutable.
unsafe impl Sync for Function {}

/// The wrappers of one table, as [`wrappers!`](crate::wrappers) generates them.
pub struct Wrappers {
    /// By slot.
    pub next: &'static [Next],
    /// Each with its slot and its name.
    pub functions: &'static [(usize, &'static str, Function)],
}

impl Wrappers {
    /// Wraps as many functions as the table has, but for those in the slots in `doubtful`.
    pub fn install(&self, slots: &[AtomicPtr<()>], doubtful: &[usize]) {
        for (index, _, wrapper) in self.functions {
            if let Some(slot) = slots.get(*index).filter(|_| !doubtful.contains(index)) {
                self.next[*index].wrap(slot, wrapper.0);
            }
        }
    }

    /// How many functions the table has beyond those that we know.
    pub fn unknown(&self, slots: &[AtomicPtr<()>]) -> usize {
        slots.iter().skip(self.next.len()).filter(|slot| !slot.load(Relaxed).is_null()).count()
    }
}

/// The slots of a table of `bytes` bytes, which follow a header of `header_bytes`.
///
/// # Safety
/// The table is that large, writable, and lives as long as `'a`.
pub unsafe fn slots<'a, T>(
    table: *mut T,
    header_bytes: usize,
    bytes: usize,
) -> &'a [AtomicPtr<()>] {
    // SAFETY: the caller vouches for the memory, in which pointers are aligned.
    unsafe {
        std::slice::from_raw_parts(
            table.byte_add(header_bytes).cast(),
            bytes.saturating_sub(header_bytes) / 8,
        )
    }
}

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

        static NEXT: [$crate::table::Next; SLOTS] = [const { $crate::table::Next::new() }; SLOTS];

        pub(crate) static WRAPPERS: $crate::table::Wrappers = $crate::table::Wrappers {
            next: &NEXT,
            functions: &[$( ($slot, stringify!($name), $crate::table::Function($name as *const ())), )*],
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
                        let Some(call) = $crate::TopCall::<IS_STORED>::enter(OPERATION, NESTING) else {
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
                        let (mut packer, mut frame) = (Packer::new(), $crate::Frame::new(OPERATION));
                        $( packer.$kind(&$argument); )*
                        let result = run(frame.enter(NESTING, &packer.arguments()), $($argument),*);
                        let outcome = $crate::wrappers!(@outcome packer, $result_kind result);
                        frame.exit(&outcome, &packer.arguments());
                        result
                    }
                }

                // SAFETY: the slot held a `Function`, whose contract the caller has met.
                unsafe {
                    match $crate::Way::of(OPERATION) {
                        $crate::Way::Untraced => NEXT[$slot].get::<Function>()($($argument),*),
                        $crate::Way::Stored => on_top::<true>($($argument),*),
                        $crate::Way::Followed if const { matches!(NESTING, $crate::Nesting::Outermost) } => {
                            on_top::<false>($($argument),*)
                        }
                        $crate::Way::OneCallback => for_one_callback($($argument),*),
                        $crate::Way::Followed | $crate::Way::Other => traced($($argument),*),
                    }
                }
            }
        )*
    };
}
