//! One process's archive: its records as slices, and at its end those as locations.

use std::collections::BTreeMap;
use std::io;

use rocscope_export_kit::describe::unfinished_in_order;
use rocscope_export_kit::{AgentLabels, Event, KernelNames, Options, names, renamed};
use rocscope_plugin::description::Section;
use rocscope_plugin::prelude::*;
use rustc_hash::FxHashMap;

use crate::archive::{Archive, Attribute, Group};
use crate::files::{self, Files};
use crate::nesting::{self, Slice};
use crate::regions::{Class, Regions};
use crate::rows::Row;
use crate::spool::{List, Spool};

/// What is kept of a process until it is over.
pub struct ProcessArchive {
    process: Process,
    kernel_names: KernelNames,
    agents: AgentLabels,
    /// By thread.
    rows: BTreeMap<(u32, Row), List<Slice>>,
    regions: Regions,
    kernel_regions: FxHashMap<u64, u32>,
    /// The names of the categories, by their numbers, and each operation's number.
    categories: Vec<String>,
    category_of: FxHashMap<Operation, u16>,
    first_ns: u64,
    last_ns: u64,
    spool: Spool,
    files: Files,
}

impl ProcessArchive {
    pub(crate) fn new(process: Process, options: &Options) -> Result<Self> {
        let files = Files::new(&options.naming.process_prefix(process))?;
        Ok(Self {
            process,
            kernel_names: options.kernel_names,
            agents: AgentLabels::new(process, options.agent_index),
            rows: BTreeMap::new(),
            regions: Regions::new(files.temporary("regions")?),
            kernel_regions: FxHashMap::default(),
            categories: Vec::new(),
            category_of: FxHashMap::default(),
            first_ns: process.start_ns(),
            last_ns: process.start_ns(),
            spool: Spool::new(files.temporary("slices")?),
            files,
        })
    }

    pub(crate) fn write(&mut self, record: Record<'_>, event: &Event) -> Result<()> {
        self.add(record, event, record.end_ns(), 0).map_err(|error| self.files.explain(error))
    }

    fn add(&mut self, record: Record<'_>, event: &Event, end: u64, flags: u16) -> io::Result<()> {
        let Some(row) = Row::of(event) else { return Ok(()) };
        let (has, amount) = match event {
            Event::Copy(copy) => (Slice::HAS_BYTES, copy.bytes),
            Event::Allocation(allocation) => (Slice::HAS_BYTES, allocation.bytes),
            Event::Scratch(scratch) => (Slice::HAS_BYTES, scratch.bytes),
            Event::Plugin(it) => it.value().map_or((0, 0), |it| (Slice::HAS_VALUE, it.to_bits())),
            _ => (0, 0),
        };
        let slice = Slice {
            start: record.start_ns(),
            end: end.max(record.start_ns()),
            correlation: record.correlation_id(),
            amount,
            region: self.region(record, event)?,
            category: self.category(record.operation()),
            flags: flags | has,
        };
        self.first_ns = self.first_ns.min(slice.start);
        self.last_ns = self.last_ns.max(slice.end);
        self.rows.entry((record.thread(), row)).or_default().push(&mut self.spool, slice)
    }

    fn region(&mut self, record: Record<'_>, event: &Event) -> io::Result<u32> {
        let operation = || names::operation(record).into();
        let (class, name) = match event {
            Event::Kernel(dispatch) => match renamed(record) {
                Some(name) => (Class::FUNCTION, name),
                None => return self.kernel_region(dispatch.kernel_id),
            },
            Event::KernelArguments(whose) => return self.kernel_region(whose.kernel_id),
            Event::Marker(marker) => {
                (Class::USER, marker.message(record).unwrap_or_else(operation))
            }
            Event::Plugin(_) | Event::Fault => (Class::USER, record.text()),
            Event::Recording | Event::Definition => (Class::USER, operation()),
            Event::Copy(_) => (Class::TRANSFER, operation()),
            Event::Allocation(_) | Event::Scratch(_) => (Class::ALLOCATE, operation()),
            Event::Barrier(_) => (Class::BARRIER, operation()),
            Event::Call | Event::GraphLaunch(_) | Event::Collective(_) => {
                (Class::FUNCTION, operation())
            }
        };
        self.regions.id(class, &name)
    }

    fn kernel_region(&mut self, kernel_id: u64) -> io::Result<u32> {
        if let Some(region) = self.kernel_regions.get(&kernel_id) {
            return Ok(*region);
        }
        let name = self.kernel_names.of_id(self.process, kernel_id);
        let region = self.regions.id(Class::FUNCTION, &name)?;
        self.kernel_regions.insert(kernel_id, region);
        Ok(region)
    }

    fn category(&mut self, operation: Operation) -> u16 {
        *self.category_of.entry(operation).or_insert_with(|| {
            let section = Section::of(operation).map(|section| section.name);
            let name = section.unwrap_or(operation.domain().name()).to_lowercase();
            let known = self.categories.iter().position(|known| *known == name);
            known.unwrap_or_else(|| {
                self.categories.push(name);
                self.categories.len() - 1
            }) as u16
        })
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.add_unfinished().map_err(|error| self.files.explain(error))?;
        let Self { process, mut agents, mut rows, regions, categories, mut spool, files, .. } =
            self;
        let life = self.first_ns..self.last_ns;
        let write = || {
            let mut archive = Archive::open(files.scratch_folder(), files::NAME)?;
            archive.define_clock(&life, process.wall_clock().unix_ns(life.start))?;
            let categories = categories.iter().map(|name| archive.define_string(name));
            let categories = categories.collect::<io::Result<Vec<u32>>>()?;
            regions.drain(|id, class, name| archive.define_region(id, class, name))?;
            let program = process.command().into_iter().next().unwrap_or_default();
            let host = archive.define_process(&process.host_name(), &program)?;
            let mut groups: BTreeMap<u32, Group> = BTreeMap::new();
            for agent in process.agents() {
                groups.insert(agent.id, archive.define_accelerator(&agent.name())?);
            }
            // Readers refuse an archive with no location.
            if rows.is_empty() {
                rows.insert((process.pid(), Row::Calls), List::default());
            }
            for ((thread, row), slices) in rows {
                let name = row.name(thread, process, &mut agents);
                let group = row.agent().and_then(|id| groups.get(&id).copied()).unwrap_or(host);
                let lanes = nesting::lay_out(&mut spool, slices, row.agent().is_none())?;
                for (number, steps) in (1..).zip(lanes) {
                    let name =
                        if number == 1 { name.clone() } else { format!("{name} ({number})") };
                    write_location(&mut archive, (&name, group), steps, &spool, &categories)?;
                }
            }
            archive.close()?;
            files.finish()
        };
        write().map_err(|error| files.explain(error))
    }

    /// Every enter needs its leave, so unfinished work ends with the process's last event.
    fn add_unfinished(&mut self) -> io::Result<()> {
        for record in unfinished_in_order(self.process) {
            let record = record.as_record();
            if let Some(event) = Event::of(record) {
                self.add(record, &event, self.last_ns, Slice::IS_UNFINISHED)?;
            }
        }
        Ok(())
    }
}

/// `categories` has the string of each category.
fn write_location(
    archive: &mut Archive,
    (name, group): (&str, Group),
    mut steps: List<Slice>,
    spool: &Spool,
    categories: &[u32],
) -> io::Result<()> {
    let mut location = archive.begin_location()?;
    while let Some(step) = steps.pop(spool)? {
        if step.has(Slice::IS_LEAVE) {
            location.leave(step.end, step.region)?;
            continue;
        }
        let attributes = [
            Some(Attribute::Category(categories[usize::from(step.category)])),
            Some(Attribute::Correlation(step.correlation)),
            step.has(Slice::HAS_BYTES).then_some(Attribute::Bytes(step.amount)),
            step.has(Slice::HAS_VALUE).then(|| Attribute::Value(f64::from_bits(step.amount))),
            step.has(Slice::IS_UNFINISHED).then_some(Attribute::Unfinished),
        ];
        location.enter(step.start, step.region, attributes.into_iter().flatten())?;
    }
    location.finish(name, group)
}
