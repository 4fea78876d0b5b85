//! Finding HIP's tables in a build that hands them to nobody, as the distributions' do not.
//!
//! Each export is a stub: it calls a getter for its table, and jumps through a slot. The getter is
//! read off the stubs' machine code. Failing that, the library's data is searched, which takes some
//! 15 ms. Either way a table is taken only once a probe in its first slot has been reached.

use std::ffi::{CStr, c_char, c_void};
use std::ops::RangeInclusive;
use std::ptr::NonNull;

use rocscope_core::RuntimeTable;
use rocscope_core::os::dl::LoadedLibrary;

use crate::stubs::Stub;
use crate::{COMPILER_TABLE, RUNTIME_TABLE};

/// How the file name of HIP's library begins. A wheel may add a hash before `.so`.
pub const LIBRARY: &str = "libamdhip64";

const RUNTIME_SLOTS: RangeInclusive<usize> = 400..=2000;
const COMPILER_SLOTS: RangeInclusive<usize> = 9..=100;

/// The tables of HIP's library that can be found: none before 6.1.
///
/// # Safety
/// The libraries that HIP needs are initialised, and no thread is calling HIP. HIP's own
/// constructors need not have run.
pub unsafe fn locate(hip: &LoadedLibrary) -> Vec<RuntimeTable> {
    // SAFETY: the caller's promises are what these need.
    let found =
        unsafe { [(RUNTIME_TABLE, runtime_table(hip)), (COMPILER_TABLE, compiler_table(hip))] };
    found
        .into_iter()
        .filter_map(|(name, table)| Some(RuntimeTable { name, address: table?.cast() }))
        .collect()
}

unsafe fn runtime_table(hip: &LoadedLibrary) -> Option<NonNull<usize>> {
    static PROBED: &CStr = c"probed";
    extern "C" fn probe(_id: u32) -> *const c_char {
        PROBED.as_ptr()
    }

    let first_export = hip.symbol(c"hipApiName")?;
    // SAFETY: that is the function's type. It only looks a name up, and needs no GPU.
    let api_name = || unsafe {
        std::mem::transmute::<NonNull<c_void>, extern "C" fn(u32) -> *const c_char>(first_export)(1)
    };
    let is_proven = |table: &NonNull<usize>| {
        // SAFETY: it is probed only if it lies in the library's data and is shaped as a table.
        unsafe {
            is_shaped(hip, *table, RUNTIME_SLOTS)
                && with_probe(*table, probe as *const (), || api_name() == PROBED.as_ptr())
        }
    };
    // SAFETY: both are stubs of this table, and the first is that of its first slot.
    let from_getter = unsafe { call_getter(hip, first_export, hip.symbol(c"hipArrayDestroy")?) };
    from_getter.filter(is_proven).or_else(|| {
        // The first call fills the table in.
        api_name();
        let words = hip
            .data
            .iter()
            .flat_map(|data| (data.start.next_multiple_of(8)..data.end - 8).step_by(8));
        let mut candidates = words.filter_map(|address| NonNull::new(address as *mut usize));
        candidates.find(|table| {
            // SAFETY: the address is in the library's data, and a second word follows it there.
            hip.has_code_at(unsafe { table.add(1).read_volatile() }) && is_proven(table)
        })
    })
}

/// There is no search for this table: if the probe missed, the real function would pop a call
/// configuration that was never pushed.
unsafe fn compiler_table(hip: &LoadedLibrary) -> Option<NonNull<usize>> {
    const PROBED: i32 = -1;
    extern "C" fn probe() -> i32 {
        PROBED
    }

    let first_export = hip.symbol(c"__hipPopCallConfiguration")?;
    // SAFETY: both are stubs of this table, and the first is that of its first slot. So the call
    // reaches the probe, which looks at no arguments.
    unsafe {
        let table = call_getter(hip, first_export, hip.symbol(c"__hipUnregisterFatBinary")?)?;
        let pop = std::mem::transmute::<NonNull<c_void>, extern "C" fn() -> i32>(first_export);
        (is_shaped(hip, table, COMPILER_SLOTS)
            && with_probe(table, probe as *const (), || pop() == PROBED))
        .then_some(table)
    }
}

/// Calls the function that two stubs both call first, if the first stub then uses what it returns as
/// a table. Bytes that only looked like a call would not lead both to one place.
///
/// # Safety
/// Both are exports of the library.
unsafe fn call_getter(
    hip: &LoadedLibrary,
    first_slot: NonNull<c_void>,
    other: NonNull<c_void>,
) -> Option<NonNull<usize>> {
    let (first, other) = (Stub::read(hip, first_slot)?, Stub::read(hip, other)?);
    if first.getter != other.getter || first.slot != 0 {
        return None;
    }
    // SAFETY: the stub calls it just so, with no arguments.
    NonNull::new(unsafe {
        std::mem::transmute::<usize, extern "C" fn() -> *mut usize>(first.getter)
    }())
}

/// Whether the address is in the library's data, and holds the size of a table that fits there.
///
/// # Safety
/// The library is loaded.
unsafe fn is_shaped(
    hip: &LoadedLibrary,
    table: NonNull<usize>,
    slots: RangeInclusive<usize>,
) -> bool {
    let start = table.addr().get();
    let Some(data) = hip.data.iter().find(|data| table.is_aligned() && data.contains(&start))
    else {
        return false;
    };
    // SAFETY: the word is in the library's data.
    let bytes = unsafe { table.read_volatile() };
    bytes % 8 == 0 && slots.contains(&(bytes / 8).wrapping_sub(1)) && start + bytes <= data.end
}

/// # Safety
/// The table is shaped as one, and no thread is calling through it.
unsafe fn with_probe(
    table: NonNull<usize>,
    probe: *const (),
    is_reached: impl FnOnce() -> bool,
) -> bool {
    // SAFETY: its first slot follows its size.
    unsafe {
        let slot = table.add(1);
        let original = slot.read_volatile();
        slot.write_volatile(probe as usize);
        let is_reached = is_reached();
        slot.write_volatile(original);
        is_reached
    }
}
