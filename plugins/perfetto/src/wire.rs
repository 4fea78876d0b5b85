//! Protocol buffers, written straight into one buffer.
//!
//! The benchmark row `export/pftrace` needs this module. On that row's trace, `prost` with one reused
//! message exports 2.2 million events a second where this exports 7.6, and the target is 3. It has to
//! build each event's annotations as structs, and to measure each message before it writes it.
//!
//! Appending 16 bytes and taking some back costs what appending one does, so nothing here goes a byte
//! at a time. A message's length is filled in afterwards, in two bytes even if one would do, as
//! Perfetto's own writer does with four.

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;

/// The key of a number's field below 16.
pub(crate) const fn number_key(field: u64) -> u8 {
    (field << 3 | VARINT) as u8
}

/// The key of a message's field below 16.
pub(crate) const fn message_key(field: u64) -> u8 {
    (field << 3 | DELIMITED) as u8
}

/// A number of up to 56 bits, encoded.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Varint {
    bytes: u64,
    pub(crate) length: u8,
}

impl Varint {
    pub(crate) const MAX: u64 = (1 << 56) - 1;

    /// Higher bits are dropped.
    #[inline(always)]
    pub(crate) fn new(value: u64) -> Self {
        // Each step halves the groups of bits and moves them apart, until each byte has seven.
        let bits = value & 0x0fff_ffff | value << 4 & 0x0fff_ffff_0000_0000;
        let bits = bits & 0x0000_3fff_0000_3fff | bits << 2 & 0x3fff_0000_3fff_0000;
        let bits = bits & 0x007f_007f_007f_007f | bits << 1 & 0x7f00_7f00_7f00_7f00;
        let last = (bits | 1).ilog2() / 8;
        Self {
            bytes: bits | 0x8080_8080_8080_8080 & ((1 << (8 * last)) - 1),
            length: last as u8 + 1,
        }
    }
}

/// Fields, end to end.
#[derive(Clone, Default)]
pub(crate) struct Wire(pub(crate) Vec<u8>);

impl Wire {
    /// Appends up to 8 bytes, and then a number.
    #[inline(always)]
    pub(crate) fn put<const N: usize>(&mut self, before: [u8; N], number: Varint) {
        let (end, mut bytes) = (self.0.len() + N + usize::from(number.length), [0; 16]);
        bytes[..N].copy_from_slice(&before);
        bytes[N..][..8].copy_from_slice(&number.bytes.to_le_bytes());
        self.0.extend_from_slice(&bytes[..N + 8]);
        self.0.truncate(end);
    }

    #[inline(always)]
    pub(crate) fn number(&mut self, field: u64, value: u64) {
        match (field, value) {
            (..16, ..0x80) => self.0.extend_from_slice(&[number_key(field), value as u8]),
            (..16, ..=Varint::MAX) => self.put([number_key(field)], Varint::new(value)),
            _ => self.long_number(field, value),
        }
    }

    pub(crate) fn double(&mut self, field: u64, value: f64) {
        self.put([], Varint::new(field << 3 | FIXED_64));
        self.0.extend(value.to_le_bytes());
    }

    #[inline(always)]
    pub(crate) fn text(&mut self, field: u64, text: &str) {
        self.put([], Varint::new(field << 3 | DELIMITED));
        self.put([], Varint::new(text.len() as u64));
        self.0.extend_from_slice(text.as_bytes());
    }

    #[inline(always)]
    pub(crate) fn message(&mut self, field: u64, fields: impl FnOnce(&mut Self)) {
        self.put([], Varint::new(field << 3 | DELIMITED));
        self.0.extend_from_slice(&[0; 2]);
        let start = self.0.len();
        fields(self);
        self.close(start);
    }

    /// Puts the length of all from `start` on into the two bytes before it.
    #[inline(always)]
    pub(crate) fn close(&mut self, start: usize) {
        match self.0.len() - start {
            length @ ..0x4000 => {
                self.0[start - 2..start]
                    .copy_from_slice(&[length as u8 | 0x80, (length >> 7) as u8]);
            }
            _ => self.close_long(start),
        }
    }

    #[inline]
    pub(crate) fn append(&mut self, fields: &Self) {
        self.0.extend_from_slice(&fields.0);
    }

    #[cold]
    fn close_long(&mut self, start: usize) {
        let Varint { bytes, length } = Varint::new((self.0.len() - start) as u64);
        self.0.splice(start - 2..start, bytes.to_le_bytes().into_iter().take(length.into()));
    }

    fn long_number(&mut self, field: u64, mut value: u64) {
        self.put([], Varint::new(field << 3 | VARINT));
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }
}

#[cfg(test)]
mod tests {
    use super::Wire;

    #[test]
    fn a_number_of_any_length_is_the_same_written_either_way() {
        let patterns = [u64::MAX, 1 << 63, 0xd1b5_4a32_d192_ed03];
        for value in (0..64).flat_map(|shift| patterns.map(|bits| bits >> shift)).chain([0]) {
            let (mut at_once, mut by_bytes) = (Wire::default(), Wire::default());
            at_once.number(4, value);
            by_bytes.long_number(4, value);
            assert_eq!(at_once.0, by_bytes.0, "{value:#x}");
        }
    }

    #[test]
    fn a_long_message_is_laid_out_as_a_text_is() {
        for length in [128, 16_383, 16_384, 70_000] {
            let text: String = ('a'..='z').cycle().take(length).collect();
            let (mut as_text, mut as_message) = (Wire::default(), Wire::default());
            as_text.text(60, &text);
            as_message.message(60, |fields| fields.0.extend(text.bytes()));
            assert_eq!(as_text.0, as_message.0, "{length}");
        }
    }
}
