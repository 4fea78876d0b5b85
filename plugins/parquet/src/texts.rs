//! A column of texts, written as a dictionary and its indices.
//!
//! The library would copy, hash and compare a kernel's name anew in every row, which takes longer
//! than all the other columns together. Here a name is known by its id, so this column's two pages
//! are encoded here and handed over whole.

use std::hash::BuildHasher;
use std::sync::Arc;

use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescriptor;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// One column's texts in one row group.
#[derive(Default)]
pub(crate) struct Dictionary {
    /// Each text's length in 4 bytes, and then its bytes.
    page: Vec<u8>,
    count: u32,
    /// By its hash, each text's index and where its length is. A text whose hash another has is
    /// added again each time, which costs only room.
    by_hash: FxHashMap<u64, (u32, u32)>,
    by_id: FxHashMap<u64, Option<u32>>,
    last: Option<(u64, Option<u32>)>,
}

impl Dictionary {
    /// The text's index. If it is new, `total_bytes` grows by its size.
    pub(crate) fn index(&mut self, text: &str, total_bytes: &mut usize) -> u32 {
        let (length, new) =
            ((text.len() as u32).to_le_bytes(), (self.count, self.page.len() as u32));
        let (index, at) = *self.by_hash.entry(FxBuildHasher.hash_one(text)).or_insert(new);
        let known = self.page[at as usize..].strip_prefix(&length);
        if known.is_some_and(|known| known.starts_with(text.as_bytes())) {
            return index;
        }
        self.page.extend(length);
        self.page.extend(text.as_bytes());
        *total_bytes += length.len() + text.len();
        self.count += 1;
        new.0
    }

    /// Likewise for the text with this id, which is asked for only once.
    #[inline]
    pub(crate) fn index_by<T: AsRef<str>>(
        &mut self,
        id: u64,
        text: impl FnOnce() -> Option<T>,
        total_bytes: &mut usize,
    ) -> Option<u32> {
        if let Some((_, index)) = self.last.filter(|(last, _)| *last == id) {
            return index;
        }
        let index = self.by_id.get(&id).copied().unwrap_or_else(|| {
            let index = text().map(|text| self.index(text.as_ref(), total_bytes));
            *self.by_id.entry(id).or_insert(index)
        });
        self.last = Some((id, index));
        index
    }

    /// The column's chunk, from whether each row has a text and the indices of those that do. The
    /// dictionary is then empty.
    pub(crate) fn take_chunk(
        &mut self,
        column: Arc<ColumnDescriptor>,
        presence: &[i16],
        indices: &[i64],
    ) -> Result<(Vec<u8>, ColumnCloseResult)> {
        let (row_count, text_count) = (presence.len() as u32, std::mem::take(&mut self.count));
        self.by_hash.clear();
        self.by_id.clear();
        self.last = None;
        let mut data = vec![0; 4];

        write_run(&mut data, presence, 1);
        let presence_bytes = data.len() as u32 - 4;
        data[..4].copy_from_slice(&presence_bytes.to_le_bytes());

        let mut pages = Vec::new();
        let encoding = if text_count == 0 { Encoding::PLAIN } else { Encoding::RLE_DICTIONARY };
        if text_count > 0 {
            let width = (text_count - 1).max(1).ilog2() + 1;
            data.push(width as u8);
            write_run(&mut data, indices, width);
            pages.push(Page::DictionaryPage {
                buf: std::mem::take(&mut self.page).into(),
                num_values: text_count,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            });
        }
        pages.push(Page::DataPage {
            buf: data.into(),
            num_values: row_count,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        });

        let (mut chunk, mut data_offset) = (TrackedWrite::new(Vec::new()), 0);
        for page in pages {
            let bytes = page.buffer().len();
            let page = CompressedPage::new(page, bytes);
            data_offset = SerializedPageWriter::new(&mut chunk).write_page(page)?.offset;
        }
        let chunk = chunk.into_inner()?;
        let metadata = ColumnChunkMetaData::builder(column)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
            .set_num_values(row_count.into())
            .set_total_compressed_size(chunk.len() as i64)
            .set_total_uncompressed_size(chunk.len() as i64)
            .set_dictionary_page_offset((text_count > 0).then_some(0))
            .set_data_page_offset(data_offset.cast_signed())
            .build()?;
        let (bytes_written, rows_written) = (chunk.len() as u64, row_count.into());
        let (bloom_filter, column_index, offset_index) = (None, None, None);
        let result = ColumnCloseResult {
            bytes_written,
            rows_written,
            metadata,
            bloom_filter,
            column_index,
            offset_index,
        };
        Ok((chunk, result))
    }
}

/// Some values, at least one, as one run of Parquet's hybrid encoding: a value and how often it is
/// repeated, or groups of eight values of `width` bits each.
fn write_run<T: Copy + Eq + Into<i64>>(bytes: &mut Vec<u8>, values: &[T], width: u32) {
    let is_repeat = values.iter().all(|value| *value == values[0]);
    let groups = values.len().div_ceil(8);
    let mut header = if is_repeat { values.len() << 1 } else { groups << 1 | 1 };
    while header >= 0x80 {
        bytes.push(header as u8 | 0x80);
        header >>= 7;
    }
    bytes.push(header as u8);
    if is_repeat {
        return bytes.extend(&values[0].into().to_le_bytes()[..width.div_ceil(8) as usize]);
    }
    let end = bytes.len() + groups * width as usize;
    let (mut pending, mut bits) = (0_u64, 0);
    for value in values {
        pending |= (*value).into().cast_unsigned() << bits;
        bits += width;
        if bits >= 32 {
            bytes.extend((pending as u32).to_le_bytes());
            (pending, bits) = (pending >> 32, bits - 32);
        }
    }
    bytes.extend((pending as u32).to_le_bytes());
    bytes.resize(end, 0);
}

#[cfg(test)]
mod tests {
    use super::write_run;

    fn run(values: &[i64], width: u32) -> Vec<u8> {
        let mut bytes = Vec::new();
        write_run(&mut bytes, values, width);
        bytes
    }

    #[test]
    fn runs_are_as_the_specification_has_them() {
        assert_eq!(run(&[0, 1, 2, 3, 4, 5, 6, 7], 3), [3, 0b1000_1000, 0b1100_0110, 0b1111_1010]);
        assert_eq!(run(&[300; 100], 9), [200, 1, 44, 1]);
        assert_eq!(run(&[1, 0, 1], 1), [3, 0b101]);
    }
}
