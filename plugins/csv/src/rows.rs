//! One process's records as rows of rocprofv3's files. A kind with no records gets no file.

use std::path::PathBuf;

use rocscope_plugin::Dim3;
use rocscope_plugin::prelude::*;
use rustc_hash::FxHashMap;

use crate::agents;
use crate::file::{CsvFile, quoted};
use crate::memory::MemoryFiles;

const CALL_COLUMNS: &[&str] = &[
    "Domain",
    "Function",
    "Process_Id",
    "Thread_Id",
    "Correlation_Id",
    "Start_Timestamp",
    "End_Timestamp",
];

#[rustfmt::skip]
const KERNEL_COLUMNS: &[&str] = &[
    "Kind", "Agent_Id", "Queue_Id", "Stream_Id", "Thread_Id", "Dispatch_Id", "Kernel_Id", "Kernel_Name",
    "Correlation_Id", "Start_Timestamp", "End_Timestamp",
    "LDS_Block_Size", "Scratch_Size", "VGPR_Count", "Accum_VGPR_Count", "SGPR_Count",
    "Workgroup_Size_X", "Workgroup_Size_Y", "Workgroup_Size_Z", "Grid_Size_X", "Grid_Size_Y", "Grid_Size_Z",
];

/// LDS is allotted in blocks of this many bytes.
const LDS_BLOCK: u64 = 512;

pub(crate) struct ProcessFiles {
    process: Process,
    pid: u64,
    prefix: PathBuf,
    is_mangled: bool,
    files: FxHashMap<Domain, CsvFile>,
    memory: MemoryFiles,
    /// The first two cells of each function's rows.
    functions: FxHashMap<Operation, String>,
    /// By id, each kernel's name as a cell, and its facts.
    kernels: FxHashMap<u64, (String, KernelInfo)>,
}

impl ProcessFiles {
    pub(crate) fn new(process: Process, prefix: PathBuf, is_mangled: bool) -> Self {
        let (files, memory, functions, kernels) = Default::default();
        Self {
            process,
            memory,
            pid: process.pid().into(),
            prefix,
            is_mangled,
            files,
            functions,
            kernels,
        }
    }

    pub(crate) fn write(&mut self, records: &Records) -> Result<()> {
        records.iter().try_for_each(|record| match record.payload::<Dispatch>() {
            Some(dispatch) => self.write_kernel(record, &dispatch),
            None if record.domain() == Domain::Memory => self.memory.write(&self.prefix, record),
            None => self.write_call(record),
        })
    }

    pub(crate) fn finish(self) -> Result<()> {
        agents::write(self.process, &self.prefix)?;
        self.files.into_values().chain(self.memory.into_files()).try_for_each(CsvFile::finish)
    }

    fn write_call(&mut self, record: Record<'_>) -> Result<()> {
        let operation = record.operation();
        let file = self.files.entry(record.domain()).or_insert_with(|| {
            let name = match record.domain() {
                Domain::Hip => "hip_api_trace",
                Domain::Hsa => "hsa_api_trace",
                _ => "marker_api_trace",
            };
            CsvFile::new(&self.prefix, name, CALL_COLUMNS)
        });
        let cells =
            |function: &str| format!("{},{}", quoted(table_name(operation)), quoted(function));
        match MarkerCoreOp::try_from(operation) {
            Ok(MarkerCoreOp::MarkA | MarkerCoreOp::RangePushA | MarkerCoreOp::RangeStartA) => {
                file.cells(&cells(&record.text()))
            }
            _ => file
                .cells(self.functions.entry(operation).or_insert_with(|| cells(operation.name()))),
        };
        file.numbers([
            self.pid,
            record.thread().into(),
            record.correlation_id(),
            record.start_ns(),
            record.end_ns(),
        ])
        .end_row()
    }

    fn write_kernel(&mut self, record: Record<'_>, dispatch: &Dispatch) -> Result<()> {
        let (name, kernel) = self.kernels.entry(dispatch.kernel_id).or_insert_with(|| {
            match self.process.kernel(dispatch.kernel_id) {
                Some(kernel) if self.is_mangled => (quoted(&kernel.raw_name()), *kernel),
                Some(kernel) => (quoted(&kernel.name()), *kernel),
                None => (quoted(""), KernelInfo::default()),
            }
        });
        let renamed = (!record.text_bytes().is_empty()).then(|| quoted(&record.text()));
        let name = renamed.as_deref().unwrap_or(name);
        let sizes = |size: Dim3| [size.x, size.y, size.z].map(u64::from);
        let file = self.files.entry(record.domain());
        file.or_insert_with(|| CsvFile::new(&self.prefix, "kernel_trace", KERNEL_COLUMNS))
            .cells("\"KERNEL_DISPATCH\"")
            .agent(dispatch.agent_id.into())
            .numbers([
                dispatch.queue_id.into(),
                dispatch.stream_id,
                record.thread().into(),
                dispatch.id,
                dispatch.kernel_id,
            ])
            .cells(name)
            .numbers([record.correlation_id(), record.start_ns(), record.end_ns()])
            .numbers([u64::from(kernel.group_segment_bytes).next_multiple_of(LDS_BLOCK)])
            .numbers(
                [dispatch.private_segment_bytes, kernel.vgprs, kernel.accum_vgprs, kernel.sgprs]
                    .map(u64::from),
            )
            .numbers(sizes(dispatch.workgroup_work_items))
            .numbers(sizes(dispatch.grid_work_items))
            .end_row()
    }
}

fn table_name(operation: Operation) -> &'static str {
    match operation.table() {
        Some(Table::HipRuntime) => "HIP_RUNTIME_API_EXT",
        Some(Table::HipCompiler) => "HIP_COMPILER_API_EXT",
        Some(Table::HsaCore) => "HSA_CORE_API",
        Some(Table::HsaAmd) => "HSA_AMD_EXT_API",
        Some(Table::HsaImage) => "HSA_IMAGE_EXT_API",
        Some(Table::HsaFinalizer) => "HSA_FINALIZE_EXT_API",
        Some(Table::RoctxCore) => "MARKER_CORE_RANGE_API",
        Some(Table::RoctxControl) => "MARKER_CONTROL_API",
        Some(Table::RoctxName) => "MARKER_NAME_API",
        _ => "UNKNOWN_API",
    }
}
