//! Flushes from each kind of callback, and prints what was delivered and what was left.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use rocscope_plugin::prelude::*;

use crate::support::{TIMEOUT, Tally, is_cue, kernel_name, wait_until};

fn count(counter: &AtomicU64, records: &Records) {
    counter.fetch_add(records.iter().count() as u64, SeqCst);
}

/// Flushes in the callback of each mark.
#[derive(Default)]
pub(crate) struct AtMarks {
    delivered: AtomicU64,
}

impl Plugin for AtMarks {
    fn start(host: &Host) -> Result<Self> {
        host.context().callbacks(MarkerCoreOp::MarkA).records(Domain::KernelDispatch).start()?;
        Ok(Self::default())
    }

    fn on_enter(&self, call: &mut Call) {
        let (host, process) = (call.host(), call.host().process());
        let pending = host.flush(TIMEOUT);
        let delivered = self.delivered.swap(0, SeqCst);
        host.print(format_args!(
            "flush: {delivered} delivered, {} undelivered, {} in flight",
            pending.undelivered, pending.in_flight
        ));
        for open in process.unfinished().iter().map(|open| open.as_record()) {
            assert!(open.start_ns() > 0 && open.end_ns() == 0, "{open:?}");
            let name = open.payload().map(|dispatch| kernel_name(process, &dispatch));
            host.print(format_args!("unfinished: {}", name.unwrap_or_else(|| open.text().into())));
        }
    }

    fn on_records(&self, records: &Records) {
        count(&self.delivered, records);
    }
}

/// Flushes in the callback of each completion, which is itself work that is not yet delivered.
#[derive(Default)]
pub(crate) struct InCompletions {
    enqueued: AtomicU64,
    delivered: AtomicU64,
    unaccounted: AtomicU64,
    deepest: AtomicU64,
}

impl Plugin for InCompletions {
    fn start(host: &Host) -> Result<Self> {
        host.context().callbacks(Domain::KernelDispatch).records(Domain::KernelDispatch).start()?;
        Ok(Self::default())
    }

    fn on_event(&self, event: &mut Event) {
        thread_local!(static DEPTH: Cell<u64> = const { Cell::new(0) });
        if event.record().operation() == KernelDispatchOp::Enqueue {
            self.enqueued.fetch_add(1, SeqCst);
            return;
        }
        let (enqueued, depth) = (self.enqueued.load(SeqCst), DEPTH.get() + 1);
        self.deepest.fetch_max(depth, SeqCst);
        DEPTH.set(depth);
        let pending = event.host().flush(TIMEOUT);
        DEPTH.set(depth - 1);
        let accounted = self.delivered.load(SeqCst) + pending.undelivered + pending.in_flight;
        self.unaccounted.fetch_max(enqueued.saturating_sub(accounted), SeqCst);
    }

    fn on_records(&self, records: &Records) {
        count(&self.delivered, records);
    }

    fn finish(&self, host: &Host) {
        host.print(format_args!("completions delivered: {:?}", self.delivered));
        host.print(format_args!("neither delivered nor pending: {:?}", self.unaccounted));
        host.print(format_args!("deepest nesting: {:?}", self.deepest));
    }
}

/// Flushes in one context's `on_records`, just after making a record for it and for another.
pub(crate) struct InRecords {
    flushing: Context,
    delivered_to_other: AtomicU64,
    has_marked: AtomicBool,
    has_flushed: AtomicBool,
    operations: Tally,
}

impl Plugin for InRecords {
    fn start(host: &Host) -> Result<Self> {
        let instants = || host.context().records(PluginOp::Instant);
        instants().start()?;
        let flushing = instants().records(MarkerCoreOp::MarkA);
        let flushing = flushing.callbacks(MarkerCoreOp::MarkA).start()?;
        let (delivered_to_other, has_marked, has_flushed, operations) = Default::default();
        Ok(Self { flushing, delivered_to_other, has_marked, has_flushed, operations })
    }

    /// Holds the program's second mark back, so that the first is alone in its batch.
    fn on_enter(&self, _call: &mut Call) {
        if self.has_marked.swap(true, SeqCst) {
            wait_until(|| self.has_flushed.load(SeqCst));
        }
    }

    fn on_records(&self, records: &Records) {
        let host = records.host();
        if records.context() != self.flushing {
            return count(&self.delivered_to_other, records);
        }
        for record in records {
            self.operations.add(record.operation());
            if record.operation() == MarkerCoreOp::MarkA && !self.has_flushed.load(SeqCst) {
                host.instant("just before the flush");
                let undelivered = host.flush(Duration::MAX).undelivered;
                let other = self.delivered_to_other.load(SeqCst);
                host.print(format_args!("flush: {other} to the other, {undelivered} undelivered"));
                self.has_flushed.store(true, SeqCst);
            }
        }
    }

    fn finish(&self, host: &Host) {
        self.operations.print(host, "delivered in the end");
    }
}

/// Flushes with a short timeout while `on_records` is held up in its first batch.
#[derive(Default)]
pub(crate) struct WhileBusy {
    is_busy: AtomicBool,
    is_released: AtomicBool,
    delivered: AtomicU64,
}

impl Plugin for WhileBusy {
    fn start(host: &Host) -> Result<Self> {
        host.context().callbacks(MarkerCoreOp::MarkA).records(PluginOp::Instant).start()?;
        Ok(Self::default())
    }

    fn on_enter(&self, call: &mut Call) {
        let host = call.host();
        if !is_cue(call, "mark") || self.is_released.load(SeqCst) {
            return;
        }
        host.instant("in the batch");
        wait_until(|| self.is_busy.load(SeqCst));
        let in_batch = host.flush(Duration::from_millis(5)).undelivered;
        (0..5).for_each(|_| host.instant("behind it"));
        let behind_it = host.flush(Duration::ZERO).undelivered;
        self.is_released.store(true, SeqCst);
        let (at_last, delivered) = (host.flush(TIMEOUT).undelivered, self.delivered.load(SeqCst));
        host.print(format_args!("undelivered: {in_batch}, {behind_it}, {at_last} of {delivered}"));
    }

    fn on_records(&self, records: &Records) {
        self.is_busy.store(true, SeqCst);
        wait_until(|| self.is_released.load(SeqCst));
        count(&self.delivered, records);
    }
}

/// Flushes with a short timeout while kernels finish and its small buffers are full. A flush that
/// waited for room would outlast the host's timeout, and the records would be dropped.
pub(crate) struct WhileFull {
    context: Context,
    is_released: AtomicBool,
    delivered: AtomicU64,
}

impl Plugin for WhileFull {
    fn start(host: &Host) -> Result<Self> {
        let context = host.context().callbacks(MarkerCoreOp::MarkA).buffer_bytes(4096);
        let context = context.records(Domain::KernelDispatch).start()?;
        Ok(Self { context, is_released: false.into(), delivered: 0.into() })
    }

    fn on_enter(&self, call: &mut Call) {
        for _ in 0..200 {
            call.host().flush(Duration::from_millis(1));
        }
        self.is_released.store(true, SeqCst);
    }

    fn on_records(&self, records: &Records) {
        wait_until(|| self.is_released.load(SeqCst));
        count(&self.delivered, records);
    }

    fn finish(&self, host: &Host) {
        let (delivered, dropped) = (&self.delivered, self.context.dropped());
        host.print(format_args!("kernels: {delivered:?} delivered, {dropped} dropped"));
    }
}
