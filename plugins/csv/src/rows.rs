//! One process's records as rows of rocprofv3's files. A kind with no records gets no file.

use rocscope_export_kit::{
    AgentLabels, KernelNames, Options, Prefix, Statistics, StatsDomain, names, renamed,
};
use rocscope_plugin::prelude::*;
use rocscope_plugin::{Dim3, Scratch};
use rustc_hash::FxHashMap;

use crate::file::{CsvFile, quoted};
use crate::{agents, stats};

/// LDS is allotted in blocks of this many bytes.
const LDS_BLOCK: u64 = 512;

#[rustfmt::skip]
fn columns(domain: StatsDomain) -> &'static [&'static str] {
    match domain {
        StatsDomain::HsaApi | StatsDomain::HipApi | StatsDomain::MarkerApi => &[
            "Domain", "Function", "Process_Id", "Thread_Id", "Correlation_Id",
            "Start_Timestamp", "End_Timestamp",
        ],
        StatsDomain::KernelDispatch => &[
            "Kind", "Agent_Id", "Queue_Id", "Stream_Id", "Thread_Id", "Dispatch_Id", "Kernel_Id",
            "Kernel_Name", "Correlation_Id", "Start_Timestamp", "End_Timestamp",
            "LDS_Block_Size", "Scratch_Size", "VGPR_Count", "Accum_VGPR_Count", "SGPR_Count",
            "Workgroup_Size_X", "Workgroup_Size_Y", "Workgroup_Size_Z",
            "Grid_Size_X", "Grid_Size_Y", "Grid_Size_Z",
        ],
        StatsDomain::MemoryCopy => &[
            "Kind", "Direction", "Stream_Id", "Source_Agent_Id", "Destination_Agent_Id",
            "Correlation_Id", "Start_Timestamp", "End_Timestamp",
        ],
        StatsDomain::MemoryAllocation => &[
            "Kind", "Operation", "Agent_Id", "Allocation_Size", "Address", "Correlation_Id",
            "Start_Timestamp", "End_Timestamp",
        ],
        StatsDomain::ScratchMemory => &[
            "Kind", "Operation", "Agent_Id", "Queue_Id", "Thread_Id", "Alloc_Flags",
            "Start_Timestamp", "End_Timestamp", "Allocation_Size",
        ],
    }
}

/// One process's files.
pub struct ProcessFiles {
    prefix: Prefix,
    has_rows: bool,
    files: [Option<CsvFile>; StatsDomain::ALL.len()],
    statistics: Option<Statistics>,
    cells: Cells,
}

/// What turns a process's ids into cells.
struct Cells {
    process: Process,
    pid: u64,
    agents: AgentLabels,
    kernel_names: KernelNames,
    /// By id, each kernel's name as a cell, and its facts.
    kernels: FxHashMap<u64, (String, KernelInfo)>,
}

impl ProcessFiles {
    pub(crate) fn new(process: Process, options: &Options, has_rows: bool) -> Self {
        Self {
            has_rows,
            prefix: options.naming.process_prefix(process),
            files: Default::default(),
            statistics: options.stats.then(|| Statistics::new(process, options.kernel_names)),
            cells: Cells {
                process,
                pid: process.pid().into(),
                agents: AgentLabels::new(process, options.agent_index),
                kernel_names: options.kernel_names,
                kernels: FxHashMap::default(),
            },
        }
    }

    pub(crate) fn write(&mut self, records: &Records) -> Result<()> {
        if let Some(statistics) = &mut self.statistics {
            records.iter().for_each(|record| statistics.add(record));
        }
        for record in records.iter().take_while(|_| self.has_rows) {
            let Some(domain) = StatsDomain::of(record.operation()) else { continue };
            let file = match &mut self.files[domain as usize] {
                Some(file) => file,
                none => {
                    let name = format!("{}_trace", domain.file_stem());
                    none.insert(CsvFile::create(&self.prefix, &name, columns(domain))?)
                }
            };
            self.cells.add_row(file.word(names::kind(record.operation())), record);
            file.end_row()?;
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<()> {
        if self.has_rows {
            agents::write(self.cells.process, &self.prefix)?;
        }
        if let Some(statistics) = self.statistics {
            stats::write(statistics, &self.prefix)?;
        }
        self.files.into_iter().flatten().try_for_each(CsvFile::finish)
    }
}

impl Cells {
    /// All of a record's cells but the first, which is its kind.
    fn add_row(&mut self, file: &mut CsvFile, record: Record<'_>) {
        let (thread, times) = (u64::from(record.thread()), [record.start_ns(), record.end_ns()]);
        if let Some(dispatch) = record.payload::<Dispatch>() {
            return self.add_kernel(file, record, &dispatch);
        }
        match names::message(record) {
            Some(message) => file.cell(&quoted(&message)),
            None => file.word(names::operation(record)),
        };
        if let Some(copy) = record.payload::<MemoryCopy>() {
            file.numbers([copy.stream_id]).word(self.agents.label(copy.source_agent_id));
            file.word(self.agents.label(copy.destination_agent_id));
        } else if let Some(allocation) = record.payload::<Allocation>() {
            // Scripts sum the sizes, so a free has none there, as it has no agent.
            match names::is_free(record.operation()) {
                true => file.word("").numbers([0]),
                false => {
                    file.word(self.agents.label(allocation.agent_id)).numbers([allocation.bytes])
                }
            };
            file.word(&format!("{:#018x}", allocation.address.0));
        } else if let Some(scratch) = record.payload::<Scratch>() {
            file.word(self.agents.label(scratch.agent_id));
            file.numbers([scratch.queue_id.into(), thread, scratch.flags]);
            file.numbers(times).numbers([scratch.bytes]);
            return;
        } else {
            file.numbers([self.pid, thread]);
        }
        file.numbers([record.correlation_id()]).numbers(times);
    }

    fn add_kernel(&mut self, file: &mut CsvFile, record: Record<'_>, dispatch: &Dispatch) {
        let (name, kernel) = self.kernels.entry(dispatch.kernel_id).or_insert_with(|| {
            match self.process.kernel(dispatch.kernel_id) {
                Some(kernel) => (quoted(&self.kernel_names.of(&kernel)), *kernel),
                None => (quoted(""), KernelInfo::default()),
            }
        });
        let renamed = renamed(record).map(|name| quoted(&name));
        let sizes = |size: Dim3| [size.x, size.y, size.z].map(u64::from);
        file.word(self.agents.label(dispatch.agent_id))
            .numbers([dispatch.queue_id.into(), dispatch.stream_id, record.thread().into()])
            .numbers([dispatch.id, dispatch.kernel_id])
            .cell(renamed.as_deref().unwrap_or(name))
            .numbers([record.correlation_id(), record.start_ns(), record.end_ns()])
            .numbers([u64::from(kernel.group_segment_bytes).next_multiple_of(LDS_BLOCK)])
            .numbers(
                [dispatch.private_segment_bytes, kernel.vgprs, kernel.accum_vgprs, kernel.sgprs]
                    .map(u64::from),
            )
            .numbers(sizes(dispatch.workgroup_work_items))
            .numbers(sizes(dispatch.grid_work_items));
    }
}
