//! What a plugin's methods are given.

use crate::abi::{PAYLOAD, RawCall};
use crate::arguments::{CType, Reader, Texts, Writer};
use crate::record::RecordIter;
use crate::{
    Action, Address, Argument, Context, Function, Host, Operation, Process, Record, Result,
    StackId, Value, classes, outputs,
};

/// A call of HSA, HIP, ROCTx or RCCL, about to run or just returned.
pub struct Call<'a> {
    context: Context,
    record: Record<'a>,
    raw: &'a RawCall<'a>,
    data: &'a mut u64,
    has_returned: bool,
}

impl<'a> Call<'a> {
    #[inline]
    pub(crate) fn new(
        context: Context,
        raw: &'a RawCall<'a>,
        data: &'a mut u64,
        has_returned: bool,
    ) -> Option<Self> {
        let record = Record::parse(raw.record.as_slice())?;
        Some(Self { context, record, raw, data, has_returned })
    }

    /// The function.
    #[inline]
    pub fn operation(&self) -> Operation {
        self.record.operation()
    }

    /// The context that subscribed to it.
    #[inline]
    pub fn context(&self) -> Context {
        self.context
    }

    /// The host.
    pub fn host(&self) -> Host {
        self.context.host
    }

    /// The Linux id of the calling thread.
    #[inline]
    pub fn thread(&self) -> u32 {
        self.record.thread()
    }

    /// The call's id, unique in the process. Its record and the kernels that it launches bear it.
    #[inline]
    pub fn correlation_id(&self) -> u64 {
        self.record.correlation_id()
    }

    /// The correlation id of the traced call that this one was made inside.
    #[inline]
    pub fn parent_id(&self) -> Option<u64> {
        self.record.parent_id()
    }

    /// The context's external id for this call, or 0.
    #[inline]
    pub fn external_id(&self) -> u64 {
        self.record.external_id()
    }

    /// Where the call was made. It is captured now if it has not been, which takes under a
    /// microsecond for a stack that has been seen before. It is `None` if the process may not read
    /// its own memory map.
    pub fn stack(&self) -> Option<StackId> {
        // The host keeps the raw call on the stack, above the plugin's frames and below the program's.
        let skip_below = std::ptr::from_ref(self.raw).addr() as u64;
        self.record.stack().or_else(|| StackId::new(self.host().abi.capture_stack(skip_below)))
    }

    /// When the function began to run: at exit, in a context that is
    /// [`timed`](crate::ContextBuilder::timed). For the present, ask [`Host::now_ns`].
    pub fn start_ns(&self) -> Option<u64> {
        Some(self.record.start_ns()).filter(|time| *time != 0)
    }

    /// When it returned, on the same terms as [`start_ns`](Self::start_ns).
    pub fn end_ns(&self) -> Option<u64> {
        Some(self.record.end_ns()).filter(|time| *time != 0)
    }

    /// How long it ran, callbacks not counted, on the same terms as [`start_ns`](Self::start_ns).
    pub fn duration_ns(&self) -> Option<u64> {
        self.end_ns().map(|_| self.record.duration_ns())
    }

    /// What [`set_data`](Self::set_data) left for this call and context, or 0.
    #[inline]
    pub fn data(&self) -> u64 {
        *self.data
    }

    /// Keeps 64 bits for the call's exit callback and its record.
    #[inline]
    pub fn set_data(&mut self, data: u64) {
        *self.data = data;
    }

    /// The arguments, if the call is to this function.
    ///
    /// ```
    /// # use rocscope_plugin::prelude::*;
    /// # fn example(call: &Call) {
    /// if let Some(copy) = call.args::<hip::Memcpy>() {
    ///     println!("{} bytes, {}", copy.size_bytes, copy.kind);
    /// }
    /// # }
    /// ```
    #[inline]
    pub fn args<F: Function>(&self) -> Option<F> {
        (self.operation() == F::OPERATION).then(|| F::read(&mut self.argument_reader()))
    }

    /// The name, type and value of each argument, and at exit what the call has
    /// [written](Argument::written) through it. A function newer than this library shows none.
    pub fn arguments(&self) -> impl Iterator<Item = Argument> + '_ {
        let function = self.operation();
        let mut arguments = self.argument_reader().arguments(function);
        if self.has_returned && self.error().is_none() {
            let mut words = Vec::new();
            let mut text = Vec::new();
            let read = |address, into: &mut [u8]| self.host().read_bytes(address, into);
            outputs::capture_outputs(function, &self.raw.arguments, read, &mut words, &mut text);
            let captured = Reader { words: &words, texts: Texts::Joined(&text) };
            outputs::attach(function, captured, &mut arguments);
        }
        arguments.into_iter()
    }

    /// What the call does, if it is in a [class](crate::CallClass).
    ///
    /// ```
    /// # use rocscope_plugin::prelude::*;
    /// # fn on_exit(call: &Call) {
    /// if let Some(Action::Allocate { address: Some(address), bytes, .. }) = call.action() {
    ///     println!("{bytes:?} bytes at {address}");
    /// }
    /// # }
    /// ```
    pub fn action(&self) -> Option<Action> {
        self.operation().class()?;
        classes::decode(self.operation(), self.arguments(), Some(self.host()))
    }

    /// Makes the call fail on purpose. The function does not run, and the program gets this status,
    /// such as [`hip::Status::ERROR_OUT_OF_MEMORY`](crate::hip::Status). Exit callbacks run as
    /// usual, and the record is [marked](Record::is_injected_failure).
    ///
    /// It is an error to ask at exit, or for a status that the function cannot fail with.
    pub fn fail(&mut self, status: impl CType) -> Result<()> {
        let function = self.operation();
        let mut packed = Writer::default();
        status.write(&mut packed);
        let code = packed.words.first().copied().unwrap_or(0) as u32;
        let library = function.domain().library().filter(|_| function.returns_status());
        let as_error = library.filter(|_| code != 0).and_then(|it| (it.error)(code.cast_signed()));
        let status = status.into_value();
        if self.has_returned {
            return Err(format!("{function} has returned already; fail it in on_enter").into());
        } else if as_error.as_ref() != Some(&status) {
            return Err(format!("{function} cannot fail with {status}").into());
        }
        self.host().abi.fail_call(code);
        Ok(())
    }

    /// At exit, whether the call was never made, because a plugin [failed it](Self::fail).
    pub fn is_injected_failure(&self) -> bool {
        self.record.is_injected_failure()
    }

    /// The first string argument, such as a marker's message, without a copy.
    pub fn text_bytes(&self) -> Option<&'a [u8]> {
        self.raw.texts.as_slice().first().map(|text| text.as_slice())
    }

    /// The arguments as the program passed them, without a copy. Each begins a word, and takes as
    /// many as its bytes need. A string's word is its address.
    #[inline]
    pub fn argument_words(&self) -> &'a [u64] {
        self.raw.arguments.as_slice()
    }

    /// At exit, the bytes of the result, followed by zeros.
    #[inline]
    pub fn result_words(&self) -> [u64; 3] {
        self.record.result_words()
    }

    /// The callback of another tool that gets this same call from the library itself. The old ROCTx
    /// library has room for one such tool.
    pub fn other_tool_callback(&self) -> Option<Address> {
        let address = self.host().abi.other_tool_callback(self.operation().code());
        (address != 0).then_some(Address(address))
    }

    /// At exit, the result, if the call is to this function.
    pub fn returned<F: Function>(&self) -> Option<F::Result> {
        (self.has_returned && self.operation() == F::OPERATION)
            .then(|| CType::read(&mut self.result_reader()))
    }

    /// At exit, the result.
    pub fn result(&self) -> Option<Value> {
        let signature = self.operation().signature().filter(|_| self.has_returned)?;
        Some(signature.result.read(&mut self.result_reader()).value)
    }

    /// At exit, the status, unless it is success or the function returns none.
    pub fn error(&self) -> Option<Value> {
        self.record.error()
    }

    fn argument_reader(&self) -> Reader<'a> {
        Reader {
            words: self.raw.arguments.as_slice(),
            texts: Texts::Listed(self.raw.texts.as_slice()),
        }
    }

    fn result_reader(&self) -> Reader<'a> {
        let texts = self.raw.texts.as_slice();
        Reader {
            words: self.record.fields().get(PAYLOAD..).unwrap_or_default(),
            texts: Texts::Listed(&texts[texts.len().saturating_sub(1)..]),
        }
    }
}

/// Something that has just happened and is not a call.
///
/// A kernel's enqueue comes on the thread that rang the queue's doorbell, which need not be the
/// one that launched it, unless the context takes [each launch](crate::ContextBuilder::each_launch).
/// The launching thread is in the record. A kernel's completion comes later, on any thread.
pub struct Event<'a> {
    pub(crate) context: Context,
    pub(crate) record: Record<'a>,
    pub(crate) data: &'a mut u64,
}

impl<'a> Event<'a> {
    /// What happened.
    pub fn record(&self) -> Record<'a> {
        self.record
    }

    /// The context that subscribed to it.
    #[inline]
    pub fn context(&self) -> Context {
        self.context
    }

    /// The host.
    pub fn host(&self) -> Host {
        self.context.host
    }

    /// At a kernel's completion, what [`set_data`](Self::set_data) left at its enqueue, or 0.
    #[inline]
    pub fn data(&self) -> u64 {
        *self.data
    }

    /// Keeps 64 bits for a kernel's completion callback and its record.
    #[inline]
    pub fn set_data(&mut self, data: u64) {
        *self.data = data;
    }
}

/// A batch of one process's records, read where they were written.
///
/// One thread's calls come in the order in which they ended; there is no order between threads.
/// Whatever a record refers to can already be looked up.
pub struct Records<'a> {
    pub(crate) context: Context,
    pub(crate) process: Process,
    pub(crate) words: &'a [u64],
}

impl<'a> Records<'a> {
    /// The records.
    #[inline]
    pub fn iter(&self) -> RecordIter<'a> {
        RecordIter::new(self.words)
    }

    /// The process that they come from, in which to look up their kernels, queues and agents.
    pub fn process(&self) -> Process {
        self.process
    }

    /// The context that subscribed to them.
    #[inline]
    pub fn context(&self) -> Context {
        self.context
    }

    /// The host.
    pub fn host(&self) -> Host {
        self.context.host
    }
}

impl<'a> IntoIterator for &Records<'a> {
    type Item = Record<'a>;
    type IntoIter = RecordIter<'a>;

    #[inline]
    fn into_iter(self) -> RecordIter<'a> {
        self.iter()
    }
}

/// A request for an external id, on the thread that makes the call or launches the kernel.
///
/// For a kernel it comes when the thread takes a place in a queue, before the packet is written;
/// so it also comes for packets that turn out to be barriers. A context that takes [each
/// launch](crate::ContextBuilder::each_launch) is asked once for each kernel instead, with
/// [`Enqueue`](crate::KernelDispatchOp::Enqueue). If it subscribes to barriers too, each place in a
/// queue brings a request with [`Barrier`](crate::DependencyOp::Barrier), whose answer they bear.
pub struct IdRequest<'a> {
    pub(crate) context: Context,
    pub(crate) record: Record<'a>,
}

impl IdRequest<'_> {
    /// The operation that the id is for.
    pub fn operation(&self) -> Operation {
        self.record.operation()
    }

    /// The Linux id of the thread.
    #[inline]
    pub fn thread(&self) -> u32 {
        self.record.thread()
    }

    /// The correlation id that the event will bear.
    #[inline]
    pub fn correlation_id(&self) -> u64 {
        self.record.correlation_id()
    }

    /// The context that asks.
    #[inline]
    pub fn context(&self) -> Context {
        self.context
    }
}

/// A context's [period](crate::ContextBuilder::tick) has passed.
pub struct Tick {
    pub(crate) context: Context,
    pub(crate) time_ns: u64,
}

impl Tick {
    /// The time, in the records' clock. Live it is a moment ago.
    pub fn time_ns(&self) -> u64 {
        self.time_ns
    }

    /// The context whose tick it is.
    #[inline]
    pub fn context(&self) -> Context {
        self.context
    }

    /// The host.
    pub fn host(&self) -> Host {
        self.context.host
    }
}

/// A step in the creation of one of rocscope's own threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ThreadCreation {
    /// The calling thread is about to call `pthread_create`.
    Before,
    /// That call has returned.
    After,
}
