//! Reading the machine code of HIP's exports.
//!
//! Each export is a stub: it calls a getter for its table, and jumps through one slot of the result.
//! Its code gives both the getter and the slot. We look for two instruction patterns and decode
//! nothing else, so one stub's answer is a guess. It is trusted only where other stubs agree.

use std::ffi::{CString, c_void};
use std::ptr::NonNull;

use rocscope_core::hooks::Function;
use rocscope_core::os::dl::LoadedLibrary;

/// How far into a stub its call may be, and how far after the call its use of the table.
const MAX_DISTANCE: usize = 96;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Stub {
    pub(crate) getter: usize,
    pub(crate) slot: usize,
}

impl Stub {
    pub(crate) fn read(hip: &LoadedLibrary, export: NonNull<c_void>) -> Option<Self> {
        let start = export.addr().get();
        let end = start + 2 * MAX_DISTANCE;
        if !hip.code().iter().any(|code| code.contains(&start) && code.contains(&end)) {
            return None;
        }
        // SAFETY: both ends are in one segment of the library's code, which is readable and constant.
        let code = unsafe { export.cast::<[u8; 2 * MAX_DISTANCE]>().as_ref() };
        Self::decode(code, start, |target| hip.has_code_at(target))
    }

    fn decode(code: &[u8], address: usize, is_code: impl Fn(usize) -> bool) -> Option<Self> {
        let (getter, after_call) = (0..MAX_DISTANCE).find_map(|index| {
            // This is `call rel32`, whose target is relative to the next instruction.
            let [0xe8, a, b, c, d, ref after_call @ ..] = *code.get(index..)? else { return None };
            let distance = i32::from_le_bytes([a, b, c, d]) as isize;
            let target = (address + index + 5).wrapping_add_signed(distance);
            is_code(target).then_some((target, after_call))
        })?;
        let offset = after_call.windows(6).take(MAX_DISTANCE).find_map(offset_from_rax)? as usize;
        // The table's first word is its size.
        (offset >= 8 && offset.is_multiple_of(8)).then(|| Self { getter, slot: offset / 8 - 1 })
    }
}

/// The `N` of a `mov`, `call` or `jmp` whose operand is `N(%rax)`. `N` takes one byte or four.
fn offset_from_rax(instruction: &[u8]) -> Option<u32> {
    match *instruction {
        [0x8b | 0xff, mod_rm, near, ..] if mod_rm & 0xc7 == 0x40 => Some(u32::from(near)),
        [0x8b | 0xff, mod_rm, a, b, c, d] if mod_rm & 0xc7 == 0x80 => {
            Some(u32::from_le_bytes([a, b, c, d]))
        }
        _ => None,
    }
}

/// Where our bindings have an export, and where this build of HIP has it.
#[derive(PartialEq, Eq)]
struct Placement {
    expected: usize,
    actual: usize,
}

/// The slots in which this build has another function than our bindings say. A wrapper in such a
/// slot would pass on the wrong arguments.
pub(crate) fn mismatched_slots(
    hip: &LoadedLibrary,
    functions: &[(usize, &str, Function)],
) -> Vec<usize> {
    let read_stub = |name: &str| Stub::read(hip, hip.symbol(&CString::new(name).ok()?)?);
    let mut first_getter = None;
    let mut placements = Vec::new();
    for (expected, name, _) in functions {
        if let Some(stub) = read_stub(name)
            && stub.getter == *first_getter.get_or_insert(stub.getter)
        {
            placements.push(Placement { expected: *expected, actual: stub.slot });
        }
    }
    find_mismatches(&placements)
}

fn find_mismatches(placements: &[Placement]) -> Vec<usize> {
    let mut slots = Vec::new();
    for &Placement { expected, actual } in placements {
        // An export may be an alias of a function that is in its right slot. That is no mismatch.
        if expected != actual && !placements.contains(&Placement { expected: actual, actual }) {
            slots.extend([expected, actual]);
        }
    }
    slots.sort_unstable();
    slots.dedup();
    slots
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stub_gives_its_getter_and_its_slot() {
        // push %rbx; mov %edi,%ebx; call -0x100; mov %ebx,%edi; pop %rbx; mov N(%rax),%rax; jmp *%rax
        let start = [0x53, 0x89, 0xfb, 0xe8, 0x00, 0xff, 0xff, 0xff, 0x89, 0xdf, 0x5b, 0x48, 0x8b];
        let decode = |operand: &[u8]| {
            Stub::decode(&[&start, operand, &[0xff, 0xe0, 0x90]].concat(), 0x5000, |_| true)
        };
        assert_eq!(decode(&[0x40, 8]), Some(Stub { getter: 0x5008 - 0x100, slot: 0 }));
        assert_eq!(decode(&[0x80, 0x08, 0x02, 0, 0]).unwrap().slot, 64);
        assert_eq!(decode(&[0x43, 8]), None);
    }

    #[test]
    fn an_alias_is_no_mismatch_but_a_moved_function_is() {
        let mismatches = |pairs: [(usize, usize); 3]| {
            find_mismatches(&pairs.map(|(expected, actual)| Placement { expected, actual }))
        };
        assert_eq!(mismatches([(0, 0), (1, 2), (2, 2)]), [0_usize; 0]);
        assert_eq!(mismatches([(0, 0), (1, 2), (2, 1)]), [1, 2]);
        assert_eq!(mismatches([(0, 0), (2, 1), (3, 2)]), [1, 2, 3]);
    }
}
