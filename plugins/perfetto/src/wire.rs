//! Protocol buffers, written straight into one buffer. A library's messages would each be built on
//! the heap and measured first, which costs several times what the rest of an event does.

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;

/// Fields, end to end.
#[derive(Clone, Default)]
pub(crate) struct Wire(pub(crate) Vec<u8>);

impl Wire {
    #[inline]
    pub(crate) fn number(&mut self, field: u64, value: u64) {
        self.varint(field << 3 | VARINT);
        self.varint(value);
    }

    pub(crate) fn double(&mut self, field: u64, value: f64) {
        self.varint(field << 3 | FIXED_64);
        self.0.extend(value.to_le_bytes());
    }

    #[inline]
    pub(crate) fn text(&mut self, field: u64, text: &str) {
        self.varint(field << 3 | DELIMITED);
        self.varint(text.len() as u64);
        self.0.extend_from_slice(text.as_bytes());
    }

    /// Most messages' lengths fit in one byte, so a longer one is moved afterwards to make room.
    #[inline]
    pub(crate) fn message(&mut self, field: u64, fields: impl FnOnce(&mut Self)) {
        self.varint(field << 3 | DELIMITED);
        self.0.push(0);
        let start = self.0.len();
        fields(self);
        match self.0.len() - start {
            short @ ..0x80 => self.0[start - 1] = short as u8,
            _ => self.widen_length(start),
        }
    }

    #[inline]
    pub(crate) fn append(&mut self, fields: &Self) {
        self.0.extend_from_slice(&fields.0);
    }

    fn widen_length(&mut self, start: usize) {
        let end = self.0.len();
        self.varint((end - start) as u64);
        let (mut length, bytes) = ([0; 10], self.0.len() - end);
        length[..bytes].copy_from_slice(&self.0[end..]);
        self.0.pop();
        self.0.copy_within(start..end, start - 1 + bytes);
        self.0[start - 1..][..bytes].copy_from_slice(&length[..bytes]);
    }

    #[inline(always)]
    fn varint(&mut self, mut value: u64) {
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
    fn a_message_of_any_length_is_laid_out_as_a_text_is() {
        for length in [0, 127, 128, 16_383, 16_384, 70_000] {
            let text: String = ('a'..='z').cycle().take(length).collect();
            let (mut as_text, mut as_message) = (Wire::default(), Wire::default());
            as_text.text(60, &text);
            as_message.message(60, |fields| fields.0.extend(text.bytes()));
            assert_eq!(as_text.0, as_message.0, "{length}");
        }
    }
}
