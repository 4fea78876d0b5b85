//! The table of strings, in which each text is once.

use rocscope_plugin::Operation;
use rusqlite::{Connection, Result};
use rustc_hash::FxHashMap;

use crate::schema::Identity;

/// The room for each of the maps below, and about what an entry takes besides its text.
const MAX_BYTES: usize = 8 << 20;
const ENTRY_BYTES: usize = 64;

#[derive(Default)]
pub(crate) struct Strings {
    insert: String,
    select: String,
    known: FxHashMap<Box<str>, u64>,
    known_bytes: usize,
    /// The texts of the ranges that ended last, and of those before them. Most ranges have no GPU
    /// work, and their texts get no row.
    ranges: [FxHashMap<u64, Box<str>>; 2],
    range_bytes: usize,
    /// The ids of each operation's category and name.
    pub(crate) of_operations: FxHashMap<Operation, [u64; 2]>,
}

impl Strings {
    pub(crate) fn new(identity: &Identity) -> Self {
        let table = identity.table("string");
        let insert = format!("INSERT OR IGNORE INTO {table} (string) VALUES (?)");
        let select = format!("SELECT id FROM {table} WHERE string = ?");
        Self { insert, select, ..Self::default() }
    }

    pub(crate) fn id(&mut self, database: &Connection, text: &str) -> Result<u64> {
        if let Some(id) = self.known.get(text) {
            return Ok(*id);
        }
        let id = match database.prepare_cached(&self.insert)?.execute([text])? {
            0 => database.prepare_cached(&self.select)?.query_row([text], |row| row.get(0))?,
            _ => database.last_insert_rowid(),
        };
        if self.known_bytes > MAX_BYTES {
            self.known.clear();
            self.known_bytes = 0;
        }
        self.known_bytes += text.len() + ENTRY_BYTES;
        Ok(*self.known.entry(text.into()).or_insert(id.cast_unsigned()))
    }

    pub(crate) fn add_range(&mut self, range: u64, text: &str) {
        if self.range_bytes > MAX_BYTES {
            self.ranges.swap(0, 1);
            self.ranges[0].clear();
            self.range_bytes = 0;
        }
        self.range_bytes += text.len() + ENTRY_BYTES;
        self.ranges[0].insert(range, text.into());
    }

    /// The id of a range's text, if that range has lately ended.
    pub(crate) fn of_range(&mut self, database: &Connection, range: u64) -> Result<Option<u64>> {
        let text = self.ranges.iter().find_map(|ranges| ranges.get(&range)).cloned();
        text.map(|text| self.id(database, &text)).transpose()
    }
}
