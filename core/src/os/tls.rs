//! Thread-local storage for the hot path.
//!
//! In a shared library each use of `thread_local!` is a call into the dynamic linker, which with the
//! registers that it costs is a tenth of a traced call. A word declared here is two instructions
//! away. The price is that the library's thread-local storage has to be set aside as it is loaded:
//! always possible when it is preloaded, and for `dlopen` so long as it stays a few hundred bytes.

/// Declares a function that gives the calling thread's own value of a type, under this symbol. The
/// type has at most eight bytes, no destructor and no `Sync`, and its first value is all zeros.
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
            const { assert!(size_of::<$type>() <= 8 && !::core::mem::needs_drop::<$type>()) };
            let address: *const $type;
            // SAFETY: this is the ABI's sequence for the initial-exec model, so the address is that
            // of the calling thread's word. It lasts as long as the thread, which the reference
            // cannot leave, as the type is not `Sync`.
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
