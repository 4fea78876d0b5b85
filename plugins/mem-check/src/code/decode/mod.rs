//! Decodes as much of an instruction as it takes to trace an address: its length, the registers
//! that it reads and writes, and where it branches.
//!
//! The fields and opcodes are those of AMD's references for the CDNA and RDNA instruction sets.
//! Within an encoding nearly all instructions have their operands in the same fields, so only the
//! exceptions are listed.

mod memory;
mod scalar;
mod vector;

use std::ops::Range;

/// A register's number, as a 9-bit operand gives it.
pub(super) type Register = usize;
/// The first vector register. The scalar ones begin at 0.
pub(super) const VECTOR: Register = 256;
pub(super) const REGISTERS: usize = 512;

const EXEC: Register = 126;
/// As an operand, it stands for the word after the instruction.
const LITERAL: u32 = 255;

/// The instruction sets whose encodings differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Generation {
    /// Vega, and every CDNA.
    Gfx9,
    Gfx10,
    Gfx11,
    Gfx12,
}

impl Generation {
    pub(super) fn of(architecture: &str) -> Option<Self> {
        match architecture.strip_prefix("gfx")?.as_bytes() {
            [b'9', _, _] => Some(Self::Gfx9),
            [b'1', b'0', _, _] => Some(Self::Gfx10),
            [b'1', b'1', _, _] => Some(Self::Gfx11),
            [b'1', b'2', b'0', _] => Some(Self::Gfx12),
            _ => None,
        }
    }

    /// One of the values for gfx9, for gfx10, and for the later ones.
    fn pick<T>(self, gfx9: T, gfx10: T, later: T) -> T {
        match self {
            Self::Gfx9 => gfx9,
            Self::Gfx10 => gfx10,
            Self::Gfx11 | Self::Gfx12 => later,
        }
    }

    /// The scalar operand that stands for no register.
    fn no_register(self) -> u32 {
        self.pick(127, 125, 124)
    }
}

pub(super) struct Instruction {
    pub(super) bytes: usize,
    pub(super) effect: Effect,
    /// It changes which lanes the vector instructions after it write.
    pub(super) masks_lanes: bool,
}

pub(super) enum Effect {
    None,
    /// RDNA can issue two as one instruction.
    Assign([Option<Assignment>; 2]),
    Access(Access),
    /// These registers go to LDS or to accumulation registers.
    Escape([Range<Register>; 2]),
    Call,
    /// It picks its registers by an index.
    Indexed,
    Branch {
        /// From the next instruction.
        bytes: isize,
        is_conditional: bool,
    },
    End,
}

#[derive(Clone, Copy)]
pub(super) struct Assignment {
    pub(super) destination: Register,
    pub(super) sources: [Option<Register>; 3],
    /// The constant that it adds to its one source, if that is all that it does. A move adds 0.
    pub(super) added: Option<i64>,
    /// It reads one lane of a register whose lanes hold spilled scalars.
    pub(super) is_one_of_many: bool,
}

/// A load, a store or an atomic operation.
pub(super) struct Access {
    /// The register with a 64-bit address. The stack has none.
    pub(super) address: Option<Register>,
    pub(super) offset: i64,
    /// A register is added to the address too.
    pub(super) is_indexed: bool,
    /// The registers that get whole words of memory.
    pub(super) loaded: Range<Register>,
    /// The registers that are stored to what may be the stack.
    pub(super) spilled: Range<Register>,
}

/// An instruction's first words. Those past the end of the code are 0.
#[derive(Clone, Copy)]
struct Words([u32; 3]);

impl Words {
    /// `width` bits of a word, from bit `low` up.
    fn field(self, word: usize, low: u32, width: u32) -> u32 {
        self.0[word] >> low & ((1 << width) - 1)
    }

    fn signed_field(self, word: usize, low: u32, width: u32) -> i64 {
        i64::from((self.0[word] << (32 - low - width)).cast_signed() >> (32 - width))
    }

    fn scalar(self, word: usize, low: u32) -> Register {
        self.field(word, low, 7) as Register
    }

    fn vector(self, word: usize, low: u32) -> Register {
        VECTOR + self.field(word, low, 8) as Register
    }
}

impl Instruction {
    fn new(words: usize, effect: Effect) -> Self {
        Self { bytes: 4 * words, effect, masks_lanes: false }
    }
}

impl Assignment {
    /// An operation on these operands, of which the constants are left out.
    fn new(destination: Register, operands: &[u32]) -> Self {
        let register = |index: usize| {
            let operand = *operands.get(index)? as Register;
            (!(128..VECTOR).contains(&operand)).then_some(operand)
        };
        let sources = std::array::from_fn(register);
        Self { destination, sources, added: None, is_one_of_many: false }
    }

    fn moving(destination: Register, operand: u32) -> Self {
        Self { added: Some(0), ..Self::new(destination, &[operand]) }
    }
}

impl From<Assignment> for Effect {
    fn from(assignment: Assignment) -> Self {
        Self::Assign([Some(assignment), None])
    }
}

/// The instruction at the front of `code`. There is none for an encoding that compute kernels
/// seldom have, such as an image's, or for a jump to an address in a register.
pub(super) fn decode(generation: Generation, code: &[u8]) -> Option<Instruction> {
    use Generation::{Gfx9, Gfx10, Gfx11, Gfx12};

    let (whole_words, _) = code.as_chunks();
    let word = |index: usize| whole_words.get(index).copied().map_or(0, u32::from_le_bytes);
    let words = Words(std::array::from_fn(word));
    let instruction = match (generation, words.field(0, 26, 6)) {
        (_, 0x00..=0x1f) => vector::short(generation, words),
        (_, 0x20..=0x2f) => scalar::decode(generation, words)?,
        (Gfx9, 0x34) if words.field(0, 23, 3) == 7 => vector::packed(generation, words),
        (Gfx10 | Gfx11 | Gfx12, 0x33) if words.field(0, 24, 2) == 0 => {
            vector::packed(generation, words)
        }
        (Gfx9, 0x34) | (Gfx10 | Gfx11 | Gfx12, 0x35) => vector::long(generation, words),
        (Gfx11 | Gfx12, 0x32) => vector::dual(words),
        (Gfx9, 0x30) | (Gfx10 | Gfx11 | Gfx12, 0x3d) => memory::scalar(generation, words),
        (_, 0x36) => memory::shared(generation, words),
        (Gfx9 | Gfx10 | Gfx11, 0x37) | (Gfx12, 0x3b) => memory::flat(generation, words),
        (Gfx9 | Gfx10 | Gfx11, 0x38) | (Gfx12, 0x31) => memory::buffer(generation, words),
        _ => return None,
    };
    (instruction.bytes <= code.len()).then_some(instruction)
}
