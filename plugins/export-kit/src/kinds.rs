//! rocprofv3's JSON and Perfetto files give a record's kind and operation as numbers, which are places
//! in the JSON's `strings.buffer_records`. Kinds have rocprofiler-sdk's numbers. So have operations,
//! except HIP's and HSA's functions, whose numbers there change from release to release.

use rocscope_plugin::description::Kind;
use rocscope_plugin::prelude::*;
use rustc_hash::FxHashMap;
use serde_json::json;

use crate::{describe, names};

/// The operations of the kinds that are not a library's functions, in rocprofiler-sdk's order.
#[rustfmt::skip]
const OPERATIONS: &[(&str, &[&str])] = &[
    ("MEMORY_COPY", &[
        "MEMORY_COPY_NONE", "MEMORY_COPY_HOST_TO_HOST", "MEMORY_COPY_HOST_TO_DEVICE",
        "MEMORY_COPY_DEVICE_TO_HOST", "MEMORY_COPY_DEVICE_TO_DEVICE",
    ]),
    ("KERNEL_DISPATCH", &["KERNEL_DISPATCH_NONE", "KERNEL_DISPATCH_ENQUEUE", "KERNEL_DISPATCH_COMPLETE"]),
    ("SCRATCH_MEMORY", &[
        "SCRATCH_MEMORY_NONE", "SCRATCH_MEMORY_ALLOC", "SCRATCH_MEMORY_FREE", "SCRATCH_MEMORY_ASYNC_RECLAIM",
    ]),
    ("MEMORY_ALLOCATION", &[
        "MEMORY_ALLOCATION_NONE", "MEMORY_ALLOCATION_ALLOCATE", "MEMORY_ALLOCATION_VMEM_ALLOCATE",
        "MEMORY_ALLOCATION_FREE", "MEMORY_ALLOCATION_VMEM_FREE",
    ]),
    ("HIP_EVENT", &["HIP_EVENT_NONE", "HIP_EVENT_RECORD", "HIP_EVENT_WAIT"]),
    ("MARKER_CORE_RANGE_API", &["roctxMarkA", "roctxThreadRangeA", "roctxProcessRangeA", "roctxGetThreadId"]),
];

/// The numbers of kinds and operations.
pub struct Kinds {
    /// By number. One that is never written is `NONE`.
    all: Vec<(&'static str, Vec<&'static str>)>,
    /// By operation and, for a copy, direction.
    known: FxHashMap<(Operation, Direction), [usize; 2]>,
}

impl Default for Kinds {
    fn default() -> Self {
        let mut all = Vec::new();
        for kind in Kind::all() {
            let Some(number) = kind.number.map(usize::from) else { continue };
            let operations = match OPERATIONS.iter().find(|(name, _)| *name == kind.name) {
                Some((_, listed)) => listed.to_vec(),
                None => {
                    let known = Domain::ALL.iter().flat_map(|domain| domain.operations());
                    known.filter(|it| names::kind(*it) == kind.name).map(Operation::name).collect()
                }
            };
            all.resize(all.len().max(number + 1), ("NONE", Vec::new()));
            all[number] = (kind.name, operations);
        }
        Self { all, known: FxHashMap::default() }
    }
}

impl Kinds {
    /// The record's kind and operation. What rocprofiler-sdk has no number for gets the next numbers.
    #[inline]
    pub fn numbers(&mut self, record: Record<'_>) -> [usize; 2] {
        let direction = record.payload::<MemoryCopy>().map(|copy| copy.direction);
        let key = (record.operation(), direction.unwrap_or_default());
        *self.known.entry(key).or_insert_with(|| {
            let kind = names::kind(record.operation());
            let kind = place(&mut self.all, |(known, _)| *known == kind, (kind, Vec::new()));
            let name = describe::operation(record);
            [kind, place(&mut self.all[kind].1, |known| *known == name, name)]
        })
    }

    /// Each kind with the names of its operations, in the order of their numbers.
    pub fn to_json(&self) -> serde_json::Value {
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
