//! The arguments of HIP's kernels that copy to and from arrays, which HSA calls images.
//!
//! An image argument is the address of a descriptor. That is eight 32-bit words for the hardware,
//! and then the format, which ROCr puts there for kernels to read. A copy's address in an array is
//! that of the array's start, since the layout of its elements is the GPU's own.

use super::{Arguments, Blit, low};

/// A descriptor, as far as its format.
pub(super) type Descriptor = [u64; 5];

/// The copy of the kernel with this symbol. `read` gives the descriptor at an address.
pub(super) fn decode(
    symbol: &[u8],
    words: Arguments,
    read: impl Fn(u64) -> Option<Descriptor>,
) -> Option<Blit> {
    let (source, destination, element_bytes, size) = match symbol {
        b"copyBufferToImage.kd" => {
            let element_bytes = bytes_of_format(words[12]);
            let buffer = address_in_buffer(words[0], words[4], element_bytes)?;
            (buffer, start_of(read(words[1])?), element_bytes, [words[10], words[11]])
        }
        b"copyImageToBuffer.kd" => {
            let element_bytes = bytes_of_format(words[14]);
            let buffer = address_in_buffer(words[1], words[8], element_bytes)?;
            (start_of(read(words[0])?), buffer, element_bytes, [words[12], words[13]])
        }
        b"copyImage.kd" | b"copyImage1DA.kd" => {
            let (source, destination) = (read(words[0])?, read(words[1])?);
            (
                start_of(source),
                start_of(destination),
                bytes_of_element(source)?,
                [words[6], words[7]],
            )
        }
        _ => return None,
    };
    let (width, height, depth) = (low(size[0]), size[0] >> 32, low(size[1]));
    let rows = height * depth;
    let bytes = rows.checked_mul(width)?.checked_mul(element_bytes)?;
    (1..=16).contains(&element_bytes).then_some(Blit { source, destination, bytes, rows })
}

/// A format argument begins with the number of channels and the bytes of each.
fn bytes_of_format(format: u64) -> u64 {
    low(format) * (format >> 32)
}

/// An offset into the buffer counts elements, or 32-bit words if the elements are larger.
fn address_in_buffer(buffer: u64, offset: u64, element_bytes: u64) -> Option<u64> {
    buffer.checked_add(offset.checked_mul(element_bytes.min(4))?)
}

/// On every GPU the descriptor begins with 40 bits of address, in units of 256 bytes.
fn start_of(descriptor: Descriptor) -> u64 {
    (descriptor[0] & ((1 << 40) - 1)) << 8
}

/// The numbers are those of `hsa_ext_image_channel_type_t` and `hsa_ext_image_channel_order_t`.
fn bytes_of_element(descriptor: Descriptor) -> Option<u64> {
    let (channel_type, channel_order) = (low(descriptor[4]), descriptor[4] >> 32);
    let channel_bytes = match channel_type {
        0 | 2 | 8 | 11 => 1,
        1 | 3 | 9 | 12 | 14 => 2,
        10 | 13 | 15 => 4,
        // The rest pack all their channels into one number.
        5 | 6 => return Some(2),
        7 => return Some(4),
        _ => return None,
    };
    let channels = match channel_order {
        0 | 1 | 16..=18 => 1,
        3 | 5 => 2,
        8..=11 | 14 | 15 => 4,
        _ => return None,
    };
    Some(channels * channel_bytes)
}
