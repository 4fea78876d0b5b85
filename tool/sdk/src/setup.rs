//! What the tools have asked for: their contexts, with the services and buffers of each.
//!
//! A tool describes these while it is being initialized, and cannot change them afterwards. So they are
//! read with no lock, and a forked child can use its parent's.

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_int};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

use rocscope_plugin::{ThreadCreation, printable};

use crate::kinds::{Kind, Operations, Service};
use crate::layouts::{Callback, CallbackRecord, ClientId, RecordHeader, size};
use crate::registry::Registry;
use crate::status::{Result, Status};
use crate::{catch, libraries, say, thread_id};

pub(crate) const MAX_CONTEXTS: usize = 256;
/// The default one is among them.
pub(crate) const MAX_CALLBACK_THREADS: usize = 256;
/// No table will come to have more functions than this.
const MAX_OPERATIONS: usize = 1024;
/// The SDK's own bit among the libraries whose threads a tool can ask about.
const OUR_LIBRARY: c_int = 1;

pub(crate) static TOOLS: Registry<Tool, 64> = Registry::new();
pub(crate) static CONTEXTS: Registry<Context, MAX_CONTEXTS> = Registry::new();
pub(crate) static BUFFERS: Registry<Buffer, 1024> = Registry::new();
pub(crate) static CALLBACK_THREADS: Registry<u64, { MAX_CALLBACK_THREADS - 1 }> = Registry::new();
pub(crate) static THREAD_NOTICES: Registry<ThreadNotice, 64> = Registry::new();

/// A tool's own pointer, which we only hand back.
pub(crate) type ToolData = usize;

pub(crate) type Configure =
    extern "C-unwind" fn(u32, *const std::ffi::c_char, u32, *mut ClientId) -> *const Hooks;
pub(crate) type FinalizeNow = extern "C-unwind" fn(ClientId);
pub(crate) type BufferCallback =
    extern "C-unwind" fn(u64, u64, *mut *mut RecordHeader, usize, ToolData, u64);
pub(crate) type RequestCallback =
    extern "C-unwind" fn(u64, u64, u32, i32, u64, &mut u64, ToolData) -> c_int;
pub(crate) type ThreadCallback = extern "C-unwind" fn(c_int, ToolData);

/// What a tool's `rocprofiler_configure` returns.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Hooks {
    size: u64,
    pub(crate) initialize: Option<extern "C-unwind" fn(FinalizeNow, ToolData) -> c_int>,
    pub(crate) finalize: Option<extern "C-unwind" fn(ToolData)>,
    pub(crate) data: ToolData,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Stage {
    Configuring,
    Initializing,
    Running,
    Finalizing,
    /// It has been finalized, has declined to run, or has thrown an exception as it started.
    Ended,
}

pub(crate) struct Tool {
    pub(crate) handle: u64,
    pub(crate) configure: Configure,
    /// The tool writes its name here.
    pub(crate) id: UnsafeCell<ClientId>,
    pub(crate) hooks: OnceLock<Hooks>,
    /// The code of its library.
    code: Range<usize>,
    /// The thread that configures and initializes it.
    thread: u64,
    stage: AtomicU8,
    has_thrown: AtomicBool,
}

// SAFETY: only the tool writes its id, and only while it is being configured.
unsafe impl Sync for Tool {}

impl Tool {
    /// Adds the tool that has this function, unless it is there already.
    pub(crate) fn add(configure: Configure) -> Option<&'static Self> {
        let code = libraries::segment_around(configure as usize).unwrap_or_default();
        TOOLS.add_unless(
            |tool| tool.configure as usize == configure as usize,
            |handle| Self {
                handle,
                configure,
                id: ClientId { size: size::<ClientId>(), name: std::ptr::null(), handle }.into(),
                hooks: OnceLock::new(),
                code: code.clone(),
                thread: thread_id(),
                stage: AtomicU8::new(Stage::Configuring as u8),
                has_thrown: AtomicBool::new(false),
            },
        )
    }

    /// The tool that may now create contexts. It may do so on a thread that its initializer has started.
    pub(crate) fn being_initialized() -> Result<&'static Self> {
        let latest = |stage, thread: Option<u64>| {
            let is_it = |tool: &&Self| tool.is(stage) && thread.is_none_or(|it| it == tool.thread);
            TOOLS.iter().filter(is_it).last()
        };
        let own = Some(thread_id());
        let tool = latest(Stage::Initializing, own).or_else(|| latest(Stage::Initializing, None));
        tool.or_else(|| latest(Stage::Configuring, own)).ok_or(Status::CONFIGURATION_LOCKED)
    }

    #[inline]
    pub(crate) fn is(&self, stage: Stage) -> bool {
        self.stage.load(Acquire) == stage as u8
    }

    pub(crate) fn is_starting(&self) -> bool {
        self.is(Stage::Configuring) || self.is(Stage::Initializing)
    }

    /// Returns false if the tool was at another stage.
    pub(crate) fn advance(&self, from: Stage, to: Stage) -> bool {
        self.stage.compare_exchange(from as u8, to as u8, Release, Relaxed).is_ok()
    }

    pub(crate) fn has_code_at(&self, address: u64) -> bool {
        self.code.contains(&(address as usize))
    }

    /// Runs a closure that only calls the tool, unless that has ended. Returns whether the call returned.
    #[inline(always)]
    pub(crate) fn run(&self, body: impl FnMut()) -> bool {
        if self.is(Stage::Ended) {
            return false;
        }
        let has_returned = catch::returns(body);
        if !has_returned {
            self.report_exception();
        }
        has_returned
    }

    /// Like [`run`](Self::run), for a tracing callback.
    #[inline(always)]
    pub(crate) fn call_back(&self, to: Bound<Callback>, record: &CallbackRecord, word: &mut u64) {
        if !self.is(Stage::Ended) && !catch::callback_returns(to.function, record, word, to.data) {
            self.report_exception();
        }
    }

    #[cold]
    fn report_exception(&self) {
        if self.has_thrown.swap(true, Relaxed) {
            return;
        }
        // SAFETY: the tool's `rocprofiler_configure` is over, and has left the name null or a string.
        let name = unsafe { (*self.id.get()).name.as_ref().map(|name| CStr::from_ptr(name)) };
        let name = name.unwrap_or(c"with no name").to_string_lossy();
        say(format_args!(
            "the tool {} has thrown an exception, so its results may be incomplete; the program goes on",
            printable(&name)
        ));
    }
}

/// The operations that a service is for.
pub(crate) struct Chosen([u64; MAX_OPERATIONS / 64]);

impl Chosen {
    /// No numbers stand for all. A tool may name functions that are newer than we are.
    pub(crate) fn new(kind: Kind, numbers: &[i32]) -> Result<Self> {
        let limit = match kind.operations() {
            Operations::Named(names @ [_, ..]) => names.len(),
            Operations::Named([]) | Operations::Functions(_) => MAX_OPERATIONS,
        };
        let mut words = [if numbers.is_empty() { u64::MAX } else { 0 }; _];
        for &number in numbers {
            let number = usize::try_from(number).ok().filter(|number| *number < limit);
            let number = number.ok_or(Status::OPERATION_NOT_FOUND)?;
            words[number / 64] |= 1 << (number % 64);
        }
        Ok(Self(words))
    }

    #[inline]
    fn contains(&self, number: i32) -> bool {
        let number = number as usize;
        self.0.get(number / 64).is_some_and(|word| word >> (number % 64) & 1 == 1)
    }
}

/// A function of a tool's, with the pointer that it wants back.
#[derive(Clone, Copy)]
pub(crate) struct Bound<F> {
    pub(crate) function: F,
    pub(crate) data: ToolData,
}

/// By kind, the operations and the target of each service of one sort.
type Services<Target> = [OnceLock<Box<(Chosen, Target)>>; Kind::COUNT];

pub(crate) struct Context {
    pub(crate) handle: u64,
    pub(crate) tool: &'static Tool,
    pub(crate) is_started: AtomicBool,
    callbacks: Services<Bound<Callback>>,
    buffers: Services<&'static Buffer>,
    /// A bit for each kind whose external ids the tool supplies, by its number.
    requests: OnceLock<(u64, Bound<RequestCallback>)>,
}

impl Context {
    pub(crate) fn add() -> Result<&'static Self> {
        let tool = Tool::being_initialized()?;
        let context = CONTEXTS.add(|handle| Self {
            handle,
            tool,
            is_started: AtomicBool::new(false),
            callbacks: [const { OnceLock::new() }; _],
            buffers: [const { OnceLock::new() }; _],
            requests: OnceLock::new(),
        });
        context.ok_or(Status::OUT_OF_RESOURCES)
    }

    pub(crate) fn find(handle: u64) -> Result<&'static Self> {
        CONTEXTS.get(handle).ok_or(Status::CONTEXT_NOT_FOUND)
    }

    /// The context, if it can still be given services.
    pub(crate) fn find_unlocked(handle: u64) -> Result<&'static Self> {
        let context = Self::find(handle)?;
        context.tool.is_starting().then_some(context).ok_or(Status::CONFIGURATION_LOCKED)
    }

    pub(crate) fn of(tool: &Tool) -> impl Iterator<Item = &'static Self> {
        CONTEXTS.iter().filter(|context| context.tool.handle == tool.handle)
    }

    pub(crate) fn add_callback(&self, kind: Kind, chosen: Chosen, to: Bound<Callback>) -> Result {
        set_once(&self.callbacks[kind as usize], Box::new((chosen, to)))
    }

    pub(crate) fn add_buffer(&self, kind: Kind, chosen: Chosen, to: &'static Buffer) -> Result {
        set_once(&self.buffers[kind as usize], Box::new((chosen, to)))
    }

    pub(crate) fn add_requests(&self, kinds: u64, to: Bound<RequestCallback>) -> Result {
        set_once(&self.requests, (kinds, to))
    }

    #[inline]
    pub(crate) fn callback(&self, kind: Kind, operation: i32) -> Option<Bound<Callback>> {
        let (chosen, callback) = &**self.callbacks[kind as usize].get()?;
        chosen.contains(operation).then_some(*callback)
    }

    #[inline]
    pub(crate) fn buffer(&self, kind: Kind, operation: i32) -> Option<&'static Buffer> {
        let (chosen, buffer) = &**self.buffers[kind as usize].get()?;
        chosen.contains(operation).then_some(*buffer)
    }

    pub(crate) fn has_callbacks(&self, kind: Kind) -> bool {
        self.callbacks[kind as usize].get().is_some()
    }

    pub(crate) fn has_buffer(&self, kind: Kind) -> bool {
        self.buffers[kind as usize].get().is_some()
    }

    #[inline]
    pub(crate) fn has(&self, kind: Kind) -> bool {
        self.has_callbacks(kind) || self.has_buffer(kind)
    }

    /// The buffer of each service that has one.
    pub(crate) fn buffers(&self) -> impl Iterator<Item = &'static Buffer> {
        self.buffers.iter().filter_map(|service| Some(service.get()?.1))
    }

    pub(crate) fn has_requests(&self) -> bool {
        self.requests.get().is_some()
    }

    /// The function that supplies this kind's external ids.
    #[inline]
    pub(crate) fn request(&self, kind: Kind) -> Option<Bound<RequestCallback>> {
        let (kinds, request) = self.requests.get()?;
        (kinds.unbounded_shr(kind.number(Service::Request)) & 1 == 1).then_some(*request)
    }
}

fn set_once<T>(service: &OnceLock<T>, value: T) -> Result {
    service.set(value).map_err(|_| Status::SERVICE_ALREADY_CONFIGURED)
}

/// A buffer holds nothing itself. Records wait in the tracer, and are laid out as they are handed over.
pub(crate) struct Buffer {
    pub(crate) handle: u64,
    pub(crate) context: &'static Context,
    /// The most that one call of the callback gets, unless a single record is larger.
    pub(crate) bytes: usize,
    pub(crate) is_lossless: bool,
    pub(crate) callback: Bound<BufferCallback>,
    /// The handle of its callback thread. The default one's is 0.
    pub(crate) thread: AtomicU64,
    pub(crate) is_destroyed: AtomicBool,
}

impl Buffer {
    pub(crate) fn find(handle: u64) -> Result<&'static Self> {
        let buffer = BUFFERS.get(handle).filter(|buffer| !buffer.is_destroyed.load(Relaxed));
        buffer.ok_or(Status::BUFFER_NOT_FOUND)
    }
}

/// A tool's wish to be called around the creation of each internal thread.
pub(crate) struct ThreadNotice {
    pub(crate) before: Option<ThreadCallback>,
    pub(crate) after: Option<ThreadCallback>,
    pub(crate) libraries: c_int,
    pub(crate) data: ToolData,
}

pub(crate) fn announce_thread_creation(step: ThreadCreation) {
    for notice in THREAD_NOTICES.iter().filter(|notice| notice.libraries & OUR_LIBRARY != 0) {
        let callback = if step == ThreadCreation::Before { notice.before } else { notice.after };
        if let Some(callback) = callback {
            catch::returns(|| callback(OUR_LIBRARY, notice.data));
        }
    }
}
