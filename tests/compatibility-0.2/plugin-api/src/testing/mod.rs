//! A small host for a plugin's unit tests. It needs no GPU and no ROCm.
//!
//! The harness feeds a plugin the events that a test describes, through the same boundary as the
//! real host, and only those that the plugin's running contexts subscribe to. It delivers each
//! record at once, on the test's thread. Every event takes one microsecond of its clock.

mod host;
#[cfg(test)]
mod tests;

use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::RSlice;
use bytemuck::Pod;

use self::host::{TestContext, TestHost};
use crate::abi::{
    self, ContextFlags, DATA, EXTERNAL_ID, HostAbi, HostObject, INJECTED, PARENT, PAYLOAD,
    PluginObject, RawCall, STATUS, Tally,
};
use crate::arguments::{CType, Reader, Texts, Writer};
use crate::description::Class;
use crate::{
    Address, AgentInfo, Allocation, CodeObjectInfo, CodeObjectOp, Direction, Dispatch, Domain,
    Frame, Function, KernelArguments, KernelArgumentsOp, KernelDispatchOp, KernelInfo,
    KernelMetadata, KernelParameter, MemoryCopy, MemoryOp, OperationSet, OwnedRecord, Payload,
    Plugin, ProcessInfo, Reason, Record, Result, StackId, SystemOp, Text, roctx,
};

const THREAD: u32 = 1;
const EVENT_NS: u64 = 1000;

/// Runs one plugin on made-up events.
pub struct Harness<P> {
    plugin: PluginObject,
    host: TestHost,
    plugin_type: PhantomData<P>,
}

/// A context's part in an event.
struct Subscriber {
    context: u32,
    external_id: u64,
    data: u64,
    stack: Option<StackId>,
}

impl<P: Plugin> Harness<P> {
    /// Starts the plugin with these options.
    pub fn start(options: &[(&str, &str)]) -> Result<Self> {
        let host = TestHost::default();
        static HARNESSES: AtomicU64 = AtomicU64::new(0);
        let folder =
            format!("rocscope-harness-{}-{}", std::process::id(), HARNESSES.fetch_add(1, Relaxed));
        host.state().folder = std::env::temp_dir().join(folder);
        host.state().options =
            options.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        let process = ProcessInfo { pid: THREAD.into(), ..Default::default() };
        host.define(OwnedRecord::new(SystemOp::Process).with_payload(&process).with_text("test"));
        host.define(
            OwnedRecord::new(SystemOp::Agent).with_payload(&AgentInfo::default()).with_text("CPU"),
        );
        let plugin = abi::start::<P>(HostObject::from_value(host.clone(), TD_Opaque)).into_option();
        host.check()?;
        if let Some((key, _)) =
            options.iter().find(|(key, _)| !host.state().keys_read.iter().any(|read| read == key))
        {
            return Err(format!("the plugin has no option `{key}`").into());
        }
        Ok(Self { plugin: plugin.ok_or("no plugin started")?, host, plugin_type: PhantomData })
    }

    /// Makes a call, with its callbacks and its record.
    pub fn call<F: Function>(&self, arguments: F, result: F::Result) {
        self.call_around(arguments, result, || ());
    }

    /// Makes a call, and runs `body` inside it. Kernels, copies and allocations in `body` bear the
    /// call's correlation id, and calls have it as their parent. Returns what the program would get:
    /// if the plugin fails the call, that is its status, and `body` does not run.
    pub fn call_around<F: Function>(
        &self,
        arguments: F,
        result: F::Result,
        body: impl FnOnce(),
    ) -> F::Result {
        let (record, subscribers, result) = self.call_back(&arguments, result, body);
        self.deliver(&record, &subscribers);
        result
    }

    /// Runs `body` inside a ROCTx range.
    pub fn range(&self, message: &str, body: impl FnOnce()) {
        let push = roctx::RangePushA { message: Text::from(message) };
        let (push, subscribers, _) = self.call_back(&push, 0, || ());
        let range = push.with_field(PARENT, self.host.range_id()).with_text(message);
        self.host
            .state()
            .open_ranges
            .push(range.clone().with_times(range.as_record().start_ns(), 0));
        body();
        self.host.state().open_ranges.pop();
        let (pop, ..) = self.call_back(&roctx::RangePop {}, 0, || ());
        let times = (range.as_record().start_ns(), pop.as_record().end_ns());
        self.deliver(&range.with_times(times.0, times.1), &subscribers);
    }

    /// Runs `body`, and gives its events a stack. Each frame is a function, a file and a line of the
    /// user's own code, innermost first.
    pub fn with_stack<R>(&self, frames: &[(&str, &str, u32)], body: impl FnOnce() -> R) -> R {
        let to_frame = |&(function, file, line): &(&str, &str, u32)| Frame {
            function: Some(function.to_owned()),
            file: Some(file.to_owned()),
            line: Some(line),
            ..Frame::default()
        };
        let frames: Vec<Frame> = frames.iter().map(to_frame).collect();
        let mut state = self.host.state();
        let index = state.stacks.iter().position(|known| *known == frames).unwrap_or_else(|| {
            state.stacks.push(frames);
            state.stacks.len() - 1
        });
        let outer = std::mem::replace(&mut state.stack, StackId::new(index as u32 + 1));
        drop(state);
        let result = body();
        self.host.state().stack = outer;
        result
    }

    /// Loads a code object with these bytes, and registers kernels with these symbols in it.
    pub fn code_object(&self, uri: &str, bytes: &[u8], symbols: &[&str]) {
        self.load(uri, bytes, &Vec::from_iter(symbols.iter().map(|symbol| (*symbol, None))));
    }

    /// As [`code_object`](Self::code_object), with what the compiler says of each kernel.
    pub fn code_object_with_metadata(
        &self,
        uri: &str,
        bytes: &[u8],
        kernels: &[(&str, KernelMetadata)],
    ) {
        let kernels = kernels.iter().map(|(symbol, metadata)| (*symbol, Some(*metadata)));
        self.load(uri, bytes, &Vec::from_iter(kernels));
    }

    fn load(&self, uri: &str, bytes: &[u8], kernels: &[(&str, Option<KernelMetadata>)]) {
        self.host.state().code.push(bytes.to_vec());
        let id = self.host.state().code.len() as u64;
        let info = CodeObjectInfo { id, kernel_count: kernels.len() as u32, ..Default::default() };
        // As in a real process, the kernels can be looked up before the plugin hears of the load.
        let load = OwnedRecord::new(CodeObjectOp::Load).with_payload(&info).with_text(uri);
        self.host.define(load.clone());
        let mut definitions = vec![load];
        for (symbol, metadata) in kernels {
            let kernel = self.define_kernel(symbol, id);
            if let Some(mut metadata) = *metadata {
                metadata.id = kernel.as_record().field(PAYLOAD);
                self.host.define(abi::metadata_record(&metadata, &[]));
            }
            definitions.push(kernel);
        }
        for definition in &definitions {
            self.publish(definition);
        }
    }

    /// An address at which [`Host::read`](crate::Host::read) finds this value.
    pub fn address_of<T: Pod>(&self, value: &T) -> Address {
        let mut state = self.host.state();
        state.memory.push(bytemuck::bytes_of(value).to_vec());
        Address((state.memory.len() as u64) << 32)
    }

    /// The plugin's output folder. It is this harness's alone, and is removed with it.
    pub fn output_folder(&self) -> PathBuf {
        self.host.state().folder.clone()
    }

    /// Launches the kernel with this symbol, loading it first if it is new, and completes it.
    pub fn kernel(&self, symbol: &str, duration_ns: u64) {
        self.kernel_with_arguments(symbol, duration_ns, &[]);
    }

    /// As [`kernel`](Self::kernel), for a plugin that subscribes to kernels' arguments.
    pub fn kernel_with_arguments(&self, symbol: &str, duration_ns: u64, arguments: &[u8]) {
        let kernel_id = self.kernel_id(symbol);
        let (id, now) = self.host.advance();
        let correlation_id = self.correlation_of_work(id);
        let dispatch = Dispatch {
            id,
            kernel_id,
            enqueue_ns: now,
            range_id: self.host.range_id(),
            ..Default::default()
        };
        let record = |operation: KernelDispatchOp, end_ns| {
            let record = OwnedRecord::new(operation).with_thread(THREAD);
            record
                .with_correlation_id(correlation_id)
                .with_times(now, end_ns)
                .with_payload(&dispatch)
        };
        let enqueue = record(KernelDispatchOp::Enqueue, now);
        let mut subscribers = self.subscribers(&enqueue, &Domain::KernelDispatch.into());
        self.announce(&enqueue, &mut subscribers);
        self.each_callback(&enqueue, &mut subscribers, |context, record, data| {
            if self.host.flags(context).contains(ContextFlags::EACH_LAUNCH) {
                self.plugin.enqueued(context, record.as_record().words().into(), data);
            }
        });
        if !arguments.is_empty() {
            let whose = KernelArguments { dispatch_id: id, kernel_id, ..Default::default() };
            let capture = OwnedRecord::new(KernelArgumentsOp::Capture).with_thread(THREAD);
            let capture = capture.with_correlation_id(correlation_id).with_times(now, now);
            self.event(capture.with_payload(&whose).with_text(arguments));
        }
        let complete = record(KernelDispatchOp::Complete, now + duration_ns);
        self.announce(&complete, &mut subscribers);
        self.deliver(&complete, &subscribers);
    }

    /// Gives the kernel with this symbol its metadata and its parameters, loading it first if it is
    /// new.
    pub fn describe_kernel(
        &self,
        symbol: &str,
        mut metadata: KernelMetadata,
        parameters: &[KernelParameter],
    ) {
        metadata.id = self.kernel_id(symbol);
        self.event(abi::metadata_record(&metadata, parameters));
    }

    /// Lets time pass. Each running context gets the ticks that fall within it.
    pub fn wait(&self, time: Duration) {
        let start = self.host.state().waited_ns;
        let end = start + time.as_nanos() as u64;
        loop {
            let mut state = self.host.state();
            let next_tick = |context: &TestContext| {
                let period = context.tick_period_ns.filter(|_| context.is_running)?;
                Some((state.waited_ns + 1).next_multiple_of(period))
            };
            let ticks = Vec::from_iter(state.contexts.iter().map(next_tick));
            let next = ticks.iter().flatten().copied().min().filter(|next| *next <= end);
            state.waited_ns = next.unwrap_or(end);
            if next.is_none() || state.failure.is_some() {
                return;
            }
            drop(state);
            for (context, _) in (0..).zip(ticks).filter(|(_, tick)| *tick == next) {
                self.plugin.tick(context, self.host.now_ns());
            }
        }
    }

    /// Adds a GPU, and returns its agent's id. The CPU's is 0.
    pub fn gpu(&self, architecture: &str) -> u32 {
        let id = self.host.definitions(0, SystemOp::Agent.operation().code()).len() as u32;
        let mut info = AgentInfo::default();
        (info.id, info.device_type, info.hip_ordinal_plus_one) = (id, 1, id.into());
        self.event(OwnedRecord::new(SystemOp::Agent).with_payload(&info).with_text(architecture));
        id
    }

    /// Allocates some of an agent's memory.
    pub fn allocate(&self, agent_id: u32, bytes: u64) -> Allocation {
        let mut allocation = Allocation::default();
        (allocation.address, allocation.bytes) = (Address(self.host.now_ns() << 32), bytes);
        (allocation.agent_id, allocation.range_id) = (agent_id, self.host.range_id());
        self.memory_event(MemoryOp::Allocate, &allocation);
        allocation
    }

    /// Frees what [`allocate`](Self::allocate) gave.
    pub fn free(&self, mut allocation: Allocation) {
        allocation.range_id = self.host.range_id();
        self.memory_event(MemoryOp::Free, &allocation);
    }

    /// Completes a copy on the stream with this id.
    pub fn copy(&self, direction: Direction, bytes: u64, stream_id: u64) {
        let copy = MemoryCopy {
            direction,
            bytes,
            stream_id,
            range_id: self.host.range_id(),
            ..Default::default()
        };
        self.memory_event(MemoryOp::Copy, &copy);
    }

    /// Feeds any event that is not a call. Agents, queues, code objects and kernels can then be
    /// looked up.
    pub fn event(&self, record: OwnedRecord) {
        if record.as_record().domain().description().class == Class::Definitions {
            self.host.define(record.clone());
        }
        self.publish(&record);
    }

    /// Puts a reason into the process's ledger, with its count.
    pub fn note(&self, domain: Domain, reason: Reason, count: u64) {
        let tally = Tally { domain: domain.id(), counter: reason.id().into(), count };
        self.host.state().ledger.push(tally);
    }

    /// The instants, ranges and counters that the plugin has added to the trace.
    pub fn emitted(&self) -> Vec<OwnedRecord> {
        self.host.state().emitted.clone()
    }

    /// What the plugin has [reported](crate::Host::report).
    pub fn findings(&self) -> Vec<String> {
        self.host.state().findings.clone()
    }

    /// Finishes the plugin, and returns all that it printed and warned, or why it failed.
    pub fn finish(&self) -> Result<String> {
        self.host.check()?;
        self.plugin.finish();
        self.host.check()?;
        Ok(self.host.state().printed.clone())
    }

    fn memory_event(&self, operation: MemoryOp, payload: &impl Payload) {
        let (id, now) = self.host.advance();
        let record = OwnedRecord::new(operation).with_thread(THREAD);
        let record = record.with_correlation_id(self.correlation_of_work(id));
        self.event(record.with_times(now, now + EVENT_NS).with_payload(payload));
    }

    /// Work bears the id of the outermost call around it, or else its own.
    fn correlation_of_work(&self, own_id: u64) -> u64 {
        self.host.state().open_calls.first().copied().unwrap_or(own_id)
    }

    fn publish(&self, record: &OwnedRecord) {
        let mut subscribers = self.subscribers(record, &record.as_record().operation().into());
        self.announce(record, &mut subscribers);
        self.deliver(record, &subscribers);
    }

    fn kernel_id(&self, symbol: &str) -> u64 {
        let kernels = self.host.definitions(0, CodeObjectOp::KernelRegister.operation().code());
        let mut records = kernels.iter().filter_map(|words| Record::parse(words));
        if let Some(known) = records.find(|kernel| kernel.text() == symbol) {
            return known.field(PAYLOAD);
        }
        let kernel = self.define_kernel(symbol, 0);
        self.publish(&kernel);
        kernel.as_record().field(PAYLOAD)
    }

    fn define_kernel(&self, symbol: &str, code_object_id: u64) -> OwnedRecord {
        let kernels = self.host.definitions(0, CodeObjectOp::KernelRegister.operation().code());
        let kernel =
            KernelInfo { id: kernels.len() as u64 + 1, code_object_id, ..Default::default() };
        let record = OwnedRecord::new(CodeObjectOp::KernelRegister).with_payload(&kernel);
        let record = record.with_text(symbol);
        self.host.define(record.clone());
        record
    }

    fn call_back<F: Function>(
        &self,
        arguments: &F,
        mut result: F::Result,
        body: impl FnOnce(),
    ) -> (OwnedRecord, Vec<Subscriber>, F::Result) {
        let (id, start_ns) = self.host.advance();
        let parent = self.host.state().open_calls.last().copied().unwrap_or(0);
        let entered = OwnedRecord::new(F::OPERATION).with_thread(THREAD).with_correlation_id(id);
        let entered = entered.with_field(PARENT, parent);
        let mut subscribers = self.subscribers(&entered, &F::OPERATION.into());
        let mut packed = Writer::default();
        arguments.write(&mut packed);
        let words = std::mem::take(&mut packed.words);
        self.each_callback(&entered, &mut subscribers, |context, record, data| {
            with_raw_call(record, &words, &packed, |call| self.plugin.enter(context, call, data));
        });

        let injected = self.host.state().injected.take();
        if let Some(status) = injected {
            result =
                CType::read(&mut Reader { words: &[status.into()], texts: Texts::Joined(&[]) });
        } else {
            self.host.state().open_calls.push(id);
            body();
            self.host.state().open_calls.pop();
        }

        result.write(&mut packed);
        let result_word = packed.words.first().copied().unwrap_or(0);
        let finished = entered
            .with_times(start_ns, self.host.now_ns())
            .with_field(STATUS, if F::OPERATION.returns_status() { result_word } else { 0 })
            .with_field(INJECTED, injected.is_some().into());
        let exited = finished.clone().with_field(PAYLOAD, result_word);
        subscribers.reverse();
        self.each_callback(&exited, &mut subscribers, |context, record, data| {
            let is_timed = self.host.flags(context).contains(ContextFlags::TIMED_CALLBACKS);
            let record = if is_timed { record } else { record.with_times(0, 0) };
            with_raw_call(record, &words, &packed, |call| self.plugin.exit(context, call, data));
        });
        subscribers.reverse();
        (finished.with_text(packed.texts.first().map_or("", String::as_str)), subscribers, result)
    }

    fn announce(&self, record: &OwnedRecord, subscribers: &mut [Subscriber]) {
        self.each_callback(record, subscribers, |context, record, data| {
            self.plugin.event(context, record.as_record().words().into(), data);
        });
    }

    /// The running contexts that subscribe to any of `operations`, with their ids for `record`.
    fn subscribers(&self, record: &OwnedRecord, operations: &OperationSet) -> Vec<Subscriber> {
        let contexts = self.host.state().contexts.clone();
        let subscribed = (0..).zip(contexts).filter(|(_, context)| {
            let wanted = context.callbacks.clone().with(context.records.clone());
            context.is_running && operations.clone().without(wanted) != *operations
        });
        let subscriber = |(id, context): (u32, TestContext)| {
            let is_asked = context.flags.contains(ContextFlags::ASK_EXTERNAL_IDS);
            let words = record.as_record().words().into();
            let supplied = is_asked.then(|| self.plugin.external_id(id, words).into_option());
            let external_id = supplied.flatten().or(context.external_ids.last().copied());
            let stack = record.as_record().stack().or(self.host.state().stack);
            Subscriber { context: id, external_id: external_id.unwrap_or(0), data: 0, stack }
        };
        subscribed.map(subscriber).collect()
    }

    fn each_callback(
        &self,
        record: &OwnedRecord,
        subscribers: &mut [Subscriber],
        callback: impl Fn(u32, OwnedRecord, &mut u64),
    ) {
        for subscriber in subscribers {
            if self.host.wants(subscriber, record, |context| &context.callbacks) {
                callback(subscriber.context, subscriber.view_of(record), &mut subscriber.data);
            }
        }
    }

    fn deliver(&self, record: &OwnedRecord, subscribers: &[Subscriber]) {
        for subscriber in subscribers {
            if self.host.wants(subscriber, record, |context| &context.records) {
                let record = subscriber.view_of(record);
                self.plugin.records(subscriber.context, 0, record.as_record().words().into());
            }
        }
    }
}

impl<P> Drop for Harness<P> {
    fn drop(&mut self) {
        // Most plugins never make it.
        let _ = std::fs::remove_dir_all(&self.host.state().folder);
    }
}

impl<P> std::fmt::Debug for Harness<P> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Harness").field("printed", &self.host.state().printed).finish()
    }
}

impl Subscriber {
    fn view_of(&self, record: &OwnedRecord) -> OwnedRecord {
        let record = record.clone().with_stack(self.stack);
        record.with_field(EXTERNAL_ID, self.external_id).with_field(DATA, self.data)
    }
}

fn with_raw_call(record: OwnedRecord, words: &[u64], packed: &Writer, body: impl FnOnce(&RawCall)) {
    let texts: Vec<RSlice<'_, u8>> =
        packed.texts.iter().map(|text| text.as_bytes().into()).collect();
    body(&RawCall {
        record: record.as_record().words().into(),
        arguments: words.into(),
        texts: texts.as_slice().into(),
    });
}
