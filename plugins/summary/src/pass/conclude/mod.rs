//! From the merged digests to the report.

mod caveats;
mod gpus;
mod kernels;
mod memory;
mod steps;
mod tables;

use self::kernels::KernelTable;
use super::digest::Facts;
use super::durations::PERCENTILE_ERROR;
use super::merged::Merged;
use super::names::Subject;
use super::timeline::Timeline;
use super::waits::Wording;
use crate::findings::{self, Usage};
use crate::report::{self, Ending, GivenName, ProcessRow, Report, StillOpen};
use crate::untraced;

/// What is at hand once all processes have been merged.
pub(crate) struct Conclusion {
    pub(super) merged: Merged,
    pub(super) timeline: Option<Timeline>,
    /// In the order of [`Report::gpus`], each GPU's process and its place among that one's.
    pub(super) gpu_order: Vec<(usize, usize)>,
    kernel_table: KernelTable,
    origin_ns: u64,
    is_part: bool,
}

impl Conclusion {
    /// `part_of` is the start of the whole run, if the records were only a part of it.
    pub(crate) fn new(
        mut merged: Merged,
        timeline: Option<Timeline>,
        part_of: Option<u64>,
    ) -> Self {
        merged.job.finish();
        merged.names.fold_counters();
        merged.tree = merged.tree.folded(&merged.names);
        let starts = merged.processes.iter().map(|facts| facts.unix_ns(facts.began));
        let origin_ns = starts.chain(part_of).min().unwrap_or(0);
        let of_process =
            |(index, facts): (usize, &Facts)| (0..facts.gpus.len()).map(move |gpu| (index, gpu));
        let mut gpu_order =
            Vec::from_iter(merged.processes.iter().enumerate().flat_map(of_process));
        gpu_order.sort_by_key(|(index, _)| merged.processes[*index].rank);
        let kernel_table = KernelTable::of(&merged);
        Self { merged, timeline, gpu_order, kernel_table, origin_ns, is_part: part_of.is_some() }
    }

    pub(crate) fn report(&self, ending: Option<Ending>) -> Report {
        let merged = &self.merged;
        let processes = || merged.processes.iter().enumerate();
        let given_names = processes().flat_map(|(process, facts)| {
            facts.given_names.iter().map(move |given| GivenName { process, ..given.clone() })
        });
        let still_open = processes().flat_map(|(process, facts)| {
            facts.still_open.iter().map(move |open| StillOpen { process, ..open.clone() })
        });
        let command = merged.processes.first().map(|facts| facts.command.clone());
        let mut report = Report {
            untraced: untraced::of_reasons(merged.processes.iter().map(Facts::reasons)),
            format: report::FORMAT.to_owned(),
            version: report::VERSION,
            command: command.unwrap_or_default(),
            events: merged.events,
            simulated: merged.processes.iter().any(|facts| facts.is_simulated),
            ending,
            percentile_error: PERCENTILE_ERROR,
            processes: processes().map(|(index, facts)| self.process_row(index, facts)).collect(),
            hardware: self.hardware(),
            gpus: self.gpus(),
            idle: self.located_idle(),
            phases: self.phases(),
            kernels: self.kernel_table.rows.clone(),
            graphs: self.graphs(),
            copies: self.rows(&merged.copies),
            calls: self.rows(&merged.calls),
            memory_operations: self.rows(&merged.memory_operations),
            memory: self.memory(),
            ranges: self.ranges(),
            range_tree: merged.tree.rows(&merged.names),
            marks: self.marks(),
            counters: self.counters(),
            given_names: given_names.collect(),
            still_open: still_open.collect(),
            ledger: self.ledger(),
            ..Report::default()
        };
        let active = report.processes.iter().filter(|each| each.end_ns > 0);
        report.start_ns = active.clone().map(|each| each.start_ns).min().unwrap_or(0);
        let end_ns = active.map(|each| each.end_ns).max().unwrap_or(0);
        report.duration_ns = end_ns.saturating_sub(report.start_ns);
        report.steps = self.steps(&report);
        report.ranks = self.ranks(&report);
        merged.job.write_to(&mut report, self);
        let stores_hip = merged.processes.iter().any(|facts| facts.stores_hip);
        report.findings = findings::find(&report, Usage::of(&report, stores_hip));
        report.notes = self.notes(&report);
        report
    }

    fn process_row(&self, index: usize, facts: &Facts) -> ProcessRow {
        let moments = |(start, end)| (self.moment(index, start), self.moment(index, end));
        let (start_ns, end_ns) = facts.extent.map(moments).unwrap_or_default();
        ProcessRow { pid: facts.pid, host: facts.host.clone(), rank: facts.rank, start_ns, end_ns }
    }
}

impl Wording for Conclusion {
    fn name_of(&self, subject: Subject) -> Option<String> {
        match subject {
            Subject::Nothing => None,
            Subject::Call(call) => Some(call.to_string()),
            Subject::Kernel(place) => Some(self.kernel_table.label(place).to_owned()),
            Subject::Copy(direction) => Some(direction.to_string()),
            Subject::Text(name) => Some(self.merged.names.text(name)),
            Subject::Cause(cause) => Some(cause.label().to_owned()),
            Subject::Stream(id) => Some(format!("stream {id}")),
            Subject::Gpu(ordinal) => Some(format!("GPU {ordinal}")),
        }
    }

    fn moment(&self, process: usize, time_ns: u64) -> u64 {
        self.merged.processes[process].unix_ns(time_ns).saturating_sub(self.origin_ns)
    }

    fn gpu_index(&self, process: usize, agent_id: u32) -> Option<usize> {
        let facts = self.merged.processes.get(process)?;
        let place = facts.gpus.iter().position(|gpu| gpu.agent_id == agent_id)?;
        let order =
            |&(index, gpu): &(usize, usize)| (self.merged.processes[index].rank, index, gpu);
        self.gpu_order.binary_search_by_key(&(facts.rank, process, place), order).ok()
    }
}
