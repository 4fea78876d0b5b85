//! Finding HIP's tables in a build that does not register them with tools, such as a distribution's.
//!
//! Each export of HIP is a [stub](crate::stubs) that calls a getter for its table. We read the
//! getter's address off two stubs, and call it. We accept the result only after a test: a probe that
//! we put in its first slot must be reached by a call to that slot's export.

use std::ffi::{CStr, c_void};
use std::ops::RangeInclusive;
use std::ptr::NonNull;

use rocscope_core::RuntimeTable;
use rocscope_core::os::dl::LoadedLibrary;

use crate::stubs::Stub;
use crate::{COMPILER_TABLE, RUNTIME_TABLE};

/// How the file name of HIP's library begins. A wheel may add a hash before `.so`.
pub const LIBRARY: &str = "libamdhip64";

/// How to find one table.
struct Recipe {
    name: &'static str,
    /// The export of the table's first slot.
    first_export: &'static CStr,
    /// Any other export of the same table.
    other_export: &'static CStr,
    plausible_slots: RangeInclusive<usize>,
}

const RECIPES: [Recipe; 2] = [
    Recipe {
        name: RUNTIME_TABLE,
        first_export: c"hipApiName",
        other_export: c"hipArrayDestroy",
        plausible_slots: 400..=2000,
    },
    Recipe {
        name: COMPILER_TABLE,
        first_export: c"__hipPopCallConfiguration",
        other_export: c"__hipUnregisterFatBinary",
        plausible_slots: 9..=100,
    },
];

/// Returns the tables that can be found in HIP's library. Before ROCm 6.1 it has none.
///
/// # Safety
/// The libraries that HIP needs are initialised, and no thread is calling HIP. HIP's own
/// constructors need not have run.
pub unsafe fn locate(hip: &LoadedLibrary) -> Vec<RuntimeTable> {
    // SAFETY: `find_table` has the same requirements as this function.
    RECIPES.iter().filter_map(|recipe| unsafe { find_table(hip, recipe) }).collect()
}

/// # Safety
/// As for [`locate`].
unsafe fn find_table(hip: &LoadedLibrary, recipe: &Recipe) -> Option<RuntimeTable> {
    let first_export = hip.symbol(recipe.first_export)?;
    let first = Stub::read(hip, first_export)?;
    let other = Stub::read(hip, hip.symbol(recipe.other_export)?)?;
    // Bytes that only looked like a call would not lead both stubs to the same address.
    if first.getter != other.getter || first.slot != 0 {
        return None;
    }
    // SAFETY: the stubs call this address with no arguments, and use the result as a pointer.
    let getter =
        unsafe { std::mem::transmute::<usize, extern "C" fn() -> *mut usize>(first.getter) };
    let table = NonNull::new(getter())?;

    let start = table.addr().get();
    let segment = hip.data().iter().find(|data| table.is_aligned() && data.contains(&start))?;
    // SAFETY: the address is aligned, and is in the library's writable data.
    let bytes = unsafe { table.read_volatile() };
    let slots = (bytes / 8).wrapping_sub(1);
    if bytes % 8 != 0 || !recipe.plausible_slots.contains(&slots) || start + bytes > segment.end {
        return None;
    }
    // SAFETY: the whole table is in writable data, no thread is calling HIP, and the stub's code shows
    // that the export jumps through the first slot of what the getter returns.
    let is_confirmed = unsafe { reaches_probe(table, first_export) };
    is_confirmed.then_some(RuntimeTable { name: recipe.name, address: table.cast() })
}

/// Calls an export while the table's first slot holds a probe, and returns whether the probe answered.
///
/// # Safety
/// The first slot is writable, no other thread calls through it, and `export` jumps through it. The
/// export gets no arguments, which only the probe can do without.
unsafe fn reaches_probe(table: NonNull<usize>, export: NonNull<c_void>) -> bool {
    const ANSWER: u32 = 0x726f_6373;
    extern "C" fn probe() -> u32 {
        ANSWER
    }

    // SAFETY: the first slot follows the table's size. This function's requirements cover the rest.
    unsafe {
        let slot = table.add(1);
        let original = slot.read_volatile();
        slot.write_volatile(probe as *const () as usize);
        let answer = std::mem::transmute::<NonNull<c_void>, extern "C" fn() -> u32>(export)();
        slot.write_volatile(original);
        answer == ANSWER
    }
}
