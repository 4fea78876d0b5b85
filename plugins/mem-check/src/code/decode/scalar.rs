//! The scalar unit's encodings: SOP1, SOP2, SOPC, SOPK and SOPP.

use super::{Assignment, EXEC, Effect, Generation, Instruction, LITERAL, Words};

pub(super) fn decode(generation: Generation, words: Words) -> Option<Instruction> {
    let operands = [words.field(0, 0, 8), words.field(0, 8, 8)];
    Some(match words.field(0, 23, 7) {
        0x7f => Instruction::new(1, control(generation, words)),
        0x7e => {
            const SET_GPR_IDX_ON: u32 = 0x11;
            let indexes = generation == Generation::Gfx9 && words.field(0, 16, 7) == SET_GPR_IDX_ON;
            let effect = if indexes { Effect::Indexed } else { Effect::None };
            Instruction::new(1 + usize::from(operands.contains(&LITERAL)), effect)
        }
        0x7d => unary(generation, words)?,
        opcode @ 0x60.. => with_constant(generation, opcode - 0x60, words),
        opcode => binary(generation, opcode, operands, words),
    })
}

/// SOPP.
fn control(generation: Generation, words: Words) -> Effect {
    let opcode = words.field(0, 16, 7);
    let bytes = 4 * words.signed_field(0, 0, 16) as isize;
    if opcode == generation.pick(0x01, 0x01, 0x30) {
        Effect::End
    } else if opcode == generation.pick(0x02, 0x02, 0x20) {
        Effect::Branch { bytes, is_conditional: false }
    } else if generation.pick(0x04..=0x09, 0x04..=0x09, 0x21..=0x26).contains(&opcode) {
        Effect::Branch { bytes, is_conditional: true }
    } else {
        Effect::None
    }
}

/// SOP1.
fn unary(generation: Generation, words: Words) -> Option<Instruction> {
    let source = words.field(0, 0, 8);
    let opcode = words.field(0, 8, 8);
    let destination = words.scalar(0, 16);
    let get_pc = generation.pick(0x1c, 0x1f, 0x47);
    let (set_pc, swap_pc) = (get_pc + 1, get_pc + 2);
    let is_barrier = generation == Generation::Gfx12 && (0x4e..=0x58).contains(&opcode);
    let effect = if opcode == set_pc {
        return None;
    } else if opcode == swap_pc {
        Effect::Call
    } else if opcode == get_pc {
        Assignment::new(destination, &[]).into()
    } else if generation.pick(0..=1, 3..=4, 0..=1).contains(&opcode) {
        Assignment::moving(destination, source).into()
    } else if generation.pick(0x2a..=0x2d, 0x2e..=0x31, 0x40..=0x44).contains(&opcode) {
        Effect::Indexed
    } else if is_barrier {
        Effect::None
    } else {
        Assignment::new(destination, &[source]).into()
    };
    let saves_exec = match generation {
        Generation::Gfx9 => matches!(opcode, 0x20..=0x27 | 0x33..=0x36),
        Generation::Gfx10 => matches!(opcode, 0x24..=0x2b | 0x37..=0x3a | 0x3c..=0x47),
        Generation::Gfx11 | Generation::Gfx12 => matches!(opcode, 0x20..=0x37),
    };
    let instruction = Instruction::new(1 + usize::from(source == LITERAL), effect);
    Some(Instruction { masks_lanes: saves_exec || destination == EXEC, ..instruction })
}

/// SOPK. All but a move read the register that they name.
fn with_constant(generation: Generation, opcode: u32, words: Words) -> Instruction {
    let register = words.scalar(0, 16);
    let set_register_to_literal = generation.pick(0x14, 0x15, 0x13);
    let call = set_register_to_literal + 1;
    match opcode {
        0 => Instruction::new(1, Assignment::new(register, &[]).into()),
        _ if opcode == set_register_to_literal => Instruction::new(2, Effect::None),
        _ if opcode == call => Instruction::new(1, Effect::Call),
        _ => Instruction::new(1, Assignment::new(register, &[register as u32]).into()),
    }
}

/// SOP2.
fn binary(generation: Generation, opcode: u32, operands: [u32; 2], words: Words) -> Instruction {
    const ADD_U32: u32 = 0x00;
    const ADD_U64: u32 = 0x53;

    let is_fused_with_literal = generation >= Generation::Gfx11 && matches!(opcode, 0x45 | 0x46);
    let has_literal = operands.contains(&LITERAL) || is_fused_with_literal;
    let constant = |operand: u32| match operand {
        128..=192 => Some(i64::from(operand - 128)),
        LITERAL => Some(words.signed_field(1, 0, 32)),
        _ => None,
    };
    let mut assignment = Assignment::new(words.scalar(0, 16), &operands);
    if matches!(opcode, ADD_U32 | ADD_U64) {
        assignment.added = operands.into_iter().find_map(constant);
    }
    let instruction = Instruction::new(1 + usize::from(has_literal), assignment.into());
    Instruction { masks_lanes: assignment.destination == EXEC, ..instruction }
}
