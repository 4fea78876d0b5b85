//! The tables of rocpd's schema 3, with its names and its order of columns, which AMD's tools rely on
//! when they join several databases. Three tables of our own follow.
//!
//! A rocpd table's real name ends in its process's UUID, and a view has the plain name. Columns that
//! are the same in every row get their values as defaults, so that no insert has to bind them.

use rocscope_export_kit::describe::stable_hash;
use rocscope_plugin::Process;

/// Each table's columns after `id` and `guid`. `OWNER` is `nid` and `pid`, and
/// `-> NAME` makes an integer that refers to another table.
#[rustfmt::skip]
const TABLES: &[(&str, &[&str])] = &[
    ("string", &["string TEXT NOT NULL UNIQUE"]),
    ("info_node", &[
        "hash BIGINT", "machine_id TEXT", "system_name TEXT", "hostname TEXT", "release TEXT",
        "version TEXT", "hardware_name TEXT", "domain_name TEXT",
    ]),
    ("info_process", &[
        "nid -> info_node", "ppid INTEGER", "pid INTEGER", "init BIGINT", "fini BIGINT", "start BIGINT",
        "end BIGINT", "command TEXT", "environment JSON", "extdata JSON",
    ]),
    ("info_thread", &[
        "nid -> info_node", "ppid INTEGER", "pid -> info_process", "tid INTEGER", "name TEXT",
        "start BIGINT", "end BIGINT", "extdata JSON",
    ]),
    ("info_agent", &[
        "OWNER", "type TEXT", "absolute_index INTEGER", "logical_index INTEGER", "type_index INTEGER",
        "uuid INTEGER", "name TEXT", "model_name TEXT", "vendor_name TEXT", "product_name TEXT",
        "user_name TEXT", "extdata JSON",
    ]),
    ("info_queue", &["OWNER", "name TEXT", "extdata JSON"]),
    ("info_stream", &["OWNER", "name TEXT", "extdata JSON"]),
    ("info_pmc", &[
        "OWNER", "agent_id -> info_agent", "target_arch TEXT", "event_code INTEGER", "instance_id INTEGER",
        "name TEXT", "symbol TEXT", "description TEXT", "long_description TEXT DEFAULT ''",
        "component TEXT", "units TEXT DEFAULT ''", "value_type TEXT", "block TEXT", "expression TEXT",
        "is_constant INTEGER", "is_derived INTEGER", "extdata JSON",
    ]),
    ("info_code_object", &[
        "OWNER", "agent_id -> info_agent", "uri TEXT", "load_base BIGINT", "load_size BIGINT",
        "load_delta BIGINT", "storage_type TEXT", "extdata JSON",
    ]),
    ("info_kernel_symbol", &[
        "OWNER", "code_object_id -> info_code_object", "kernel_name TEXT", "display_name TEXT",
        "kernel_object INTEGER", "kernarg_segment_size INTEGER", "kernarg_segment_alignment INTEGER",
        "group_segment_size INTEGER", "private_segment_size INTEGER", "sgpr_count INTEGER",
        "arch_vgpr_count INTEGER", "accum_vgpr_count INTEGER", "extdata JSON",
    ]),
    ("track", &["OWNER", "tid -> info_thread", "name_id -> string", "extdata JSON"]),
    ("event", &[
        "category_id -> string", "stack_id INTEGER", "parent_stack_id INTEGER",
        "correlation_id INTEGER DEFAULT 0", "call_stack JSON",
        "line_info JSON", "extdata JSON",
    ]),
    ("arg", &["event_id -> event", "position INTEGER", "type TEXT", "name TEXT", "value TEXT", "extdata JSON"]),
    ("pmc_event", &["event_id -> event", "pmc_id -> info_pmc", "value REAL", "extdata JSON"]),
    ("region", &[
        "OWNER", "tid -> info_thread", "start BIGINT", "end BIGINT", "name_id -> string",
        "event_id -> event", "extdata JSON",
    ]),
    ("sample", &["track_id -> track", "timestamp BIGINT", "event_id -> event", "extdata JSON"]),
    ("kernel_dispatch", &[
        "OWNER", "tid -> info_thread", "agent_id -> info_agent", "kernel_id -> info_kernel_symbol",
        "dispatch_id INTEGER", "queue_id -> info_queue", "stream_id -> info_stream", "start BIGINT",
        "end BIGINT", "private_segment_size INTEGER", "group_segment_size INTEGER",
        "workgroup_size_x INTEGER", "workgroup_size_y INTEGER", "workgroup_size_z INTEGER",
        "grid_size_x INTEGER", "grid_size_y INTEGER", "grid_size_z INTEGER", "region_name_id -> string",
        "event_id -> event", "extdata JSON",
    ]),
    ("memory_copy", &[
        "OWNER", "tid -> info_thread", "start BIGINT", "end BIGINT", "name_id -> string",
        "dst_agent_id -> info_agent", "dst_address INTEGER", "src_agent_id -> info_agent",
        "src_address INTEGER", "size INTEGER", "queue_id -> info_queue", "stream_id -> info_stream",
        "region_name_id -> string", "event_id -> event", "extdata JSON",
    ]),
    ("memory_allocate", &[
        "OWNER", "tid -> info_thread", "agent_id -> info_agent", "type TEXT", "level TEXT", "start BIGINT",
        "end BIGINT", "address INTEGER", "size INTEGER", "queue_id -> info_queue",
        "stream_id -> info_stream", "event_id -> event", "extdata JSON",
    ]),
];

const OWN_TABLES: &str = "
    CREATE TABLE rocscope_dependency (
        id INTEGER PRIMARY KEY, tid INTEGER, start BIGINT, end BIGINT, event_id INTEGER, name_id INTEGER, extdata TEXT);
    CREATE TABLE rocscope_ledger (domain TEXT, counter TEXT, events INTEGER);
    CREATE TABLE rocscope_unfinished (
        domain TEXT, name TEXT, tid INTEGER, start BIGINT, stack_id INTEGER, stream_id INTEGER, range_id INTEGER,
        call_stack_id INTEGER);
    CREATE TABLE rocscope_frames (
        call_stack_id INTEGER, depth INTEGER, is_site INTEGER, is_inlined INTEGER, is_python INTEGER,
        function TEXT, file TEXT, module TEXT, owner TEXT, line INTEGER, address INTEGER);
";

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
        let groups =
            (ms >> 16, ms & 0xffff, pid & 0xfff, 0x8000 | unique >> 50, unique % (1 << 48));
        let guid = format!(
            "{:08x}-{:04x}-7{:03x}-{:04x}-{:012x}",
            groups.0, groups.1, groups.2, groups.3, groups.4
        );
        // AMD's reader keeps a node's id in 31 bits.
        Self {
            suffix: format!("_{}", guid.replace('-', "_")),
            guid,
            node_hash,
            node: node_hash >> 32,
            pid,
        }
    }

    /// The real name of the table whose view is `rocpd_NAME`.
    pub(crate) fn table(&self, name: &str) -> String {
        format!("rocpd_{name}{}", self.suffix)
    }

    /// The statements that make an empty database.
    pub(crate) fn definitions(&self) -> String {
        let Self { guid, suffix, .. } = self;
        let create = |name: &str, columns: &str| {
            let table = self.table(name);
            format!(
                "CREATE TABLE {table} (id INTEGER PRIMARY KEY, {columns});
                 CREATE VIEW rocpd_{name} AS SELECT * FROM {table};"
            )
        };
        let mut sql = create("metadata", "tag TEXT, value TEXT");
        sql += &format!(
            "INSERT INTO {} (tag, value) VALUES ('schema_version', '3'), ('uuid', '{suffix}'), ('guid', '{guid}');",
            self.table("metadata")
        );
        for (name, columns) in TABLES {
            let columns: Vec<String> = columns.iter().map(|column| self.declare(column)).collect();
            sql += &create(name, &format!("guid TEXT DEFAULT '{guid}', {}", columns.join(", ")));
        }
        sql + OWN_TABLES + include_str!("views.sql")
    }

    fn declare(&self, column: &str) -> String {
        match (column, column.split_once(" -> ")) {
            ("OWNER", _) => format!(
                "{} DEFAULT {}, {} DEFAULT {}",
                self.declare("nid -> info_node"),
                self.node,
                self.declare("pid -> info_process"),
                self.pid
            ),

            (_, Some((name, table))) => {
                format!("{name} INTEGER REFERENCES {} (id)", self.table(table))
            }
            // Without `TEXT` in its type, SQLite would try to read each value as a number.
            (_, None) => column.replace(" JSON", " JSONB TEXT DEFAULT '{}'"),
        }
    }
}
