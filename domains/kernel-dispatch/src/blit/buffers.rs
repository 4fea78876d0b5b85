//! The arguments of HIP's kernels that copy between buffers, or fill them.
//!
//! HIP has changed the arguments under the same names. A layout is believed only if it adds up: the
//! later two of a copy hold the end of the destination's aligned part besides its start and the size.

use std::ops::Range;

use super::{Arguments, Blit, low};

/// The copy of the kernel whose symbol is `copyBuffer` and then `variant`.
pub(super) fn decode(variant: &[u8], words: Arguments) -> Option<Blit> {
    let [source, destination, ..] = words;
    let at = |source_offset: u64, destination_offset: u64, bytes: u64, rows: u64| {
        Some(Blit {
            source: source.checked_add(source_offset)?,
            destination: destination.checked_add(destination_offset)?,
            bytes,
            rows,
        })
    };
    let adds_up = |blit: &Blit, rest: u64, end: u64| {
        blit.destination.wrapping_add(blit.bytes).wrapping_sub(low(rest)) == end
    };
    match variant {
        b".kd" => {
            let from_6_3 = at(0, 0, words[2], 0).filter(|blit| adds_up(blit, words[3], words[4]));
            from_6_3.or_else(|| {
                at(words[2], words[3], words[4], 0).filter(|blit| adds_up(blit, words[5], words[6]))
            })
        }
        b"Aligned.kd" => {
            let [source_offset, destination_offset, bytes] =
                [2, 3, 4].map(|word| words[word].checked_mul(low(words[5])));
            at(source_offset?, destination_offset?, bytes?, 0)
        }
        b"Rect.kd" | b"RectAligned.kd" => {
            let [.., width, height, depth, unit] = words;
            let (unit, rows) =
                (if variant == b"Rect.kd" { 1 } else { unit }, height.checked_mul(depth)?);
            at(
                words[6].checked_mul(unit)?,
                words[10].checked_mul(unit)?,
                width.checked_mul(unit)?.checked_mul(rows)?,
                rows,
            )
        }
        _ => None,
    }
}

/// One copy of `copyBufferBatch`. It moves whole elements, and then the bytes that are left over.
pub(super) fn batch_entry([source, destination, elements, sizes]: [u64; 4]) -> Option<Blit> {
    let (element_bytes, last_bytes) = (low(sizes), sizes >> 32);
    if !element_bytes.is_power_of_two() {
        return None;
    }
    let bytes = elements.checked_mul(element_bytes)?.checked_add(last_bytes)?;
    Some(Blit { source, destination, bytes, rows: 0 })
}

/// The addresses that `fillBufferAligned` fills.
pub(super) fn fill(words: Arguments) -> Option<Range<u64>> {
    // From 6.3 it begins with the buffer and the pattern.
    let [start, pattern, _, end, ..] = words;
    if start != 0 && pattern != 0 {
        return Some(start..end);
    }
    // 6.1 has a pointer for each size of element, and sets one.
    let size = words[..5].iter().position(|pointer| *pointer != 0)?;
    let start = words[size].checked_add(words[7].checked_mul(1 << size)?)?;
    Some(start..words[8])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn linear(first: &[u64]) -> Option<[u64; 3]> {
        let words = std::array::from_fn(|at| first.get(at).copied().unwrap_or(0));
        decode(b".kd", words).map(|blit| [blit.source, blit.destination, blit.bytes])
    }

    #[test]
    fn a_layout_is_believed_only_if_it_adds_up() {
        assert_eq!(
            linear(&[0x1000, 0x2000, 100, 4 | 16 << 32, 0x2060]),
            Some([0x1000, 0x2000, 100])
        );
        assert_eq!(linear(&[0x1000, 0x2000, 8, 16, 100, 4, 0x2070]), Some([0x1008, 0x2010, 100]));
        assert_eq!(linear(&[0x1000, 0x2000, 100, 4, 0x9999]), None);
    }
}
