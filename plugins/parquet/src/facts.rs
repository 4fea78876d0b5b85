//! The tables that are known once a process is over: who it was, what it had, and what it left undone.

use rocscope_export_kit::stacks::{FrameRow, frame_rows};
use rocscope_export_kit::{AgentLabels, GpuWork, Options, describe};
use rocscope_plugin::prelude::*;
use rustc_hash::FxHashSet;

use crate::files::Closed;
use crate::folder::Owner;
use crate::schema::{self, Schema};
use crate::table::{Row, Table};

pub(crate) fn write(
    process: Process,
    owner: &Owner,
    options: &Options,
    mut stacks: FxHashSet<StackId>,
) -> Result<Vec<Closed>> {
    let unfinished = process.unfinished();
    stacks.extend(unfinished.iter().filter_map(|record| record.as_record().stack()));
    let mut labels = AgentLabels::new(process, options.agent_index);
    let form = options.kernel_names;
    let ledger = describe::ledger(process);
    Ok(vec![
        table(owner, &schema::PROCESSES, [process], |row, process| {
            let (info, start_ns) = (process.info(), process.start_ns());
            let unix_offset_ns = describe::unix_offset_ns(process).cast_unsigned();
            row.text(&process.host_name()).text(&process.command().join(" "));
            row.numbers([info.pid, info.parent_pid.into(), start_ns, unix_offset_ns]);
            row.numbers([info.simulated_gpus.into()]);
        })?,
        table(owner, &schema::AGENTS, process.agents(), |row, agent| {
            row.text(if agent.is_gpu() { "GPU" } else { "CPU" }).text(labels.label(agent.id));
            row.text(&agent.name()).text(&agent.product_name()).maybe_text(agent.given_name());
            row.maybe_text(agent.is_gpu().then(|| agent.pci_address()));
            row.numbers([agent.id, agent.compute_units].map(u64::from));
            row.optional(agent.hip_ordinal().map(u64::from));
        })?,
        table(owner, &schema::KERNEL_SYMBOLS, process.kernels(), |row, kernel| {
            let object = kernel.code_object_id;
            row.text(&form.of(&kernel)).text(&kernel.symbol());
            row.text_by(object, || Some(process.code_object(object)?.uri())).numbers([kernel.id]);
            row.numbers(
                [kernel.agent_id, kernel.vgprs, kernel.accum_vgprs, kernel.sgprs].map(u64::from),
            );
            row.numbers([kernel.group_segment_bytes, kernel.private_segment_bytes].map(u64::from));
            row.numbers([kernel.kernarg_bytes.into()]);
        })?,
        table(owner, &schema::UNFINISHED, unfinished, |row, record| {
            let record = record.as_record();
            let work = GpuWork::of(record);
            row.text(record.domain().name())
                .text(&describe::unfinished_name(process, record, form));
            row.numbers([record.start_ns(), record.correlation_id(), record.thread().into()]);
            row.optional(record.parent_id()).optional(work.map(|work| work.stream_id));
            row.ids([work.map_or(0, |work| work.range_id)]);
            row.optional(record.stack().map(|stack| stack.get().into()));
        })?,
        table(owner, &schema::FRAMES, frame_rows(process, stacks), write_frame)?,
        table(owner, &schema::LEDGER, ledger, |row, (domain, counter, count)| {
            row.text(domain.name()).text(&counter).numbers([count]);
        })?,
    ])
}

fn write_frame(row: &mut Row<'_>, FrameRow { stack, depth, is_site, frame }: FrameRow) {
    row.maybe_text(frame.function).maybe_text(frame.file).maybe_text(frame.module);
    row.text(&frame.owner.to_string()).numbers([stack.get().into(), depth]);
    row.numbers([is_site, frame.is_inlined, frame.is_python].map(u64::from));
    row.optional(frame.line.map(u64::from)).ids([frame.address]);
}

fn table<T>(
    owner: &Owner,
    schema: &Schema,
    things: impl IntoIterator<Item = T>,
    mut fill: impl FnMut(&mut Row<'_>, T),
) -> Result<Closed> {
    let mut table = Table::new(owner, schema);
    things.into_iter().try_for_each(|thing| table.add(|row| fill(row, thing)))?;
    table.close()
}
