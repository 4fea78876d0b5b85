//! The reading half of the codec. It believes nothing: the bytes may be anyone's.

use std::ops::Range;

use rocscope_plugin::abi::{HAS_TEXT, HEADER_WORDS, field_count, text_words, write_text};

use super::{
    END_SHIFT, FAR_SHAPE, FRONT_BYTES, HEAD_BYTES, SHAPE_SHIFT, WITH_MASK, WITH_TEXT, set_bits,
    unit,
};

struct Shape {
    first: u64,
    /// Where among the words the fields and the text of its last record are.
    body: Range<usize>,
}

/// The records in a block's bytes, or `None` if those make no sense or would take over `max_words`.
pub fn decode(mut bytes: &[u8], max_words: usize) -> Option<Vec<u64>> {
    let words = Vec::with_capacity(max_words);
    let mut block = Block { words, max_words, shapes: Vec::new(), texts: Vec::new() };
    let (mut last_ends, mut id) = ([0; 2], 0_u64);
    while !bytes.is_empty() {
        let (head, gap, duration) = take_front(&mut bytes)?;
        let (at, mut number) = (block.words.len(), usize::from(head >> SHAPE_SHIFT));
        let is_known = number < block.shapes.len().min(FAR_SHAPE);
        if !is_known {
            (number, bytes) = block.take_shape(number, bytes)?;
        }
        let Shape { first, ref body } = *block.shapes.get(number)?;
        let start = add(last_ends[unit(first)], gap);
        last_ends[unit(first)] = start.wrapping_add(duration);
        id = id.wrapping_add(1);
        if at + HEADER_WORDS > max_words {
            return None;
        }
        block.words.extend_from_slice(&[first, start, start.wrapping_add(duration), id]);
        if !is_known || head & (WITH_MASK | WITH_TEXT) != 0 {
            bytes = block.take_changes(number, head, bytes)?;
            id = block.words[at + HEADER_WORDS - 1];
        } else if !body.is_empty() {
            block.repeat(body.clone())?;
        }
    }
    Some(block.words)
}

/// A record's head, and the two numbers that give its times.
#[inline(always)]
fn take_front(bytes: &mut &[u8]) -> Option<(u16, u64, u64)> {
    #[cold]
    fn pad(bytes: &[u8]) -> [u8; FRONT_BYTES] {
        std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))
    }
    const LOW_BYTES: [u64; 8] = [0xff, 0xffff, !0 >> 40, !0 >> 32, !0 >> 24, !0 >> 16, !0 >> 8, !0];

    let padded;
    let front = match bytes.first_chunk() {
        Some(front) => front,
        None => {
            padded = pad(bytes);
            &padded
        }
    };
    let head = u16::from_le_bytes(*front.first_chunk()?);
    let [gap_code, duration_code] = [head, head >> END_SHIFT].map(|bits| usize::from(bits & 7));
    let time = |at: usize, code: usize| {
        front[at..].first_chunk().map(|word| u64::from_le_bytes(*word) & LOW_BYTES[code])
    };
    *bytes = bytes.get(HEAD_BYTES + gap_code + duration_code + 2..)?;
    Some((head, time(HEAD_BYTES, gap_code)?, time(HEAD_BYTES + gap_code + 1, duration_code)?))
}

/// A block as far as it has been decoded. Its methods return the bytes that they have not taken.
struct Block {
    words: Vec<u64>,
    max_words: usize,
    shapes: Vec<Shape>,
    /// Where among the words each text first stands.
    texts: Vec<Range<usize>>,
}

impl Block {
    #[inline(never)]
    fn take_shape<'a>(&mut self, in_head: usize, mut bytes: &'a [u8]) -> Option<(usize, &'a [u8])> {
        let number = if in_head == FAR_SHAPE { take(&mut bytes)? as usize } else { in_head };
        if number == self.shapes.len() {
            let first = u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?);
            self.shapes.push((first != 0).then_some(Shape { first, body: 0..0 })?);
        }
        Some((number, bytes))
    }

    /// Adds the body to the header that the words end with, and mends that one's correlation id.
    #[inline(never)]
    fn take_changes<'a>(
        &mut self,
        shape: usize,
        head: u16,
        mut bytes: &'a [u8],
    ) -> Option<&'a [u8]> {
        let Shape { first, body: ref last } = self.shapes[shape];
        let (fields, count, last) = (self.words.len(), field_count(first), last.clone());
        if last.is_empty() {
            self.add_zeros(count)?;
        } else {
            self.repeat(last.start..last.start + count)?;
        }
        if head & WITH_MASK != 0 {
            let id_and_fields = &mut self.words[fields - 1..];
            for at in set_bits(take(&mut bytes)?) {
                let word = id_and_fields.get_mut(at)?;
                *word = add(*word, take(&mut bytes)?);
            }
        }
        match (first & HAS_TEXT != 0, head & WITH_TEXT != 0) {
            (true, true) => self.take_text(&mut bytes)?,
            (true, false) if !last.is_empty() => self.repeat(last.start + count..last.end)?,
            (false, false) => {}
            _ => return None,
        }
        self.shapes[shape].body = fields..self.words.len();
        Some(bytes)
    }

    fn take_text(&mut self, bytes: &mut &[u8]) -> Option<()> {
        let (code, from) = (take(bytes)? as usize, self.words.len());
        if code & 1 != 0 {
            return self.repeat(self.texts.get(code >> 1)?.clone());
        }
        let text = bytes.split_off(..code >> 1)?;
        self.add_zeros(text_words(text.len()))?;
        write_text(&mut self.words[from..], text);
        self.texts.push(from..self.words.len());
        Some(())
    }

    #[inline(always)]
    fn repeat(&mut self, words: Range<usize>) -> Option<()> {
        let has_room = self.words.len() + words.len() <= self.max_words;
        has_room.then(|| self.words.extend_from_within(words))
    }

    fn add_zeros(&mut self, count: usize) -> Option<()> {
        let length = self.words.len() + count;
        (length <= self.max_words).then(|| self.words.resize(length, 0))
    }
}

#[inline(always)]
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

#[inline(always)]
fn add(base: u64, zigzag: u64) -> u64 {
    base.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg())
}
