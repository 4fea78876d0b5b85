//! The host that a harness gives its plugin: it keeps what it is told, for the test to look at.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use abi_stable::std_types::{ROption, RResult, RSlice, RSliceMut, RStr, RString, RVec};

use super::{EVENT_NS, Subscriber};
use crate::abi::{
    ContextFlags, HostAbi, PAYLOAD, RawContext, RawPending, Tally, dead_subscriptions,
};
use crate::{Frame, Operation, OperationSet, OwnedRecord, Record, Result, StackId, SystemOp};

#[derive(Clone, Default)]
pub(super) struct TestHost(Arc<Mutex<State>>);

#[derive(Default)]
pub(super) struct State {
    pub(super) options: Vec<(String, String)>,
    pub(super) contexts: Vec<TestContext>,
    pub(super) definitions: Vec<Record<'static>>,
    pub(super) emitted: Vec<OwnedRecord>,
    pub(super) ledger: Vec<Tally>,
    pub(super) printed: String,
    pub(super) failure: Option<String>,
    pub(super) events: u64,
    pub(super) keys_read: Vec<String>,
    pub(super) folder: PathBuf,
    pub(super) open_ranges: Vec<OwnedRecord>,
    /// By their code objects' ids, less 1.
    pub(super) code: Vec<Vec<u8>>,
    /// By the upper halves of their addresses, less 1.
    pub(super) memory: Vec<Vec<u8>>,
    /// By their ids, less 1.
    pub(super) stacks: Vec<Vec<Frame>>,
    /// The stack that events have now.
    pub(super) stack: Option<StackId>,
    pub(super) findings: Vec<String>,
    /// The correlation ids of the calls that a test is inside, outermost first.
    pub(super) open_calls: Vec<u64>,
    /// The status that the plugin has just asked a call to fail with.
    pub(super) injected: Option<u32>,
    /// The time that has passed besides the events' own.
    pub(super) waited_ns: u64,
}

#[derive(Clone)]
pub(super) struct TestContext {
    pub(super) callbacks: OperationSet,
    pub(super) records: OperationSet,
    pub(super) flags: ContextFlags,
    pub(super) is_running: bool,
    pub(super) external_ids: Vec<u64>,
    pub(super) tick_period_ns: Option<u64>,
}

impl TestHost {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn check(&self) -> Result<()> {
        self.state().failure.clone().map_or(Ok(()), |cause| Err(cause.into()))
    }

    /// The next event's id and time.
    pub(super) fn advance(&self) -> (u64, u64) {
        let mut state = self.state();
        state.events += 1;
        (state.events, state.events * EVENT_NS + state.waited_ns)
    }

    pub(super) fn define(&self, record: OwnedRecord) {
        self.state().definitions.push(Box::leak(Box::new(record)).as_record());
    }

    pub(super) fn range_id(&self) -> u64 {
        self.state().open_ranges.last().map_or(0, |range| range.as_record().correlation_id())
    }

    pub(super) fn flags(&self, context: u32) -> ContextFlags {
        self.state().contexts[context as usize].flags
    }

    pub(super) fn wants(
        &self,
        subscriber: &Subscriber,
        record: &OwnedRecord,
        set: fn(&TestContext) -> &OperationSet,
    ) -> bool {
        let state = self.state();
        let context = &state.contexts[subscriber.context as usize];
        state.failure.is_none() && set(context).contains(record.as_record().operation())
    }
}

impl HostAbi for TestHost {
    fn is_live(&self) -> bool {
        true
    }

    fn option(&self, key: RStr<'_>) -> ROption<RString> {
        let mut state = self.state();
        state.keys_read.push(key.into());
        let found = state.options.iter().find(|(given, _)| given == key.as_str());
        found.map(|(_, value)| value.as_str().into()).into()
    }

    fn output_folder(&self) -> RVec<u8> {
        self.state().folder.as_os_str().as_bytes().into()
    }

    fn print(&self, line: RStr<'_>) {
        self.state().printed.extend([line.as_str(), "\n"]);
    }

    fn warn(&self, line: RStr<'_>) {
        self.print(line);
    }

    fn fail(&self, cause: RStr<'_>) {
        self.state().failure.get_or_insert_with(|| cause.into());
    }

    fn now_ns(&self) -> u64 {
        let state = self.state();
        (state.events + 1) * EVENT_NS + state.waited_ns
    }

    fn operation_name(&self, _operation: u32) -> ROption<RStr<'static>> {
        ROption::RNone
    }

    fn create_context(&self, context: RawContext<'_>) -> RResult<u32, RString> {
        let callbacks = OperationSet::from_words(&context.callbacks);
        let records = OperationSet::from_words(&context.records);
        // A test may feed what only a replay has, so pauses are not warned of.
        let live_records = records.clone().without([SystemOp::Pause, SystemOp::Resume]);
        for warning in dead_subscriptions(&callbacks, &live_records, true) {
            self.warn(warning.as_str().into());
        }
        let mut state = self.state();
        state.contexts.push(TestContext {
            callbacks,
            records,
            flags: ContextFlags::from_bits_truncate(context.flags),
            is_running: false,
            external_ids: Vec::new(),
            tick_period_ns: None,
        });
        RResult::ROk(state.contexts.len() as u32 - 1)
    }

    fn set_running(&self, context: u32, running: bool) {
        self.state().contexts[context as usize].is_running = running;
    }

    fn is_running(&self, context: u32) -> bool {
        self.state().contexts[context as usize].is_running
    }

    fn dropped(&self, _context: u32) -> u64 {
        0
    }

    fn push_external_id(&self, context: u32, id: u64) {
        self.state().contexts[context as usize].external_ids.push(id);
    }

    fn pop_external_id(&self, context: u32) -> ROption<u64> {
        self.state().contexts[context as usize].external_ids.pop().into()
    }

    fn flush(&self, _timeout_ns: u64) -> RawPending {
        RawPending::default()
    }

    fn emit(&self, record: RSlice<'_, u64>) {
        self.state().emitted.extend(Record::parse(&record).map(Record::to_owned));
    }

    fn set_hidden(&self, _hidden: bool) -> bool {
        false
    }

    fn read_memory(&self, address: u64, mut into: RSliceMut<'_, u8>) -> bool {
        let state = self.state();
        let Some(value) = state.memory.get(((address >> 32) as usize).wrapping_sub(1)) else {
            return false;
        };
        // As in a real process, the rest of a value's last page can be read too.
        let mut pages = value.clone();
        pages.resize(value.len().next_multiple_of(4096), 0);
        let start = address as u32 as usize;
        let Some(bytes) = pages.get(start..start + into.len()) else { return false };
        into.copy_from_slice(bytes);
        true
    }

    fn process_count(&self) -> u32 {
        1
    }

    fn definition(&self, process: u32, operation: u32, id: u64) -> ROption<RSlice<'static, u64>> {
        let has_id = |words: &RSlice<'_, u64>| {
            Record::parse(words).is_some_and(|record| record.field(PAYLOAD) == id)
        };
        self.definitions(process, operation).into_iter().find(has_id).into()
    }

    fn definitions(&self, _process: u32, operation: u32) -> RVec<RSlice<'static, u64>> {
        let state = self.state();
        let is_wanted =
            |record: &&Record<'_>| record.operation() == Operation::from_code(operation);
        state.definitions.iter().filter(is_wanted).map(|record| record.words().into()).collect()
    }

    fn code_object_bytes(&self, _process: u32, id: u64) -> RResult<RVec<u8>, RString> {
        let bytes = self.state().code.get((id as usize).wrapping_sub(1)).cloned();
        bytes.map(RVec::from).ok_or_else(|| "the harness was given no bytes for it".into()).into()
    }

    fn ledger(&self, _process: u32) -> RVec<Tally> {
        self.state().ledger.as_slice().into()
    }

    fn set_tick(&self, context: u32, period_ns: u64) -> RResult<(), RString> {
        self.state().contexts[context as usize].tick_period_ns = Some(period_ns);
        RResult::ROk(())
    }

    fn fail_call(&self, status: u32) {
        self.state().injected.get_or_insert(status);
    }

    fn report(&self, finding: RStr<'_>) {
        self.state().findings.push(finding.into());
        self.print(finding);
    }

    fn kernel_metadata(&self, _process: u32, _kernel: u64) -> RResult<RVec<u64>, RString> {
        RResult::RErr("the harness was given no metadata for it".into())
    }

    fn capture_stack(&self, _skip_below: u64) -> u32 {
        self.state().stack.map_or(0, StackId::get)
    }

    fn stack_frames(&self, _process: u32, stack: u32, only_site: bool) -> RVec<u64> {
        let state = self.state();
        let frames = state.stacks.get((stack as usize).wrapping_sub(1)).into_iter().flatten();
        let mut words = Vec::new();
        for frame in frames.take(if only_site { 1 } else { usize::MAX }) {
            frame.append_to(&mut words);
        }
        words.into()
    }

    fn unfinished(&self, _process: u32) -> RVec<u64> {
        self.state()
            .open_ranges
            .iter()
            .flat_map(|range| range.as_record().words())
            .copied()
            .collect()
    }
}
