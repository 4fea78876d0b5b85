//! What a plugin's methods are given.

use crate::abi::{PAYLOAD, RawCall};
use crate::arguments::{CType, Reader, Texts};
use crate::record::RecordIter;
use crate::{Argument, Context, Function, Host, Operation, Process, Record, StackId, Value};

/// An HSA, HIP or ROCTx call, about to run or just returned.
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
    pub fn context(&self) -> Context {
        self.context
    }

    /// The host.
    pub fn host(&self) -> Host {
        self.context.host
    }

    /// The Linux id of the calling thread.
    pub fn thread(&self) -> u32 {
        self.record.thread()
    }

    /// The call's id, unique in the process. Its record and the kernels that it launches bear it.
    pub fn correlation_id(&self) -> u64 {
        self.record.correlation_id()
    }

    /// The correlation id of the traced call that this one was made inside.
    pub fn parent_id(&self) -> Option<u64> {
        self.record.parent_id()
    }

    /// The context's external id for this call, or 0.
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
    pub fn data(&self) -> u64 {
        *self.data
    }

    /// Keeps 64 bits for the call's exit callback and its record.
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

    /// The name, type and value of each argument. A function newer than this library shows none.
    pub fn arguments(&self) -> impl Iterator<Item = Argument> + '_ {
        self.argument_reader().into_arguments(self.operation())
    }

    /// The first string argument, such as a marker's message, without a copy.
    pub fn text_bytes(&self) -> Option<&'a [u8]> {
        self.raw.texts.as_slice().first().map(|text| text.as_slice())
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
/// one that launched it: that one is in the record. Its completion comes later, on any thread.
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
    pub fn context(&self) -> Context {
        self.context
    }

    /// The host.
    pub fn host(&self) -> Host {
        self.context.host
    }

    /// At a kernel's completion, what [`set_data`](Self::set_data) left at its enqueue, or 0.
    pub fn data(&self) -> u64 {
        *self.data
    }

    /// Keeps 64 bits for a kernel's completion callback and its record.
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
/// so it also comes for packets that turn out to be barriers.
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
    pub fn thread(&self) -> u32 {
        self.record.thread()
    }

    /// The correlation id that the event will bear.
    pub fn correlation_id(&self) -> u64 {
        self.record.correlation_id()
    }

    /// The context that asks.
    pub fn context(&self) -> Context {
        self.context
    }
}
