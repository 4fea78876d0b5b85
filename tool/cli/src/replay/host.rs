//! The host that plugins have in a replay. What only makes sense in a live process does nothing.

use std::io::Write;
use std::num::NonZeroU64;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once};

use rocscope_core::catalog::Key;
use rocscope_core::os::lock;
use rocscope_core::plugins::{LoadedPlugin, Options, Subscriptions};
use rocscope_plugin::abi::abi_stable::sabi_trait::TD_Opaque;
use rocscope_plugin::abi::abi_stable::std_types::{
    ROption, RResult, RSlice, RSliceMut, RStr, RString, RVec,
};
use rocscope_plugin::abi::{
    HostAbi, HostObject, PluginObject, RawContext, RawPending, Tally, dead_subscriptions,
};
use rocscope_plugin::description::Class;
use rocscope_plugin::{
    CodeObjectOp, CorrelationOp, Domain, Host, KernelInfo, Operation, OperationSet, ProcessInfo,
    Record, RecordIter, StackOp, SystemOp,
};
use rocscope_store::Events;

use super::definitions::ReplayedProcess;
use super::ticks::Ticks;
use super::{Results, Trace, stacks};
use crate::terminal::print_line;

pub(super) struct ReplayedPlugin {
    host: ReplayHost,
    object: Option<PluginObject>,
}

#[derive(Clone)]
struct ReplayHost(Arc<State>);

struct State {
    trace: Arc<Trace>,
    name: &'static str,
    options: Options,
    contexts: Mutex<Vec<Arc<Context>>>,
    has_failed: AtomicBool,
    has_findings: AtomicBool,
    warned_of_callbacks: Once,
    warned_of_retirements: Once,
    warned_of_events: Once,
}

struct Context {
    records: OperationSet,
    /// The domains of which it wants every record.
    whole_domains: Vec<Domain>,
    is_running: AtomicBool,
    /// For each process, how many words of its definitions the context has been offered.
    delivered_words: Mutex<Vec<usize>>,
    ticks: Mutex<Option<Ticks>>,
}

impl ReplayedPlugin {
    pub(super) fn start(trace: &Arc<Trace>, plugin: LoadedPlugin) -> Self {
        let declared_options = plugin.declared_options();
        let host = ReplayHost::new(trace, plugin.name(), plugin.options);
        let object =
            plugin.module.start()(HostObject::from_value(host.clone(), TD_Opaque)).into_option();
        if object.is_some() {
            for complaint in host.0.options.complaints(&declared_options) {
                host.print_warning(complaint);
            }
        }
        Self { host, object }
    }

    pub(super) fn is_running(&self) -> bool {
        self.running().is_some()
    }

    pub(super) fn has_findings(&self) -> bool {
        self.host.0.has_findings.load(Relaxed)
    }

    /// Gives each running context the definitions that it has not had yet, and then `events`. Those
    /// are all or some of the events of `batch`.
    pub(super) fn deliver(&self, process: usize, events: &[u64], batch: &Events) {
        let contexts = lock(&self.host.0.contexts).clone();
        for (id, context) in
            (0..).zip(contexts).filter(|(_, context)| context.is_running.load(Relaxed))
        {
            let is_wanted = |record: &Record<'_>| context.records.contains(record.operation());
            let hand_over = |words: &[u64]| {
                if let Some(object) = self.running().filter(|_| !words.is_empty()) {
                    object.records(id, process as u32, words.into());
                }
            };
            hand_over(&self.new_definitions(&context, process));
            let hand_over_wanted = |events: &[u64]| {
                if batch.are_all_of(&context.whole_domains)
                    || RecordIter::new(events).all(|record| is_wanted(&record))
                {
                    hand_over(events);
                } else {
                    hand_over(&join(RecordIter::new(events).filter(is_wanted)));
                }
            };
            let ticks = lock(&context.ticks).as_mut().map(|ticks| ticks.among(process, events));
            let mut start = 0;
            for (end, time_ns) in ticks.unwrap_or_default() {
                hand_over_wanted(&events[start..end]);
                start = end;
                if let Some(object) = self.running().filter(|_| context.is_running.load(Relaxed)) {
                    object.tick(id, time_ns);
                }
            }
            hand_over_wanted(&events[start..]);
        }
    }

    pub(super) fn finish(&self) {
        if let Some(object) = self.running() {
            object.finish();
        }
    }

    fn running(&self) -> Option<&PluginObject> {
        self.object.as_ref().filter(|_| !self.host.0.has_failed.load(Relaxed))
    }

    fn new_definitions(&self, context: &Context, process: usize) -> Vec<u64> {
        let mut delivered_words = lock(&context.delivered_words);
        let length = delivered_words.len().max(process + 1);
        delivered_words.resize(length, 0);
        self.host.with_process(process as u32, |replayed| {
            let all = replayed.definitions();
            let new = RecordIter::new(&all[delivered_words[process]..]);
            delivered_words[process] = all.len();
            // Stacks are looked up, and are not handed over. So it is in a live process too.
            let new = new.filter(|definition| definition.domain() != Domain::Stack);
            join(new.filter(|definition| context.records.contains(definition.operation())))
        })
    }
}

pub(super) fn join<'a>(records: impl Iterator<Item = Record<'a>>) -> Vec<u64> {
    let mut words = Vec::new();
    for record in records {
        words.extend_from_slice(record.words());
    }
    words
}

/// A host that only serves look-ups.
pub(super) fn host_without_plugin(trace: &Arc<Trace>) -> Host {
    Host::new(HostObject::from_value(ReplayHost::new(trace, "", Options::default()), TD_Opaque))
}

impl ReplayHost {
    fn new(trace: &Arc<Trace>, name: &'static str, options: Options) -> Self {
        Self(Arc::new(State {
            trace: trace.clone(),
            name,
            options,
            contexts: Mutex::default(),
            has_failed: AtomicBool::new(false),
            has_findings: AtomicBool::new(false),
            warned_of_callbacks: Once::new(),
            warned_of_retirements: Once::new(),
            warned_of_events: Once::new(),
        }))
    }

    fn print_warning(&self, line: impl std::fmt::Display) {
        print_line(format_args!("rocscope: plugin {}: {line}", self.0.name));
    }

    fn with_process<R: Default>(
        &self,
        process: u32,
        body: impl FnOnce(&ReplayedProcess) -> R,
    ) -> R {
        lock(&self.0.trace.processes).list.get(process as usize).map(body).unwrap_or_default()
    }

    fn look_up(&self, process: u32, key: Key) -> Option<Record<'static>> {
        lock(&self.0.trace.processes).get(process as usize, key)
    }

    fn context(&self, id: u32) -> Option<Arc<Context>> {
        lock(&self.0.contexts).get(id as usize).cloned()
    }

    /// The names of the domains of these operations, if the trace has none of them.
    fn missing_domains(&self, operations: &OperationSet) -> Option<String> {
        let is_subscribed =
            |domain: &&Domain| domain.operations().any(|operation| operations.contains(operation));
        let domains = Vec::from_iter(Domain::ALL.iter().filter(is_subscribed));
        let lacks = |process: u32, domain: Domain| {
            let own = self.definitions(process, SystemOp::Process.operation().code());
            let info = own.first().and_then(|words| Record::parse(words)?.payload::<ProcessInfo>());
            info.is_some_and(|info| info.stores(domain) == Some(false))
        };
        let is_missing = |domain: &&Domain| {
            !matches!(domain.description().class, Class::Definitions | Class::Unstored)
                && (0..self.process_count()).all(|process| lacks(process, **domain))
        };
        let has_none =
            self.process_count() > 0 && !domains.is_empty() && domains.iter().all(is_missing);
        has_none.then(|| Vec::from_iter(domains.iter().map(|domain| domain.name())).join(" and "))
    }

    fn add_context(&self, subscriptions: Subscriptions) -> u32 {
        if !subscriptions.callbacks.is_empty() {
            let warn = || {
                self.print_warning("wants callbacks, which a replay cannot give; it gets only records. Use `rocscope run --plugin` for both")
            };
            self.0.warned_of_callbacks.call_once(warn);
        }
        if subscriptions.records.contains(CorrelationOp::Retire) {
            self.0.warned_of_retirements.call_once(|| {
                self.print_warning(
                    "wants to know when correlation ids retire, which a trace does not keep",
                )
            });
        }
        for warning in dead_subscriptions(&subscriptions.callbacks, &subscriptions.records, false) {
            self.print_warning(warning);
        }
        if let Some(domains) = self.missing_domains(&subscriptions.records) {
            self.print_warning(format_args!(
                "subscribes to records of {domains}, which never come: the run's flags left those out"
            ));
        }
        let is_whole = |domain: &Domain| {
            OperationSet::from(*domain).without(subscriptions.records.clone()).is_empty()
        };
        let mut contexts = lock(&self.0.contexts);
        contexts.push(Arc::new(Context {
            whole_domains: Domain::ALL.iter().copied().filter(is_whole).collect(),
            records: subscriptions.records,
            is_running: AtomicBool::new(false),
            delivered_words: Mutex::default(),
            ticks: Mutex::default(),
        }));
        contexts.len() as u32 - 1
    }
}

impl HostAbi for ReplayHost {
    fn is_live(&self) -> bool {
        false
    }

    fn option(&self, key: RStr<'_>) -> ROption<RString> {
        self.0.options.get(&key)
    }

    fn output_folder(&self) -> RVec<u8> {
        self.0.trace.output_folder.as_os_str().as_bytes().into()
    }

    fn print(&self, line: RStr<'_>) {
        match self.0.trace.results {
            Results::StandardError => print_line(line),
            Results::StandardOutput => match writeln!(std::io::stdout(), "{line}") {
                // A reader such as `head` has seen enough.
                Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
                    self.fail(format!("cannot print: {error}").as_str().into())
                }
                _ => {}
            },
        }
    }

    fn warn(&self, line: RStr<'_>) {
        self.print_warning(line);
    }

    fn fail(&self, cause: RStr<'_>) {
        if !self.0.has_failed.swap(true, Relaxed) {
            self.print_warning(format_args!("{cause}; it is switched off"));
        }
    }

    fn now_ns(&self) -> u64 {
        rocscope_core::clock::now_ns()
    }

    fn operation_name(&self, operation: u32) -> ROption<RStr<'static>> {
        Operation::from_code(operation).known_name().map(RStr::from).into()
    }

    fn create_context(&self, context: RawContext<'_>) -> RResult<u32, RString> {
        Subscriptions::try_from(context).map(|subscriptions| self.add_context(subscriptions)).into()
    }

    fn set_running(&self, context: u32, running: bool) {
        if let Some(context) = self.context(context) {
            context.is_running.store(running, Relaxed);
        }
    }

    fn is_running(&self, context: u32) -> bool {
        self.context(context).is_some_and(|context| context.is_running.load(Relaxed))
    }

    fn dropped(&self, _context: u32) -> u64 {
        0
    }

    fn push_external_id(&self, _context: u32, _id: u64) {}

    fn pop_external_id(&self, _context: u32) -> ROption<u64> {
        ROption::RNone
    }

    fn flush(&self, _timeout_ns: u64) -> RawPending {
        RawPending::default()
    }

    fn emit(&self, _record: RSlice<'_, u64>) {
        self.0.warned_of_events.call_once(|| {
            self.print_warning("its own events are not kept: a replay never changes a trace")
        });
    }

    fn set_hidden(&self, _hidden: bool) -> bool {
        false
    }

    fn read_memory(&self, _address: u64, _into: RSliceMut<'_, u8>) -> bool {
        false
    }

    fn process_count(&self) -> u32 {
        lock(&self.0.trace.processes).list.len() as u32
    }

    fn definition(&self, process: u32, operation: u32, id: u64) -> ROption<RSlice<'static, u64>> {
        self.look_up(process, (operation, id)).map(|record| record.words().into()).into()
    }

    fn definitions(&self, process: u32, operation: u32) -> RVec<RSlice<'static, u64>> {
        let all = lock(&self.0.trace.processes).all(process as usize, operation);
        all.into_iter().map(|record| record.words().into()).collect()
    }

    fn code_object_bytes(&self, process: u32, id: u64) -> RResult<RVec<u8>, RString> {
        let key = (CodeObjectOp::Load.operation().code(), id);
        let definition = self.look_up(process, key);
        let definition = definition.ok_or_else(|| format!("there is no code object {id}"));
        definition
            .and_then(|definition| rocscope_code_object::contents(definition, false))
            .map(RVec::from)
            .map_err(RString::from)
            .into()
    }

    fn kernel_metadata(&self, process: u32, id: u64) -> RResult<RVec<u64>, RString> {
        let definition =
            |operation: CodeObjectOp, id| self.look_up(process, (operation.operation().code(), id));
        let read = || {
            let kernel = definition(CodeObjectOp::KernelRegister, id)?;
            let info = kernel.payload::<KernelInfo>()?;
            let code_object = definition(CodeObjectOp::Load, info.code_object_id)?;
            Some(rocscope_code_object::kernel_metadata(code_object, kernel, false))
        };
        let metadata = read().unwrap_or_else(|| Err(format!("there is no kernel {id}")));
        metadata.map(|record| record.as_record().words().into()).map_err(RString::from).into()
    }

    fn set_tick(&self, context: u32, period_ns: u64) -> RResult<(), RString> {
        if let Some(context) = self.context(context) {
            *lock(&context.ticks) = NonZeroU64::new(period_ns).map(Ticks::new);
        }
        RResult::ROk(())
    }

    fn report(&self, finding: RStr<'_>) {
        self.0.has_findings.store(true, Relaxed);
        self.print(format!("{}: {finding}", self.0.name).as_str().into());
    }

    fn has_exited(&self, process: u32) -> bool {
        self.with_process(process, |replayed| replayed.has_exited)
    }

    fn stack_frames(&self, process: u32, stack: u32, only_site: bool) -> RVec<u64> {
        let definition =
            |operation: StackOp, id| self.look_up(process, (operation.operation().code(), id));
        stacks::look_up(stack, only_site, &definition).into()
    }

    fn ledger(&self, process: u32) -> RVec<Tally> {
        self.with_process(process, |replayed| replayed.ledger.as_slice().into())
    }

    fn unfinished(&self, process: u32) -> RVec<u64> {
        self.with_process(process, |replayed| replayed.unfinished.as_slice().into())
    }
}
