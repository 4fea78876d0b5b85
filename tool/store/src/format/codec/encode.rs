//! The encoder.
//!
//! Most records are *repeats*: they differ from the last record of their shape only in their times
//! and in having the next correlation id. Those are encoded by a tight loop of their own.

use rocscope_core::buffer::lane::ring_records;
use rocscope_plugin::abi::{HEADER_WORDS, IN_TICKS, field_count};
use rocscope_plugin::{Operation, Record};
use rustc_hash::FxHashMap;

use super::{
    DURATION_SHIFT, LastEnds, MAX_PREFIX_BYTES, SHAPE_ESCAPE, SHAPE_SHIFT, TAG_BYTES, WITH_MASK,
    WITH_TEXT, set_bits,
};
use crate::format::block_stats::BlockStats;

/// Encodes the records in a segment of a ring, and returns how many bytes they took. `bytes` has
/// [`MAX_BYTES_PER_WORD`](super::MAX_BYTES_PER_WORD) for each word.
pub fn encode(words: &[u64], bytes: &mut [u8]) -> (usize, BlockStats) {
    let capacity = bytes.len();
    let mut stats = BlockStats::EMPTY;
    let mut history = History::new();
    let mut state =
        State { input: words, output: bytes, last_ends: LastEnds::default(), last_id: 0 };
    while let Some(record) = ring_records(state.input).next() {
        stats.add(record);
        let last_end = state.last_ends.for_record(record.words()[0]);
        let gap = zigzag(record.start_ns(), *last_end);
        *last_end = record.end_ns();
        let duration = record.end_ns().wrapping_sub(record.start_ns());

        let (mut tag, length) = write_times(state.output, gap, duration);
        let mut output = Output { bytes: state.output, length };
        tag |= history.write_changes(&mut output, record, state.last_id.wrapping_add(1));
        output.bytes[..TAG_BYTES].copy_from_slice(&tag.to_le_bytes());

        state.output = &mut output.bytes[output.length..];
        state.input = &state.input[record.words().len()..];
        state.last_id = record.correlation_id();
        state = write_repeats(state, &history.cache, &mut stats);
    }
    (capacity - state.output.len(), stats)
}

/// What is left to encode and to fill, and what the next record is measured from.
struct State<'a, 'b> {
    input: &'a [u64],
    output: &'b mut [u8],
    last_ends: LastEnds,
    last_id: u64,
}

/// Encodes records for as long as each is a repeat, is in ticks, and starts after the last one ends.
/// The state is passed by value so that the loop keeps it in registers.
#[inline(never)]
fn write_repeats<'a, 'b>(
    state: State<'a, 'b>,
    cache: &ShapeCache<'_>,
    stats: &mut BlockStats,
) -> State<'a, 'b> {
    let State { mut input, mut output, mut last_ends, mut last_id } = state;
    let mut last_end = *last_ends.for_record(IN_TICKS);
    while let Some((&[first_word, start, end, id], mut rest)) = input.split_first_chunk() {
        let shape = &cache[cache_index(first_word)];
        let is_in_ticks = first_word & IN_TICKS != 0;
        if !is_in_ticks || shape.first_word != first_word || id != last_id.wrapping_add(1) {
            break;
        }
        // The zigzag code of a gap that is not negative is twice the gap.
        let Some(gap) = start.checked_sub(last_end).and_then(|gap| gap.checked_mul(2)) else {
            break;
        };
        let Some(duration) = end.checked_sub(start) else { break };
        if !shape.last_body.is_empty() {
            match rest.split_at_checked(shape.last_body.len()) {
                Some((body, after)) if are_equal(body, shape.last_body) => rest = after,
                _ => break,
            }
        }
        let (tag, length) = write_times(output, gap, duration);
        output[..TAG_BYTES].copy_from_slice(&(tag | shape.tag).to_le_bytes());
        stats.count(Operation::from_code(first_word as u32));
        input = rest;
        output = &mut output[length..];
        last_end = end;
        last_id = id;
    }
    // Repeats are in order of time, so the first start and the last end bound them all.
    if let [_, first_start, ..] = state.input[..state.input.len() - input.len()] {
        stats.include_ticks(first_start, last_end);
    }
    *last_ends.for_record(IN_TICKS) = last_end;
    State { input, output, last_ends, last_id }
}

/// Writes the gap and the duration after the place of the tag. Returns their bits of the tag, and
/// the offset at which they end.
#[inline(always)]
fn write_times(bytes: &mut [u8], gap: u64, duration: u64) -> (u16, usize) {
    let gap_size = (gap | 1).ilog2() as usize / 8 + 1;
    let duration_size = (duration | 1).ilog2() as usize / 8 + 1;
    // Each store is of eight bytes, and the next store overwrites the excess.
    let prefix = &mut bytes[..MAX_PREFIX_BYTES];
    prefix[TAG_BYTES..][..8].copy_from_slice(&gap.to_le_bytes());
    prefix[TAG_BYTES + gap_size..][..8].copy_from_slice(&duration.to_le_bytes());
    let tag = (gap_size - 1) | (duration_size - 1) << DURATION_SHIFT;
    (tag as u16, TAG_BYTES + gap_size + duration_size)
}

/// `==` would call `memcmp`, which takes longer than comparing these few words inline.
#[inline(always)]
fn are_equal(left: &[u64], right: &[u64]) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(left, right)| left == right)
}

#[inline(always)]
fn zigzag(value: u64, base: u64) -> u64 {
    let difference = value.wrapping_sub(base) as i64;
    ((difference << 1) ^ (difference >> 63)) as u64
}

/// A direct-mapped cache of the shapes whose numbers fit in a tag. An empty entry has a first word
/// of 0, which no record has.
type ShapeCache<'a> = [CachedShape<'a>; 256];

#[derive(Clone, Copy, Default)]
struct CachedShape<'a> {
    first_word: u64,
    /// The shape's bits of a tag.
    tag: u16,
    last_body: &'a [u64],
}

/// A Fibonacci hash of the first word.
#[inline(always)]
fn cache_index(first_word: u64) -> usize {
    (first_word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize
}

/// The shapes and the texts that the block has had so far.
struct History<'a> {
    cache: ShapeCache<'a>,
    shape_numbers: FxHashMap<u64, usize>,
    /// The fields and the text of each shape's last record, by the shape's number.
    last_bodies: Vec<&'a [u64]>,
    text_numbers: FxHashMap<&'a [u64], usize>,
}

impl<'a> History<'a> {
    fn new() -> Self {
        Self {
            cache: [CachedShape::default(); _],
            shape_numbers: FxHashMap::default(),
            last_bodies: Vec::new(),
            text_numbers: FxHashMap::default(),
        }
    }

    /// Writes all that follows a record's times, and returns the bits of the tag that describe it.
    #[inline(always)]
    fn write_changes(&mut self, output: &mut Output<'_>, record: Record<'a>, next_id: u64) -> u16 {
        let first_word = record.words()[0];
        let body = &record.words()[HEADER_WORDS..];
        let (mut tag, last_body) = self.write_shape(output, first_word, body);
        let (fields, text) = body.split_at(field_count(first_word));
        let (last_fields, last_text) = last_body.split_at_checked(fields.len()).unwrap_or_default();
        let last_field = |index: usize| last_fields.get(index).copied().unwrap_or(0);

        let mut mask = u64::from(record.correlation_id() != next_id);
        for (index, field) in fields.iter().enumerate() {
            mask |= u64::from(*field != last_field(index)) << (index + 1);
        }
        if mask != 0 {
            tag |= WITH_MASK;
            output.write_leb128(mask);
            if mask & 1 != 0 {
                output.write_leb128(zigzag(record.correlation_id(), next_id));
            }
            for index in set_bits(mask >> 1) {
                output.write_difference(fields[index], last_field(index));
            }
        }
        if !are_equal(text, last_text) {
            tag |= WITH_TEXT;
            let new_number = self.text_numbers.len();
            let number = *self.text_numbers.entry(text).or_insert(new_number);
            if number == new_number {
                output.write_leb128((record.text_bytes().len() as u64) << 1);
                output.write_bytes(record.text_bytes());
            } else {
                output.write_leb128((number as u64) << 1 | 1);
            }
        }
        tag
    }

    /// Makes `body` the last of its shape. Returns the shape's bits of the tag, and its previous body.
    #[inline(always)]
    fn write_shape(
        &mut self,
        output: &mut Output<'_>,
        first_word: u64,
        body: &'a [u64],
    ) -> (u16, &'a [u64]) {
        let cached = &mut self.cache[cache_index(first_word)];
        let new_number = self.last_bodies.len();
        let number = if cached.first_word == first_word {
            usize::from(cached.tag >> SHAPE_SHIFT)
        } else {
            *self.shape_numbers.entry(first_word).or_insert(new_number)
        };
        let tag = (number.min(SHAPE_ESCAPE) as u16) << SHAPE_SHIFT;
        if number < SHAPE_ESCAPE {
            *cached = CachedShape { first_word, tag, last_body: body };
        } else {
            output.write_leb128(number as u64);
        }
        if number == new_number {
            output.write_bytes(&first_word.to_le_bytes());
            self.last_bodies.push(&[]);
        }
        (tag, std::mem::replace(&mut self.last_bodies[number], body))
    }
}

struct Output<'a> {
    bytes: &'a mut [u8],
    length: usize,
}

impl Output<'_> {
    /// The two values differ, so a first number of 0 is free to say that only the upper halves do.
    #[inline(always)]
    fn write_difference(&mut self, value: u64, base: u64) {
        if value as u32 == base as u32 {
            self.write_leb128(0);
            self.write_leb128(zigzag(value >> 32, base >> 32));
        } else {
            self.write_leb128(zigzag(value, base));
        }
    }

    #[inline(always)]
    fn write_leb128(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.write_bytes(&[number as u8 | 0x80]);
            number >>= 7;
        }
        self.write_bytes(&[number as u8]);
    }

    #[inline(always)]
    fn write_bytes(&mut self, bytes: &[u8]) {
        self.bytes[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
    }
}
