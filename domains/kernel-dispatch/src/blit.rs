//! The copies that HIP makes with kernels of its own, read off those kernels' arguments.
//!
//! HIP has changed the arguments under the same names. A layout is believed only if it adds up: the
//! later two hold the end of the destination's aligned part besides its start and the size.

use rocscope_core::os::read_memory;
use rocscope_hsa_hooks::Runtime;
use rocscope_hsa_hooks::copies::{End, describe};
use rocscope_plugin::{CopyPath, MemoryCopy};

const PREFIX: &[u8] = b"__amd_rocclr_copyBuffer";
/// The rectangular kernels have the most: two pointers, padding, and three vectors of four.
const MAX_WORDS: usize = 16;

#[derive(Debug, PartialEq, Eq)]
struct Blit {
    source: u64,
    destination: u64,
    bytes: u64,
    rows: u64,
}

/// Whether the kernel with this symbol copies between buffers.
#[inline]
pub(crate) fn is_copy(symbol: &[u8]) -> bool {
    symbol.starts_with(PREFIX) && !symbol.starts_with(b"__amd_rocclr_copyBufferToImage")
}

/// The copy that such a kernel makes with the arguments at this address.
#[cold]
pub(crate) fn copy(
    runtime: &Runtime,
    symbol: &[u8],
    arguments: u64,
    argument_bytes: u32,
) -> Option<MemoryCopy> {
    let mut bytes = [0; 8 * MAX_WORDS];
    let length = bytes.len().min(argument_bytes as usize);
    if !read_memory(arguments, &mut bytes[..length]) {
        // The kernel will not read a GPU's memory for us. HIP has just written there from this process.
        // SAFETY: the packet's arguments are that long, and stay until the kernel has run.
        unsafe {
            (arguments as *const u8)
                .as_ref()
                .map(|_| bytes.as_mut_ptr().copy_from(arguments as *const u8, length))?
        };
    }
    let words = std::array::from_fn(|word| {
        u64::from_le_bytes(std::array::from_fn(|byte| bytes[8 * word + byte]))
    });
    let Blit { source, destination, bytes, rows } = decode(symbol.strip_prefix(PREFIX)?, words)?;
    let [source, destination] = [source, destination].map(|address| End { address, named: None });
    let mut copy = describe(runtime, CopyPath::BLIT_KERNEL, source, destination, bytes);
    copy.rows = rows;
    Some(copy)
}

fn decode(variant: &[u8], words: [u64; MAX_WORDS]) -> Option<Blit> {
    let low = |word: u64| word & u64::from(u32::MAX);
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
