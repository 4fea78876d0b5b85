//! Records as the bytes of a block, and back. It knows no domain, and every block stands alone.
//!
//! A record is written as how it differs from earlier ones, in LEB128 numbers; differences are
//! zigzag-coded. Records with the same first word (operation, layout and thread) have one *shape*.
//!
//! ```text
//! shape * 2 + has mask    the next unused shape is followed by its first word, in 8 bytes
//! start                   less the end of the last record in the same unit, ticks or nanoseconds
//! end                     less the start
//! mask                    bit 0: the correlation id is not the last one plus 1
//!                         bit 1 + i: field i is not as in the shape's last record, or 0 at first
//! differences             one for each bit of the mask
//! text                    length * 2 and the bytes; or the number of an earlier text * 2 + 1
//! ```

use std::ops::Range;

use rocscope_core::lane::ring_records;
use rocscope_plugin::abi::{HAS_TEXT, HEADER_WORDS, IN_TICKS, field_count, text_words, write_text};
use rustc_hash::FxHashMap;

use crate::summary::Summary;

/// No word takes more when it is encoded.
pub const MAX_BYTES_PER_WORD: usize = 16;

/// The context that both ends keep, apart from shapes and texts.
#[derive(Default)]
struct Previous {
    /// By unit.
    ends: [u64; 2],
    correlation: u64,
}

impl Previous {
    fn end(&mut self, first_word: u64) -> &mut u64 {
        &mut self.ends[usize::from(first_word & IN_TICKS != 0)]
    }
}

/// What the encoder remembers of a shape's last record.
#[derive(Default)]
struct Shape<'a> {
    fields: &'a [u64],
    text: &'a [u64],
    text_number: u64,
}

/// Numbers first words in the order in which they come.
struct ShapeNumbers {
    /// Spares most records the map. A first word is never 0.
    recent: [(u64, usize); 64],
    all: FxHashMap<u64, usize>,
}

impl ShapeNumbers {
    #[inline]
    fn of(&mut self, first: u64) -> usize {
        let recent = &mut self.recent[(first.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize];
        if recent.0 != first {
            *recent = (first, look_up(&mut self.all, first));
        }
        recent.1
    }
}

#[inline(never)]
fn look_up<K: std::hash::Hash + Eq>(numbers: &mut FxHashMap<K, usize>, key: K) -> usize {
    let unused = numbers.len();
    *numbers.entry(key).or_insert(unused)
}

/// Encodes the records in some words of a ring into `bytes`, which has [`MAX_BYTES_PER_WORD`] for
/// each. Returns how many bytes they took.
pub fn encode(words: &[u64], bytes: &mut [u8]) -> (usize, Summary) {
    let (mut out, mut summary) = (Output { bytes, length: 0 }, Summary::EMPTY);
    let mut previous = Previous::default();
    let mut numbers = ShapeNumbers { recent: [(0, 0); 64], all: FxHashMap::default() };
    let mut shapes: Vec<Shape<'_>> = Vec::new();
    let mut texts: FxHashMap<&[u64], usize> = FxHashMap::default();
    for record in ring_records(words) {
        let Some((&[first, start, end, correlation], rest)) = record.words().split_first_chunk()
        else {
            continue;
        };
        summary.add(first, start, end);
        let (fields, text) = rest.split_at(field_count(first));
        let (number, is_new) = (numbers.of(first), numbers.all.len() > shapes.len());
        if is_new {
            shapes.push(Shape::default());
        }
        let shape = &mut shapes[number];
        let last_fields = std::mem::replace(&mut shape.fields, fields);
        let last_field = |index: usize| last_fields.get(index).copied().unwrap_or(0);
        let expected_id = std::mem::replace(&mut previous.correlation, correlation).wrapping_add(1);
        let mask = (0..fields.len()).fold(u64::from(correlation != expected_id), |mask, at| {
            mask | u64::from(fields[at] != last_field(at)) << (at + 1)
        });

        out.put((number as u64) << 1 | u64::from(mask != 0));
        if is_new {
            out.put_bytes(&first.to_le_bytes());
        }
        out.put_difference(start, std::mem::replace(previous.end(first), end));
        out.put_difference(end, start);
        if mask != 0 {
            out.put(mask);
            if mask & 1 != 0 {
                out.put_difference(correlation, expected_id);
            }
            set_bits(mask >> 1).for_each(|at| out.put_difference(fields[at], last_field(at)));
        }
        if first & HAS_TEXT != 0 {
            let known = texts.len() as u64;
            if !std::mem::replace(&mut shape.text, text).iter().eq(text) {
                shape.text_number = look_up(&mut texts, text) as u64;
            }
            if shape.text_number < known {
                out.put(shape.text_number << 1 | 1);
            } else {
                out.put((record.text_bytes().len() as u64) << 1);
                out.put_bytes(record.text_bytes());
            }
        }
    }
    (out.length, summary)
}

struct Output<'a> {
    bytes: &'a mut [u8],
    length: usize,
}

impl Output<'_> {
    #[inline(always)]
    fn put(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.bytes[self.length] = number as u8 | 0x80;
            self.length += 1;
            number >>= 7;
        }
        self.bytes[self.length] = number as u8;
        self.length += 1;
    }

    #[inline(always)]
    fn put_difference(&mut self, value: u64, base: u64) {
        let difference = value.wrapping_sub(base) as i64;
        self.put(((difference << 1) ^ (difference >> 63)) as u64);
    }

    #[inline(always)]
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.bytes[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
    }
}

/// The records in a block's bytes, or `None` if those make no sense or would take over `max_words`.
pub fn decode(mut bytes: &[u8], max_words: usize) -> Option<Vec<u64>> {
    let mut words: Vec<u64> = Vec::with_capacity(max_words);
    let mut previous = Previous::default();
    // Each shape's first word, and where in `words` the fields of its last record are.
    let mut shapes: Vec<(u64, Option<usize>)> = Vec::new();
    // Where in `words` each text first stands.
    let mut texts: Vec<Range<usize>> = Vec::new();
    while !bytes.is_empty() {
        let tag = take(&mut bytes)?;
        let shape = usize::try_from(tag >> 1).ok()?;
        if shape == shapes.len() {
            shapes.push((u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?), None));
        }
        let (first, last_fields) = shapes.get_mut(shape)?;
        let (first, count) = (*first, field_count(*first));
        let start = add(*previous.end(first), take_time(&mut bytes)?);
        let end = add(start, take_time(&mut bytes)?);
        *previous.end(first) = end;
        let mask = if tag & 1 != 0 { take(&mut bytes)? } else { 0 };
        previous.correlation = previous.correlation.wrapping_add(1);
        if mask & 1 != 0 {
            previous.correlation = take_sum(&mut bytes, previous.correlation)?;
        }
        if first == 0 || words.len() + HEADER_WORDS + count > max_words {
            return None;
        }
        words.extend_from_slice(&[first, start, end, previous.correlation]);

        let fields = words.len();
        if count > 0 {
            match last_fields.replace(fields) {
                Some(last) if count == 1 => words.push(words[last]),
                Some(last) => words.extend_from_within(last..last + count),
                None => words.resize(fields + count, 0),
            }
        }
        for at in set_bits(mask >> 1) {
            let field = words.get_mut(fields + at)?;
            *field = take_sum(&mut bytes, *field)?;
        }
        if first & HAS_TEXT != 0 {
            let (code, from) = (usize::try_from(take(&mut bytes)?).ok()?, words.len());
            if code & 1 == 0 {
                let text = bytes.split_off(..code >> 1)?;
                words.resize(Some(from + text_words(text.len())).filter(|to| *to <= max_words)?, 0);
                write_text(&mut words[from..], text);
                texts.push(from..words.len());
            } else {
                let text = texts.get(code >> 1).filter(|text| from + text.len() <= max_words)?;
                words.extend_from_within(text.clone());
            }
        }
    }
    Some(words)
}

fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lowest)
    })
}

#[inline]
fn take(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// As [`take`], with no branch on a length of up to four bytes. That of a time cannot be foreseen.
#[inline(always)]
fn take_time(bytes: &mut &[u8]) -> Option<u64> {
    let word = bytes.first_chunk().map_or(u32::MAX, |four| u32::from_le_bytes(*four));
    let last_bytes = !word & 0x8080_8080;
    if last_bytes == 0 {
        return take(bytes);
    }
    *bytes = &bytes[last_bytes.trailing_zeros() as usize / 8 + 1..];
    let bits = word & (last_bytes ^ (last_bytes - 1));
    let pairs = bits & 0x007f_007f | (bits & 0x7f00_7f00) >> 1;
    Some((pairs & 0x3fff | (pairs & 0x3fff_0000) >> 2).into())
}

#[inline]
fn take_sum(bytes: &mut &[u8], base: u64) -> Option<u64> {
    take(bytes).map(|zigzag| add(base, zigzag))
}

#[inline(always)]
fn add(base: u64, zigzag: u64) -> u64 {
    base.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use rocscope_plugin::{Domain, HipOp, Operation, OwnedRecord, RecordIter};

    use super::*;

    fn encoded(words: &[u64]) -> Vec<u8> {
        let mut bytes = vec![0; words.len() * MAX_BYTES_PER_WORD];
        let (length, summary) = encode(words, &mut bytes);
        assert_eq!(summary, Summary::of(words));
        bytes[..length].to_vec()
    }

    /// Few distinct values, so that shapes, fields and texts repeat; and some that are extreme.
    fn word() -> impl Strategy<Value = u64> {
        let of_any_length = (any::<u64>(), 0..64).prop_map(|(number, shift)| number >> shift);
        prop_oneof![0..3_u64, of_any_length, Just(u64::MAX)]
    }

    fn record() -> impl Strategy<Value = Vec<u64>> {
        let text = prop::option::of(prop_oneof![
            Just(b"again".to_vec()),
            prop::collection::vec(any::<u8>(), 0..40)
        ]);
        let fields =
            prop_oneof![prop::collection::vec(word(), 0..3), prop::collection::vec(word(), 63)];
        (0..3_u16, 1..3_u32, [word(), word(), word()], fields, text, any::<bool>()).prop_map(
            |(id, thread, [start, end, correlation], fields, text, is_in_ticks)| {
                let record = OwnedRecord::new(Operation::new(Domain::Hip, id)).with_thread(thread);
                let record = record.with_times(start, end).with_correlation_id(correlation);
                let record = fields
                    .iter()
                    .enumerate()
                    .fold(record, |record, (at, value)| record.with_field(at, *value));
                let mut words =
                    text.iter().fold(record, OwnedRecord::with_text).as_record().words().to_vec();
                words[0] |= if is_in_ticks { IN_TICKS } else { 0 };
                words
            },
        )
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn records_come_back_as_they_were(records in prop::collection::vec(record(), 0..40)) {
            let words = records.concat();
            prop_assert_eq!(decode(&encoded(&words), words.len()), Some(words));
        }

        #[test]
        fn damaged_bytes_give_whole_records_within_the_limit_or_nothing(
            records in prop::collection::vec(record(), 1..20),
            (place, byte) in any::<(prop::sample::Index, u8)>(),
        ) {
            let words = records.concat();
            let mut bytes = encoded(&words);
            *place.get_mut(&mut bytes) = byte;
            if let Some(decoded) = decode(&bytes, words.len()) {
                prop_assert!(decoded.len() <= words.len());
                prop_assert_eq!(RecordIter::new(&decoded).map(|record| record.words().len()).sum::<usize>(), decoded.len());
            }
        }
    }

    #[test]
    fn a_plain_call_takes_a_few_bytes() {
        let call = |id: u64| {
            OwnedRecord::new(HipOp::GetDevice)
                .with_times(id * 5000, id * 5000 + 200)
                .with_correlation_id(id)
        };
        let words: Vec<u64> =
            (1..=1000).flat_map(|id| call(id).as_record().words().to_vec()).collect();
        assert_eq!(encoded(&words).len(), 8 + 5 * 1000);
    }
}
