//! A block: the encoded records of one segment of one lane, behind a header.
//!
//! ```text
//! 0    magic "BLK2"                 4   CRC-32 of the rest of the header
//! 8    lane: u32                    12  the payload's size in bytes: u32
//! 16   CRC-32 of the payload        20  zero: u32
//! 24   the lane position of the first record: u64
//! 32   the lane position after the last record and any unused words: u64
//! 40   the first start, first end and last end of the records in nanoseconds: u64 each
//! 64   the same of the records in ticks
//! 88   the number of records of each domain: 32 of u16
//! 152  payload
//! ```
//!
//! Format 1 has the magic "BLK1" and counts 16 domains, so its payload begins at byte 120.
//!
//! A record may be both in a block and still in its lane, and the positions let a reader count it
//! once. The header has a checksum of its own, so that a reader can skip a payload without reading
//! it, and can find the next block after damage.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::block_stats::BlockStats;
use super::codec::{self, MAX_BYTES_PER_WORD};
use super::files::{LaneId, MAX_SEGMENT_WORDS};

const MAGIC: [u8; 4] = *b"BLK2";
pub(crate) const HEADER_BYTES: usize = size_of::<BlockHeader>();
const _: () = assert!(HEADER_BYTES == 152, "another size needs another magic");
const FORMAT_1_MAGIC: [u8; 4] = *b"BLK1";
const FORMAT_1_HEADER_BYTES: usize = 120;
/// The header's checksum covers the bytes from this offset on.
const CHECKED_FROM: usize = std::mem::offset_of!(BlockHeader, lane);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct BlockHeader {
    magic: [u8; 4],
    checksum: u32,
    lane: LaneId,
    payload_bytes: u32,
    payload_checksum: u32,
    zero: u32,
    start: u64,
    end: u64,
    stats: BlockStats,
}

/// The size of the header that these bytes begin with, going by its magic.
pub(crate) fn header_size(bytes: &[u8]) -> usize {
    if bytes.starts_with(&FORMAT_1_MAGIC) { FORMAT_1_HEADER_BYTES } else { HEADER_BYTES }
}

impl BlockHeader {
    /// Returns the header that `bytes` begins with, if it is intact and within the size limits.
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        if !bytes.starts_with(&MAGIC) && !bytes.starts_with(&FORMAT_1_MAGIC) {
            return None;
        }
        let bytes = bytes.get(..header_size(bytes))?;
        // The counts come last, so those that format 1 lacks stay zero.
        let mut header = Self::zeroed();
        bytemuck::bytes_of_mut(&mut header)[..bytes.len()].copy_from_slice(bytes);
        let words = header.end.checked_sub(header.start)?;
        let is_valid = words <= MAX_SEGMENT_WORDS
            && u64::from(header.payload_bytes) <= words * MAX_BYTES_PER_WORD as u64
            && has_checksum(&bytes[CHECKED_FROM..], header.checksum);
        is_valid.then_some(header)
    }

    pub(crate) fn lane(&self) -> LaneId {
        self.lane
    }

    pub(crate) fn positions(&self) -> Range<u64> {
        self.start..self.end
    }

    pub(crate) fn stats(&self) -> &BlockStats {
        &self.stats
    }

    /// The size of the whole block, with this header.
    pub(crate) fn block_bytes(&self) -> u64 {
        header_size(&self.magic) as u64 + u64::from(self.payload_bytes)
    }

    /// Decodes the whole block that has this header. Returns `None` if its payload is damaged.
    pub(crate) fn decode(&self, block: &[u8]) -> Option<Vec<u64>> {
        let payload = block.get(header_size(&self.magic)..)?;
        if !has_checksum(payload, self.payload_checksum) {
            return None;
        }
        codec::decode(payload, (self.end - self.start) as usize)
    }
}

/// The fuzzer skips checksums. It would never guess one, but a hostile file has the right ones.
fn has_checksum(bytes: &[u8], checksum: u32) -> bool {
    cfg!(fuzzing) || crc32fast::hash(bytes) == checksum
}

/// Encodes the words at these positions of a lane as a block, which it builds in `buffer`.
pub(crate) fn encode<'a>(
    lane: LaneId,
    positions: Range<u64>,
    words: &[u64],
    buffer: &'a mut Vec<u8>,
) -> (&'a [u8], BlockStats) {
    let worst_case = HEADER_BYTES + words.len() * MAX_BYTES_PER_WORD;
    if buffer.len() < worst_case {
        // Unlike `resize`, a new zeroed vector takes no memory until it is touched.
        *buffer = vec![0; worst_case];
    }
    let (header_place, payload) = buffer.split_at_mut(HEADER_BYTES);
    let (payload_bytes, stats) = codec::encode(words, payload);
    let mut header = BlockHeader {
        magic: MAGIC,
        checksum: 0,
        lane,
        payload_bytes: payload_bytes as u32,
        payload_checksum: crc32fast::hash(&payload[..payload_bytes]),
        zero: 0,
        start: positions.start,
        end: positions.end,
        stats,
    };
    header.checksum = crc32fast::hash(&bytemuck::bytes_of(&header)[CHECKED_FROM..]);
    header_place.copy_from_slice(bytemuck::bytes_of(&header));
    (&buffer[..HEADER_BYTES + payload_bytes], stats)
}

#[cfg(test)]
mod tests {
    use rocscope_plugin::abi::MAX_DOMAINS;
    use rocscope_plugin::{Operation, OwnedRecord};

    use super::*;

    #[test]
    fn a_block_counts_each_domain_apart() {
        let mut words = Vec::new();
        for domain in 1..MAX_DOMAINS {
            let record = OwnedRecord::new(Operation::from_code((domain as u32) << 16));
            words.extend(record.as_record().words().repeat(domain));
        }
        let mut buffer = Vec::new();
        let (block, _) = encode(LaneId(3), 0..words.len() as u64, &words, &mut buffer);

        let header = BlockHeader::parse(block).unwrap();
        let mut counts = [0; MAX_DOMAINS];
        header.stats().add_counts_to(&mut counts);
        assert_eq!(counts, std::array::from_fn(|domain| domain as u64));
        assert_eq!(header.decode(block), Some(words));
    }
}
