//! The arguments of HIP's kernels that copy to and from arrays, which HSA calls images.
//!
//! An image argument is the address of a descriptor. That holds eight 32-bit words for the hardware,
//! and then the format, which ROCr puts there for kernels to read. The layout of an array's elements
//! is the GPU's own, so we give the array's start as a copy's address in it.

use super::{Arguments, Blit, high_half, low_half};

/// The front of an image descriptor: four words for the hardware, and one for the format.
pub(super) type Descriptor = [u64; 5];

/// Decodes the kernel with this name. `read` gives the descriptor at an address.
pub(super) fn decode(
    name: &[u8],
    arguments: Arguments,
    read: impl Fn(u64) -> Option<Descriptor>,
) -> Option<Blit> {
    // Each `_` is padding, a pointer that is passed again with another type, or an origin in an image.
    match name {
        b"copyBufferToImage.kd" => {
            let [buffer, image, _, _, offset, .., width_height, depth, format, _, _, _] = arguments;
            let element_bytes = bytes_of_format(format);
            let source = address_in_buffer(buffer, offset, element_bytes)?;
            copy_of_box(source, start_of(read(image)?), element_bytes, width_height, depth)
        }
        b"copyImageToBuffer.kd" => {
            let [image, buffer, .., offset, _, _, _, width_height, depth, format, _] = arguments;
            let element_bytes = bytes_of_format(format);
            let destination = address_in_buffer(buffer, offset, element_bytes)?;
            copy_of_box(start_of(read(image)?), destination, element_bytes, width_height, depth)
        }
        b"copyImage.kd" | b"copyImage1DA.kd" => {
            let [source, destination, _, _, _, _, width_height, depth, ..] = arguments;
            let source = read(source)?;
            let destination = start_of(read(destination)?);
            copy_of_box(
                start_of(source),
                destination,
                bytes_of_element(source)?,
                width_height,
                depth,
            )
        }
        _ => None,
    }
}

/// The size of the box is a vector of 32-bit numbers of elements, which takes two words.
fn copy_of_box(
    source: u64,
    destination: u64,
    element_bytes: u64,
    width_height: u64,
    depth: u64,
) -> Option<Blit> {
    let rows = high_half(width_height) * low_half(depth);
    let bytes = rows.checked_mul(low_half(width_height))?.checked_mul(element_bytes)?;
    (1..=16).contains(&element_bytes).then_some(Blit { source, destination, bytes, rows })
}

/// A format argument begins with the number of channels and the bytes of each.
fn bytes_of_format(format: u64) -> u64 {
    low_half(format) * high_half(format)
}

/// An offset into the buffer counts elements, or 32-bit words if the elements are larger.
fn address_in_buffer(buffer: u64, offset: u64, element_bytes: u64) -> Option<u64> {
    buffer.checked_add(offset.checked_mul(element_bytes.min(4))?)
}

/// On every GPU the descriptor begins with 40 bits of address, in units of 256 bytes.
fn start_of([base, ..]: Descriptor) -> u64 {
    (base & ((1 << 40) - 1)) << 8
}

/// The numbers are those of `hsa_ext_image_channel_type_t` and `hsa_ext_image_channel_order_t`.
fn bytes_of_element([.., format]: Descriptor) -> Option<u64> {
    let channel_type = low_half(format);
    let channel_order = high_half(format);
    let channel_bytes = match channel_type {
        0 | 2 | 8 | 11 => 1,
        1 | 3 | 9 | 12 | 14 => 2,
        10 | 13 | 15 => 4,
        // These types pack all their channels into one number.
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
