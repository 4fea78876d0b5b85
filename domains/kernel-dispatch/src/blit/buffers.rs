//! The arguments of HIP's kernels that copy between buffers, or fill them.
//!
//! HIP has changed these arguments without renaming the kernels. Each layout of `copyBuffer` has a
//! redundant argument, the end of the destination's aligned part. We accept the layout in which that
//! agrees with the start and the size.

use std::ops::Range;

use super::{Arguments, Blit, high_half, low_half};

/// Decodes the kernel whose symbol is `copyBuffer` followed by `variant`.
pub(super) fn decode(variant: &[u8], arguments: Arguments) -> Option<Blit> {
    match variant {
        b".kd" => linear_from_6_3(arguments).or_else(|| linear_before_6_3(arguments)),
        b"Aligned.kd" => aligned(arguments),
        b"Rect.kd" => rectangle(arguments, 1),
        b"RectAligned.kd" => {
            let [.., element_bytes] = arguments;
            rectangle(arguments, element_bytes)
        }
        _ => None,
    }
}

fn linear_from_6_3(arguments: Arguments) -> Option<Blit> {
    let [source, destination, bytes, remainder, aligned_end, ..] = arguments;
    if_consistent(Blit { source, destination, bytes, rows: 0 }, remainder, aligned_end)
}

fn linear_before_6_3(arguments: Arguments) -> Option<Blit> {
    let [source, destination, source_offset, destination_offset, bytes, remainder, aligned_end, ..] =
        arguments;
    let source = source.checked_add(source_offset)?;
    let destination = destination.checked_add(destination_offset)?;
    if_consistent(Blit { source, destination, bytes, rows: 0 }, remainder, aligned_end)
}

fn if_consistent(blit: Blit, remainder: u64, aligned_end: u64) -> Option<Blit> {
    let end = blit.destination.wrapping_add(blit.bytes);
    (end.wrapping_sub(low_half(remainder)) == aligned_end).then_some(blit)
}

/// The offsets and the size count elements.
fn aligned(arguments: Arguments) -> Option<Blit> {
    let [source, destination, source_offset, destination_offset, size, element, ..] = arguments;
    let to_bytes = |elements: u64| elements.checked_mul(low_half(element));
    Some(Blit {
        source: source.checked_add(to_bytes(source_offset)?)?,
        destination: destination.checked_add(to_bytes(destination_offset)?)?,
        bytes: to_bytes(size)?,
        rows: 0,
    })
}

/// After the two buffers and two words of padding come three vectors of four words. The first two
/// hold a row pitch, a slice pitch and an offset. The third holds the size of the box.
fn rectangle(arguments: Arguments, element_bytes: u64) -> Option<Blit> {
    let [[source, destination, ..], [_, _, source_offset, _], [_, _, destination_offset, _], size] =
        *arguments.as_chunks::<4>().0
    else {
        return None;
    };
    let [width, height, depth, _] = size;
    let rows = height.checked_mul(depth)?;
    Some(Blit {
        source: source.checked_add(source_offset.checked_mul(element_bytes)?)?,
        destination: destination.checked_add(destination_offset.checked_mul(element_bytes)?)?,
        bytes: width.checked_mul(element_bytes)?.checked_mul(rows)?,
        rows,
    })
}

/// Decodes one copy of `copyBufferBatch`, which moves whole elements and then any leftover bytes.
pub(super) fn batch_entry([source, destination, elements, sizes]: [u64; 4]) -> Option<Blit> {
    let element_bytes = low_half(sizes);
    if !element_bytes.is_power_of_two() {
        return None;
    }
    let bytes = elements.checked_mul(element_bytes)?.checked_add(high_half(sizes))?;
    Some(Blit { source, destination, bytes, rows: 0 })
}

/// The addresses that `fillBufferAligned` fills.
pub(super) fn filled_addresses(arguments: Arguments) -> Option<Range<u64>> {
    // From HIP 6.3 the arguments begin with the buffer and the pattern, and neither is null.
    let [start, pattern, _, end, ..] = arguments;
    if start != 0 && pattern != 0 {
        return Some(start..end);
    }
    // HIP 6.1 has a pointer for each element size from 1 to 16 bytes, and sets only one of them.
    let [buffers @ .., _pattern, _pattern_size, offset, end] = *arguments.first_chunk::<9>()?;
    let size_log2 = buffers.iter().position(|buffer| *buffer != 0)?;
    let start = buffers[size_log2].checked_add(offset.checked_mul(1 << size_log2)?)?;
    Some(start..end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn linear(first: &[u64]) -> Option<[u64; 3]> {
        let words = std::array::from_fn(|at| first.get(at).copied().unwrap_or(0));
        decode(b".kd", words).map(|blit| [blit.source, blit.destination, blit.bytes])
    }

    #[test]
    fn a_layout_is_accepted_only_if_it_is_consistent() {
        assert_eq!(
            linear(&[0x1000, 0x2000, 100, 4 | 16 << 32, 0x2060]),
            Some([0x1000, 0x2000, 100])
        );
        assert_eq!(linear(&[0x1000, 0x2000, 8, 16, 100, 4, 0x2070]), Some([0x1008, 0x2010, 100]));
        assert_eq!(linear(&[0x1000, 0x2000, 100, 4, 0x9999]), None);
    }
}
