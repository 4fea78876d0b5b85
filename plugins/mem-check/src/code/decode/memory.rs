//! The encodings that reach memory: SMEM, DS, FLAT with its global and scratch forms, and MUBUF.

use std::ops::Range;

use super::{Access, Effect, Generation, Instruction, Register, Words};

const FLAT: u32 = 0;
const SCRATCH: u32 = 1;
const GLOBAL: u32 = 2;

/// SMEM.
pub(super) fn scalar(generation: Generation, words: Words) -> Instruction {
    let is_gfx12 = generation == Generation::Gfx12;
    let opcode = if is_gfx12 { words.field(0, 13, 6) } else { words.field(0, 18, 8) };
    // These work on caches and clocks, and their address is a field of zeros.
    if (0x20..0x40).contains(&opcode) {
        return Instruction::new(2, Effect::None);
    }
    let mut offset = words.signed_field(1, 0, if is_gfx12 { 24 } else { 21 });
    let mut is_indexed = words.field(1, 25, 7) != generation.no_register();
    if generation == Generation::Gfx9 {
        let has_immediate = words.field(0, 17, 1) == 1;
        is_indexed = !has_immediate || words.field(0, 14, 1) == 1;
        offset = if has_immediate { offset } else { 0 };
    }
    let count = match opcode {
        0..=4 => 1 << opcode,
        5 if is_gfx12 => 3,
        _ => 0,
    };
    let address = Some(2 * words.field(0, 0, 6) as Register);
    let loaded = registers(words.scalar(0, 6), count);
    let access = Access { address, offset, is_indexed, loaded, spilled: 0..0 };
    Instruction::new(2, Effect::Access(access))
}

/// DS. Its addresses are in LDS, so only what it stores matters.
pub(super) fn shared(generation: Generation, words: Words) -> Instruction {
    let opcode = words.field(0, generation.pick(17, 18, 18), 8);
    let counts = match opcode {
        0x0d => [1, 0],
        0x0e | 0x0f => [1, 1],
        0x4d => [2, 0],
        0x4e | 0x4f => [2, 2],
        0xde => [3, 0],
        0xdf => [4, 0],
        _ => [0, 0],
    };
    let first = registers(words.vector(1, 8), counts[0]);
    let second = registers(words.vector(1, 16), counts[1]);
    Instruction::new(2, Effect::Escape([first, second]))
}

/// FLAT, GLOBAL and SCRATCH.
pub(super) fn flat(generation: Generation, words: Words) -> Instruction {
    let fields = FlatFields::of(generation, words);
    let FlatFields { length, opcode, segment, base, offset, .. } = fields;
    if generation == Generation::Gfx12 && is_for_caches(generation, opcode) {
        return Instruction::new(length, Effect::None);
    }
    // With a scalar base, the vector register has only a 32-bit offset.
    let has_base = segment != FLAT && base != generation.no_register();
    let address = if has_base { base as Register } else { fields.address };
    let spilled_words = if segment == GLOBAL { 0 } else { stored_words(generation, opcode) };
    let access = Access {
        address: (segment != SCRATCH).then_some(address),
        offset,
        is_indexed: has_base,
        loaded: registers(fields.destination, loaded_words(generation, opcode)),
        spilled: registers(fields.data, spilled_words),
    };
    Instruction::new(length, Effect::Access(access))
}

/// MUBUF. Its descriptor begins with an address, which is the stack's unless the kernel made it.
pub(super) fn buffer(generation: Generation, words: Words) -> Instruction {
    let (length, opcode, data, descriptor) = if generation == Generation::Gfx12 {
        (3, words.field(0, 14, 8), words.vector(1, 0), words.scalar(1, 9))
    } else {
        let opcode = words.field(0, 18, generation.pick(7, 7, 8));
        (2, opcode, words.vector(1, 8), 4 * words.field(1, 16, 5) as Register)
    };
    if is_for_caches(generation, opcode) {
        return Instruction::new(length, Effect::None);
    }
    let access = Access {
        address: Some(descriptor),
        offset: 0,
        is_indexed: true,
        loaded: registers(data, loaded_words(generation, opcode)),
        spilled: registers(data, stored_words(generation, opcode)),
    };
    Instruction::new(length, Effect::Access(access))
}

#[derive(Clone, Copy)]
struct FlatFields {
    length: usize,
    opcode: u32,
    segment: u32,
    base: u32,
    address: Register,
    offset: i64,
    data: Register,
    destination: Register,
}

impl FlatFields {
    fn of(generation: Generation, words: Words) -> Self {
        if generation == Generation::Gfx12 {
            return Self {
                length: 3,
                opcode: words.field(0, 14, 8),
                segment: words.field(0, 24, 2),
                base: words.field(0, 0, 7),
                address: words.vector(2, 0),
                offset: words.signed_field(2, 8, 24),
                data: words.vector(1, 23),
                destination: words.vector(1, 0),
            };
        }
        Self {
            length: 2,
            opcode: words.field(0, 18, 7),
            segment: words.field(0, generation.pick(14, 14, 16), 2),
            base: words.field(1, 16, 7),
            address: words.vector(1, 0),
            offset: words.signed_field(0, 0, generation.pick(13, 12, 13)),
            data: words.vector(1, 8),
            destination: words.vector(1, 24),
        }
    }
}

fn is_for_caches(generation: Generation, opcode: u32) -> bool {
    match generation {
        Generation::Gfx9 => matches!(opcode, 0x28 | 0x29 | 0x3e | 0x3f),
        Generation::Gfx10 => matches!(opcode, 0x71 | 0x72),
        Generation::Gfx11 => matches!(opcode, 0x2b | 0x2c),
        Generation::Gfx12 => matches!(opcode, 0x2b | 0x2c | 0x4f),
    }
}

fn loaded_words(generation: Generation, opcode: u32) -> usize {
    words_moved(generation, opcode.wrapping_sub(generation.pick(0x14, 0x0c, 0x14)))
}

fn stored_words(generation: Generation, opcode: u32) -> usize {
    words_moved(generation, opcode.wrapping_sub(generation.pick(0x1c, 0x1c, 0x1a)))
}

/// Loads of whole words have four opcodes in a row, and so have stores.
fn words_moved(generation: Generation, index: u32) -> usize {
    let counts = generation.pick([1, 2, 3, 4], [1, 2, 4, 3], [1, 2, 3, 4]);
    counts.get(index as usize).copied().unwrap_or(0)
}

fn registers(first: Register, count: usize) -> Range<Register> {
    first..first + count
}
