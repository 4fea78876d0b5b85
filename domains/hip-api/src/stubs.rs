//! Reading HIP's exports. Each is a stub that calls a getter for its table and jumps through a slot,
//! so its machine code tells both, without being run.

use std::ffi::{CString, c_void};
use std::ptr::NonNull;

use rocscope_core::hooks::Function;
use rocscope_core::os::dl::LoadedLibrary;

/// How far into a stub its call may be, and how far after that its use of the table.
const REACH: usize = 96;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Stub {
    pub(crate) getter: usize,
    pub(crate) slot: usize,
}

impl Stub {
    /// What an export seems to do. It is a guess, to be trusted only where others agree with it.
    pub(crate) fn read(hip: &LoadedLibrary, export: NonNull<c_void>) -> Option<Self> {
        let address = export.addr().get();
        let is_code = hip
            .code
            .iter()
            .any(|code| code.contains(&address) && code.contains(&(address + 2 * REACH)));
        // SAFETY: both ends are in the library's code, which is readable.
        let code = is_code.then(|| unsafe { export.cast::<[u8; 2 * REACH]>().as_ref() })?;
        Self::decode(code, address, |target| hip.has_code_at(target))
    }

    fn decode(code: &[u8], address: usize, is_code: impl Fn(usize) -> bool) -> Option<Self> {
        // `call rel32`
        let (getter, after_call) =
            code.windows(5).take(REACH).enumerate().find_map(|(at, bytes)| {
                let distance = i32::from_le_bytes(*bytes.strip_prefix(&[0xe8])?.first_chunk()?);
                let target = (address + at + 5).wrapping_add_signed(distance as isize);
                is_code(target).then(|| (target, &code[at + 5..]))
            })?;
        // A `mov`, `call` or `jmp` whose operand is a number of bytes from `%rax`.
        let offset = after_call.windows(6).take(REACH).find_map(|bytes| match *bytes {
            [0x8b | 0xff, operand, near, ..] if operand & 0xc7 == 0x40 => Some(u32::from(near)),
            [0x8b | 0xff, operand, a, b, c, d] if operand & 0xc7 == 0x80 => {
                Some(u32::from_le_bytes([a, b, c, d]))
            }
            _ => None,
        })? as usize;
        (offset >= 8 && offset.is_multiple_of(8)).then(|| Self { getter, slot: offset / 8 - 1 })
    }
}

/// The slots that this build gives to another function than we have them for. A wrapper there would
/// pass on the wrong arguments.
pub(crate) fn misplaced(hip: &LoadedLibrary, functions: &[(usize, &str, Function)]) -> Vec<usize> {
    let read = |name: &str| Stub::read(hip, hip.symbol(&CString::new(name).ok()?)?);
    let mut found: Vec<(usize, Stub)> =
        functions.iter().filter_map(|(ours, name, _)| Some((*ours, read(name)?))).collect();
    let getter = found.first().map(|(_, first)| first.getter);
    found.retain(|(_, stub)| Some(stub.getter) == getter);
    doubtful(
        &found.into_iter().map(|(ours, stub)| (ours, stub.slot)).collect::<Vec<(usize, usize)>>(),
    )
}

/// From our slot and the build's for each export. An export may be another name for a function that
/// is in its own place, which casts no doubt on either.
fn doubtful(slots: &[(usize, usize)]) -> Vec<usize> {
    let strays = slots
        .iter()
        .filter(|(ours, theirs)| ours != theirs && !slots.contains(&(*theirs, *theirs)));
    let mut doubtful: Vec<usize> = strays.flat_map(|(ours, theirs)| [*ours, *theirs]).collect();
    doubtful.sort_unstable();
    doubtful.dedup();
    doubtful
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
    fn only_slots_that_have_changed_hands_are_in_doubt() {
        assert_eq!(doubtful(&[(0, 0), (1, 2), (2, 2), (3, 3)]), [0_usize; 0]);
        assert_eq!(doubtful(&[(0, 0), (1, 2), (2, 1), (3, 3)]), [1, 2]);
        assert_eq!(doubtful(&[(0, 0), (2, 1), (3, 2)]), [1, 2, 3]);
    }
}
