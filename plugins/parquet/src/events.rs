//! A process's records as rows, with the values in the order of [`crate::schema`].

use rocscope_export_kit::{Event, GivenNames, GpuWork, KernelNames, Marker, fields, renamed};
use rocscope_plugin::Dim3;
use rocscope_plugin::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::files::Closed;
use crate::folder::Owner;
use crate::schema;
use crate::table::{Row, Table};

pub(crate) struct EventTables {
    names: Names,
    calls: Table,
    arguments: Table,
    markers: Table,
    kernels: Table,
    copies: Table,
    allocations: Table,
    barriers: Table,
    graph_launches: Table,
    collectives: Table,
    kernel_arguments: Table,
    plugin_events: Table,
}

struct Names {
    process: Process,
    given: GivenNames,
    form: KernelNames,
    /// By id, as demangling anew for each row group would show.
    kernels: FxHashMap<u64, String>,
    /// Those that the rows refer to.
    stacks: FxHashSet<StackId>,
}

impl EventTables {
    pub(crate) fn new(process: Process, owner: &Owner, form: KernelNames) -> Self {
        let table = |schema| Table::new(owner, &schema);
        let given = GivenNames::of(process);
        Self {
            names: Names {
                process,
                given,
                form,
                kernels: FxHashMap::default(),
                stacks: FxHashSet::default(),
            },
            calls: table(schema::CALLS),
            arguments: table(schema::ARGUMENTS),
            markers: table(schema::MARKERS),
            kernels: table(schema::KERNELS),
            copies: table(schema::COPIES),
            allocations: table(schema::ALLOCATIONS),
            barriers: table(schema::BARRIERS),
            graph_launches: table(schema::GRAPH_LAUNCHES),
            collectives: table(schema::COLLECTIVES),
            kernel_arguments: table(schema::KERNEL_ARGUMENTS),
            plugin_events: table(schema::PLUGIN_EVENTS),
        }
    }

    pub(crate) fn refresh_names(&mut self) {
        self.names.given.refresh(self.names.process);
    }

    #[inline]
    pub(crate) fn write(&mut self, record: Record<'_>, event: &Event) -> Result<()> {
        match event {
            Event::Call => self.write_call(record),
            Event::Marker(Marker::Mark) => self.write_marker(record, "mark"),
            Event::Marker(Marker::PushedRange) => self.write_marker(record, "range"),
            Event::Marker(Marker::StartedRange) => self.write_marker(record, "started range"),
            Event::Marker(Marker::OtherCall) | Event::Fault | Event::Recording => {
                self.write_marker(record, record.operation().name())
            }
            Event::Kernel(dispatch) => self.write_kernel(record, dispatch),
            Event::Copy(copy) => self.write_copy(record, copy),
            Event::Allocation(it) => {
                self.write_allocation(record, it.agent_id, it.bytes, [it.address.0, it.range_id, 0])
            }
            Event::Scratch(it) => {
                self.write_allocation(record, it.agent_id, it.bytes, [0, 0, it.queue_id.into()])
            }
            Event::Barrier(barrier) => self.barriers.add(|row| {
                self.names.event(row, record);
                row.text(record.operation().name()).fields(fields::barrier(barrier));
            }),
            Event::GraphLaunch(launch) => self.graph_launches.add(|row| {
                self.names.event(row, record);
                row.fields(fields::graph_launch(launch));
            }),
            Event::Collective(collective) => self.collectives.add(|row| {
                self.names.event(row, record);
                row.text(record.operation().name()).fields(fields::collective(collective));
            }),
            Event::KernelArguments(whose) => self.kernel_arguments.add(|row| {
                self.names.event(row, record);
                row.fields(fields::kernel_arguments(self.names.process, record, whose));
            }),
            Event::Plugin(plugin_event) => self.plugin_events.add(|row| {
                self.names.event(row, record);
                row.text(plugin_event.word()).text(&record.text());
                row.optional(plugin_event.value().map(f64::to_bits));
            }),
            Event::Definition => Ok(()),
        }
    }

    /// The stacks that the rows refer to.
    pub(crate) fn take_stacks(&mut self) -> FxHashSet<StackId> {
        std::mem::take(&mut self.names.stacks)
    }

    pub(crate) fn close(self) -> Result<Vec<Closed>> {
        let tables = [
            self.calls,
            self.arguments,
            self.markers,
            self.kernels,
            self.copies,
            self.allocations,
            self.barriers,
            self.graph_launches,
            self.collectives,
            self.kernel_arguments,
            self.plugin_events,
        ];
        tables.into_iter().map(Table::close).collect()
    }

    fn write_call(&mut self, record: Record<'_>) -> Result<()> {
        let (operation, domain) = (record.operation(), record.domain());
        self.calls.add(|row| {
            self.names.event(row, record);
            row.text_by(domain.id(), || Some(domain.name()))
                .text_by(operation.code(), || Some(operation.name()))
                .maybe_text(record.error().map(|error| error.to_string()))
                .optional(record.parent_id());
            self.names.stack(row, record);
        })?;
        for (name, value) in fields::call_effects(record) {
            self.arguments.add(|row| {
                row.numbers([record.correlation_id()]).optional(None).text(&name);
                row.maybe_text(None::<&str>).maybe_text(fields::as_text(value));
            })?;
        }
        let Some(arguments) = record.arguments() else { return Ok(()) };
        let arguments =
            (0..).zip(arguments).map(|(at, it)| (Some(at), it.name, Some(it.c_type), it.value));
        let result = record.result().filter(|result| *result != Value::Void);
        let result = result.map(|result| (None, "retval", None, result));
        arguments.chain(result).try_for_each(|(position, name, c_type, value)| {
            self.arguments.add(|row| {
                row.numbers([record.correlation_id()]).optional(position).text(name);
                row.maybe_text(c_type).maybe_text(fields::as_text(value));
            })
        })
    }

    fn write_marker(&mut self, record: Record<'_>, kind: &str) -> Result<()> {
        self.markers.add(|row| {
            self.names.event(row, record);
            row.text_by(record.operation().code(), || Some(kind)).text(&record.text());
            row.optional(record.parent_id());
        })
    }

    fn write_kernel(&mut self, record: Record<'_>, dispatch: &Dispatch) -> Result<()> {
        let (names, id) = (&mut self.names, dispatch.kernel_id);
        let sizes = |size: Dim3| [size.x, size.y, size.z].map(u64::from);
        self.kernels.add(|row| {
            names.event(row, record);
            names.gpu_work(row, &GpuWork::from(dispatch));
            match renamed(record) {
                Some(name) => row.text(&name),
                None => row.text_by(id, || Some(names.kernel(id))),
            };
            row.text_by(id, || Some(names.process.kernel(id)?.symbol()));
            names.agent(row, dispatch.agent_id.into());
            row.numbers([dispatch.id, id, dispatch.agent_id.into(), dispatch.queue_id.into()])
                .numbers(sizes(dispatch.grid_work_items))
                .numbers(sizes(dispatch.workgroup_work_items))
                .numbers(
                    [dispatch.group_segment_bytes, dispatch.private_segment_bytes].map(u64::from),
                );
            names.stack(row, record);
        })
    }

    fn write_copy(&mut self, record: Record<'_>, copy: &MemoryCopy) -> Result<()> {
        let agents = [copy.source_agent_id, copy.destination_agent_id].map(u64::from);
        self.copies.add(|row| {
            self.names.event(row, record);
            self.names.gpu_work(row, &GpuWork::from(copy));
            row.text(&copy.direction.to_string()).text(&copy.path.to_string());
            agents.into_iter().for_each(|agent| self.names.agent(row, agent));
            row.numbers([copy.bytes]).numbers(agents).numbers([copy.source.0, copy.destination.0]);
            row.ids([copy.dispatch_id]);
            self.names.stack(row, record);
        })
    }

    /// `ids` are the address, the range and the queue.
    fn write_allocation(
        &mut self,
        record: Record<'_>,
        agent: u32,
        bytes: u64,
        ids: [u64; 3],
    ) -> Result<()> {
        let agent = u64::from(agent);
        self.allocations.add(|row| {
            self.names.event(row, record);
            row.text(record.operation().name().trim_start_matches("memory-"));
            self.names.agent(row, agent);
            row.numbers([agent, bytes]).ids(ids);
            self.names.stack(row, record);
        })
    }
}

impl Names {
    #[inline]
    fn event(&self, row: &mut Row<'_>, record: Record<'_>) {
        let thread = record.thread().into();
        row.numbers([record.start_ns(), record.end_ns(), record.correlation_id(), thread])
            .text_by(thread, || self.given.threads.get(&thread));
    }

    #[inline]
    fn gpu_work(&self, row: &mut Row<'_>, work: &GpuWork) {
        row.numbers([work.enqueue_ns, work.stream_id])
            .text_by(work.stream_id, || self.given.streams.get(&work.stream_id))
            .maybe_text(work.timing_word())
            .ids([work.range_id, work.graph.graph_id.into(), work.graph.node.into()])
            .ids([work.graph.launch, work.raw_start_ns, work.raw_end_ns]);
    }

    #[inline]
    fn stack(&mut self, row: &mut Row<'_>, record: Record<'_>) {
        if let Some(stack) = record.stack() {
            self.stacks.insert(stack);
        }
        row.optional(record.stack().map(|stack| stack.get().into()));
    }

    /// Its given name, or else its architecture or model.
    #[inline]
    fn agent(&self, row: &mut Row<'_>, id: u64) {
        let own = || Some(self.process.agent(id)?.name().into_owned());
        row.text_by(id, || self.given.agents.get(&id).cloned().or_else(own));
    }

    fn kernel(&mut self, id: u64) -> &String {
        self.kernels.entry(id).or_insert_with(|| self.form.of_id(self.process, id))
    }
}
