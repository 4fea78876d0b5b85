//! The tables and their columns. Each table also has `process` in front, and `rank` from its folder.

use self::Kind::{Number, Optional, Real, Text};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A 64-bit integer that every row has.
    Number,
    /// A 64-bit integer, or null.
    Optional,
    /// A double, or null.
    Real,
    /// UTF-8, or null.
    Text,
}

type Columns = &'static [(&'static str, Kind)];

pub(crate) struct Schema {
    pub(crate) name: &'static str,
    pub(crate) columns: &'static [Columns],
}

macro_rules! columns {
    ($( $kind:ident: $($name:ident)+; )*) => { &[$($( (stringify!($name), $kind), )+)*] };
}

macro_rules! tables {
    ($( $constant:ident $name:literal $columns:expr; )*) => {$(
        pub(crate) const $constant: Schema = Schema { name: $name, columns: &$columns };
    )*};
}

const EVENT: Columns = columns! {
    Number: start_ns end_ns correlation_id thread;
    Text: thread_name;
};

const GPU_WORK: Columns = columns! {
    Number: enqueue_ns stream_id;
    Text: stream_name timing;
    Optional: range_id graph_id graph_node graph_launch raw_start_ns raw_end_ns;
};

tables! {
    CALLS "calls" [EVENT, columns! { Text: domain name error; Optional: parent_id stack_id; }];
    ARGUMENTS "arguments" [columns! {
        Number: correlation_id;
        Optional: position;
        Text: name c_type value;
    }];
    MARKERS "markers" [EVENT, columns! { Text: kind name; Optional: parent_id; }];
    KERNELS "kernels" [EVENT, GPU_WORK, columns! {
        Text: name symbol agent_name;
        Number: dispatch_id kernel_id agent_id queue_id grid_x grid_y grid_z
            workgroup_x workgroup_y workgroup_z lds_bytes scratch_bytes;
        Optional: stack_id;
    }];
    COPIES "copies" [EVENT, GPU_WORK, columns! {
        Text: direction path source_agent_name destination_agent_name;
        Number: bytes source_agent_id destination_agent_id source_address destination_address;
        Optional: dispatch_id stack_id;
    }];
    ALLOCATIONS "allocations" [EVENT, columns! {
        Text: kind agent_name;
        Number: agent_id bytes;
        Optional: address range_id queue_id stack_id;
    }];
    BARRIERS "barriers" [EVENT, columns! {
        Text: kind;
        Number: agent_id queue_id stream_id enqueue_ns;
        Text: timing;
        Optional: range_id graph_id graph_launch hip_event_handle host_function;
        Text: waits_for;
        Optional: source_agent_id source_queue_id source_stream_id source_correlation_id source_enqueue_ns;
    }];
    GRAPH_LAUNCHES "graph_launches" [EVENT, columns! {
        Number: agent_id queue_id stream_id enqueue_ns;
        Text: timing;
        Optional: range_id;
        Number: graph_exec_id graph_launch kernel_dispatch_count memory_copy_count;
    }];
    COLLECTIVES "collectives" [EVENT, columns! {
        Text: name communicator;
        Number: sequence comm_rank comm_size hip_device bytes count;
        Text: data_type reduction;
        Optional: peer;
        Number: stream_id;
        Optional: range_id group_id captured_id launch_id last_launch_id;
        Number: first_kernel kernels;
    }];
    KERNEL_ARGUMENTS "kernel_arguments" [EVENT, columns! {
        Number: dispatch_id kernel_id;
        Text: arguments argument_bytes;
    }];
    PLUGIN_EVENTS "plugin_events" [EVENT, columns! { Text: kind name; Real: value; }];
    UNFINISHED "unfinished" [columns! {
        Text: domain name;
        Number: start_ns correlation_id thread;
        Optional: parent_id stream_id range_id stack_id;
    }];
    FRAMES "frames" [columns! {
        Text: function file module owner;
        Number: stack_id depth is_site is_inlined is_python;
        Optional: line address;
    }];
    PROCESSES "processes" [columns! {
        Text: host command;
        Number: pid parent_pid start_ns unix_offset_ns simulated_gpus;
    }];
    AGENTS "agents" [columns! {
        Text: kind label architecture product given_name pci_address;
        Number: agent_id compute_units;
        Optional: hip_ordinal;
    }];
    KERNEL_SYMBOLS "kernel_symbols" [columns! {
        Text: name symbol code_object;
        Number: kernel_id agent_id vgprs accum_vgprs sgprs lds_bytes scratch_bytes kernarg_bytes;
    }];
    LEDGER "ledger" [columns! { Text: domain counter; Number: events; }];
}
