//! The name, file and line of a Python frame, read from its code object through the kernel.

use super::interpreter::PythonFrame;
use super::layout::{
    BYTES_DATA, IS_ASCII, IS_COMPACT, LENGTH, Layout, OBJECT_TYPE, STRING_STATE, TYPE_NAME,
};
use crate::memory::{read, read_bytes};

const MAX_CHARACTERS: u64 = 4096;
const MAX_LINE_TABLE_BYTES: u64 = 16 << 20;

pub(super) struct Source {
    pub(super) name: String,
    pub(super) file: String,
    pub(super) line: u32,
}

pub(super) fn is_code(object: u64) -> bool {
    let name = || read::<[u8; 5]>(field(field(object, OBJECT_TYPE)?, TYPE_NAME)?);
    name() == Some(*b"code\0")
}

/// Gives `None` for a frame that Python's own tracebacks leave out, and for one that cannot be read.
pub(super) fn source(layout: &Layout, frame: &PythonFrame) -> Option<Source> {
    let code = Some(frame.code).filter(|code| is_code(*code))?;
    let first_line = field(code, layout.code_first_line)? as i32;
    let table = field(code, layout.code_line_table)?;
    let table_bytes = field(table, LENGTH)?.min(MAX_LINE_TABLE_BYTES);
    let table = read_bytes(table + BYTES_DATA, table_bytes as usize)?;
    let change = if layout.code_instructions.is_some() {
        let first_traceable = field(code, layout.code_first_traceable)? as i32;
        if frame.instruction < first_traceable && !frame.is_generator {
            return None;
        }
        line_in_locations(&table, frame.instruction)
    } else {
        line_in_pairs(&table, frame.instruction)
    };
    let line = change.and_then(|change| u32::try_from(i64::from(first_line) + change).ok());
    Some(Source {
        name: string(layout, field(code, layout.code_name)?)?,
        file: string(layout, field(code, layout.code_file)?)?,
        line: line.unwrap_or(0),
    })
}

fn field(object: u64, offset: u64) -> Option<u64> {
    read(object.checked_add(offset)?)
}

fn string(layout: &Layout, object: u64) -> Option<String> {
    let state = field(object, STRING_STATE)?;
    let width = (state >> 2 & 7) as usize;
    if ![1, 2, 4].contains(&width) {
        return None;
    }
    let characters = match (state & IS_COMPACT != 0, state & IS_ASCII != 0) {
        (true, true) => object + layout.ascii_characters,
        (true, false) => object + layout.other_characters,
        (false, _) => field(object, layout.other_characters)?,
    };
    let length = field(object, LENGTH)?.min(MAX_CHARACTERS) as usize;
    let to_char = |unit: &[u8]| {
        let number = unit.iter().rfold(0, |number, byte| number << 8 | u32::from(*byte));
        char::from_u32(number).filter(|it| *it != '\0').unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    Some(read_bytes(characters, length * width)?.chunks(width).map(to_char).collect())
}

/// How far an instruction's line is from its function's first, in the table of 3.10. Each pair of
/// bytes is a length in bytes of code, and a change of line.
pub(crate) fn line_in_pairs(table: &[u8], instruction: i32) -> Option<i64> {
    const NO_LINE: i8 = -128;
    let mut line = 0;
    let mut end = 0;
    for [length, change] in table.as_chunks().0 {
        let change = Some(change.cast_signed()).filter(|change| *change != NO_LINE);
        line += i64::from(change.unwrap_or(0));
        end += i64::from(*length);
        if end > 2 * i64::from(instruction) {
            return change.map(|_| line);
        }
    }
    None
}

/// The same in the table of 3.11 and later. An entry's first byte is the only one with the top bit
/// set. It has the entry's form in bits 3 to 6, and its instructions less one in bits 0 to 2.
pub(crate) fn line_in_locations(table: &[u8], instruction: i32) -> Option<i64> {
    const NO_LINE: u8 = 15;
    let mut line = 0;
    let mut end = 0;
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let form = entry[0] >> 3 & 15;
        line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed_number(&entry[1..]),
            _ => 0,
        };
        end += i64::from(entry[0] & 7) + 1;
        if end > i64::from(instruction) {
            return (form != NO_LINE).then_some(line);
        }
    }
    None
}

/// Each byte has six bits, lowest first, and bit 6 says that more follow. The sign is the lowest bit.
fn signed_number(bytes: &[u8]) -> i64 {
    let mut number = 0;
    for (index, byte) in bytes.iter().take(6).enumerate() {
        number |= i64::from(byte & 63) << (6 * index);
        if byte & 64 == 0 {
            break;
        }
    }
    if number & 1 == 1 { -(number >> 1) } else { number >> 1 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_give_lines_across_long_jumps_and_gaps() {
        let table = [4, 1, 0, 127, 2, 73, 2, 0x80, 2, (-3_i8).cast_unsigned()];
        let lines = [0, 1, 2, 3, 4, 5].map(|instruction| line_in_pairs(&table, instruction));
        assert_eq!(lines, [Some(1), Some(1), Some(201), None, Some(198), None]);
    }

    #[test]
    fn locations_give_lines_in_each_form() {
        let entry = |form: u8, instructions: u8| 0x80 | form << 3 | (instructions - 1);
        let table = [
            &[entry(11, 2), 4, 9][..],
            &[entry(3, 1), 0x25],
            &[entry(14, 1), 64 | 8, 3, 0, 1, 1],
            &[entry(15, 1)],
            &[entry(13, 1), 7],
        ];
        let lines = [0, 1, 2, 3, 4, 5, 6].map(|at| line_in_locations(&table.concat(), at));
        assert_eq!(lines, [Some(1), Some(1), Some(1), Some(101), None, Some(98), None]);
    }
}
