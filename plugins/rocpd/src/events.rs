//! Records as rows. Each has one in `rocpd_event`, and one in the table of its kind.

use rocscope_export_kit::{GpuWork, describe, names, renamed};
use rocscope_plugin::prelude::*;
use rocscope_plugin::{Counter, Dim3, Scratch, Text};
use rusqlite::{Connection, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::inserter::{Cells, Inserter};
use crate::schema::Identity;
use crate::strings::Strings;

/// The position of a call's result among its arguments.
const RESULT: i64 = -1;
/// `hipStreamPerThread`, which is another stream on each thread.
const PER_THREAD_STREAM: Address = Address(2);

/// What the rows refer to, each of which needs a row of its own for them to show in the views.
#[derive(Default)]
pub(crate) struct Used {
    pub(crate) threads: FxHashSet<u32>,
    pub(crate) kernels: FxHashSet<u64>,
    pub(crate) queues: FxHashSet<u64>,
    pub(crate) streams: FxHashSet<u64>,
    /// By thread and name, each with its id.
    pub(crate) tracks: FxHashMap<(u32, u64), u64>,
    /// Plugins' counters by name, each with its id.
    pub(crate) counters: FxHashMap<String, u64>,
    pub(crate) lacks_range_texts: bool,
    pub(crate) last_ns: u64,
}

pub(crate) struct Events {
    pub(crate) used: Used,
    pub(crate) strings: Strings,
    last_event: u64,
    /// By address, the streams that have had it: when each was made, on which thread, and its id.
    streams: FxHashMap<Address, Vec<(u64, u32, u64)>>,
    event: Inserter,
    arg: Inserter,
    region: Inserter,
    sample: Inserter,
    pmc_event: Inserter,
    kernel: Inserter,
    copy: Inserter,
    allocation: Inserter,
}

impl Events {
    pub(crate) fn new(identity: &Identity) -> Self {
        let table = |name, columns: &str| Inserter::new(&identity.table(name), columns);
        let spanned = |name, rest| table(name, &format!("tid, start, end, event_id, {rest}"));
        Self {
            used: Used::default(),
            strings: Strings::new(identity),
            last_event: 0,
            streams: FxHashMap::default(),
            event: table("event", "category_id, stack_id, parent_stack_id, extdata"),
            arg: table("arg", "event_id, position, type, name, value, extdata"),
            region: spanned("region", "name_id"),
            sample: table("sample", "track_id, timestamp, event_id"),
            pmc_event: table("pmc_event", "event_id, pmc_id, value"),
            kernel: spanned(
                "kernel_dispatch",
                "stream_id, region_name_id, extdata, agent_id, kernel_id, dispatch_id, queue_id, \
                 private_segment_size, group_segment_size, workgroup_size_x, workgroup_size_y, \
                 workgroup_size_z, grid_size_x, grid_size_y, grid_size_z",
            ),
            copy: spanned(
                "memory_copy",
                "stream_id, region_name_id, extdata, name_id, dst_agent_id, dst_address, src_agent_id, \
                 src_address, size",
            ),
            allocation: spanned(
                "memory_allocate",
                "agent_id, type, level, address, size, queue_id, stream_id, extdata",
            ),
        }
    }

    pub(crate) fn write(&mut self, database: &Connection, record: Record<'_>) -> Result<()> {
        if let Some(stream) = record.payload::<rocscope_plugin::StreamInfo>() {
            let made = (record.start_ns(), record.thread(), stream.id);
            self.streams.entry(stream.address).or_default().push(made);
        }
        match record.domain() {
            Domain::Hip | Domain::Hsa => self.write_call(database, record),
            Domain::Marker => {
                let message = names::message(record);
                if record.operation() == MarkerCoreOp::RangePushA {
                    self.strings
                        .add_range(record.correlation_id(), message.as_deref().unwrap_or_default());
                }
                self.write_text(database, record, message.as_deref())
            }
            Domain::Plugin => self.write_text(database, record, Some(&record.text())),
            Domain::KernelDispatch => self.write_kernel(database, record),
            Domain::Memory => match record.payload::<MemoryCopy>() {
                Some(copy) => self.write_copy(database, record, &copy),
                None => self.write_allocation(database, record),
            },
            _ if describe::pause(record).is_some() => {
                self.write_text(database, record, describe::pause(record))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn flush(&mut self, database: &Connection) -> Result<()> {
        let Self { event, arg, region, sample, pmc_event, kernel, copy, allocation, .. } = self;
        let all = [event, arg, region, sample, pmc_event, kernel, copy, allocation];
        all.into_iter().try_for_each(|table| table.flush(database))
    }

    /// Writes a record's event. Gives the ids of its category and name, and the values that a row
    /// with a start and an end begins with.
    #[inline]
    fn write_event(
        &mut self,
        database: &Connection,
        record: Record<'_>,
        message: Option<&str>,
    ) -> Result<([u64; 2], [u64; 4])> {
        let (operation, correlation) = (record.operation(), record.correlation_id());
        let words = match self.strings.of_operations.get(&operation) {
            Some(words) => *words,
            None => {
                let kind = self.strings.id(database, names::kind(operation))?;
                let name = self.strings.id(database, describe::operation(record))?;
                *self.strings.of_operations.entry(operation).or_insert([kind, name])
            }
        };
        // GPU work has its launch's id, and is also that launch's child.
        let is_gpu_work = record.domain() == Domain::KernelDispatch || operation == MemoryOp::Copy;
        let parent = if is_gpu_work { correlation } else { record.parent_id().unwrap_or(0) };
        self.event.add(database, |row| {
            row.numbers([words[0], correlation, parent]).text_with(|json| match message {
                Some(message) => json.extend([r#"{"message":"#, &quoted(message), "}"]),
                None => json.push_str("{}"),
            });
        })?;
        // SQLite numbers the rows alike.
        self.last_event += 1;
        self.used.threads.insert(record.thread());
        self.used.last_ns = self.used.last_ns.max(record.end_ns());
        Ok((words, [record.thread().into(), record.start_ns(), record.end_ns(), self.last_event]))
    }

    fn write_call(&mut self, database: &Connection, record: Record<'_>) -> Result<()> {
        let ([_, name], span) = self.write_event(database, record, None)?;
        self.region.add(database, |row| _ = row.numbers(span).numbers([name]))?;
        let result = record.result().or_else(|| record.error()).filter(|it| *it != Value::Void);
        for (position, argument) in (0..).zip(record.arguments().into_iter().flatten()) {
            let declared = (position, argument.c_type, argument.name);
            self.write_argument(database, record, declared, argument.value)?;
        }
        result
            .map_or(Ok(()), |it| self.write_argument(database, record, (RESULT, "", "retval"), it))
    }

    fn write_argument(
        &mut self,
        database: &Connection,
        call: Record<'_>,
        (position, c_type, name): (i64, &str, &str),
        value: Value,
    ) -> Result<()> {
        let stream = match value {
            Value::Address(address) if c_type == "hipStream_t" => self.stream_at(address, call),
            _ => None,
        };
        self.arg.add(database, |row| {
            row.numbers([self.last_event, position.cast_unsigned()]).text(c_type).text(name);
            match value {
                Value::Text(Text(text)) => row.maybe_text(text.as_deref()),
                other => row.text(&other.to_string()),
            };
            row.text(&stream.map_or("{}".to_owned(), |id| format!(r#"{{"stream_id":{id}}}"#)));
        })
    }

    /// The stream that a call meant by this address.
    fn stream_at(&self, address: Address, call: Record<'_>) -> Option<u64> {
        let Some(streams) = self.streams.get(&address) else {
            return (address < PER_THREAD_STREAM).then_some(0);
        };
        let made = &streams[..streams.partition_point(|(made_ns, ..)| *made_ns <= call.end_ns())];
        let is_own = |thread: u32| address != PER_THREAD_STREAM || thread == call.thread();
        made.iter().rfind(|(_, thread, _)| is_own(*thread)).map(|(.., id)| *id)
    }

    /// A marker's or a plugin's event, or a pause: a sample if it is an instant by nature, and else a region.
    fn write_text(
        &mut self,
        database: &Connection,
        record: Record<'_>,
        text: Option<&str>,
    ) -> Result<()> {
        let ([mut track_name, name], span) = self.write_event(database, record, text)?;
        let operation = record.operation();
        let is_instant = operation == MarkerCoreOp::MarkA
            || operation == PluginOp::Instant
            || record.domain() == Domain::System;
        if let Some(counter) = record.payload::<Counter>() {
            let (name, next) = (text.unwrap_or_default(), self.used.counters.len() as u64 + 1);
            let id = *self.used.counters.entry(name.to_owned()).or_insert(next);
            self.pmc_event
                .add(database, |row| _ = row.numbers([self.last_event, id]).real(counter.value))?;
            track_name = self.strings.id(database, name)?;
        } else if !is_instant {
            return self.region.add(database, |row| _ = row.numbers(span).numbers([name]));
        }
        let next = self.used.tracks.len() as u64 + 1;
        let track = *self.used.tracks.entry((record.thread(), track_name)).or_insert(next);
        self.sample
            .add(database, |row| _ = row.numbers([track, record.start_ns(), self.last_event]))
    }

    fn write_kernel(&mut self, database: &Connection, record: Record<'_>) -> Result<()> {
        let Some(dispatch) = record.payload::<Dispatch>() else { return Ok(()) };
        let (_, span) = self.write_event(database, record, None)?;
        let work = GpuWork::from(&dispatch);
        let region = self.region_name(database, record, &work)?;
        self.used.kernels.insert(dispatch.kernel_id);
        self.used.queues.insert(dispatch.queue_id.into());
        let sizes = |size: Dim3| [size.x, size.y, size.z].map(u64::from);
        self.kernel.add(database, |row| {
            gpu_work(row.numbers(span), &work, region)
                .numbers([dispatch.agent_id.into(), dispatch.kernel_id, dispatch.id])
                .numbers([dispatch.queue_id, dispatch.private_segment_bytes].map(u64::from))
                .numbers([dispatch.group_segment_bytes.into()])
                .numbers(sizes(dispatch.workgroup_work_items))
                .numbers(sizes(dispatch.grid_work_items));
        })
    }

    fn write_copy(
        &mut self,
        database: &Connection,
        record: Record<'_>,
        copy: &MemoryCopy,
    ) -> Result<()> {
        let (_, span) = self.write_event(database, record, None)?;
        let work = GpuWork::from(copy);
        let region = self.region_name(database, record, &work)?;
        let name = self.strings.id(database, names::direction(copy.direction))?;
        self.copy.add(database, |row| {
            gpu_work(row.numbers(span), &work, region)
                .numbers([name, copy.destination_agent_id.into(), copy.destination.0])
                .numbers([copy.source_agent_id.into(), copy.source.0, copy.bytes]);
        })
    }

    /// The string with the text of the range around some work. If that range has not ended yet, its id
    /// stands there negated until the process is over.
    #[inline]
    fn region_name(
        &mut self,
        database: &Connection,
        record: Record<'_>,
        work: &GpuWork,
    ) -> Result<u64> {
        self.used.streams.insert(work.stream_id);
        match renamed(record) {
            None if work.range_id != 0 => {
                let text = self.strings.of_range(database, work.range_id)?;
                self.used.lacks_range_texts |= text.is_none();
                Ok(text.unwrap_or(work.range_id.wrapping_neg()))
            }
            text => self.strings.id(database, &text.unwrap_or_default()),
        }
    }

    fn write_allocation(&mut self, database: &Connection, record: Record<'_>) -> Result<()> {
        let operation = record.operation();
        let is_free = names::is_free(operation);
        let is_virtual =
            operation == MemoryOp::VirtualAllocate || operation == MemoryOp::VirtualFree;
        let (agent, level, [address, size, queue], extra) =
            match (record.payload::<Allocation>(), record.payload::<Scratch>()) {
                (Some(it), _) => {
                    // Queries sum the sizes, so a free has its own under another name.
                    let (size, freed) = if is_free { (0, it.bytes) } else { (it.bytes, 0) };
                    let extra = format!(r#"{{"range_id":{},"freed_size":{freed}}}"#, it.range_id);
                    let level = if is_virtual { "VIRTUAL" } else { "REAL" };
                    (
                        (!is_free).then_some(u64::from(it.agent_id)),
                        level,
                        [it.address.0, size, 0],
                        extra,
                    )
                }
                (None, Some(it)) => {
                    let extra = format!(r#"{{"flags":"{}"}}"#, it.flags);
                    (Some(it.agent_id.into()), "SCRATCH", [0, it.bytes, it.queue_id.into()], extra)
                }
                (None, None) => return Ok(()),
            };
        let change = match is_free {
            true if operation == MemoryOp::ScratchReclaim => "RECLAIM",
            true => "FREE",
            false => "ALLOC",
        };
        let (_, span) = self.write_event(database, record, None)?;
        self.used.queues.insert(queue);
        self.allocation.add(database, |row| {
            row.numbers(span).optional(agent).text(change).text(level);
            row.numbers([address, size, queue, 0]).text(&extra);
        })
    }
}

fn gpu_work<'a>(row: &'a mut Cells, work: &GpuWork, region: u64) -> &'a mut Cells {
    row.numbers([work.stream_id, region]).text_with(|json| {
        let start = json.len();
        work.write_json(json);
        // In place of the first member's comma.
        json.replace_range(start..json.len().min(start + 1), "{");
        json.push('}');
    })
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
