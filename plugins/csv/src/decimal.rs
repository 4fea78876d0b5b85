//! Numbers as cells, eight digits at a time. They are most of a row, and a library's way, through a
//! buffer of its own and a copy of unknown length, took a third of an export's time.

const EIGHT_DIGITS: u64 = 100_000_000;
const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// Appends the number and a comma.
#[inline(always)]
pub(crate) fn push_cell(row: &mut Vec<u8>, number: u64) {
    if number < 10 {
        return row.extend_from_slice(&[b'0' + number as u8, b',']);
    }
    push(row, number);
    row.push(b',');
}

#[inline]
fn push(row: &mut Vec<u8>, number: u64) {
    if number < EIGHT_DIGITS {
        return push_short(row, number);
    }
    let high = number / EIGHT_DIGITS;
    if high < EIGHT_DIGITS {
        push_short(row, high);
    } else {
        push_short(row, high / EIGHT_DIGITS);
        push_padded(row, high % EIGHT_DIGITS);
    }
    push_padded(row, number % EIGHT_DIGITS);
}

/// The number is above 0.
#[inline(always)]
fn push_short(row: &mut Vec<u8>, number: u64) {
    let digits = digits(number);
    let zeros = digits.trailing_zeros() / 8;
    let end = row.len() + 8 - zeros as usize;
    row.extend_from_slice(&((digits | ZEROS) >> (8 * zeros)).to_le_bytes());
    row.truncate(end);
}

#[inline(always)]
fn push_padded(row: &mut Vec<u8>, number: u64) {
    row.extend_from_slice(&(digits(number) | ZEROS).to_le_bytes());
}

/// A digit in each byte, the first in the lowest. Each step divides all the parts of the word at once,
/// by multiplying with a reciprocal, and puts each remainder beside its quotient.
#[inline(always)]
fn digits(number: u64) -> u64 {
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x7f_0000_007f;
    let pairs = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | ((pairs - 10 * tens) << 8)
}

#[cfg(test)]
mod tests {
    use super::push_cell;

    #[test]
    fn numbers_read_as_they_print() {
        let powers = (0..20).map(|exponent| 10_u64.pow(exponent));
        let edges = powers.flat_map(|power| [power - 1, power, power + 1]);
        let every_half =
            (0..10_000).flat_map(|half| [half, half * 10_001, half * 1_000_100_010_001]);
        for number in edges.chain(every_half).chain([u64::MAX]) {
            let mut row = b"x".to_vec();
            push_cell(&mut row, number);
            assert_eq!(row, format!("x{number},").as_bytes());
        }
    }
}
