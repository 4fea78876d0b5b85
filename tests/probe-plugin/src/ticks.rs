//! Checks that ticks come in order, after the records before them, and only while their context runs.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rocscope_plugin::prelude::*;

use crate::support::{is_cue, wait_until};

const PERIOD: Duration = Duration::from_millis(2);

pub(crate) struct Ticks {
    with_records: Context,
    stopped: Context,
    ticks: AtomicU64,
    bare_ticks: AtomicU64,
    last_tick_ns: AtomicU64,
    last_record_ns: AtomicU64,
}

impl Plugin for Ticks {
    fn start(host: &Host) -> Result<Self> {
        if host.is_live() {
            host.context().callbacks(MarkerCoreOp::MarkA).start()?;
        }
        host.context().tick(PERIOD).start()?;
        Ok(Self {
            with_records: host.context().records(MarkerCoreOp::MarkA).tick(PERIOD).start()?,
            stopped: host.context().tick(PERIOD).build()?,
            ticks: AtomicU64::new(0),
            bare_ticks: AtomicU64::new(0),
            last_tick_ns: AtomicU64::new(0),
            last_record_ns: AtomicU64::new(0),
        })
    }

    /// Holds the program up for a few ticks, so that its marks lie that far apart in the trace.
    fn on_enter(&self, call: &mut Call) {
        if is_cue(call, "slow") {
            for count in [&self.ticks, &self.bare_ticks] {
                let before = count.load(SeqCst);
                wait_until(|| count.load(SeqCst) >= before + 4);
            }
            assert_ne!(self.last_record_ns.load(SeqCst), 0, "a tick overtook the first mark");
        }
    }

    fn on_records(&self, records: &Records) {
        for mark in records {
            assert!(records.host().is_live() || mark.end_ns() >= self.last_tick_ns.load(SeqCst));
            self.last_record_ns.store(mark.end_ns(), SeqCst);
        }
    }

    fn on_tick(&self, tick: &Tick) {
        assert_ne!(tick.context(), self.stopped);
        if tick.context() == self.with_records {
            assert!(self.last_tick_ns.swap(tick.time_ns(), SeqCst) < tick.time_ns());
            assert!(tick.host().is_live() || self.last_record_ns.load(SeqCst) < tick.time_ns());
            self.ticks.fetch_add(1, SeqCst);
        } else {
            self.bare_ticks.fetch_add(1, SeqCst);
        }
    }

    fn finish(&self, host: &Host) {
        host.print(format_args!("ticks: {}", self.ticks.load(SeqCst)));
        host.print(format_args!("bare ticks: {}", self.bare_ticks.load(SeqCst)));
    }
}
