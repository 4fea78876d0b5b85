//! Binds this library's uses of some C functions so that nothing can interpose them.
//!
//! A program may wrap `open` and make a ROCTx call there, and a sanitizer wraps all of these. It takes
//! the descriptors of our threads, which have tables of their own, for the program's, and reports
//! races on them. The C library's own versions are also cancellation points.
//!
//! The definitions here are hidden, so they serve this library alone, and all of it. A crate of
//! system calls could not do that, because `std::fs` and our dependencies call the C library by name.

/// Defines C functions that only make the system call of the same arguments.
macro_rules! system_calls {
    ($($name:ident = $number:ident,)*) => {$(
        std::arch::global_asm!(
            concat!(".pushsection .text.", stringify!($name), ", \"ax\", @progbits"),
            concat!(".globl ", stringify!($name)),
            concat!(".hidden ", stringify!($name)),
            concat!(stringify!($name), ":"),
            ".cfi_startproc",
            "mov eax, {number}",
            "mov r10, rcx",
            "syscall",
            "mov rdi, rax",
            "jmp {to_c_result}",
            ".cfi_endproc",
            ".popsection",
            number = const libc::$number,
            to_c_result = sym to_c_result,
        );
    )*};
}

/// The kernel returns an error as its negated number.
extern "C" fn to_c_result(result: i64) -> i64 {
    if !(-4095..0).contains(&result) {
        return result;
    }
    // SAFETY: the location is the calling thread's `errno`.
    unsafe { *libc::__errno_location() = -result as i32 };
    -1
}

system_calls! {
    open64 = SYS_open,
    openat64 = SYS_openat,
    close = SYS_close,
    read = SYS_read,
    pread64 = SYS_pread64,
    write = SYS_write,
    writev = SYS_writev,
    fstat64 = SYS_fstat,
    mmap = SYS_mmap,
    mmap64 = SYS_mmap,
}

/// Defines functions that write memory as jumps to the C library's checked versions, with no limit.
/// Those are as fast, and sanitizers leave them alone.
macro_rules! memory_functions {
    ($($name:ident,)*) => {$(
        std::arch::global_asm!(
            concat!(".pushsection .text.", stringify!($name), ", \"ax\", @progbits"),
            ".balign 16",
            concat!(".globl ", stringify!($name)),
            concat!(".hidden ", stringify!($name)),
            concat!(stringify!($name), ":"),
            ".cfi_startproc",
            "mov rcx, -1",
            concat!("jmp qword ptr [rip + __", stringify!($name), "_chk@GOTPCREL]"),
            ".cfi_endproc",
            ".popsection",
        );
    )*};
}

memory_functions! {
    memcpy,
    memmove,
    memset,
}
