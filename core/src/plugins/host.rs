//! The host that a plugin calls inside a traced process.

use std::num::NonZeroU32;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{ROption, RResult, RSlice, RSliceMut, RStr, RString, RVec};
use rocscope_plugin::abi::{
    HostAbi, HostObject, RawContext, RawPending, Tally, dead_subscriptions,
};
use rocscope_plugin::{CodeObjectOp, Domain, KernelInfo, Operation, Record, StackId};

use super::context::Context;
use super::instance::Instance;
use super::subscriptions::Subscriptions;
use crate::guard::guarded;
use crate::tracer::Tracer;
use crate::{clock, os};

/// A longer timeout could overflow a deadline.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) fn for_plugin(plugin: &'static Instance) -> HostObject {
    HostObject::from_value(LiveHost { plugin }, TD_Opaque)
}

struct LiveHost {
    plugin: &'static Instance,
}

impl LiveHost {
    fn context(&self, id: u32) -> Option<&'static Context> {
        self.plugin.tracer().contexts().of(self.plugin).find(|context| context.id() == id)
    }

    /// Runs a method that takes the tracer's locks. A handle that a forked child has inherited does
    /// nothing, because those locks may never be released there.
    fn with_tracer<R: Default>(&self, body: impl FnOnce(&'static Tracer) -> R) -> R {
        let tracer = self.plugin.tracer();
        if tracer.is_inherited() {
            return R::default();
        }
        guarded(|| body(tracer)).unwrap_or_default()
    }

    fn with_context<R: Default>(
        &self,
        id: u32,
        body: impl FnOnce(&'static Tracer, &'static Context) -> R,
    ) -> R {
        self.with_tracer(|tracer| {
            self.context(id).map(|context| body(tracer, context)).unwrap_or_default()
        })
    }

    fn add_context(&self, tracer: &Tracer, raw: RawContext<'_>) -> Result<u32, RString> {
        let subscriptions = Subscriptions::try_from(raw)?;
        for warning in dead_subscriptions(&subscriptions.callbacks, &subscriptions.records, true) {
            self.plugin.say(warning);
        }
        let context = tracer.contexts().add(self.plugin, subscriptions);
        match context.start_delivery() {
            Ok(()) => Ok(context.id()),
            Err(error) => Err(format!("cannot start a thread to deliver records: {error}").into()),
        }
    }
}

impl HostAbi for LiveHost {
    fn is_live(&self) -> bool {
        true
    }

    fn option(&self, key: RStr<'_>) -> ROption<RString> {
        self.plugin.option(&key)
    }

    fn output_folder(&self) -> RVec<u8> {
        self.plugin.tracer().settings().output_folder.as_os_str().as_bytes().into()
    }

    fn print(&self, line: RStr<'_>) {
        os::print_line(line);
    }

    fn warn(&self, line: RStr<'_>) {
        self.plugin.say(line);
    }

    fn fail(&self, cause: RStr<'_>) {
        if self.plugin.fail(&cause) {
            self.with_tracer(Tracer::refresh_interest);
        }
    }

    fn now_ns(&self) -> u64 {
        clock::now_ns()
    }

    fn operation_name(&self, operation: u32) -> ROption<RStr<'static>> {
        let operation = Operation::from_code(operation);
        let name = match self.plugin.tracer().domain_of(operation) {
            Some(domain) => domain.operation_name(operation.id()),
            // Retirements and plugins' own events come from core, and have no `Domain`.
            None => operation.known_name(),
        };
        name.map(RStr::from).into()
    }

    fn create_context(&self, context: RawContext<'_>) -> RResult<u32, RString> {
        let created = self.with_tracer(|tracer| Some(self.add_context(tracer, context)));
        created
            .unwrap_or_else(|| Err("this host is the parent's, from before a fork".into()))
            .into()
    }

    fn set_running(&self, context: u32, running: bool) {
        self.with_context(context, |tracer, context| {
            if context.is_started() == running {
                return;
            }
            let must_catch_up = || running && self.plugin.is_running();
            // The context has to know a kernel before it sees the kernel's first launch.
            if must_catch_up() {
                context.catch_up();
            }
            context.set_started(running);
            tracer.refresh_interest();
            // Another thread may have defined something in between.
            if must_catch_up() {
                context.catch_up();
            }
        });
    }

    fn is_running(&self, context: u32) -> bool {
        self.context(context).is_some_and(Context::is_started)
    }

    fn dropped(&self, context: u32) -> u64 {
        self.context(context).map_or(0, |context| context.delivery().dropped())
    }

    fn push_external_id(&self, context: u32, id: u64) {
        self.with_context(context, |tracer, context| {
            tracer.this_thread().external_ids().push(context, id)
        });
    }

    fn pop_external_id(&self, context: u32) -> ROption<u64> {
        self.with_context(context, |tracer, context| {
            tracer.this_thread().external_ids().pop(context)
        })
        .into()
    }

    fn flush(&self, timeout_ns: u64) -> RawPending {
        self.with_tracer(|tracer| {
            let deadline = Instant::now() + Duration::from_nanos(timeout_ns).min(MAX_TIMEOUT);
            let in_flight =
                tracer.this_thread().producers().without_waiting(|| tracer.collect(deadline));
            RawPending { undelivered: tracer.contexts().flush(self.plugin, deadline), in_flight }
        })
    }

    fn emit(&self, record: RSlice<'_, u64>) {
        if let Some(record) = Record::parse(&record)
            && record.domain() == Domain::Plugin
        {
            self.with_tracer(|tracer| tracer.emit(record));
        }
    }

    fn set_hidden(&self, hidden: bool) -> bool {
        self.with_tracer(|tracer| {
            let thread = tracer.this_thread();
            let was_hidden = thread.shared().presence().set_hidden(hidden);
            if !hidden {
                thread.deferred().run(thread);
            }
            was_hidden
        })
    }

    fn read_memory(&self, address: u64, mut into: RSliceMut<'_, u8>) -> bool {
        os::read_memory(address, &mut into)
    }

    fn process_count(&self) -> u32 {
        1
    }

    fn definition(&self, _process: u32, operation: u32, id: u64) -> ROption<RSlice<'static, u64>> {
        let found = self.with_tracer(|tracer| tracer.definitions().archived((operation, id)));
        found.map(|record| record.words().into()).into()
    }

    fn definitions(&self, _process: u32, operation: u32) -> RVec<RSlice<'static, u64>> {
        let all = self.with_tracer(|tracer| tracer.definitions().all_archived(operation));
        all.into_iter().map(|record| record.words().into()).collect()
    }

    fn code_object_bytes(&self, _process: u32, id: u64) -> RResult<RVec<u8>, RString> {
        let load = CodeObjectOp::Load.operation();
        let contents = self.with_tracer(|tracer| {
            let definition = tracer.definitions().archived((load.code(), id))?;
            Some(tracer.domain_of(load)?.contents(definition))
        });
        let contents = contents.unwrap_or_else(|| Err(format!("there is no code object {id}")));
        contents.map(RVec::from).map_err(RString::from).into()
    }

    fn kernel_metadata(&self, _process: u32, id: u64) -> RResult<RVec<u64>, RString> {
        let load = CodeObjectOp::Load.operation();
        let register = CodeObjectOp::KernelRegister.operation();
        let metadata = self.with_tracer(|tracer| {
            let kernel = tracer.definitions().archived((register.code(), id))?;
            let code_object_id = kernel.payload::<KernelInfo>()?.code_object_id;
            let code_object = tracer.definitions().archived((load.code(), code_object_id))?;
            Some(tracer.domain_of(load)?.kernel_metadata(code_object, kernel))
        });
        let metadata = metadata.unwrap_or_else(|| Err(format!("there is no kernel {id}")));
        metadata.map(|record| record.as_record().words().into()).map_err(RString::from).into()
    }

    fn set_tick(&self, context: u32, period_ns: u64) -> RResult<(), RString> {
        match self.with_context(context, |_, context| context.set_tick(period_ns).err()) {
            None => RResult::ROk(()),
            Some(error) => {
                RResult::RErr(format!("cannot start a thread for ticks: {error}").into())
            }
        }
    }

    fn fail_call(&self, status: u32) {
        self.with_tracer(|tracer| {
            // Of several plugins that fail one call, the first has its way.
            let injected = tracer.this_thread().injected_status();
            injected.set(injected.get().or(NonZeroU32::new(status)));
        });
    }

    fn other_tool_callback(&self, operation: u32) -> u64 {
        let domain = self.plugin.tracer().domain_of(Operation::from_code(operation));
        domain.map_or(0, |domain| domain.other_tool_callback(Operation::from_code(operation)))
    }

    fn report(&self, finding: RStr<'_>) {
        self.with_tracer(|_| self.plugin.report(&finding));
    }

    fn capture_stack(&self, skip_below: u64) -> u32 {
        let stack =
            self.with_tracer(|tracer| tracer.this_thread().stacks().capture(tracer, skip_below));
        stack.map_or(0, StackId::get)
    }

    fn stack_frames(&self, _process: u32, stack: u32, only_site: bool) -> RVec<u64> {
        self.with_tracer(|tracer| tracer.stacks().look_up(tracer, stack, only_site).into())
    }

    fn ledger(&self, _process: u32) -> RVec<Tally> {
        self.with_tracer(|tracer| tracer.snapshot().ledger(None).into())
    }

    fn unfinished(&self, _process: u32) -> RVec<u64> {
        self.with_tracer(|tracer| {
            tracer.snapshot().unfinished(&mut tracer.clock().converter()).into()
        })
    }
}
