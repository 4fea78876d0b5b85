//! The vector unit's encodings: VOP1, VOP2, VOPC, VOP3, VOP3P and VOPD.

use super::{Assignment, Effect, Generation, Instruction, LITERAL, Register, VECTOR, Words};

/// As a first operand, these say that a word of SDWA or DPP follows, with the real operand.
const EXTENSIONS: [u32; 4] = [233, 234, 249, 250];

/// VOP1, VOP2 and VOPC.
pub(super) fn short(generation: Generation, words: Words) -> Instruction {
    let mut first = words.field(0, 0, 9);
    let mut has_second_word = first == LITERAL;
    if EXTENSIONS.contains(&first) {
        first = words.vector(1, 0) as u32;
        has_second_word = true;
    }
    let mut masks_lanes = false;
    let effect = match words.field(0, 25, 6) {
        0x3f => unary(generation, words.field(0, 9, 8), words.field(0, 17, 8), first),
        0x3e => {
            masks_lanes = writes_exec(generation, words.field(0, 17, 8));
            Effect::None
        }
        opcode => {
            let fused_with_literal: &[u32] = generation.pick(
                &[0x17, 0x18, 0x24, 0x25],
                &[0x20, 0x21, 0x2c, 0x2d, 0x37, 0x38],
                &[0x2c, 0x2d, 0x37, 0x38],
            );
            has_second_word |= fused_with_literal.contains(&opcode);
            Assignment::new(words.vector(0, 17), &[first, words.vector(0, 9) as u32]).into()
        }
    };
    Instruction { masks_lanes, ..Instruction::new(1 + usize::from(has_second_word), effect) }
}

/// VOP3, which also has a long form of each short instruction.
pub(super) fn long(generation: Generation, words: Words) -> Instruction {
    let (length, [first, second, third]) = long_operands(generation, words);
    let opcode = words.field(0, 16, 10);
    let destination = words.vector(0, 0);
    let first_unary = generation.pick(0x140, 0x180, 0x180);
    let read_lane = generation.pick(0x289, 0x360, 0x360);
    let write_lane = read_lane + 1;
    // A third operand that is not used reads as the first scalar register. Of the instructions that
    // have one, only the 64-bit multiply-adds and shift-add compute addresses.
    let with_wide_addend: &[u32] =
        generation.pick(&[0x1e8, 0x1e9, 0x208], &[0x176, 0x177], &[0x2fe, 0x2ff]);
    let is_comparison = opcode < 0x100;
    let effect = if is_comparison {
        Assignment::new(words.scalar(0, 0), &[]).into()
    } else if (first_unary..first_unary + 0x80).contains(&opcode) {
        unary(generation, opcode - first_unary, words.field(0, 0, 8), first)
    } else if opcode == read_lane {
        Assignment { is_one_of_many: true, ..Assignment::moving(words.scalar(0, 0), first) }.into()
    } else if opcode == write_lane {
        let both = Assignment::new(destination, &[first, destination as u32]);
        Assignment { added: Some(0), ..both }.into()
    } else if with_wide_addend.contains(&opcode) {
        Assignment::new(destination, &[first, second, third]).into()
    } else {
        Assignment::new(destination, &[first, second]).into()
    };
    let masks_lanes = is_comparison && writes_exec(generation, opcode);
    Instruction { masks_lanes, ..Instruction::new(length, effect) }
}

/// VOP3P. Its arithmetic is on packed numbers and matrices, never on addresses.
pub(super) fn packed(generation: Generation, words: Words) -> Instruction {
    const MOVE_PAIR: u32 = 0x33;
    const READ_ACCUMULATOR: u32 = 0x58;
    const WRITE_ACCUMULATOR: u32 = 0x59;

    let (length, [first, second, _]) = long_operands(generation, words);
    let destination = words.vector(0, 0);
    let effect = match (generation, words.field(0, 16, 7)) {
        (Generation::Gfx9, MOVE_PAIR) => {
            // Two bits choose a half of each operand.
            let low = Assignment::moving(destination, half(first, words.field(0, 11, 1)));
            let high = Assignment::moving(destination + 1, half(second, words.field(0, 12, 1)));
            Effect::Assign([Some(low), Some(high)])
        }
        (Generation::Gfx9, READ_ACCUMULATOR) => Assignment::new(destination, &[]).into(),
        (Generation::Gfx9, WRITE_ACCUMULATOR) => {
            Effect::Escape([first as Register..first as Register + 1, 0..0])
        }
        _ => Effect::None,
    };
    Instruction::new(length, effect)
}

/// VOPD: two instructions, whose destinations are an even and an odd register.
pub(super) fn dual(words: Words) -> Instruction {
    const MOVE: u32 = 8;
    const FUSED_WITH_LITERAL: [u32; 2] = [1, 2];

    let x = words.vector(1, 24);
    let y = VECTOR + 2 * words.scalar(1, 17) + (1 - x % 2);
    let halves = [(0, words.field(0, 22, 4), x), (1, words.field(0, 17, 5), y)];
    let has_literal = halves.iter().any(|(word, opcode, _)| {
        words.field(*word, 0, 9) == LITERAL || FUSED_WITH_LITERAL.contains(opcode)
    });
    let assignments = halves.map(|(word, opcode, destination)| {
        let first = words.field(word, 0, 9);
        Some(match opcode {
            MOVE => Assignment::moving(destination, first),
            _ => Assignment::new(destination, &[first, words.vector(word, 9) as u32]),
        })
    });
    Instruction::new(2 + usize::from(has_literal), Effect::Assign(assignments))
}

fn unary(generation: Generation, opcode: u32, destination: u32, source: u32) -> Effect {
    let scalar = destination as Register;
    let swap = generation.pick(0x51, 0x65, 0x65);
    match opcode {
        0 => Effect::None,
        1 => Assignment::moving(VECTOR + scalar, source).into(),
        // `v_readfirstlane_b32`.
        2 => Assignment::moving(scalar, source).into(),
        // The `v_movrel` family.
        0x42..=0x44 | 0x48 if generation > Generation::Gfx9 => Effect::Indexed,
        _ if opcode == swap => Effect::Indexed,
        _ => Assignment::new(VECTOR + scalar, &[source]).into(),
    }
}

/// The length in words of a VOP3 or VOP3P instruction, and its three operands.
fn long_operands(generation: Generation, words: Words) -> (usize, [u32; 3]) {
    let mut operands = [0, 9, 18].map(|low| words.field(1, low, 9));
    let is_extended = generation >= Generation::Gfx11 && EXTENSIONS.contains(&operands[0]);
    if is_extended {
        operands[0] = words.vector(2, 0) as u32;
    }
    let has_literal = generation > Generation::Gfx9 && operands.contains(&LITERAL);
    (2 + usize::from(is_extended || has_literal), operands)
}

/// One register of a pair. A constant has no halves.
fn half(operand: u32, index: u32) -> u32 {
    if (127..VECTOR as u32).contains(&operand) { operand } else { (operand + index).min(511) }
}

/// Whether a comparison is a `v_cmpx`.
fn writes_exec(generation: Generation, opcode: u32) -> bool {
    opcode & generation.pick(0x10, 0x10, 0x80) != 0
}
