//! Handing a batch of the tracer's records to the buffers' callbacks.
//!
//! The tracer has waited until the batch was worth handing over, so nothing waits here for a watermark.

use std::sync::atomic::Ordering::Relaxed;

use rocscope_plugin::{
    Allocation, CorrelationOp, Dispatch, GraphSpan, MarkerCoreOp, MemoryCopy, Record, Records,
    Scratch,
};

use super::work;
use crate::functions::Function;
use crate::kinds::operation::{COMPLETE, USE};
use crate::kinds::{Kind, Service};
use crate::layouts::{
    CallRecord, CallRecordWithArguments, GraphRecord, RecordHeader, RetirementRecord,
    ScratchRecord, Start, TRACING, Words, WorkRecord, agent_handle, size,
};
use crate::lock;
use crate::session::{Route, Session};
use crate::setup::Buffer;

pub(crate) fn hand_over(session: &Session, route: &Route, records: &Records) {
    let dropped = records.context().dropped();
    let mut outbox = Outbox { session, route, batches: Vec::new(), dropped };
    let mut count = 0;
    for record in records {
        outbox.add(record);
        count += 1;
    }
    for index in 0..outbox.batches.len() {
        outbox.send(index);
    }
    session.count_delivered(count);
}

struct Outbox<'a> {
    session: &'a Session,
    route: &'a Route,
    batches: Vec<Batch>,
    /// How many of the context's records have been dropped so far.
    dropped: u64,
}

/// The records for one call of a buffer's callback.
struct Batch {
    buffer: &'static Buffer,
    words: Vec<u64>,
    /// Each record's kind, and the index of its first word.
    places: Vec<(u32, usize)>,
}

impl Outbox<'_> {
    fn add(&mut self, record: Record<'_>) {
        let native = record.operation();
        if let Some(function) = Function::of(native) {
            self.add_call(function, record);
        } else if let Some(dispatch) = record.payload::<Dispatch>() {
            self.add_work::<_, 0>(Kind::Dispatch, COMPLETE, record, work::dispatch(&dispatch));
        } else if native == CorrelationOp::Retire {
            self.put(Kind::Retirement, 0, record, |start| RetirementRecord {
                size: start.size,
                kind: start.kind.into(),
                time_ns: record.end_ns(),
                id: start.internal_id,
            });
        } else if let Some((operation, info)) =
            record.payload::<MemoryCopy>().as_ref().and_then(work::copy)
        {
            self.add_work::<_, 0>(Kind::Copy, operation, record, info);
        } else if let Some((kind, operation)) = work::memory_operation(native) {
            if let Some(allocation) = record.payload::<Allocation>() {
                self.add_work::<_, 1>(kind, operation, record, work::allocation(&allocation));
            } else if let Some(scratch) = record.payload::<Scratch>() {
                self.add_scratch(operation, record, &scratch);
            }
        } else if let Some(span) = record.payload::<GraphSpan>() {
            self.add_graph(record, &span);
        } else if let Some((operation, info)) = work::event(record, &self.route.last_barriers[1]) {
            self.add_work::<_, 0>(Kind::Event, operation, record, info);
        }
    }

    fn add_call(&mut self, function: &Function, record: Record<'_>) {
        let Function { kind, number, .. } = *function;
        // An enter callback may have pushed an id since the call began.
        let has_callbacks = self.route.call_plan(function.operation).is_some();
        let external_id = if has_callbacks { record.data() } else { record.external_id() };
        let call = |start: Start, times_ns| CallRecord {
            start: Start { external_id, ..start },
            ancestor: record.parent_id().unwrap_or(0),
            times_ns,
            thread: record.thread().into(),
        };
        let whole = |start| call(start, work::times(record));
        if let Some(range) = work::range_operation(function.operation) {
            self.put(Kind::MarkerRange, range, record, whole);
        }
        let begins_range = function.operation == MarkerCoreOp::RangePushA
            || function.operation == MarkerCoreOp::RangeStartA;
        if begins_range {
            // The function that ends a range has the next number. An answer is given back only once.
            let is_answer = self.route.context.request(kind).is_some();
            self.put(kind, number, record, |start| call(start, [record.start_ns(); 2]));
            self.put(kind, number + 1, record, |start| {
                let mut end = call(start, [record.end_ns(); 2]);
                end.start.external_id = if is_answer { 0 } else { external_id };
                end
            });
            return;
        }
        self.put(kind, number, record, whole);
        if let Some(kind) = kind.with_arguments() {
            let session = self.session;
            self.put(kind, number, record, |start| {
                with_arguments(session, function, record, whole(start))
            });
        }
    }

    fn add_work<Info: Words, const ANCESTORS: usize>(
        &mut self,
        kind: Kind,
        operation: i32,
        record: Record<'_>,
        info: Info,
    ) {
        self.put(kind, operation, record, |start| WorkRecord {
            start,
            ancestor: [0; ANCESTORS],
            thread: record.thread().into(),
            times_ns: work::times(record),
            info,
        });
    }

    fn add_scratch(&mut self, operation: i32, record: Record<'_>, scratch: &Scratch) {
        self.put(Kind::Scratch, operation, record, |start| ScratchRecord {
            start,
            ancestor: 0,
            agent: agent_handle(scratch.agent_id),
            queue: scratch.queue_id.into(),
            thread: record.thread().into(),
            times_ns: work::times(record),
            flags: scratch.flags,
            bytes: scratch.bytes,
        });
    }

    fn add_graph(&mut self, record: Record<'_>, span: &GraphSpan) {
        let graph = lock(&self.route.graph_launches).remove(&record.correlation_id());
        self.put(Kind::Graph, USE, record, |start| GraphRecord {
            start,
            ancestor: 0,
            thread: record.thread().into(),
            times_ns: work::times(record),
            agent: agent_handle(span.agent_id),
            queue: span.queue_id.into(),
            graph: graph.unwrap_or(0),
            kernels: span.kernels.into(),
        });
    }

    /// Adds the record that `lay_out` makes, if some buffer takes the operation.
    #[inline]
    fn put<T: Words>(
        &mut self,
        kind: Kind,
        operation: i32,
        record: Record<'_>,
        lay_out: impl FnOnce(Start) -> T,
    ) {
        let Some(buffer) = self.route.context.buffer(kind, operation) else { return };
        let found = self.batches.iter().position(|batch| batch.buffer.handle == buffer.handle);
        let index = found.unwrap_or_else(|| {
            self.batches.push(Batch { buffer, words: Vec::new(), places: Vec::new() });
            self.batches.len() - 1
        });
        if size_of_val(&*self.batches[index].words) + size_of::<T>() > buffer.bytes {
            self.send(index);
        }
        let kind = kind.number(Service::Buffer);
        let (internal_id, external_id) = (record.correlation_id(), record.external_id());
        let laid_out =
            lay_out(Start { size: size::<T>(), kind, operation, internal_id, external_id });
        let batch = &mut self.batches[index];
        batch.places.push((kind, batch.words.len()));
        batch.words.extend_from_slice(laid_out.words());
    }

    /// Runs a buffer's callback, unless its batch is empty. The tool may write to the records.
    fn send(&mut self, index: usize) {
        let Batch { buffer, words, places } = &mut self.batches[index];
        if places.is_empty() {
            return;
        }
        let first = words.as_mut_ptr();
        let header = |(kind, word)| RecordHeader {
            category: TRACING,
            kind,
            payload: first.wrapping_add(word).cast(),
        };
        let mut headers: Vec<RecordHeader> = places.drain(..).map(header).collect();
        let mut pointers: Vec<*mut RecordHeader> =
            headers.iter_mut().map(std::ptr::from_mut).collect();
        let (list, count) = (pointers.as_mut_ptr(), pointers.len());
        let dropped = self.dropped - self.route.told_drops.swap(self.dropped, Relaxed);
        let Buffer { handle, context, callback, is_destroyed, .. } = buffer;
        let call =
            || (callback.function)(context.handle, *handle, list, count, callback.data, dropped);
        // The tracer's thread is in no other callback, so this cannot be refused.
        let _ = self.session.as_callback_thread(buffer, || {
            if !is_destroyed.load(Relaxed) {
                context.tool.run(call);
            }
        });
        words.clear();
    }
}

/// The program's strings may be gone by now, so the record points to copies.
fn with_arguments(
    session: &Session,
    function: &Function,
    record: Record<'_>,
    call: CallRecord,
) -> CallRecordWithArguments {
    let mut words = record.argument_words().unwrap_or_default().to_vec();
    let mut strings = record.text_bytes().split(|byte| *byte == 0);
    for parameter in function.parameters.iter().filter(|parameter| parameter.is_text) {
        if let Some(address) = words.get_mut(parameter.word).filter(|address| **address != 0) {
            *address = session.intern(strings.next().unwrap_or_default()).as_ptr() as u64;
        }
    }
    let result = record.result_words();
    let mut data = [0; _];
    function.pack(&words, result, &mut data);
    CallRecordWithArguments {
        call,
        arguments: std::array::from_fn(|index| data[1 + index]),
        result,
    }
}
