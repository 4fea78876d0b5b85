//! How to get from a frame to its caller's, boiled down from `.eh_frame` to eight bytes.
//!
//! On x86-64, compilers find the caller's stack pointer, the *CFA*, from `rsp` or `rbp` alone, and the
//! return address lies just below it. So a walk has to follow only those two registers.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameOffset, LittleEndian, RegisterRule, UnwindContext,
    UnwindSection, X86_64,
};

use crate::memory::{read, read_bytes};

/// The header that every linker writes: version 1, a 4-byte pointer, a 4-byte count, and a table of
/// 4-byte offsets from the header's start.
const USUAL_INDEX: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const MAX_ENTRY_BYTES: u32 = 1 << 20;

const DW_OP_BREG_RBP: u8 = 0x76;
const DW_OP_DEREF: u8 = 0x06;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The CFA is `rsp` plus the offset.
    StackPointer,
    /// The CFA is `rbp` plus the offset.
    FramePointer,
    /// GCC has realigned the stack. The CFA is saved at `rbp` plus the offset, and `rbp` at `rbp`.
    Realigned,
    /// The kernel's return from a signal handler. The interrupted registers lie at `rsp`.
    Signal,
    /// The frame has no caller that can be found.
    Outermost,
    /// No code is at the address, so the last step went wrong.
    NoCode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rule {
    pub(crate) kind: Kind,
    /// The frame is the tracer's own.
    pub(crate) is_hidden: bool,
    /// Where the caller's `rbp` is saved, from the CFA. It is 0 if the register is unchanged.
    pub(crate) saved_frame_pointer: i16,
    pub(crate) offset: i32,
}

impl Rule {
    pub(crate) const NO_CODE: Self = Self::of(Kind::NoCode);

    /// For code without tables, as a JIT compiler makes it. If that keeps no frame pointer either,
    /// `rbp` is an outer function's or is no pointer at all, and the walk skips frames or ends.
    pub(crate) const GUESS: Self =
        Self { offset: 16, saved_frame_pointer: -16, ..Self::of(Kind::FramePointer) };

    const fn of(kind: Kind) -> Self {
        Self { kind, is_hidden: false, saved_frame_pointer: 0, offset: 0 }
    }

    /// The rule for an address, if the table whose index is at `index` covers it.
    pub(crate) fn from_table(index: u64, address: u64) -> Option<Self> {
        let entries = Entries::copy(find_entry(index, address)?)?;
        let section = EhFrame::new(&entries.bytes, LittleEndian);
        let bases = BaseAddresses::default().set_eh_frame(entries.address);
        let offset = EhFrameOffset(entries.function_offset);
        let function = section.fde_from_offset(&bases, offset, EhFrame::cie_from_offset).ok()?;
        if !function.contains(address) {
            return None;
        }
        if function.is_signal_trampoline() {
            return Some(Self::of(Kind::Signal));
        }
        let mut context = UnwindContext::new();
        let row = function.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
        if row.register(X86_64::RA) != Some(RegisterRule::Offset(-8)) {
            return Some(Self::of(Kind::Outermost));
        }
        let (kind, offset) = match *row.cfa() {
            CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => {
                (Kind::StackPointer, offset)
            }
            CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => {
                (Kind::FramePointer, offset)
            }
            CfaRule::RegisterAndOffset { .. } => (Kind::Outermost, 0),
            CfaRule::Expression(expression) => match *expression.get(&section).ok()?.0.slice() {
                // The offset is a signed number of seven bits.
                [DW_OP_BREG_RBP, offset, DW_OP_DEREF] => {
                    (Kind::Realigned, i64::from((offset << 1).cast_signed() >> 1))
                }
                _ => (Kind::Outermost, 0),
            },
        };
        let saved_frame_pointer = match row.register(X86_64::RBP) {
            Some(RegisterRule::Offset(offset)) => offset.try_into().ok()?,
            _ => 0,
        };
        Some(Self { saved_frame_pointer, offset: offset.try_into().ok()?, ..Self::of(kind) })
    }
}

/// Searches `.eh_frame_hdr` for the entry of the last function that starts at or before `address`.
fn find_entry(index: u64, address: u64) -> Option<u64> {
    if read::<[u8; 4]>(index)? != USUAL_INDEX {
        return None;
    }
    let mut candidates = 0..u64::from(read::<u32>(index + 8)?);
    let mut found = None;
    while !candidates.is_empty() {
        let middle = candidates.start.midpoint(candidates.end);
        let offsets = read::<[i32; 2]>(index + 12 + 8 * middle)?;
        let [function, entry] = offsets.map(|offset| index.wrapping_add_signed(offset.into()));
        if function <= address {
            found = Some(entry);
            candidates.start = middle + 1;
        } else {
            candidates.end = middle;
        }
    }
    found
}

/// A copy of a function's entry (FDE), behind the common entry (CIE) that it refers to. Together
/// they are a small `.eh_frame` section.
struct Entries {
    bytes: Vec<u8>,
    function_offset: usize,
    /// The section's address, such that the function's entry has its real one.
    address: u64,
}

impl Entries {
    /// An entry begins with its length. A function's goes on with the distance back to its CIE.
    fn copy(function: u64) -> Option<Self> {
        let copy_entry = |address| {
            let length = read::<u32>(address).filter(|it| (4..MAX_ENTRY_BYTES).contains(it))?;
            read_bytes(address, 4 + length as usize)
        };
        let distance = read::<u32>(function.checked_add(4)?)?;
        let mut bytes = copy_entry((function + 4).checked_sub(distance.into())?)?;
        let function_offset = bytes.len();
        bytes.extend(copy_entry(function)?);
        let new_distance = function_offset as u32 + 4;
        bytes[function_offset + 4..][..4].copy_from_slice(&new_distance.to_le_bytes());
        let address = function.checked_sub(function_offset as u64)?;
        Some(Self { bytes, function_offset, address })
    }
}
