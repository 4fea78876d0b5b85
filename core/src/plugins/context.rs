//! Contexts, and the audience that they make for an event.
//!
//! A context's subscriptions never change and it is never freed, so the hot path walks the list of
//! them with no lock. An event's audience is fixed when it begins: a context that saw the beginning
//! gets the end, and one that did not gets neither.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};

use rocscope_plugin::abi::{ContextFlags, HEADER_WORDS};
use rocscope_plugin::{CorrelationOp, Operation, Record};
use smallvec::SmallVec;

use crate::buffer::lane::{LaneWriter, SEEN};
use crate::buffer::record::RecordBuilder;
use crate::catalog::{KeySet, key_of};
use crate::os::lock;
use crate::plugins::Subscriptions;
use crate::plugins::delivery::Delivery;
use crate::plugins::live::LivePlugin;
use crate::plugins::retirement::Hold;
use crate::tracer::thread::Thread;

pub(crate) struct Context {
    /// Its place among all of the process's contexts.
    pub(crate) id: u32,
    pub(crate) plugin: &'static LivePlugin,
    pub(crate) subscriptions: Subscriptions,
    /// Its plugin has started it.
    pub(crate) is_started: AtomicBool,
    /// It is started, and its plugin is running.
    pub(crate) is_active: AtomicBool,
    pub(crate) dropped: AtomicU64,
    pub(crate) delivery: Delivery,
    /// The definitions that it has been told of, so that neither a restart nor a race tells it twice.
    told: Mutex<KeySet>,
    next: OnceLock<&'static Context>,
}

impl Context {
    #[inline]
    pub(crate) fn has_timed_callbacks(&self) -> bool {
        self.subscriptions.flags.contains(ContextFlags::TIMED_CALLBACKS)
    }

    #[inline]
    pub(crate) fn keeps_arguments(&self) -> bool {
        self.subscriptions.flags.contains(ContextFlags::ARGUMENTS_IN_RECORDS)
    }

    pub(crate) fn wants(&self, operation: Operation) -> bool {
        self.subscriptions.callbacks.contains(operation)
            || self.subscriptions.records.contains(operation)
    }

    pub(crate) fn has_plain_callbacks(&self) -> bool {
        !self
            .subscriptions
            .flags
            .intersects(ContextFlags::TIMED_CALLBACKS | ContextFlags::ASK_EXTERNAL_IDS)
    }

    pub(crate) fn wants_retirements(&self) -> bool {
        self.subscriptions.records.contains(CorrelationOp::Retire)
    }

    /// Tells it of a definition, if it subscribes to that and has not been told.
    pub(crate) fn tell_of(&'static self, thread: &Thread, definition: Record<'static>) {
        let operation = definition.operation();
        if !self.wants(operation) || !lock(&self.told).insert(key_of(definition)) {
            return;
        }
        if self.subscriptions.records.contains(operation) {
            self.delivery.post(&RecordBuilder::of(definition));
        }
        if self.subscriptions.callbacks.contains(operation) {
            thread.deferred.borrow_mut().push_back((self, definition));
            thread.has_deferred.set(true);
            if !thread.is_hidden() {
                Self::run_deferred(thread);
            }
        }
    }

    #[cold]
    pub(crate) fn run_deferred(thread: &Thread) {
        thread.has_deferred.set(false);
        // A function, so that the list is not borrowed while a callback adds to it.
        let next = || thread.deferred.borrow_mut().pop_front();
        while let Some((context, definition)) = next() {
            context
                .plugin
                .run(thread, |plugin| plugin.event(context.id, definition.words().into(), &mut 0));
        }
    }

    /// Lends out what the thread keeps for this context.
    pub(crate) fn on_thread<R>(
        &self,
        thread: &Thread,
        body: impl FnOnce(&mut ThreadContext) -> R,
    ) -> Option<R> {
        let mut contexts = thread.contexts.try_borrow_mut().ok()?;
        let index = self.id as usize;
        if contexts.len() <= index {
            contexts.resize_with(index + 1, ThreadContext::default);
        }
        Some(body(&mut contexts[index]))
    }

    #[inline]
    fn external_id(&self, thread: &Thread, header: &[u64; HEADER_WORDS]) -> u64 {
        let mut supplied = None;
        if self.subscriptions.flags.contains(ContextFlags::ASK_EXTERNAL_IDS) {
            self.plugin.run(thread, |plugin| {
                supplied = plugin.external_id(self.id, header[..].into()).into()
            });
        }
        let pushed = || {
            thread.contexts.try_borrow().ok()?.get(self.id as usize)?.external_ids.last().copied()
        };
        supplied.or_else(pushed).unwrap_or(0)
    }

    fn push(&'static self, thread: &Thread, draft: &RecordBuilder<'_>) {
        let is_kept = self.on_thread(thread, |local| {
            // With a full ring, the one would wait for itself and the other miss its deadline.
            if local.is_delivering || thread.is_flushing.get() {
                self.delivery.post(draft);
                return true;
            }
            if local.writer.is_none() {
                local.writer = self.delivery.new_lane(self);
            }
            local.writer.as_mut().is_some_and(|writer| {
                let draft = draft.cut_to(writer.most_record_words());
                let is_kept = writer.push(draft.length(), 0, |words| draft.write(words));
                writer.lane().count(SEEN, 0, is_kept.into());
                is_kept
            })
        });
        if is_kept != Some(true) {
            self.dropped.fetch_add(1, Relaxed);
        }
    }
}

/// What one thread keeps for one context.
#[derive(Default)]
pub(crate) struct ThreadContext {
    pub(crate) external_ids: Vec<u64>,
    /// This is the thread that delivers the context's records.
    pub(crate) is_delivering: bool,
    writer: Option<LaneWriter>,
}

impl ThreadContext {
    pub(crate) fn forget_thread(&mut self) {
        self.external_ids.clear();
        self.is_delivering = false;
    }
}

/// All of a process's contexts, in the order of their making.
#[derive(Default)]
pub(crate) struct Contexts {
    first: OnceLock<&'static Context>,
    adding: Mutex<()>,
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

    pub(crate) fn add(
        &self,
        plugin: &'static LivePlugin,
        subscriptions: Subscriptions,
    ) -> &'static Context {
        let _adding = lock(&self.adding);
        let last = self.iter().last();
        let context = Box::new(Context {
            id: last.map_or(0, |last| last.id + 1),
            plugin,
            subscriptions,
            is_started: AtomicBool::new(false),
            is_active: AtomicBool::new(false),
            dropped: AtomicU64::new(0),
            delivery: Delivery::default(),
            told: Mutex::default(),
            next: OnceLock::new(),
        });
        last.map_or(&self.first, |last| &last.next).get_or_init(|| Box::leak(context))
    }
}

/// A context's part in one event.
#[derive(Clone)]
pub(crate) struct Subscriber {
    pub(crate) context: &'static Context,
    pub(crate) external_id: u64,
    pub(crate) data: u64,
    /// It wants a callback for some step of the event.
    pub(crate) wants_callback: bool,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Default)]
    struct Wants: u8 {
        const CALLBACKS = 1;
        const TIMED_CALLBACKS = 2;
        const RECORDS = 4;
        const ARGUMENTS = 8;
    }
}

/// The contexts that take part in one event.
#[derive(Clone, Default)]
pub(crate) struct Subscribers {
    pub(crate) listeners: SmallVec<[Subscriber; 2]>,
    wants: Wants,
    hold: Option<Hold>,
}

impl Subscribers {
    /// Finds the contexts that want any of the operations of the event with this header.
    #[inline]
    pub(crate) fn gather(
        &mut self,
        thread: &'static Thread,
        header: [u64; HEADER_WORDS],
        operations: &[Operation],
    ) {
        for context in thread.tracer.contexts.active() {
            let Subscriptions { callbacks, records, .. } = &context.subscriptions;
            let wants_callback = operations.iter().any(|operation| callbacks.contains(*operation));
            let wants_record = operations.iter().any(|operation| records.contains(*operation));
            if !wants_callback && !wants_record {
                continue;
            }
            let wants = [
                (wants_callback, Wants::CALLBACKS),
                (wants_callback && context.has_timed_callbacks(), Wants::TIMED_CALLBACKS),
                (wants_record, Wants::RECORDS),
                (wants_record && context.keeps_arguments(), Wants::ARGUMENTS),
            ];
            self.wants.extend(
                wants.into_iter().filter_map(|(is_wanted, flag)| is_wanted.then_some(flag)),
            );
            let external_id = context.external_id(thread, &header);
            self.listeners.push(Subscriber { context, external_id, data: 0, wants_callback });
        }
        if thread.tracer.counts_retirements.load(Relaxed) {
            self.hold_id(thread, header[3]);
        }
    }

    #[inline]
    pub(crate) fn has_callbacks(&self) -> bool {
        self.wants.contains(Wants::CALLBACKS)
    }

    pub(crate) fn wants(&self, operation: Operation) -> bool {
        self.listeners.iter().any(|subscriber| subscriber.context.wants(operation))
    }

    pub(crate) fn has_callbacks_for(&self, operation: Operation) -> bool {
        self.listeners
            .iter()
            .any(|subscriber| subscriber.context.subscriptions.callbacks.contains(operation))
    }

    #[inline]
    pub(crate) fn has_timed_callbacks(&self) -> bool {
        self.wants.contains(Wants::TIMED_CALLBACKS)
    }

    #[inline]
    pub(crate) fn has_records(&self) -> bool {
        self.wants.contains(Wants::RECORDS)
    }

    #[inline]
    pub(crate) fn needs_arguments(&self) -> bool {
        self.wants.contains(Wants::ARGUMENTS)
    }

    #[inline]
    pub(crate) fn needs_times(&self) -> bool {
        self.wants.intersects(Wants::RECORDS | Wants::TIMED_CALLBACKS)
    }

    /// Whether anything is left to do for it once the call's callbacks have run.
    pub(crate) fn outlasts_callbacks(&self) -> bool {
        self.has_records() || self.hold.is_some()
    }

    /// Runs the callbacks for an event that is not a call.
    pub(crate) fn announce(&mut self, thread: &Thread, draft: &RecordBuilder<'_>) {
        for subscriber in &mut self.listeners {
            let context = subscriber.context;
            if context.subscriptions.callbacks.contains(draft.operation()) {
                let words = subscriber.view_of(draft).to_words();
                context.plugin.run(thread, |plugin| {
                    plugin.event(context.id, words[..].into(), &mut subscriber.data)
                });
            }
        }
    }

    /// Writes the event's record for each context that wants it.
    pub(crate) fn deliver(&self, thread: &Thread, draft: &RecordBuilder<'_>) {
        self.deliver_either(thread, draft, draft);
    }

    /// The same for a call, with its arguments for the contexts that keep those.
    pub(crate) fn deliver_either(
        &self,
        thread: &Thread,
        plain: &RecordBuilder<'_>,
        with_arguments: &RecordBuilder<'_>,
    ) {
        for subscriber in &self.listeners {
            let draft = if subscriber.context.keeps_arguments() { with_arguments } else { plain };
            if subscriber.context.subscriptions.records.contains(draft.operation()) {
                subscriber.context.push(thread, &subscriber.view_of(draft));
            }
        }
    }

    #[cold]
    fn hold_id(&mut self, thread: &'static Thread, id: u64) {
        let contexts = self.listeners.iter().map(|subscriber| subscriber.context);
        let contexts = contexts.filter(|context| context.wants_retirements());
        contexts.clone().for_each(Context::await_room_to_retire);
        self.hold = Some(Hold::new(thread.tracer, id, contexts));
    }
}

impl Subscriber {
    fn view_of<'a>(&self, draft: &RecordBuilder<'a>) -> RecordBuilder<'a> {
        RecordBuilder { external_id: self.external_id, data: self.data, ..*draft }
    }
}
