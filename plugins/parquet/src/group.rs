//! A row group, as it passes from the thread that fills it to the thread that encodes it.

use parquet::data_type::ByteArray;
use rustc_hash::FxHashMap;

/// In a column that may have nulls. No id is that, and as a real number it is none.
pub(crate) const NULL: u64 = u64::MAX;
/// A row group ends once its texts have this many bytes.
pub(crate) const MAX_TEXT_BYTES: usize = 2 << 20;

/// A row group.
#[derive(Default)]
pub(crate) struct Group {
    /// Row after row. A text is here as its index, and a real number as its bits.
    pub(crate) cells: Vec<u64>,
    /// One for each column.
    pub(crate) texts: Vec<Texts>,
}

/// One column's texts. A text that has an id, such as a kernel's name, is made only once.
#[derive(Default)]
pub(crate) struct Texts {
    all: Vec<ByteArray>,
    by_id: FxHashMap<u64, Option<u32>>,
}

impl Texts {
    /// Adds a text and returns its index. `total_bytes` grows by its size in a file.
    pub(crate) fn add(&mut self, text: &str, total_bytes: &mut usize) -> u32 {
        *total_bytes += size_of::<u32>() + text.len();
        self.all.push(text.into());
        self.all.len() as u32 - 1
    }

    /// The index of the text with this id, which is asked for if the id is new.
    #[inline]
    pub(crate) fn index_by<T: AsRef<str>>(
        &mut self,
        id: u64,
        text: impl FnOnce() -> Option<T>,
        total_bytes: &mut usize,
    ) -> Option<u32> {
        if let Some(index) = self.by_id.get(&id) {
            return *index;
        }
        let index = text().map(|text| self.add(text.as_ref(), total_bytes));
        self.by_id.insert(id, index);
        index
    }

    /// The texts at these indices. The column is then empty.
    pub(crate) fn take(&mut self, indices: &[i64]) -> Vec<ByteArray> {
        let texts = indices.iter().map(|index| self.all[*index as usize].clone()).collect();
        self.all.clear();
        self.by_id.clear();
        texts
    }
}
