//! Who a database is of, and the statements that make an empty one.
//!
//! A rocpd table's real name ends in its process's UUID, and a view has the plain name.

use rocscope_export_kit::describe::stable_hash;
use rocscope_plugin::Process;

use crate::inserter::Inserter;
use crate::tables::{TABLES, Table, VERSION, referred_table};

/// Who a database is of. It follows from the trace, so exporting twice gives the same.
pub(crate) struct Identity {
    guid: String,
    /// How the tables' names end.
    suffix: String,
    pub(crate) node_hash: u64,
    pub(crate) node: u64,
    pub(crate) pid: u32,
}

impl Identity {
    pub(crate) fn of(process: Process) -> Self {
        let (host, pid, start_ns) = (process.host_name(), process.pid(), process.start_ns());
        let node_hash = stable_hash(&host) >> 1;
        let unique = stable_hash(&format!("{host} {pid} {start_ns}"));
        let ms = process.wall_clock().unix_ns(start_ns) / 1_000_000 % (1 << 48);
        // Version 7: the time in milliseconds, the version, the variant, and bits that are to be unique.
        let time = format!("{:08x}-{:04x}", ms >> 16, ms & 0xffff);
        let variant = 0x8000 | unique >> 50;
        let guid = format!("{time}-7{:03x}-{variant:04x}-{:012x}", pid & 0xfff, unique % (1 << 48));
        let suffix = format!("_{}", guid.replace('-', "_"));
        // AMD's reader keeps a node's id in 31 bits.
        Self { suffix, guid, node_hash, node: node_hash >> 32, pid }
    }

    /// The real name of the table whose view is `rocpd_NAME`.
    pub(crate) fn table(&self, name: &str) -> String {
        format!("rocpd_{name}{}", self.suffix)
    }

    /// What inserts these columns into a table. Those that are the same in every row are left out
    /// of `columns`, and stand in the statement itself.
    pub(crate) fn inserter(&self, name: &str, columns: &str) -> Inserter {
        let is_owned = TABLES.iter().any(|table| table.name == name && table.is_owned());
        let constants = match name {
            "event" => vec![("correlation_id", 0)],
            _ if is_owned => vec![("nid", self.node), ("pid", self.pid.into())],
            _ => Vec::new(),
        };
        Inserter::new(&self.table(name), &constants, columns)
    }

    /// The statements that make an empty database.
    pub(crate) fn definitions(&self) -> String {
        let Self { guid, suffix, .. } = self;
        let [major, minor, patch] = VERSION;
        let mut sql = self.create("metadata", "tag TEXT NOT NULL, value TEXT NOT NULL");
        sql += &format!(
            "INSERT INTO {} (tag, value) VALUES ('schema_version', '{major}.{minor}.{patch}'),
                ('schema_version_major', '{major}'), ('schema_version_minor', '{minor}'),
                ('schema_version_patch', '{patch}'), ('uuid', '{suffix}'), ('guid', '{guid}');",
            self.table("metadata")
        );
        for table in TABLES {
            sql += &self.create(table.name, &self.declarations(table));
        }
        sql + include_str!("views.sql")
    }

    fn create(&self, name: &str, declarations: &str) -> String {
        let table = self.table(name);
        format!(
            "CREATE TABLE {table} (id INTEGER NOT NULL PRIMARY KEY, {declarations});
             CREATE VIEW rocpd_{name} AS SELECT * FROM {table};"
        )
    }

    fn declarations(&self, table: &Table) -> String {
        let mut all = vec![format!("guid TEXT DEFAULT \"{}\" NOT NULL", self.guid)];
        let mut keys = Vec::new();
        if table.is_owned() {
            keys.extend(["nid", "pid"]);
        }
        keys.extend(table.keys.split_whitespace());
        all.extend(table.columns.iter().map(|column| Table::declaration(column)));
        all.extend(keys.into_iter().map(|key| {
            let other = self.table(referred_table(key));
            format!("FOREIGN KEY ({key}) REFERENCES {other} (id) ON UPDATE CASCADE")
        }));
        all.join(", ")
    }
}
