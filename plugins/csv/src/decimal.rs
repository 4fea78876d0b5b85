//! Numbers as cells, eight digits at a time. They are most of a row, and a library's way, through a
//! buffer of its own and a copy of unknown length, took a third of an export's time.

const FOUR_DIGITS: u64 = 10_000;
const EIGHT_DIGITS: u64 = FOUR_DIGITS * FOUR_DIGITS;
const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// Each number of up to four digits, with zeros in front.
static PADDED: [[u8; 4]; FOUR_DIGITS as usize] = {
    let (mut all, mut number) = ([[b'0'; 4]; FOUR_DIGITS as usize], 1);
    while number < all.len() {
        let [_, thousands, hundreds, tens] = all[number / 10];
        all[number] = [thousands, hundreds, tens, b'0' + (number % 10) as u8];
        number += 1;
    }
    all
};

/// Appends the number and a comma.
#[inline(always)]
pub(crate) fn push_cell(row: &mut Vec<u8>, number: u64) {
    match number {
        ..10 => row.extend_from_slice(&[b'0' + number as u8, b',']),
        10..EIGHT_DIGITS => push_digits(row, number, None),
        _ if number < EIGHT_DIGITS * EIGHT_DIGITS => {
            push_digits(row, number / EIGHT_DIGITS, Some(number % EIGHT_DIGITS));
        }
        _ => push_long(row, number),
    }
}

/// Appends up to eight digits, which are not all zeros, and perhaps eight more.
#[inline(always)]
fn push_digits(row: &mut Vec<u8>, first: u64, more: Option<u64>) {
    let (start, first) = (row.len(), padded(first));
    let zeros = (first ^ ZEROS).trailing_zeros() as usize / 8 % 8;
    row.extend_from_slice(&[0; 24]);
    let (room, mut length) = (&mut row[start..start + 24], 8 - zeros);
    room[..8].copy_from_slice(&(first >> (8 * zeros)).to_le_bytes());
    if let Some(more) = more {
        room[length..length + 8].copy_from_slice(&padded(more).to_le_bytes());
        length += 8;
    }
    room[length] = b',';
    row.truncate(start + length + 1);
}

#[cold]
fn push_long(row: &mut Vec<u8>, number: u64) {
    row.extend(format!("{number},").bytes());
}

/// Eight digits, the first in the lowest byte.
#[inline(always)]
fn padded(number: u64) -> u64 {
    let four = |digits: u64| u64::from(u32::from_le_bytes(PADDED[digits as usize]));
    four(number / FOUR_DIGITS) | (four(number % FOUR_DIGITS) << 32)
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
