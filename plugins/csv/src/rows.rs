//! One process's records as rows of rocprofv3's files. A kind with no records gets no file.

use rocscope_export_kit::{
    AgentLabels, Event, KernelNames, Options, Prefix, Statistics, fields, names, renamed,
};
use rocscope_plugin::Dim3;
use rocscope_plugin::description::{Kind, MAX_SECTIONS};
use rocscope_plugin::prelude::*;
use rustc_hash::FxHashMap;

use crate::file::{CsvFile, quoted};
use crate::{agents, stats};

/// LDS is allotted in blocks of this many bytes.
const LDS_BLOCK: u64 = 512;

/// The columns of the file that takes this event.
fn columns(process: Process, record: Record<'_>, event: &Event) -> Vec<String> {
    let names = match event {
        Event::Call
        | Event::Marker(_)
        | Event::Plugin(_)
        | Event::Fault
        | Event::Recording
        | Event::Definition => {
            "Domain Function Process_Id Thread_Id Correlation_Id Start_Timestamp End_Timestamp"
        }
        Event::Kernel(_) => {
            "Kind Agent_Id Queue_Id Stream_Id Thread_Id Dispatch_Id Kernel_Id Kernel_Name \
             Correlation_Id Start_Timestamp End_Timestamp LDS_Block_Size Scratch_Size VGPR_Count \
             Accum_VGPR_Count SGPR_Count Workgroup_Size_X Workgroup_Size_Y Workgroup_Size_Z \
             Grid_Size_X Grid_Size_Y Grid_Size_Z"
        }
        Event::Copy(_) => {
            "Kind Direction Stream_Id Source_Agent_Id Destination_Agent_Id Correlation_Id \
             Start_Timestamp End_Timestamp"
        }
        Event::Allocation(_) => {
            "Kind Operation Agent_Id Allocation_Size Address Correlation_Id Start_Timestamp \
             End_Timestamp"
        }
        Event::Scratch(_) => {
            "Kind Operation Agent_Id Queue_Id Thread_Id Alloc_Flags Start_Timestamp End_Timestamp \
             Allocation_Size"
        }
        Event::KernelArguments(whose) => {
            return columns_with(&fields::kernel_arguments(process, record, whose));
        }
        Event::Barrier(barrier) => return columns_with(&fields::barrier(barrier)),
        Event::GraphLaunch(launch) => return columns_with(&fields::graph_launch(launch)),
        Event::Collective(collective) => return columns_with(&fields::collective(collective)),
    };
    names.split(' ').map(str::to_owned).collect()
}

/// The columns of a kind that rocprofv3 lacks: a call's, and then its fields, spelt like those.
fn columns_with(fields: &[fields::Field]) -> Vec<String> {
    let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
    let column = |name: &str| Vec::from_iter(name.split('_').map(capitalised)).join("_");
    let first = "kind operation process_id thread_id correlation_id start_timestamp end_timestamp";
    first.split(' ').chain(fields.iter().map(|(name, _)| *name)).map(column).collect()
}

/// One process's files.
pub struct ProcessFiles {
    prefix: Prefix,
    has_rows: bool,
    /// By the index of their section.
    files: [Option<CsvFile>; MAX_SECTIONS],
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
            files: [const { None }; MAX_SECTIONS],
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

    #[inline]
    pub(crate) fn write(&mut self, record: Record<'_>, event: &Event) -> Result<()> {
        if let Some(statistics) = &mut self.statistics {
            statistics.add(record, event);
        }
        let kind = Kind::of(record.operation()).filter(|_| self.has_rows);
        let Some(Kind { name: kind, section: Some(section), .. }) = kind else { return Ok(()) };
        let file = match &mut self.files[section.index] {
            Some(file) => file,
            none => {
                let name = format!("{}_trace", section.file_stem);
                let columns = columns(self.cells.process, record, event);
                none.insert(CsvFile::create(&self.prefix, &name, &columns)?)
            }
        };
        self.cells.add_row(file.word(kind), record, event);
        file.end_row()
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
    #[inline]
    fn add_row(&mut self, file: &mut CsvFile, record: Record<'_>, event: &Event) {
        let thread = u64::from(record.thread());
        let span = [record.correlation_id(), record.start_ns(), record.end_ns()];
        match event {
            Event::Call
            | Event::Plugin(_)
            | Event::Fault
            | Event::Recording
            | Event::Definition => {
                file.word(record.operation().name()).numbers([self.pid, thread]).numbers(span);
            }
            Event::Marker(marker) => {
                let name = marker.message(record).unwrap_or(record.operation().name().into());
                file.cell(&quoted(&name)).numbers([self.pid, thread]).numbers(span);
            }
            Event::Kernel(dispatch) => self.add_kernel(file, record, dispatch),
            Event::Copy(copy) => {
                file.word(names::direction(copy.direction)).numbers([copy.stream_id]);
                file.word(self.agents.label(copy.source_agent_id));
                file.word(self.agents.label(copy.destination_agent_id)).numbers(span);
            }
            Event::Allocation(allocation) => {
                file.word(names::operation(record));
                // Scripts sum the sizes, so a free has none there, as it has no agent.
                if names::is_free(record.operation()) {
                    file.word("").numbers([0]);
                } else {
                    file.word(self.agents.label(allocation.agent_id)).numbers([allocation.bytes]);
                }
                file.word(&format!("{:#018x}", allocation.address.0)).numbers(span);
            }
            Event::Scratch(scratch) => {
                file.word(names::operation(record)).word(self.agents.label(scratch.agent_id));
                file.numbers([scratch.queue_id.into(), thread, scratch.flags]);
                file.numbers([record.start_ns(), record.end_ns(), scratch.bytes]);
            }
            Event::KernelArguments(whose) => {
                file.word(record.operation().name()).numbers([self.pid, thread]).numbers(span);
                file.fields(fields::kernel_arguments(self.process, record, whose));
            }
            Event::Barrier(barrier) => {
                file.word(names::operation(record)).numbers([self.pid, thread]).numbers(span);
                file.fields(fields::barrier(barrier));
            }
            Event::GraphLaunch(launch) => {
                file.word(names::operation(record)).numbers([self.pid, thread]).numbers(span);
                file.fields(fields::graph_launch(launch));
            }
            Event::Collective(collective) => {
                file.word(record.operation().name()).numbers([self.pid, thread]).numbers(span);
                file.fields(fields::collective(collective));
            }
        }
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
