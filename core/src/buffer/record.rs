//! A record in parts, before it is laid out for the sink or for a context.

use rocscope_plugin::abi::{FIELDS_SHIFT, HAS_TEXT, HEADER_WORDS, PAYLOAD, text_words, write_text};
use rocscope_plugin::{Operation, Reason};

use crate::guard;
use crate::tracer::thread::Thread;

#[derive(Clone, Copy)]
pub(crate) struct RecordBuilder<'a> {
    /// With no count of fields and no mark of a text yet.
    pub(crate) header: [u64; HEADER_WORDS],
    pub(crate) parent: u64,
    pub(crate) status: u64,
    pub(crate) external_id: u64,
    pub(crate) data: u64,
    pub(crate) payload: &'a [u64],
    pub(crate) text: Option<&'a [u8]>,
}

impl<'a> RecordBuilder<'a> {
    #[inline]
    pub(crate) fn new(header: [u64; HEADER_WORDS]) -> Self {
        Self { header, parent: 0, status: 0, external_id: 0, data: 0, payload: &[], text: None }
    }

    pub(crate) fn of(record: rocscope_plugin::Record<'a>) -> Self {
        let words = record.words();
        let layout = HAS_TEXT | (rocscope_plugin::abi::MAX_FIELDS as u64) << FIELDS_SHIFT;
        Self {
            parent: record.parent_id().unwrap_or(0),
            payload: record.fields().get(PAYLOAD..).unwrap_or_default(),
            text: (words[0] & HAS_TEXT != 0).then(|| record.text_bytes()),
            ..Self::new([words[0] & !layout, words[1], words[2], words[3]])
        }
    }

    pub(crate) fn operation(&self) -> Operation {
        Operation::from_code(self.header[0] as u32)
    }

    /// The same, with its text cut so that the record takes at most `words`.
    pub(crate) fn cut_to(self, words: usize) -> Self {
        let room = (words.saturating_sub(HEADER_WORDS + self.field_count()) * 8).saturating_sub(4);
        Self { text: self.text.map(|text| &text[..text.len().min(room)]), ..self }
    }

    #[inline]
    pub(crate) fn length(&self) -> usize {
        HEADER_WORDS + self.field_count() + self.text.map_or(0, |text| text_words(text.len()))
    }

    /// Lays it out in exactly [`length`](Self::length) words.
    #[inline]
    pub(crate) fn write(&self, words: &mut [u64]) {
        let count = self.field_count();
        let (header, rest) = words.split_at_mut(HEADER_WORDS);
        let (fields, text_words) = rest.split_at_mut(count);
        header.copy_from_slice(&self.header);
        header[0] |= (count as u64) << FIELDS_SHIFT;
        fields.iter_mut().zip(self.common_fields()).for_each(|(field, value)| *field = value);
        if !self.payload.is_empty() {
            fields[PAYLOAD..].copy_from_slice(self.payload);
        }
        if let Some(text) = self.text {
            header[0] |= HAS_TEXT;
            write_text(text_words, text);
        }
    }

    pub(crate) fn append_to(&self, words: &mut impl Extend<u64>) {
        words.extend(self.to_words());
    }

    pub(crate) fn to_words(self) -> smallvec::SmallVec<[u64; 32]> {
        let mut words = smallvec::smallvec![0; self.length()];
        self.write(&mut words);
        words
    }

    /// Writes it to the thread's lane in the sink, and only then changes one of the lane's counts.
    /// The ledger allows for a death in between.
    pub(crate) fn store(&self, thread: &Thread, counts: usize, change: i64) {
        let domain = self.operation().domain_id();
        // SAFETY: the closure only writes to the lane and the board.
        let stored = unsafe {
            thread.with_writer(|writer| {
                if !writer.push(self.length(), writer.producer.tag(), |words| self.write(words)) {
                    thread.count_dropped(domain);
                }
                writer.lane().count(counts, domain, change);
            })
        };
        match stored {
            Some(()) => {}
            None if guard::is_writing() => thread.tracer.board.note(domain, Reason::REENTERED, 1),
            None => thread.count_dropped(domain),
        }
    }

    #[inline]
    fn common_fields(&self) -> [u64; PAYLOAD] {
        [self.parent, self.status, self.external_id, self.data]
    }

    /// Common fields of zero at the end are left out.
    #[inline]
    fn field_count(&self) -> usize {
        match self.payload.len() {
            0 => self
                .common_fields()
                .iter()
                .rposition(|field| *field != 0)
                .map_or(0, |last| last + 1),
            words => PAYLOAD + words,
        }
    }
}
