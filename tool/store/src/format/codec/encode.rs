//! The writing half of the codec. Most records repeat their shape's last but for the times and the
//! next correlation id, and those have a loop of their own.

use rocscope_core::buffer::lane::ring_records;
use rocscope_plugin::Record;
use rocscope_plugin::abi::{HEADER_WORDS, IN_TICKS, field_count};
use rustc_hash::FxHashMap;

use super::{
    END_SHIFT, FAR_SHAPE, FRONT_BYTES, HEAD_BYTES, SHAPE_SHIFT, WITH_MASK, WITH_TEXT, set_bits,
    unit,
};
use crate::format::block_stats::Summary;

/// Encodes the records in some words of a ring into `bytes`, which has
/// [`MAX_BYTES_PER_WORD`](super::MAX_BYTES_PER_WORD) for each. Returns how many bytes they took.
pub fn encode(words: &[u64], bytes: &mut [u8]) -> (usize, Summary) {
    let (mut summary, mut earlier, room) = (Summary::EMPTY, Earlier::default(), bytes.len());
    let mut at = Progress { words, unused: bytes, last_ends: [0; 2], last_id: 0 };
    while let Some(record) = ring_records(at.words).next() {
        let (first, start, end) = (record.words()[0], record.start_ns(), record.end_ns());
        summary.add(first, start, end);
        let gap = zigzag(start, std::mem::replace(&mut at.last_ends[unit(first)], end));
        let (head, length) = put_times(at.unused, gap, end.wrapping_sub(start));
        let mut out = Output { bytes: at.unused, length };
        let head = head | earlier.put_changes(&mut out, record, at.last_id.wrapping_add(1));
        out.bytes[..HEAD_BYTES].copy_from_slice(&head.to_le_bytes());
        at.unused = &mut out.bytes[out.length..];
        (at.words, at.last_id) = (&at.words[record.words().len()..], record.correlation_id());
        at = put_repeats(at, &earlier.recent, &mut summary);
    }
    (room - at.unused.len(), summary)
}

/// What is left to encode and to fill, and what the next record is measured from.
struct Progress<'a, 'b> {
    words: &'a [u64],
    unused: &'b mut [u8],
    last_ends: [u64; 2],
    last_id: u64,
}

/// Goes on for as long as each record is in ticks, follows the last in time and in id, and has the
/// body of its shape's last. That also gives its length.
#[inline(never)]
fn put_repeats<'a, 'b>(
    at: Progress<'a, 'b>,
    recent: &[Recent<'_>; 256],
    summary: &mut Summary,
) -> Progress<'a, 'b> {
    let Progress { mut words, mut unused, last_ends: [in_ns, mut last_end], mut last_id } = at;
    while let Some((&[first, start, end, id], mut rest)) = words.split_first_chunk() {
        let recent = &recent[place_of(first)];
        if first & IN_TICKS == 0 || recent.first != first || id != last_id.wrapping_add(1) {
            break;
        }
        let Some(gap) = start.checked_sub(last_end).and_then(|gap| gap.checked_mul(2)) else {
            break;
        };
        let Some(duration) = end.checked_sub(start) else { break };
        if !recent.body.is_empty() {
            match rest.split_at_checked(recent.body.len()) {
                Some((body, after)) if is_same(body, recent.body) => rest = after,
                _ => break,
            }
        }
        let (head, length) = put_times(unused, gap, duration);
        unused[..HEAD_BYTES].copy_from_slice(&(head | recent.head).to_le_bytes());
        summary.count(first);
        (words, unused, last_end, last_id) = (rest, &mut unused[length..], end, id);
    }
    if words.len() < at.words.len() {
        summary.cover(IN_TICKS, at.words[1], last_end);
    }
    Progress { words, unused, last_ends: [in_ns, last_end], last_id }
}

/// Writes the times behind the place of a head. Returns their bits of it, and where they end.
#[inline(always)]
fn put_times(bytes: &mut [u8], gap: u64, duration: u64) -> (u16, usize) {
    let front = &mut bytes[..FRONT_BYTES];
    let [gap_code, duration_code] = [gap, duration].map(|time| (time | 1).ilog2() as usize / 8);
    front[HEAD_BYTES..][..8].copy_from_slice(&gap.to_le_bytes());
    front[HEAD_BYTES + gap_code + 1..][..8].copy_from_slice(&duration.to_le_bytes());
    ((gap_code | duration_code << END_SHIFT) as u16, HEAD_BYTES + gap_code + duration_code + 2)
}

/// They are a few words or none, for which a call to `memcmp` would take longer.
#[inline(always)]
fn is_same(one: &[u64], other: &[u64]) -> bool {
    one.len() == other.len() && one.iter().zip(other).all(|(one, other)| one == other)
}

#[inline(always)]
fn zigzag(value: u64, base: u64) -> u64 {
    let difference = value.wrapping_sub(base) as i64;
    ((difference << 1) ^ (difference >> 63)) as u64
}

/// What the block has had so far.
struct Earlier<'a> {
    /// Shapes that a head can name, each at [`place_of`] its first word, which is never 0.
    recent: [Recent<'a>; 256],
    shape_numbers: FxHashMap<u64, usize>,
    /// By shape, the fields and the text of its last record.
    bodies: Vec<&'a [u64]>,
    text_numbers: FxHashMap<&'a [u64], usize>,
}

#[derive(Clone, Copy, Default)]
struct Recent<'a> {
    first: u64,
    /// The shape, as it stands in a head.
    head: u16,
    body: &'a [u64],
}

#[inline(always)]
fn place_of(first: u64) -> usize {
    (first.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize
}

impl Default for Earlier<'_> {
    fn default() -> Self {
        let (shape_numbers, bodies, text_numbers) = Default::default();
        Self { recent: [Recent::default(); _], shape_numbers, bodies, text_numbers }
    }
}

impl<'a> Earlier<'a> {
    /// Writes what follows a record's times. Returns its bits of the head.
    #[inline(always)]
    fn put_changes(&mut self, out: &mut Output<'_>, record: Record<'a>, expected_id: u64) -> u16 {
        let (first, body) = (record.words()[0], &record.words()[HEADER_WORDS..]);
        let (mut head, last_body) = self.put_shape(out, first, body);
        let (fields, text) = body.split_at(field_count(first));
        let (last_fields, last_text) = last_body.split_at_checked(fields.len()).unwrap_or_default();

        let last_field = |at: usize| last_fields.get(at).copied().unwrap_or(0);
        let id = record.correlation_id();
        let mask = (0..fields.len()).fold(u64::from(id != expected_id), |mask, at| {
            mask | u64::from(fields[at] != last_field(at)) << (at + 1)
        });
        if mask != 0 {
            head |= WITH_MASK;
            out.put(mask);
            if mask & 1 != 0 {
                out.put(zigzag(id, expected_id));
            }
            set_bits(mask >> 1).for_each(|at| out.put(zigzag(fields[at], last_field(at))));
        }
        if !is_same(text, last_text) {
            head |= WITH_TEXT;
            let unused = self.text_numbers.len();
            match *self.text_numbers.entry(text).or_insert(unused) {
                number if number < unused => out.put((number as u64) << 1 | 1),
                _ => {
                    out.put((record.text_bytes().len() as u64) << 1);
                    out.put_bytes(record.text_bytes());
                }
            }
        }
        head
    }

    /// Returns the shape as it stands in a head, and the body of its last record.
    #[inline(always)]
    fn put_shape(&mut self, out: &mut Output<'_>, first: u64, body: &'a [u64]) -> (u16, &'a [u64]) {
        let (recent, unused) = (&mut self.recent[place_of(first)], self.bodies.len());
        let number = match recent.first == first {
            true => usize::from(recent.head >> SHAPE_SHIFT),
            false => *self.shape_numbers.entry(first).or_insert(unused),
        };
        let head = (number.min(FAR_SHAPE) as u16) << SHAPE_SHIFT;
        if number < FAR_SHAPE {
            *recent = Recent { first, head, body };
        } else {
            out.put(number as u64);
        }
        if number == unused {
            out.put_bytes(&first.to_le_bytes());
            self.bodies.push(&[]);
        }
        (head, std::mem::replace(&mut self.bodies[number], body))
    }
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
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.bytes[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
    }
}
