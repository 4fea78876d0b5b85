//! All that crosses between a host and a plugin. Plugin authors need none of it.
//!
//! It only grows: a trait gains methods at its end, with default bodies; [`Module`] gains fields at
//! its end; and [`VERSION`] then rises. Everything else that grows travels as ids and words.

// The code that abi_stable derives is neither documented nor placed as the lints want.
#![allow(missing_docs, non_local_definitions, non_camel_case_types)]
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use abi_stable::library::RootModule;
use abi_stable::sabi_types::VersionStrings;
use abi_stable::std_types::{
    RBox, ROption, RResult, RSlice, RSliceMut, RStr, RString, RVec, Tuple2,
};
use abi_stable::{StableAbi, sabi_trait};

pub use abi_stable;

pub use crate::export::{module_of, start};
pub use crate::kernel_metadata::metadata_record;
pub use crate::ledger::{MAX_REASONS, RECORDED, SEEN, UNFINISHED};
pub use crate::operation_set::{MAX_DOMAINS, MAX_OPERATIONS};
pub use crate::outputs::capture_outputs;
pub use crate::reachable::dead_subscriptions;
pub use crate::record::{
    ARGUMENTS, DATA, EXTERNAL_ID, FIELDS_SHIFT, HAS_TEXT, HEADER_WORDS, IN_TICKS, INJECTED,
    MAX_FIELDS, MAX_TEXT_BYTES, PARENT, PAYLOAD, STACK_SHIFT, STATUS, field_count, first_word,
    text_words, write_text,
};

/// A host loads the plugins of its own version and of every earlier one.
pub const VERSION: u32 = 2;

pub type HostObject = HostAbi_TO<'static, RBox<()>>;
pub type PluginObject = PluginAbi_TO<'static, RBox<()>>;

/// What a plugin's library exports.
#[derive(StableAbi)]
#[repr(C)]
#[sabi(kind(Prefix(prefix_ref = ModuleRef, prefix_fields = ModuleFields)))]
#[sabi(missing_field(option))]
pub struct Module {
    pub abi_version: u32,
    pub name: RStr<'static>,
    pub version: RStr<'static>,
    /// Gives nothing if the plugin failed, which it has then told the host.
    #[sabi(last_prefix_field)]
    pub start: extern "C" fn(HostObject) -> ROption<PluginObject>,
    /// Each option's spelling, with its meaning.
    pub options: RSlice<'static, Tuple2<RStr<'static>, RStr<'static>>>,
}

impl RootModule for ModuleRef {
    abi_stable::declare_root_module_statics! { ModuleRef }
    const BASE_NAME: &'static str = "rocscope_plugin";
    const NAME: &'static str = "rocscope_plugin";
    const VERSION_STRINGS: VersionStrings = VersionStrings::new("1.0.0");
}

/// A call, at its enter or exit.
#[derive(StableAbi, Clone, Copy)]
#[repr(C)]
pub struct RawCall<'a> {
    /// A record whose payload is the result. Times that were not asked for are 0.
    pub record: RSlice<'a, u64>,
    pub arguments: RSlice<'a, u64>,
    /// The arguments' strings, and at exit a returned one.
    pub texts: RSlice<'a, RSlice<'a, u8>>,
}

/// The subscriptions of a context that is being made.
#[derive(StableAbi, Clone, Copy)]
#[repr(C)]
pub struct RawContext<'a> {
    pub callbacks: RSlice<'a, u64>,
    pub records: RSlice<'a, u64>,
    pub buffer_bytes: u64,
    pub flags: u64,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ContextFlags: u64 {
        const DROP_WHEN_FULL = 1;
        const TIMED_CALLBACKS = 2;
        const ASK_EXTERNAL_IDS = 4;
        const ARGUMENTS_IN_RECORDS = 8;
        const STACKS = 16;
        const EACH_LAUNCH = 32;
    }
}

/// One count of the ledger.
#[derive(StableAbi, Clone, Copy, Debug)]
#[repr(C)]
pub struct Tally {
    pub domain: u8,
    pub counter: u32,
    pub count: u64,
}

/// What a flush could not deliver.
#[derive(StableAbi, Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct RawPending {
    pub undelivered: u64,
    pub in_flight: u64,
}

/// A started plugin. No method unwinds: a panic is caught and told to [`HostAbi::fail`].
#[sabi_trait]
pub trait PluginAbi: Send + Sync {
    fn enter(&self, context: u32, call: &RawCall<'_>, data: &mut u64);
    fn exit(&self, context: u32, call: &RawCall<'_>, data: &mut u64);
    fn event(&self, context: u32, record: RSlice<'_, u64>, data: &mut u64);
    fn records(&self, context: u32, process: u32, records: RSlice<'_, u64>);
    fn external_id(&self, context: u32, record: RSlice<'_, u64>) -> ROption<u64>;
    #[sabi(last_prefix_field)]
    fn finish(&self);

    fn tick(&self, _context: u32, _time_ns: u64) {}
    fn enqueued(&self, _context: u32, _record: RSlice<'_, u64>, _data: &mut u64) {}
    fn thread_creation(&self, _is_done: bool) {}
}

/// The host, as one plugin sees it. Processes are numbered from 0.
#[sabi_trait]
pub trait HostAbi: Send + Sync {
    fn is_live(&self) -> bool;
    fn option(&self, key: RStr<'_>) -> ROption<RString>;
    fn output_folder(&self) -> RVec<u8>;
    fn print(&self, line: RStr<'_>);
    fn warn(&self, line: RStr<'_>);
    fn fail(&self, cause: RStr<'_>);
    fn now_ns(&self) -> u64;
    fn operation_name(&self, operation: u32) -> ROption<RStr<'static>>;

    fn create_context(&self, context: RawContext<'_>) -> RResult<u32, RString>;
    fn set_running(&self, context: u32, running: bool);
    fn is_running(&self, context: u32) -> bool;
    fn dropped(&self, context: u32) -> u64;
    fn push_external_id(&self, context: u32, id: u64);
    fn pop_external_id(&self, context: u32) -> ROption<u64>;
    fn flush(&self, timeout_ns: u64) -> RawPending;

    fn emit(&self, record: RSlice<'_, u64>);
    /// Hides the calling thread's calls from every tracer of ours, or shows them again. Returns
    /// what was set before.
    fn set_hidden(&self, hidden: bool) -> bool;
    fn read_memory(&self, address: u64, into: RSliceMut<'_, u8>) -> bool;

    fn process_count(&self) -> u32;
    fn definition(&self, process: u32, operation: u32, id: u64) -> ROption<RSlice<'static, u64>>;
    fn definitions(&self, process: u32, operation: u32) -> RVec<RSlice<'static, u64>>;
    fn code_object_bytes(&self, process: u32, id: u64) -> RResult<RVec<u8>, RString>;
    fn ledger(&self, process: u32) -> RVec<Tally>;
    #[sabi(last_prefix_field)]
    fn unfinished(&self, process: u32) -> RVec<u64>;

    /// The id of the calling thread's stack, or 0. The frames below the address are left out.
    fn capture_stack(&self, _skip_below: u64) -> u32 {
        0
    }
    /// A stack's frames, or only its site, as a record for each.
    fn stack_frames(&self, _process: u32, _stack: u32, _only_site: bool) -> RVec<u64> {
        RVec::new()
    }
    /// Gives a context that has just been made a tick.
    fn set_tick(&self, _context: u32, _period_ns: u64) -> RResult<(), RString> {
        RResult::RErr("this host has no ticks".into())
    }
    /// Has the call whose enter callback is running on this thread return this status, unmade.
    fn fail_call(&self, _status: u32) {}
    fn report(&self, _finding: RStr<'_>) {}
    fn has_exited(&self, _process: u32) -> bool {
        false
    }
    /// A kernel's [`metadata_record`], read from its code object.
    fn kernel_metadata(&self, _process: u32, _kernel: u64) -> RResult<RVec<u64>, RString> {
        RResult::RErr("this host cannot read a kernel's metadata".into())
    }
    /// Another tool's callback that also gets the calling thread's call to this function, or 0.
    fn other_tool_callback(&self, _operation: u32) -> u64 {
        0
    }
}
