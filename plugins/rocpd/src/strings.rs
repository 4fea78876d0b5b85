//! The table of strings, in which each text is once.

use rocscope_plugin::Operation;
use rusqlite::{Connection, Result};
use rustc_hash::FxHashMap;

use crate::schema::Identity;

/// The room for texts whose ids are kept in memory, each with about what its entry takes.
const MAX_KNOWN_BYTES: usize = 16 << 20;
const ENTRY_BYTES: usize = 64;

pub(crate) struct Strings {
    upsert: String,
    known: FxHashMap<Box<str>, u64>,
    known_bytes: usize,
    /// The ids of each operation's category and name.
    pub(crate) of_operations: FxHashMap<Operation, [u64; 2]>,
}

impl Strings {
    pub(crate) fn new(identity: &Identity) -> Self {
        let upsert = format!(
            "INSERT INTO {} (string) VALUES (?) ON CONFLICT DO UPDATE SET guid = guid RETURNING id",
            identity.table("string")
        );
        Self {
            upsert,
            known: FxHashMap::default(),
            known_bytes: 0,
            of_operations: FxHashMap::default(),
        }
    }

    pub(crate) fn id(&mut self, database: &Connection, text: &str) -> Result<u64> {
        if let Some(id) = self.known.get(text) {
            return Ok(*id);
        }
        let id: i64 = database.prepare_cached(&self.upsert)?.query_one([text], |row| row.get(0))?;
        if self.known_bytes > MAX_KNOWN_BYTES {
            (self.known, self.known_bytes) = Default::default();
        }
        self.known_bytes += text.len() + ENTRY_BYTES;
        Ok(*self.known.entry(text.into()).or_insert(id.cast_unsigned()))
    }
}
