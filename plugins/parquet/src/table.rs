//! One process's rows of one table, gathered into row groups that another thread encodes.

use rocscope_export_kit::{Background, fields};
use rocscope_plugin::{Result, Value};

use crate::files::{Closed, Files};
use crate::folder::Owner;
use crate::group::{Group, MAX_TEXT_BYTES, NULL, Texts};
use crate::schema::{Kind, Schema};

/// A row group ends at whichever of these and `MAX_TEXT_BYTES` comes first.
const GROUP_ROWS: usize = 64 * 1024;
const GROUP_CELLS: usize = 768 * 1024;

pub(crate) struct Table {
    process: String,
    width: usize,
    group: Group,
    text_bytes: usize,
    files: Background<Files>,
}

/// Takes a value for each column in turn.
pub(crate) struct Row<'a> {
    cells: &'a mut [u64],
    texts: &'a mut [Texts],
    text_bytes: &'a mut usize,
    at: usize,
}

impl Row<'_> {
    /// For [`Kind::Number`]. Addresses above 2^63 come out negative, as Spark has no unsigned type.
    #[inline]
    pub(crate) fn numbers<const N: usize>(&mut self, numbers: [u64; N]) -> &mut Self {
        self.cells[self.at..][..N].copy_from_slice(&numbers);
        self.at += N;
        self
    }

    /// For [`Kind::Optional`], and with a number's bits for [`Kind::Real`].
    #[inline]
    pub(crate) fn optional(&mut self, number: Option<u64>) -> &mut Self {
        self.numbers([number.unwrap_or(NULL)])
    }

    /// For [`Kind::Optional`], where 0 stands for none.
    #[inline]
    pub(crate) fn ids<const N: usize>(&mut self, ids: [u64; N]) -> &mut Self {
        self.numbers(ids.map(|id| if id == 0 { NULL } else { id }))
    }

    #[inline]
    pub(crate) fn text(&mut self, text: &str) -> &mut Self {
        self.maybe_text(Some(text))
    }

    #[inline]
    pub(crate) fn maybe_text(&mut self, text: Option<impl AsRef<str>>) -> &mut Self {
        let index = text.map(|text| self.texts[self.at].add(text.as_ref(), self.text_bytes));
        self.optional(index.map(u64::from))
    }

    /// Takes each field for a column, which the schema lists in the same order.
    pub(crate) fn fields(&mut self, fields: impl IntoIterator<Item = fields::Field>) {
        for (_, value) in fields {
            match value {
                Value::Void => self.optional(None),
                Value::Unsigned(number) => self.numbers([number]),
                other => self.maybe_text(fields::as_text(other)),
            };
        }
    }

    /// A text that depends on nothing but this id.
    #[inline]
    pub(crate) fn text_by<T: AsRef<str>>(
        &mut self,
        id: impl Into<u64>,
        text: impl FnOnce() -> Option<T>,
    ) -> &mut Self {
        let index = self.texts[self.at].index_by(id.into(), text, self.text_bytes);
        self.optional(index.map(u64::from))
    }
}

impl Table {
    pub(crate) fn new(owner: &Owner, schema: &Schema) -> Self {
        let own = schema.columns.iter().flat_map(|group| group.iter().copied());
        let kinds: Vec<_> = std::iter::once(("process", Kind::Text)).chain(own).collect();
        Self {
            process: owner.key.clone(),
            width: kinds.len(),
            group: Group::default(),
            text_bytes: 0,
            files: Background::new(Files::new(owner.clone(), schema.name, kinds)),
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, fill: impl FnOnce(&mut Row<'_>)) -> Result<()> {
        let Group { cells, texts } = &mut self.group;
        let start = cells.len();
        if start == 0 {
            texts.resize_with(self.width, Texts::default);
        }
        cells.resize(start + self.width, NULL);
        let mut row =
            Row { cells: &mut cells[start..], texts, text_bytes: &mut self.text_bytes, at: 0 };
        fill(row.text_by(0_u64, || Some(&self.process)));
        debug_assert_eq!(row.at, self.width, "a row lacks values");
        if cells.len() < GROUP_CELLS.min(GROUP_ROWS * self.width)
            && self.text_bytes < MAX_TEXT_BYTES
        {
            return Ok(());
        }
        self.text_bytes = 0;
        self.files.hand_over(&mut self.group)
    }

    pub(crate) fn close(mut self) -> Result<Closed> {
        self.files.into_sink()?.close(&mut self.group)
    }
}
