//! Whether a kernel follows a pointer that it is given, as its machine code tells.
//!
//! Kernels are often given pointers that they never use: the end of a range, an unused field of a
//! struct, or the stale bytes of its padding. The metadata cannot tell those from the others, so
//! `decode` reads the kernel's instructions, and `flow` traces the pointer through its registers.

mod decode;
mod flow;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};

use self::decode::Generation;

/// What a kernel does with one of its argument words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PointerUse {
    /// Some path through its code reads or writes memory at that address.
    Followed,
    /// No path does. The kernel may compare the pointer, or store it in global memory.
    NeverFollowed,
    /// The pointer goes where it cannot be traced, such as to the stack or into a call.
    Unknown,
}

/// What the kernel with this symbol does with the eight bytes at `offset` among its arguments.
/// `architecture` is an agent's name, such as `gfx942`.
pub(crate) fn pointer_use(
    elf: &[u8],
    architecture: &str,
    symbol: &str,
    offset: usize,
) -> PointerUse {
    let trace = || {
        let generation = Generation::of(architecture)?;
        let (descriptor, code) = find_kernel(elf, symbol)?;
        Some(flow::trace(generation, &descriptor, code, offset as i64))
    };
    trace().unwrap_or(PointerUse::Unknown)
}

/// What the hardware puts into scalar registers before a kernel starts. LLVM's guide to its AMDGPU
/// back end gives the descriptor's layout, and the order of the registers.
struct Descriptor {
    /// The register that has the address of the arguments.
    arguments_register: Option<usize>,
    /// The first of the registers that are preloaded with arguments.
    preload_register: usize,
    /// The 32-bit words of the arguments that are preloaded.
    preloaded_words: std::ops::Range<usize>,
}

impl Descriptor {
    /// How many registers each of the first bits of the properties asks for.
    const REGISTERS: [usize; 7] = [4, 2, 2, 2, 2, 2, 1];
    const ARGUMENTS_BIT: usize = 3;

    fn new(properties: u16, preload: u16) -> Self {
        let is_enabled = |bit: &usize| properties >> bit & 1 == 1;
        let registers_before =
            |end: usize| (0..end).filter(is_enabled).map(|bit| Self::REGISTERS[bit]).sum();
        let first_word = usize::from(preload >> 7);
        Self {
            arguments_register: Some(Self::ARGUMENTS_BIT).filter(is_enabled).map(registers_before),
            preload_register: registers_before(Self::REGISTERS.len()),
            preloaded_words: first_word..first_word + usize::from(preload & 0x7f),
        }
    }
}

/// The kernel's descriptor, and the bytes from its first instruction to the end of their section.
fn find_kernel<'a>(elf: &'a [u8], symbol: &str) -> Option<(Descriptor, &'a [u8])> {
    /// Firmware that preloads arguments skips the code that would load them.
    const PRELOAD_PROLOGUE_BYTES: u64 = 256;

    let elf = ElfFile64::<LittleEndian>::parse(elf).ok()?;
    let bytes_from = |address: u64| {
        elf.sections().filter(|section| section.address() != 0).find_map(|section| {
            let offset = usize::try_from(address.checked_sub(section.address())?).ok()?;
            section.data().ok()?.get(offset..).filter(|rest| !rest.is_empty())
        })
    };
    let address = elf.dynamic_symbols().find(|each| each.name() == Ok(symbol))?.address();
    let bytes = bytes_from(address)?.get(..64)?;
    let half_word = |at: usize| u16::from_le_bytes([bytes[at], bytes[at + 1]]);
    let descriptor = Descriptor::new(half_word(56), half_word(58));
    let entry = address.checked_add_signed(i64::from_le_bytes(bytes[16..24].try_into().ok()?))?;
    let skipped = if descriptor.preloaded_words.is_empty() { 0 } else { PRELOAD_PROLOGUE_BYTES };
    Some((descriptor, bytes_from(entry.checked_add(skipped)?)?))
}

#[cfg(test)]
mod tests {
    use super::PointerUse::{Followed, NeverFollowed, Unknown};
    use super::*;

    /// `for (float* p = begin + id; p < end; p += 64) *p = 1;`, for each generation. The last number
    /// is the descriptor's properties.
    #[rustfmt::skip]
    const UP_TO_AN_END: [(&str, &[u32], u16); 2] = [
        ("gfx90a", &[
            0xc00a0002, 0, 0x24000082, 0x7e020201, 0x32000000, 0x38020280, 0x7dd80002, 0xbe80206a,
            0xbf88000a, 0xbe800180, 0x7e0402f2, 0xdc708000, 0x007f0200, 0x320000ff, 0x100,
            0x38020280, 0x7dd60002, 0x89fe007e, 0xbf89fff8, 0xbf810000,
        ], 0b1001),
        ("gfx1201", &[
            0xf4004000, 0xf8000000, 0x30000082, 0xd7000000, 0x00020000, 0xd5207c01, 0x00010001,
            0xd4dc007e, 0x00020002, 0xbfa5000a, 0x7e0402f2, 0xee06807c, 0x01000000, 0,
            0xd7006a00, 0x000200ff, 0x100, 0x7cb60002, 0x917e007e, 0xbfa6fff7, 0xbfb00000,
        ], 0b1000),
    ];

    fn uses(architecture: &str, words: &[u32], descriptor: &Descriptor) -> [PointerUse; 3] {
        let code = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
        let generation = Generation::of(architecture).unwrap();
        [0, 8, 16].map(|offset| flow::trace(generation, descriptor, &code, offset))
    }

    #[test]
    fn a_pointer_that_is_only_compared_or_never_loaded_is_not_followed() {
        for (architecture, words, properties) in UP_TO_AN_END {
            let found = uses(architecture, words, &Descriptor::new(properties, 0));
            assert_eq!(found, [Followed, NeverFollowed, NeverFollowed], "{architecture}");
        }
    }

    #[test]
    fn a_preloaded_pointer_is_traced_from_its_register() {
        // `global_store_dword v0, v1, s[4:5]`, with four words preloaded from `s2` on.
        let words = [0xdc708000, 0x00040100, 0xbf810000];
        let found = uses("gfx942", &words, &Descriptor::new(0b1000, 4));
        assert_eq!(found, [NeverFollowed, Followed, NeverFollowed]);
    }

    #[test]
    fn a_pointer_that_goes_to_the_stack_is_lost() {
        // Loads the first argument, moves it to `v1`, and stores that to the stack.
        let words = [0xc0060202, 0, 0x7e020208, 0xe0700000, 0x21000100, 0xbf810000];
        let found = uses("gfx90a", &words, &Descriptor::new(0b1001, 0));
        assert_eq!(found, [Unknown, NeverFollowed, NeverFollowed]);
    }

    #[test]
    fn the_trace_gives_up_before_branches_fill_the_memory() {
        // `s_branch` to the next instruction, over and over, and then the end.
        let code = [0xbf820000_u32.to_le_bytes().repeat(20_000), vec![0, 0, 0x81, 0xbf]].concat();
        let trace = |code| flow::trace(Generation::Gfx9, &Descriptor::new(0b1000, 0), code, 0);
        assert_eq!([trace(&code[76_000..]), trace(&code)], [NeverFollowed, Unknown]);
    }

    #[test]
    fn cut_code_and_other_files_leave_the_use_unknown() {
        assert_eq!(uses("gfx90a", &[0xc00a0002], &Descriptor::new(0b1001, 0)), [Unknown; 3]);
        assert_eq!(pointer_use(b"no ELF", "gfx90a", "k.kd", 0), Unknown);
    }
}
