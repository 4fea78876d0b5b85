//! The tables of rocpd's schema. AMD's reader compares a database with its own definitions, so the
//! order, types, constraints and defaults of the columns must be these, and so must the order of the
//! foreign keys. It does not compare `CHECK` and `AUTOINCREMENT`, which would only slow inserts down.

/// The schema's major, minor and patch version.
pub(crate) const VERSION: [u8; 3] = [3, 0, 4];

pub(crate) struct Table {
    /// What follows `rocpd_`.
    pub(crate) name: &'static str,
    /// Those after `id` and `guid`. A name alone is an `INTEGER`, `!` is `NOT NULL`, and `JSON` is an
    /// object that is empty by default.
    pub(crate) columns: &'static [&'static str],
    /// The columns that refer to other tables, besides an owned table's `nid` and `pid`.
    pub(crate) keys: &'static str,
}

impl Table {
    /// Whether each row refers to its node and its process.
    pub(crate) fn is_owned(&self) -> bool {
        self.columns.contains(&"nid!") && self.name != "info_process"
    }

    /// One of the `columns` in SQL.
    pub(crate) fn declaration(column: &str) -> String {
        let (column, constraint) =
            column.strip_suffix('!').map_or((column, ""), |it| (it, "NOT NULL"));
        match column.split_once(' ') {
            None => format!("{column} INTEGER {constraint}"),
            Some((name, "JSON")) => format!(r#"{name} JSONB DEFAULT "{{}}" {constraint}"#),
            Some(_) => format!("{column} {constraint}"),
        }
    }
}

/// The table whose `id` a foreign key holds.
pub(crate) fn referred_table(key: &str) -> &'static str {
    match key {
        "nid" => "info_node",
        "pid" => "info_process",
        "tid" => "info_thread",
        "agent_id" | "dst_agent_id" | "src_agent_id" => "info_agent",
        "queue_id" => "info_queue",
        "stream_id" => "info_stream",
        "pmc_id" => "info_pmc",
        "code_object_id" => "info_code_object",
        "kernel_id" => "info_kernel_symbol",
        "track_id" => "track",
        "event_id" => "event",
        "sample_id" => "sample",
        _ => "string",
    }
}

const fn table(name: &'static str, keys: &'static str, columns: &'static [&'static str]) -> Table {
    Table { name, columns, keys }
}

const EXTDATA: &str = "extdata JSON!";

#[rustfmt::skip]
pub(crate) const TABLES: &[Table] = &[
    table("string", "", &["string TEXT UNIQUE!"]),
    table("info_node", "", &[
        "hash BIGINT UNIQUE!", "machine_id TEXT UNIQUE!", "system_name TEXT", "hostname TEXT",
        "release TEXT", "version TEXT", "hardware_name TEXT", "domain_name TEXT",
    ]),
    table("info_process", "nid", &[
        "nid!", "ppid", "pid!", "init BIGINT", "fini BIGINT", "start BIGINT", "end BIGINT",
        "command TEXT", "environment JSON!", EXTDATA,
    ]),
    table("info_thread", "", &[
        "nid!", "ppid", "pid!", "tid!", "name TEXT", "start BIGINT", "end BIGINT", EXTDATA,
    ]),
    table("info_agent", "", &[
        "nid!", "pid!", "type TEXT", "absolute_index", "logical_index", "type_index", "uuid", "name TEXT",
        "model_name TEXT", "vendor_name TEXT", "product_name TEXT", "user_name TEXT", EXTDATA,
    ]),
    table("info_queue", "", &["nid!", "pid!", "name TEXT", EXTDATA]),
    table("info_stream", "", &["nid!", "pid!", "name TEXT", EXTDATA]),
    table("info_pmc", "agent_id", &[
        "nid!", "pid!", "agent_id", "target_arch TEXT", "event_code INT", "instance_id", "name TEXT!",
        "symbol TEXT!", "description TEXT", "long_description TEXT DEFAULT \"\"", "component TEXT",
        "units TEXT DEFAULT \"\"", "value_type TEXT", "block TEXT", "expression TEXT", "is_constant",
        "is_derived", "spm_support", EXTDATA,
    ]),
    table("info_code_object", "agent_id", &[
        "nid!", "pid!", "agent_id", "uri TEXT", "load_base BIGINT", "load_size BIGINT",
        "load_delta BIGINT", "storage_type TEXT", EXTDATA,
    ]),
    table("info_kernel_symbol", "code_object_id", &[
        "nid!", "pid!", "code_object_id!", "kernel_name TEXT", "display_name TEXT", "kernel_object",
        "kernarg_segment_size", "kernarg_segment_alignment", "group_segment_size", "private_segment_size",
        "sgpr_count", "arch_vgpr_count", "accum_vgpr_count", EXTDATA,
    ]),
    table("track", "tid name_id", &["nid!", "pid", "tid", "name_id", EXTDATA]),
    table("event", "category_id", &[
        "category_id", "stack_id", "parent_stack_id", "correlation_id", "call_stack JSON!",
        "line_info JSON!", EXTDATA,
    ]),
    table("arg", "event_id", &[
        "event_id!", "position!", "type TEXT!", "name TEXT!", "value TEXT", EXTDATA,
    ]),
    table("pmc_event", "pmc_id event_id sample_id", &[
        "event_id", "sample_id", "pmc_id!", "value REAL DEFAULT 0.0", "xcc", "shader_engine", "instance",
        "extdata JSON",
    ]),
    table("region", "tid name_id event_id", &[
        "nid!", "pid!", "tid!", "start BIGINT!", "end BIGINT!", "name_id!", "event_id", EXTDATA,
    ]),
    table("sample", "track_id event_id", &["track_id!", "timestamp BIGINT!", "event_id", EXTDATA]),
    table("kernel_dispatch", "tid agent_id kernel_id queue_id stream_id region_name_id event_id", &[
        "nid!", "pid!", "tid", "agent_id!", "kernel_id!", "dispatch_id!", "queue_id!", "stream_id!",
        "start BIGINT!", "end BIGINT!", "private_segment_size", "group_segment_size", "workgroup_size_x!",
        "workgroup_size_y!", "workgroup_size_z!", "grid_size_x!", "grid_size_y!", "grid_size_z!",
        "graph_exec_id INTEGER DEFAULT 0!", "graph_node_id INTEGER DEFAULT 0!", "region_name_id",
        "event_id", EXTDATA,
    ]),
    table("memory_copy", "tid name_id dst_agent_id src_agent_id stream_id queue_id region_name_id event_id", &[
        "nid!", "pid!", "tid", "start BIGINT!", "end BIGINT!", "name_id!", "dst_agent_id", "dst_address",
        "src_agent_id", "src_address", "size!", "queue_id", "stream_id", "graph_exec_id INTEGER DEFAULT 0!",
        "graph_node_id INTEGER DEFAULT 0!", "region_name_id", "event_id", EXTDATA,
    ]),
    table("memory_allocate", "tid agent_id stream_id queue_id event_id", &[
        "nid!", "pid!", "tid", "agent_id", "type TEXT", "level TEXT", "start BIGINT!", "end BIGINT!",
        "address", "size!", "queue_id", "stream_id", "event_id", EXTDATA,
    ]),
    table("hip_event", "tid name_id agent_id stream_id queue_id event_id", &[
        "nid!", "pid!", "tid", "start BIGINT!", "end BIGINT!", "name_id!", "agent_id", "queue_id",
        "stream_id", "hip_event_handle BIGINT!", "source_queue_id", "event_id", EXTDATA,
    ]),
    table("graph_launch", "tid agent_id queue_id event_id", &[
        "nid!", "pid!", "tid", "agent_id", "queue_id", "start BIGINT!", "end BIGINT!", "graph_exec_id!",
        "kernel_dispatch_count INTEGER DEFAULT 0!", "event_id", EXTDATA,
    ]),
];
