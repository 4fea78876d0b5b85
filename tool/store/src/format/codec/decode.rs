//! The decoder. It trusts nothing: any bytes give either whole records or `None`.

use std::ops::Range;

use rocscope_plugin::abi::{HAS_TEXT, HEADER_WORDS, field_count, text_words, write_text};

use super::{
    DURATION_SHIFT, LastEnds, MAX_PREFIX_BYTES, SHAPE_ESCAPE, SHAPE_SHIFT, TAG_BYTES, WITH_MASK,
    WITH_TEXT, set_bits,
};

/// Decodes a block's payload. Returns `None` if it is invalid or decodes to more than `max_words`.
pub fn decode(mut bytes: &[u8], max_words: usize) -> Option<Vec<u64>> {
    let words = Vec::with_capacity(max_words);
    let mut decoder = Decoder { words, max_words, shapes: Vec::new(), texts: Vec::new() };
    let mut last_ends = LastEnds::default();
    let mut correlation_id = 0_u64;
    while !bytes.is_empty() {
        let Prefix { tag, gap, duration } = read_prefix(&mut bytes)?;
        let mut shape = usize::from(tag >> SHAPE_SHIFT);
        let is_known_shape = shape < decoder.shapes.len().min(SHAPE_ESCAPE);
        if !is_known_shape {
            let (number, rest) = decoder.read_shape(shape, bytes)?;
            shape = number;
            bytes = rest;
        }
        let Shape { first_word, ref last_body } = *decoder.shapes.get(shape)?;
        let last_end = last_ends.for_record(first_word);
        let start = add_zigzag(*last_end, gap);
        let end = start.wrapping_add(duration);
        *last_end = end;
        correlation_id = correlation_id.wrapping_add(1);

        let body_start = decoder.words.len() + HEADER_WORDS;
        if body_start > max_words {
            return None;
        }
        decoder.words.extend_from_slice(&[first_word, start, end, correlation_id]);
        if !is_known_shape || tag & (WITH_MASK | WITH_TEXT) != 0 {
            bytes = decoder.read_body(shape, tag, bytes)?;
            correlation_id = decoder.words[body_start - 1];
        } else if !last_body.is_empty() {
            decoder.repeat(last_body.clone())?;
        }
    }
    Some(decoder.words)
}

/// The part that every encoded record has.
struct Prefix {
    tag: u16,
    gap: u64,
    duration: u64,
}

/// Loads eight bytes for each time and masks off the excess, so that it never branches on a size.
#[inline(always)]
fn read_prefix(bytes: &mut &[u8]) -> Option<Prefix> {
    #[cold]
    fn pad(bytes: &[u8]) -> [u8; MAX_PREFIX_BYTES] {
        std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
    }
    const LOW_BYTES: [u64; 8] = [0xff, 0xffff, !0 >> 40, !0 >> 32, !0 >> 24, !0 >> 16, !0 >> 8, !0];

    let prefix = match bytes.first_chunk() {
        Some(prefix) => prefix,
        None => &pad(bytes),
    };
    let read_number = |offset: usize, size: usize| {
        Some(u64::from_le_bytes(*prefix[offset..].first_chunk()?) & LOW_BYTES[size - 1])
    };
    let tag = u16::from_le_bytes(*prefix.first_chunk()?);
    let gap_size = usize::from(tag & 7) + 1;
    let duration_size = usize::from(tag >> DURATION_SHIFT & 7) + 1;
    let gap = read_number(TAG_BYTES, gap_size)?;
    let duration = read_number(TAG_BYTES + gap_size, duration_size)?;
    *bytes = bytes.get(TAG_BYTES + gap_size + duration_size..)?;
    Some(Prefix { tag, gap, duration })
}

struct Shape {
    first_word: u64,
    /// Where the fields and the text of the shape's last record are in the output.
    last_body: Range<usize>,
}

/// The methods that are not inlined take the input by value and return the rest of it. A `&mut`
/// would force the main loop to keep the input in memory instead of in registers.
struct Decoder {
    words: Vec<u64>,
    max_words: usize,
    shapes: Vec<Shape>,
    /// Where each text first appears in the output.
    texts: Vec<Range<usize>>,
}

impl Decoder {
    /// Reads the number of a shape that the tag cannot hold, and the first word of a new shape.
    #[inline(never)]
    fn read_shape<'a>(&mut self, in_tag: usize, mut bytes: &'a [u8]) -> Option<(usize, &'a [u8])> {
        let number =
            if in_tag == SHAPE_ESCAPE { read_leb128(&mut bytes)? as usize } else { in_tag };
        if number == self.shapes.len() {
            let first_word = u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?);
            if first_word == 0 {
                return None;
            }
            self.shapes.push(Shape { first_word, last_body: 0..0 });
        }
        Some((number, bytes))
    }

    /// Appends the body of the record whose header ends the output, and corrects that header's
    /// correlation id.
    #[inline(never)]
    fn read_body<'a>(&mut self, shape: usize, tag: u16, mut bytes: &'a [u8]) -> Option<&'a [u8]> {
        let first_word = self.shapes[shape].first_word;
        let last_body = self.shapes[shape].last_body.clone();
        let last_text = last_body.start + field_count(first_word);
        let body_start = self.words.len();
        if last_body.is_empty() {
            self.push_zeros(field_count(first_word))?;
        } else {
            self.repeat(last_body.start..last_text)?;
        }
        if tag & WITH_MASK != 0 {
            let id_and_fields = &mut self.words[body_start - 1..];
            for index in set_bits(read_leb128(&mut bytes)?) {
                let word = id_and_fields.get_mut(index)?;
                *word = match read_leb128(&mut bytes)? {
                    0 => word.wrapping_add(add_zigzag(0, read_leb128(&mut bytes)?) << 32),
                    difference => add_zigzag(*word, difference),
                };
            }
        }
        let has_text = first_word & HAS_TEXT != 0;
        let has_new_text = tag & WITH_TEXT != 0;
        match (has_text, has_new_text) {
            (true, true) => self.read_text(&mut bytes)?,
            (true, false) if !last_body.is_empty() => self.repeat(last_text..last_body.end)?,
            (false, false) => {}
            (true, false) | (false, true) => return None,
        }
        self.shapes[shape].last_body = body_start..self.words.len();
        Some(bytes)
    }

    fn read_text(&mut self, bytes: &mut &[u8]) -> Option<()> {
        let code = read_leb128(bytes)? as usize;
        if code & 1 != 0 {
            return self.repeat(self.texts.get(code >> 1)?.clone());
        }
        let text = bytes.split_off(..code >> 1)?;
        let start = self.words.len();
        self.push_zeros(text_words(text.len()))?;
        write_text(&mut self.words[start..], text);
        self.texts.push(start..self.words.len());
        Some(())
    }

    /// Appends a copy of some earlier output.
    #[inline(always)]
    fn repeat(&mut self, earlier: Range<usize>) -> Option<()> {
        self.check_room(earlier.len())?;
        self.words.extend_from_within(earlier);
        Some(())
    }

    fn push_zeros(&mut self, count: usize) -> Option<()> {
        self.check_room(count)?;
        self.words.resize(self.words.len() + count, 0);
        Some(())
    }

    #[inline(always)]
    fn check_room(&self, count: usize) -> Option<()> {
        (self.words.len() + count <= self.max_words).then_some(())
    }
}

#[inline(always)]
fn read_leb128(bytes: &mut &[u8]) -> Option<u64> {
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
fn add_zigzag(base: u64, zigzag: u64) -> u64 {
    base.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg())
}
