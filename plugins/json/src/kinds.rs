//! A record gives its kind and operation as numbers, which are places in the file's own
//! `strings.buffer_records`. Kinds have rocprofiler-sdk's numbers. So have operations, except HIP's and
//! HSA's functions, whose numbers there change from release to release.

use rocscope_export_kit::{describe, names};
use rocscope_plugin::prelude::*;
use rustc_hash::FxHashMap;
use serde_json::json;

/// Each kind that is written: its number, its name, and its operations unless they are a table's.
#[rustfmt::skip]
const KINDS: &[(usize, &str, &[&str])] = &[
    (1, "HSA_CORE_API", &[]),
    (2, "HSA_AMD_EXT_API", &[]),
    (3, "HSA_IMAGE_EXT_API", &[]),
    (4, "HSA_FINALIZE_EXT_API", &[]),
    (8, "MARKER_CONTROL_API", &[]),
    (9, "MARKER_NAME_API", &[]),
    (10, "MEMORY_COPY", &[
        "MEMORY_COPY_NONE", "MEMORY_COPY_HOST_TO_HOST", "MEMORY_COPY_HOST_TO_DEVICE",
        "MEMORY_COPY_DEVICE_TO_HOST", "MEMORY_COPY_DEVICE_TO_DEVICE",
    ]),
    (11, "KERNEL_DISPATCH", &["KERNEL_DISPATCH_NONE", "KERNEL_DISPATCH_ENQUEUE", "KERNEL_DISPATCH_COMPLETE"]),
    (12, "SCRATCH_MEMORY", &[
        "SCRATCH_MEMORY_NONE", "SCRATCH_MEMORY_ALLOC", "SCRATCH_MEMORY_FREE", "SCRATCH_MEMORY_ASYNC_RECLAIM",
    ]),
    (16, "MEMORY_ALLOCATION", &[
        "MEMORY_ALLOCATION_NONE", "MEMORY_ALLOCATION_ALLOCATE", "MEMORY_ALLOCATION_VMEM_ALLOCATE",
        "MEMORY_ALLOCATION_FREE", "MEMORY_ALLOCATION_VMEM_FREE",
    ]),
    (21, "HIP_RUNTIME_API_EXT", &[]),
    (22, "HIP_COMPILER_API_EXT", &[]),
    (32, "MARKER_CORE_RANGE_API", &["roctxMarkA", "roctxThreadRangeA", "roctxProcessRangeA", "roctxGetThreadId"]),
];

pub(crate) struct Kinds {
    /// By number. One that is never written is `NONE`.
    all: Vec<(&'static str, Vec<&'static str>)>,
    /// By operation and, for a copy, direction.
    known: FxHashMap<(Operation, Direction), [u64; 2]>,
}

impl Kinds {
    pub(crate) fn new() -> Self {
        let mut all = Vec::new();
        for &(number, kind, listed) in KINDS {
            let functions = Domain::ALL.iter().flat_map(|domain| domain.operations());
            let functions = functions.filter(|it| listed.is_empty() && names::kind(*it) == kind);
            all.resize(number, ("NONE", Vec::new()));
            all.push((
                kind,
                functions.map(Operation::name).chain(listed.iter().copied()).collect(),
            ));
        }
        Self { all, known: FxHashMap::default() }
    }

    /// The record's kind and operation. What is newer than this library gets the next numbers.
    #[inline]
    pub(crate) fn numbers(&mut self, record: Record<'_>) -> [u64; 2] {
        let direction = record.payload::<MemoryCopy>().map(|copy| copy.direction);
        *self.known.entry((record.operation(), direction.unwrap_or_default())).or_insert_with(
            || {
                let (kind, name) = (names::kind(record.operation()), describe::operation(record));
                let kind = place(&mut self.all, |(known, _)| *known == kind, (kind, Vec::new()));
                [kind, place(&mut self.all[kind].1, |known| *known == name, name)]
                    .map(|at| at as u64)
            },
        )
    }

    pub(crate) fn to_json(&self) -> serde_json::Value {
        let entry = |(kind, operations): &(&str, Vec<&str>)| json!({ "kind": kind, "operations": operations });
        self.all.iter().map(entry).collect()
    }
}

fn place<T>(list: &mut Vec<T>, is_it: impl Fn(&T) -> bool, new: T) -> usize {
    list.iter().position(is_it).unwrap_or_else(|| {
        list.push(new);
        list.len() - 1
    })
}
