//! A block: records from one segment of one lane, encoded, behind a header of 120 bytes.
//!
//! ```text
//! 0    magic "BLK1"          4   CRC-32 of the rest of the header
//! 8    lane: u32             12  payload's bytes: u32
//! 16   payload's CRC-32      20  zero: u32
//! 24   the position in the lane of its first record: u64
//! 32   the position after its last, and after any unused words: u64
//! 40   of its records in nanoseconds, the first start, the first end and the last end: u64 each
//! 64   the same of its records in ticks
//! 88   by domain, how many records: 16 of u16
//! 120  payload
//! ```
//!
//! The positions are what make a record count once when it is both here and still in its lane. The
//! header has a checksum of its own, so that a reader can pass over a payload, and can find the next
//! block after damage.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::format::block_stats::Summary;
use crate::format::codec::{self, MAX_BYTES_PER_WORD};
use crate::format::files::MAX_SEGMENT_WORDS;

pub(crate) const MAGIC: [u8; 4] = *b"BLK1";
pub(crate) const HEADER_BYTES: usize = size_of::<Header>();
/// The header's checksum covers what follows it.
const CHECKED_FROM: usize = 8;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Header {
    magic: [u8; 4],
    checksum: u32,
    pub(crate) lane: u32,
    pub(crate) payload_bytes: u32,
    payload_checksum: u32,
    zero: u32,
    start: u64,
    end: u64,
    pub(crate) summary: Summary,
}

const _: () = assert!(HEADER_BYTES == 120);

impl Header {
    /// The header that these bytes begin with, if it is sound and its lengths are within the limits.
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.get(..HEADER_BYTES).filter(|bytes| bytes.starts_with(&MAGIC))?;
        let header: Self = bytemuck::pod_read_unaligned(bytes);
        let words = header.end.checked_sub(header.start)?;
        let is_sound = words <= MAX_SEGMENT_WORDS
            && u64::from(header.payload_bytes) <= words * MAX_BYTES_PER_WORD as u64
            && is_intact(&bytes[CHECKED_FROM..], header.checksum);
        is_sound.then_some(header)
    }

    pub(crate) fn positions(&self) -> Range<u64> {
        self.start..self.end
    }

    /// The block's records, unless its payload is damaged.
    pub(crate) fn open(&self, payload: &[u8]) -> Option<Vec<u64>> {
        is_intact(payload, self.payload_checksum)
            .then(|| codec::decode(payload, (self.end - self.start) as usize))?
    }
}

/// A fuzzer would never get past a checksum, and a file that is made to do harm has the right ones.
fn is_intact(bytes: &[u8], checksum: u32) -> bool {
    cfg!(fuzzing) || crc32fast::hash(bytes) == checksum
}

/// Makes a block of some of a lane's words, in `buffer`.
pub(crate) fn seal<'a>(
    lane: u32,
    positions: Range<u64>,
    words: &[u64],
    buffer: &'a mut Vec<u8>,
) -> (&'a [u8], Summary) {
    let room = HEADER_BYTES + words.len() * MAX_BYTES_PER_WORD;
    if buffer.len() < room {
        // New zeros take no memory until they are touched, and most never are.
        *buffer = vec![0; room];
    }
    let (front, payload) = buffer.split_at_mut(HEADER_BYTES);
    let (payload_bytes, summary) = codec::encode(words, payload);
    let mut header = Header {
        magic: MAGIC,
        checksum: 0,
        lane,
        payload_bytes: payload_bytes as u32,
        payload_checksum: crc32fast::hash(&payload[..payload_bytes]),
        zero: 0,
        start: positions.start,
        end: positions.end,
        summary,
    };
    header.checksum = crc32fast::hash(&bytemuck::bytes_of(&header)[CHECKED_FROM..]);
    front.copy_from_slice(bytemuck::bytes_of(&header));
    (&buffer[..HEADER_BYTES + payload_bytes], summary)
}
