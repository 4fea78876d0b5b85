//! Thread-local storage for the hot path.
//!
//! In a shared library, each use of `thread_local!` calls into the dynamic linker. With the registers
//! that it clobbers, that call costs a tenth of a traced call. A word that is declared here uses the
//! initial-exec model, and is two instructions away.
//!
//! In return, the linker has to reserve the library's thread-local storage when it loads the library.
//! It always can for a preloaded one. For `dlopen` it can while that storage is a few hundred bytes.

use std::cell::Cell;

use bytemuck::Zeroable;

/// A type that [`thread_word!`](crate::thread_word) can hold.
///
/// # Safety
/// All zeros is a valid value of the type. Safe code cannot pass a reference to the value, or to any
/// part of it, to another thread, where it would dangle once this thread has ended. A struct whose
/// fields are all `Cell`s of integers or `bool`s meets both conditions.
pub unsafe trait ThreadWord: Sized {}

// SAFETY: `T` may be all zeros. A `Cell` is not `Sync`, and gives out no reference to its contents.
unsafe impl<T: Copy + Zeroable> ThreadWord for Cell<T> {}

#[doc(hidden)]
pub const fn assert_fits<T: ThreadWord>() {
    assert!(size_of::<T>() <= 8, "a thread word has eight bytes");
    assert!(!std::mem::needs_drop::<T>(), "a thread word is never dropped");
}

/// Declares a function that returns the calling thread's own value of a [`ThreadWord`] type. The
/// value starts as all zeros, and is stored under the given symbol.
///
/// ```
/// # use std::cell::Cell;
/// rocscope_core::thread_word! { fn depth() -> &Cell<u32> = "example_depth" }
/// # fn main() { assert_eq!(depth().get(), 0); }
/// ```
///
/// The compiler refuses a type that another thread could borrow, or that cannot be zero.
///
/// ```compile_fail
/// # use std::sync::atomic::AtomicU32;
/// rocscope_core::thread_word! { fn depth() -> &AtomicU32 = "example_depth" }
/// # fn main() { depth(); }
/// ```
///
/// ```compile_fail
/// # use std::cell::Cell;
/// rocscope_core::thread_word! { fn depth() -> &Cell<&'static u32> = "example_depth" }
/// # fn main() { depth(); }
/// ```
#[macro_export]
macro_rules! thread_word {
    ($visibility:vis fn $function:ident() -> &$type:ty = $symbol:literal) => {
        ::core::arch::global_asm!(
            ".pushsection .tbss, \"awT\", @nobits",
            ".balign 8",
            concat!(".globl ", $symbol),
            concat!(".hidden ", $symbol),
            concat!($symbol, ": .zero 8"),
            ".popsection",
        );

        #[inline(always)]
        $visibility fn $function() -> &'static $type {
            const _: () = $crate::os::tls::assert_fits::<$type>();
            let address: *const $type;
            // SAFETY: this is the ABI's sequence for the initial-exec model, so it gives the address
            // of the calling thread's word. `ThreadWord` guarantees that the word's zeros are a valid
            // value, and that the reference stays on this thread.
            unsafe {
                ::core::arch::asm!(
                    "mov {address}, qword ptr fs:[0]",
                    concat!("add {address}, qword ptr [rip + ", $symbol, "@GOTTPOFF]"),
                    address = out(reg) address,
                    options(pure, nomem, nostack),
                );
                &*address
            }
        }
    };
}
