//! Plugins that block where the program could be hurt by it.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rocscope_plugin::prelude::*;

use crate::support::{TIMEOUT, is_cue, lock, wait_until};

/// Has plain callbacks that allocate under a lock, and that each reach a cancellation point.
pub(crate) struct Blocking(Mutex<Vec<String>>);

impl Plugin for Blocking {
    fn start(host: &Host) -> Result<Self> {
        if host.option("with-thread")?.unwrap_or(false) {
            host.print("starting");
            std::thread::sleep(Duration::from_millis(300));
            // This needs the dynamic linker's lock.
            std::thread::spawn(|| ()).join().expect("it does nothing");
        }
        // A frame that no small stack has room for.
        std::hint::black_box(&mut [0_u8; 100_000]);
        let context = host.context().callbacks(Domain::Marker);
        context.callbacks(HipOp::GetDevice).callbacks(HipOp::GraphCreate).start()?;
        Ok(Self(Mutex::default()))
    }

    fn on_enter(&self, call: &mut Call) {
        let mut seen = lock(&self.0);
        seen.push(call.operation().to_string());
        if is_cue(call, "stick") {
            std::fs::write("stuck", "").expect("the working folder is writable");
            std::thread::sleep(TIMEOUT);
        } else if is_cue(call, "hold") {
            std::fs::write("held", "").expect("the working folder is writable");
            wait_until(|| std::fs::exists("released").unwrap_or(false));
        }
        std::fs::File::open("/dev/null").expect("it is there");
    }

    fn finish(&self, host: &Host) {
        host.print(format_args!("entered: {}", lock(&self.0).len()));
    }
}

/// Takes retired ids far more slowly than a program can make them.
#[derive(Default)]
pub(crate) struct SlowToRetire {
    retired: AtomicU64,
    largest_batch: AtomicU64,
}

impl Plugin for SlowToRetire {
    fn start(host: &Host) -> Result<Self> {
        let drops = host.option("drop")?.unwrap_or(false);
        let context = host.context().callbacks(MarkerCoreOp::MarkA).records(CorrelationOp::Retire);
        context.when_full(if drops { WhenFull::Drop } else { WhenFull::Wait }).start()?;
        Ok(Self::default())
    }

    fn on_records(&self, records: &Records) {
        let count = records.iter().count() as u64;
        if self.retired.fetch_add(count, SeqCst) == 0 {
            std::thread::sleep(Duration::from_secs(2));
        }
        self.largest_batch.fetch_max(count, SeqCst);
    }

    fn finish(&self, host: &Host) {
        host.print(format_args!("retired: {:?}", self.retired));
        host.print(format_args!("largest batch: {:?}", self.largest_batch));
    }
}
