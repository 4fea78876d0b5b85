//! Contexts: the sets of subscriptions that a plugin starts and stops as one.
//!
//! A context's subscriptions never change, and a context is never freed. So the hot path walks the list
//! of contexts without a lock.

use std::cell::{Cell, RefCell};
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use rocscope_plugin::abi::ContextFlags;
use rocscope_plugin::{CorrelationOp, DependencyOp, Operation, Record};

use super::delivery::Delivery;
use super::instance::Instance;
use super::subscriptions::Subscriptions;
use super::wants::{Wants, WantsTable};
use crate::buffer::record::{Header, RecordBuilder};
use crate::catalog::{KeySet, key_of};
use crate::os::lock;
use crate::tracer::thread::Thread;

pub(crate) struct Context {
    /// The context's index among all of the process's contexts.
    id: u32,
    plugin: &'static Instance,
    flags: ContextFlags,
    wants: WantsTable,
    has_records: bool,
    /// The plugin has started the context.
    is_started: AtomicBool,
    /// The context is started, and its plugin is running.
    is_active: AtomicBool,
    delivery: Delivery,
    /// The definitions that the context has been given, so that no restart or race gives one twice.
    announced: Mutex<KeySet>,
    next: OnceLock<&'static Context>,
}

impl Context {
    #[inline(always)]
    pub(crate) fn id(&self) -> u32 {
        self.id
    }

    #[inline(always)]
    pub(crate) fn plugin(&self) -> &'static Instance {
        self.plugin
    }

    #[inline]
    pub(super) fn delivery(&self) -> &Delivery {
        &self.delivery
    }

    #[inline]
    pub(super) fn has_flag(&self, flag: ContextFlags) -> bool {
        self.flags.contains(flag)
    }

    #[inline(always)]
    pub(crate) fn wants(&self, operation: Operation) -> Wants {
        self.wants.of(operation)
    }

    /// What the context wants of an event that may be recorded as any of these operations.
    #[inline(always)]
    pub(super) fn wants_of_event(&self, operations: &[Operation]) -> Wants {
        self.wants.of_event(operations)
    }

    #[inline(always)]
    pub(super) fn wants_callbacks(&self, operation: Operation) -> bool {
        self.wants(operation).contains(Wants::CALLBACKS)
    }

    #[inline(always)]
    pub(super) fn wants_records(&self, operation: Operation) -> bool {
        self.wants(operation).contains(Wants::RECORDS)
    }

    /// Whether the operation has to be traced for this context.
    #[inline(always)]
    pub(crate) fn takes_part(&self, operation: Operation) -> bool {
        !self.wants(operation).is_empty()
    }

    /// Writes a record into the calling thread's lane for this context. The caller is in a guard.
    #[inline(always)]
    pub(crate) fn deliver(&'static self, thread: &Thread, record: RecordBuilder<'_>) {
        self.delivery.push(thread, record);
    }

    pub(crate) fn wants_stacks(&self) -> bool {
        self.has_flag(ContextFlags::STACKS)
    }

    pub(super) fn wants_retirements(&self) -> bool {
        self.wants_records(CorrelationOp::Retire.into())
    }

    pub(super) fn is_started(&self) -> bool {
        self.is_started.load(Relaxed)
    }

    /// This takes effect at the tracer's next `refresh_interest`.
    pub(super) fn set_started(&self, is_started: bool) {
        self.is_started.store(is_started, Relaxed);
    }

    /// Starts the thread that delivers the context's records, if it subscribes to any.
    pub(super) fn start_delivery(&'static self) -> io::Result<()> {
        if self.has_records { self.delivery.start() } else { Ok(()) }
    }

    /// Gives the context a tick. That comes on its delivery thread, which it may not have yet.
    pub(super) fn set_tick(&'static self, period_ns: u64) -> io::Result<()> {
        self.delivery.set_tick(period_ns);
        self.delivery.start()
    }

    /// Gives a context that is starting the definitions that exist already.
    pub(super) fn catch_up(&self) {
        let tracer = self.plugin.tracer();
        for definition in tracer.definitions().existing() {
            self.announce_definition(tracer.this_thread(), definition);
        }
    }

    /// Gives the context a definition, if it subscribes to that and has not been given it before.
    pub(crate) fn announce_definition(&self, thread: &Thread, definition: Record<'static>) {
        let operation = definition.operation();
        if !self.takes_part(operation) || !lock(&self.announced).insert(key_of(definition)) {
            return;
        }
        if self.wants_records(operation) {
            self.delivery.post(&RecordBuilder::copy_of(definition));
        }
        if self.wants_callbacks(operation) {
            thread.deferred().push(self.plugin, self.id, definition);
            if !thread.is_hidden() {
                thread.deferred().run(thread);
            }
        }
    }

    /// The external id of an event. The plugin's own answer comes first, and then the id that it has
    /// pushed on this thread.
    #[inline(always)]
    pub(crate) fn external_id(&self, thread: &Thread, header: Header) -> u64 {
        self.ask(thread, &header.to_words())
            .or_else(|| thread.external_ids().last(self))
            .unwrap_or(0)
    }

    /// The external id of a queue's slot, for a context that takes each launch. A kernel is asked for
    /// later, so only a barrier needs the plugin's answer now.
    #[cold]
    pub(super) fn external_id_of_slot(&self, thread: &Thread, slot: Header) -> u64 {
        if !self.wants.of_barriers().is_empty() {
            return self
                .external_id(thread, thread.header(DependencyOp::Barrier.into(), slot.id()));
        }
        thread.external_ids().last(self).unwrap_or(0)
    }

    /// The external id of a kernel whose enqueue has this record, unless that of its slot stands.
    pub(super) fn external_id_of_kernel(&self, thread: &Thread, enqueue: &[u64]) -> Option<u64> {
        let is_launcher = Record::parse(enqueue)?.thread() == thread.id();
        let pushed = || thread.external_ids().last(self).filter(|_| is_launcher);
        self.ask(thread, enqueue).or_else(pushed)
    }

    /// The plugin's answer for the event that has this record, if the context asks.
    #[inline(always)]
    fn ask(&self, thread: &Thread, record: &[u64]) -> Option<u64> {
        let mut answer = None;
        if self.has_flag(ContextFlags::ASK_EXTERNAL_IDS) {
            self.plugin
                .run(thread, |object| answer = object.external_id(self.id, record.into()).into());
        }
        answer
    }
}

/// The external ids that plugins have pushed on one thread.
#[derive(Default)]
pub(crate) struct ExternalIds {
    /// One stack for each context, by the context's id.
    stacks: RefCell<Vec<Vec<u64>>>,
    was_ever_used: Cell<bool>,
}

impl ExternalIds {
    #[inline(always)]
    pub(crate) fn was_ever_used(&self) -> bool {
        self.was_ever_used.get()
    }

    pub(crate) fn clear(&self) {
        self.stacks.take();
        self.was_ever_used.set(false);
    }

    pub(super) fn push(&self, context: &Context, id: u64) {
        self.was_ever_used.set(true);
        let Ok(mut stacks) = self.stacks.try_borrow_mut() else { return };
        let index = context.id as usize;
        if stacks.len() <= index {
            stacks.resize_with(index + 1, Vec::new);
        }
        stacks[index].push(id);
    }

    pub(super) fn pop(&self, context: &Context) -> Option<u64> {
        self.stacks.try_borrow_mut().ok()?.get_mut(context.id as usize)?.pop()
    }

    #[inline]
    fn last(&self, context: &Context) -> Option<u64> {
        self.stacks.try_borrow().ok()?.get(context.id as usize)?.last().copied()
    }
}

/// All of a process's contexts, in the order of their creation.
#[derive(Default)]
pub(crate) struct Contexts {
    first: OnceLock<&'static Context>,
    adding: Mutex<()>,
    only: AtomicPtr<Context>,
    counts_retirements: AtomicBool,
}

impl Contexts {
    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &'static Context> + use<> {
        std::iter::successors(self.first.get().copied(), |context| context.next.get().copied())
    }

    #[inline]
    pub(crate) fn active(&self) -> impl Iterator<Item = &'static Context> + use<> {
        self.iter().filter(|context| context.is_active.load(Relaxed))
    }

    pub(super) fn of(
        &self,
        plugin: &'static Instance,
    ) -> impl Iterator<Item = &'static Context> + use<> {
        self.iter().filter(move |context| std::ptr::eq(context.plugin, plugin))
    }

    /// The active context, if there is only one, and it needs neither stacks nor retirements.
    #[inline(always)]
    pub(crate) fn only(&self) -> Option<&'static Context> {
        // SAFETY: the pointer is null, or to a context, which is never freed.
        unsafe { self.only.load(Acquire).as_ref() }
    }

    /// Whether any active context subscribes to retirements.
    #[inline]
    pub(crate) fn counts_retirements(&self) -> bool {
        self.counts_retirements.load(Relaxed)
    }

    /// Works out which contexts are active. Only one thread at a time may call this.
    pub(crate) fn refresh(&self) {
        for context in self.iter() {
            context.is_active.store(context.is_started() && context.plugin.is_running(), Relaxed);
        }
        self.counts_retirements.store(self.active().any(Context::wants_retirements), Relaxed);
        let is_plain = |context: &&Context| !context.wants_stacks() && !context.wants_retirements();
        let only = if self.active().count() == 1 { self.active().find(is_plain) } else { None };
        self.only.store(only.map_or(std::ptr::null(), std::ptr::from_ref).cast_mut(), Release);
    }

    pub(super) fn add(
        &self,
        plugin: &'static Instance,
        subscriptions: Subscriptions,
    ) -> &'static Context {
        let _adding = lock(&self.adding);
        let last = self.iter().last();
        let id = last.map_or(0, |last| last.id + 1);
        let context = Box::new(Context {
            id,
            plugin,
            delivery: Delivery::new(plugin, id, &subscriptions),
            flags: subscriptions.flags,
            wants: WantsTable::new(&subscriptions),
            has_records: !subscriptions.records.is_empty(),
            is_started: AtomicBool::new(false),
            is_active: AtomicBool::new(false),
            announced: Mutex::default(),
            next: OnceLock::new(),
        });
        let link = last.map_or(&self.first, |last| &last.next);
        link.get_or_init(|| Box::leak(context))
    }

    /// Delivers the records of a plugin's contexts. Returns how many were not delivered by the deadline.
    pub(super) fn flush(&self, plugin: &'static Instance, deadline: Instant) -> u64 {
        Self::flush_each(self.of(plugin), deadline)
    }

    /// Like [`flush`](Self::flush), for the contexts of all plugins.
    pub(crate) fn flush_all(&self, deadline: Instant) -> u64 {
        Self::flush_each(self.iter(), deadline)
    }

    fn flush_each(contexts: impl Iterator<Item = &'static Context>, deadline: Instant) -> u64 {
        // All are requested before any is awaited, so that the contexts' threads work in parallel.
        let request = |context: &'static Context| (context, context.delivery.request_flush());
        let flushes = Vec::from_iter(contexts.map(request));
        flushes.iter().map(|(context, flush)| context.delivery.await_flush(flush, deadline)).sum()
    }
}
