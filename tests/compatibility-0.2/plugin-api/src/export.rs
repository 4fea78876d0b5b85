//! The plugin's side of the boundary, where raw calls become typed ones and panics stop.

use std::any::Any;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};

use abi_stable::prefix_type::PrefixTypeTrait;
use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{ROption, RSlice, Tuple2};

use crate::abi::{self, HostObject, Module, ModuleRef, PluginAbi, PluginObject, RawCall};
use crate::{
    Call, Context, Event, Host, IdRequest, Plugin, Process, Record, Records, ThreadCreation, Tick,
};

/// Makes this library a plugin, named after its package unless a name follows the type.
///
/// ```
/// use rocscope_plugin::prelude::*;
///
/// struct Quiet;
///
/// impl Plugin for Quiet {
///     fn start(_host: &Host) -> Result<Self> {
///         Ok(Self)
///     }
/// }
///
/// export_plugin!(Quiet);
/// ```
#[macro_export]
macro_rules! export_plugin {
    ($plugin:ty) => {
        $crate::export_plugin!($plugin, env!("CARGO_PKG_NAME"));
    };
    ($plugin:ty, $name:expr) => {
        #[cfg(panic = "abort")]
        compile_error!(
            "a panic in this plugin would kill the traced program: remove `panic = \"abort\"` from its profile"
        );

        const _: () = {
            use $crate::abi::abi_stable::library::{CheckTypeLayout, LibHeader, RootModuleResult};

            extern "C" fn module() -> RootModuleResult {
                $crate::abi::abi_stable::library::__call_root_module_loader(|| {
                    $crate::abi::module_of::<$plugin>($name, env!("CARGO_PKG_VERSION"))
                })
            }

            // The symbol that abi_stable's loader looks for. Its own macro for this would make every
            // plugin depend on abi_stable by name.
            #[unsafe(export_name = "_1as_0lib_1header_0root_bmodule_bloader")]
            // SAFETY: `module` returns the type that the header declares.
            static HEADER: LibHeader = unsafe {
                LibHeader::from_constructor::<$crate::abi::ModuleRef>(module, CheckTypeLayout::Yes)
            };
        };
    };
}

/// Describes a plugin to a host, whether it is in a library of its own or linked in.
pub fn module_of<P: Plugin>(name: &'static str, version: &'static str) -> ModuleRef {
    let options =
        P::OPTIONS.iter().map(|&(spelling, meaning)| Tuple2(spelling.into(), meaning.into()));
    let options: &'static [_] = Vec::from_iter(options).leak();
    Module {
        abi_version: abi::VERSION,
        name: name.into(),
        version: version.into(),
        start: start::<P>,
        options: options.into(),
    }
    .leak_into_prefix()
}

/// Starts a plugin.
pub extern "C" fn start<P: Plugin>(host: HostObject) -> ROption<PluginObject> {
    let host = Host::new(host);
    let started = guard(host, "start", || {
        P::start(&host).map_err(|error| host.fail(format_args!("could not start: {error}"))).ok()
    });
    started
        .map(|plugin| {
            PluginObject::from_value(Guarded { plugin: ManuallyDrop::new(plugin), host }, TD_Opaque)
        })
        .into()
}

struct Guarded<P> {
    /// Its destructor would be plugin code that no guard covers.
    plugin: ManuallyDrop<P>,
    host: Host,
}

impl<P> Guarded<P> {
    fn context(&self, id: u32) -> Context {
        Context { host: self.host, id }
    }
}

impl<P: Plugin> PluginAbi for Guarded<P> {
    fn enter(&self, context: u32, call: &RawCall<'_>, data: &mut u64) {
        let Some(mut call) = Call::new(self.context(context), call, data, false) else { return };
        guard(self.host, "on_enter", || self.plugin.on_enter(&mut call));
    }

    fn exit(&self, context: u32, call: &RawCall<'_>, data: &mut u64) {
        let Some(mut call) = Call::new(self.context(context), call, data, true) else { return };
        guard(self.host, "on_exit", || self.plugin.on_exit(&mut call));
    }

    fn event(&self, context: u32, record: RSlice<'_, u64>, data: &mut u64) {
        let Some(record) = Record::parse(record.as_slice()) else { return };
        let mut event = Event { context: self.context(context), record, data };
        guard(self.host, "on_event", || self.plugin.on_event(&mut event));
    }

    fn records(&self, context: u32, process: u32, records: RSlice<'_, u64>) {
        let process = Process { host: self.host, index: process };
        let records = Records { context: self.context(context), process, words: records.into() };
        guard(self.host, "on_records", || self.plugin.on_records(&records));
    }

    fn external_id(&self, context: u32, record: RSlice<'_, u64>) -> ROption<u64> {
        let request = Record::parse(record.as_slice())
            .map(|record| IdRequest { context: self.context(context), record });
        guard(self.host, "external_id", || self.plugin.external_id(&request?)).into()
    }

    fn finish(&self) {
        guard(self.host, "finish", || self.plugin.finish(&self.host));
    }

    fn tick(&self, context: u32, time_ns: u64) {
        let tick = Tick { context: self.context(context), time_ns };
        guard(self.host, "on_tick", || self.plugin.on_tick(&tick));
    }

    fn enqueued(&self, context: u32, record: RSlice<'_, u64>, data: &mut u64) {
        let Some(record) = Record::parse(record.as_slice()) else { return };
        let mut event = Event { context: self.context(context), record, data };
        guard(self.host, "on_enqueued", || self.plugin.on_enqueued(&mut event));
    }

    fn thread_creation(&self, is_done: bool) {
        let step = if is_done { ThreadCreation::After } else { ThreadCreation::Before };
        guard(self.host, "on_thread_creation", || self.plugin.on_thread_creation(step));
    }
}

/// Runs plugin code. A panic that reached the boundary would end the traced program.
#[inline]
fn guard<R: Default>(host: Host, method: &'static str, body: impl FnOnce() -> R) -> R {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        report_panic(host, method, panic);
        R::default()
    })
}

#[cold]
fn report_panic(host: Host, method: &str, panic: Box<dyn Any + Send>) {
    let literal = panic.downcast_ref::<&str>().copied();
    let message = literal.or(panic.downcast_ref::<String>().map(String::as_str));
    host.fail(format_args!("panicked in {method}: {}", message.unwrap_or("no message")));
    // Its destructor is the plugin's code too, and could panic in turn.
    std::mem::forget(panic);
}
