//! Copies, allocations and scratch memory as rows of rocprofv3's files.

use std::path::Path;

use rocscope_plugin::Scratch;
use rocscope_plugin::prelude::*;

use crate::file::{CsvFile, quoted};

#[rustfmt::skip]
const COPY_COLUMNS: &[&str] = &[
    "Kind", "Direction", "Stream_Id", "Source_Agent_Id", "Destination_Agent_Id", "Correlation_Id",
    "Start_Timestamp", "End_Timestamp",
];

#[rustfmt::skip]
const ALLOCATION_COLUMNS: &[&str] = &[
    "Kind", "Operation", "Agent_Id", "Allocation_Size", "Address", "Correlation_Id",
    "Start_Timestamp", "End_Timestamp",
];

#[rustfmt::skip]
const SCRATCH_COLUMNS: &[&str] = &[
    "Kind", "Operation", "Agent_Id", "Queue_Id", "Thread_Id", "Alloc_Flags",
    "Start_Timestamp", "End_Timestamp", "Allocation_Size",
];

#[derive(Default)]
pub(crate) struct MemoryFiles {
    copies: Option<CsvFile>,
    allocations: Option<CsvFile>,
    scratch: Option<CsvFile>,
}

impl MemoryFiles {
    pub(crate) fn write(&mut self, prefix: &Path, record: Record<'_>) -> Result<()> {
        let kind = |kind: &str, variant: &str| {
            format!("{},{}", quoted(kind), quoted(&format!("{kind}_{variant}")))
        };
        let (variant, is_free) = match MemoryOp::try_from(record.operation()) {
            Ok(MemoryOp::Allocate) => ("ALLOCATE", false),
            Ok(MemoryOp::VirtualAllocate) => ("VMEM_ALLOCATE", false),
            Ok(MemoryOp::VirtualFree) => ("VMEM_FREE", true),
            Ok(MemoryOp::ScratchAllocate) => ("ALLOC", false),
            Ok(MemoryOp::ScratchReclaim) => ("ASYNC_RECLAIM", true),
            _ => ("FREE", true),
        };
        let times = [record.start_ns(), record.end_ns()];
        if let Some(copy) = record.payload::<MemoryCopy>() {
            let file = self
                .copies
                .get_or_insert_with(|| CsvFile::new(prefix, "memory_copy_trace", COPY_COLUMNS));
            file.cells(&kind(
                "MEMORY_COPY",
                &copy.direction.to_string().to_uppercase().replace(' ', "_"),
            ));
            file.numbers([copy.stream_id])
                .agent(copy.source_agent_id.into())
                .agent(copy.destination_agent_id.into());
            file.numbers([record.correlation_id()]).numbers(times).end_row()
        } else if let Some(allocation) = record.payload::<Allocation>() {
            let file = self.allocations.get_or_insert_with(|| {
                CsvFile::new(prefix, "memory_allocation_trace", ALLOCATION_COLUMNS)
            });
            file.cells(&kind("MEMORY_ALLOCATION", variant));
            // Scripts sum the sizes, so a free has none there, as it has no agent.
            match is_free {
                true => file.cells(&quoted("")).numbers([0]),
                false => file.agent(allocation.agent_id).numbers([allocation.bytes]),
            };
            file.cells(&quoted(&format!("{:#018x}", allocation.address.0)));
            file.numbers([record.correlation_id()]).numbers(times).end_row()
        } else if let Some(scratch) = record.payload::<Scratch>() {
            let file = self.scratch.get_or_insert_with(|| {
                CsvFile::new(prefix, "scratch_memory_trace", SCRATCH_COLUMNS)
            });
            file.cells(&kind("SCRATCH_MEMORY", variant)).agent(scratch.agent_id.into());
            file.numbers([scratch.queue_id.into(), record.thread().into(), scratch.flags]);
            file.numbers(times).numbers([scratch.bytes]).end_row()
        } else {
            Ok(())
        }
    }

    pub(crate) fn into_files(self) -> impl Iterator<Item = CsvFile> {
        [self.copies, self.allocations, self.scratch].into_iter().flatten()
    }
}
