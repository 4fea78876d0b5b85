//! Makes a chosen call fail, to test how a program copes: `call=hipMalloc,nth=3` fails the third
//! `hipMalloc`.

#![forbid(unsafe_code)]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_plugin::prelude::*;

struct FailCall {
    nth: u64,
    fails_later_ones: bool,
    status: Option<i32>,
    calls: AtomicU64,
}

impl Plugin for FailCall {
    const OPTIONS: &'static [(&'static str, &'static str)] = &[
        ("call=NAME", "the HIP or HSA function that fails; hipMalloc unless given"),
        ("nth=N", "which of its calls fails, from 1; the first unless given"),
        ("onwards", "all later calls fail too"),
        ("status=N", "the status that it returns; out of memory unless given"),
    ];

    fn start(host: &Host) -> Result<Self> {
        let function = host.option("call")?.unwrap_or(HipOp::Malloc.operation());
        host.context().callbacks(function).start()?;
        Ok(Self {
            nth: host.option("nth")?.map_or(1, std::num::NonZeroU64::get),
            fails_later_ones: host.switch("onwards")?,
            status: host.option("status")?,
            calls: AtomicU64::new(0),
        })
    }

    fn on_enter(&self, call: &mut Call) {
        let number = self.calls.fetch_add(1, Relaxed) + 1;
        if number < self.nth || number > self.nth && !self.fails_later_ones {
            return;
        }
        let outcome = if call.operation().domain() == Domain::Hsa {
            call.fail(self.status.map_or(hsa::Status::ERROR_OUT_OF_RESOURCES, hsa::Status))
        } else {
            call.fail(self.status.map_or(hip::Status::ERROR_OUT_OF_MEMORY, hip::Status))
        };
        if let Err(error) = outcome {
            call.host().fail(error);
        }
    }

    fn finish(&self, host: &Host) {
        let calls = self.calls.load(Relaxed);
        if calls < self.nth {
            host.warn(format_args!("failed no call, because there were only {calls}"));
        }
    }
}

export_plugin!(FailCall, "fail-call");

#[cfg(test)]
mod tests {
    use rocscope_plugin::testing::Harness;

    use super::*;

    fn failures(options: &[(&str, &str)]) -> Vec<i32> {
        let harness = Harness::<FailCall>::start(options).unwrap();
        let malloc = |_| harness.call_around(hip::Malloc::default(), hip::Status::SUCCESS, || ()).0;
        (0..4).map(malloc).collect()
    }

    #[test]
    fn the_chosen_calls_fail() {
        assert_eq!(failures(&[("nth", "3")]), [0, 0, 2, 0]);
        assert_eq!(failures(&[("nth", "3"), ("onwards", "yes"), ("status", "1")]), [0, 0, 1, 1]);
        assert_eq!(failures(&[("call", "hipFree")]), [0; 4]);
    }
}
