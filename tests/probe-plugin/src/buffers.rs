//! Two slow contexts with small buffers take the same numbered marks. One makes the program wait for
//! it. The other drops, and takes nothing until the program has made all of its marks.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rocscope_plugin::prelude::*;

use crate::support::{lock, wait_until};

const BUFFER_BYTES: usize = 8192;
/// Four words, and no fewer than one for the text.
const SMALLEST_MARK_BYTES: usize = 40;

pub(crate) struct Buffers {
    contexts: [(Context, Mutex<Taken>); 2],
    is_flooded: AtomicBool,
}

#[derive(Default)]
struct Taken {
    records: usize,
    last_by_thread: HashMap<u32, u32>,
    threads: Vec<String>,
}

impl Plugin for Buffers {
    fn start(host: &Host) -> Result<Self> {
        let refusal = host.context().buffer_bytes(100).build().expect_err("it is too small");
        host.print(format_args!("refusal: {refusal}"));
        host.context().callbacks(MarkerCoreOp::RangePushA).start()?;
        let marks = || host.context().records(MarkerCoreOp::MarkA).buffer_bytes(BUFFER_BYTES);
        let contexts = [marks().start()?, marks().when_full(WhenFull::Drop).start()?];
        let contexts = contexts.map(|context| (context, Mutex::default()));
        Ok(Self { contexts, is_flooded: AtomicBool::new(false) })
    }

    fn on_enter(&self, _call: &mut Call) {
        self.is_flooded.store(true, Relaxed);
    }

    fn on_records(&self, records: &Records) {
        let is_lossless = records.context() == self.contexts[0].0;
        match is_lossless {
            true => std::thread::sleep(Duration::from_millis(1)),
            false => wait_until(|| self.is_flooded.load(Relaxed)),
        }
        assert!(records.iter().count() * SMALLEST_MARK_BYTES <= BUFFER_BYTES / 4);
        let taken = self.contexts[usize::from(!is_lossless)].1.try_lock();
        let mut taken = taken.expect("a context has one batch at a time");
        for mark in records {
            let number: u32 = mark.text().parse().expect("the marks are numbered");
            let next = taken.last_by_thread.insert(mark.thread(), number).map_or(0, |n| n + 1);
            assert!(number == next || number > next && !is_lossless, "{number} for {next}");
            taken.records += 1;
        }
        taken.threads.push(this_thread());
        taken.threads.dedup();
    }

    fn finish(&self, host: &Host) {
        for (name, (context, taken)) in ["lossless", "dropping"].iter().zip(&self.contexts) {
            let taken = lock(taken);
            host.print(format_args!("{name} delivered: {}", taken.records));
            host.print(format_args!("{name} dropped: {}", context.dropped()));
            taken.threads.iter().for_each(|thread| host.print(format_args!("thread: {thread}")));
        }
    }
}

/// Its name and its mask of blocked signals, as the kernel has them.
fn this_thread() -> String {
    let status = std::fs::read_to_string("/proc/thread-self/status").expect("/proc is there");
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    ["Name:", "SigBlk:"].map(|name| field(name).expect("the kernel gives it")).join(" ")
}
