//! Finds blocking copies and synchronizes inside loops, and says in which ROCTx range they are.
//!
//! A function that blocks again and again in one range is taken to be in a loop. Three parts of the
//! API share the work, so that a blocking call takes no lock:
//!
//! - *Callbacks* follow the pushed ranges, and read a copy's size from its arguments.
//! - An *external id* tells each call which range it is in.
//! - *Records* bring the id and the size back with the call's times, off the program's threads.

#![forbid(unsafe_code)]

mod ranges;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use rocscope_plugin::prelude::*;

use crate::ranges::Ranges;

/// In place of a copy's size: it stays on the GPU, so the host does not wait for it.
const DOES_NOT_BLOCK: u64 = u64::MAX;

struct SyncLint {
    min_calls: u64,
    ranges: Mutex<Ranges>,
    /// By range and function.
    waits: Mutex<BTreeMap<(u64, Operation), Waits>>,
}

#[derive(Default)]
struct Waits {
    calls: u64,
    time: Duration,
    bytes: u64,
}

impl Plugin for SyncLint {
    const OPTIONS: &'static [(&'static str, &'static str)] =
        &[("min=N", "how many calls make a loop; 8 unless given")];

    fn start(host: &Host) -> Result<Self> {
        if !host.is_live() {
            return Err("it follows ranges by callbacks; use `rocscope run --plugin`".into());
        }
        let min_calls = host.option("min")?.unwrap_or(8);
        let copies: OperationSet = Domain::Hip.operations().filter(is_blocking_copy).collect();
        let synchronizes: OperationSet = Domain::Hip.operations().filter(is_synchronize).collect();
        host.context()
            .callbacks([MarkerCoreOp::RangePushA, MarkerCoreOp::RangePop])
            .callbacks(copies.clone())
            .records(copies.with(synchronizes))
            .start()?;
        Ok(Self { min_calls, ranges: Mutex::default(), waits: Mutex::default() })
    }

    fn on_enter(&self, call: &mut Call) {
        if let Some(push) = call.args::<roctx::RangePushA>() {
            // The push itself still bears the id of the range around it.
            let id = self.ranges.lock().unwrap().id_of(call.external_id(), push.message.as_str());
            call.context().push_external_id(id);
        } else if call.operation() == MarkerCoreOp::RangePop {
            call.context().pop_external_id();
        } else {
            call.set_data(copied_bytes(call));
        }
    }

    fn on_records(&self, records: &Records) {
        let mut all = self.waits.lock().unwrap();
        let has_blocked = |call: &Record| call.error().is_none() && call.data() != DOES_NOT_BLOCK;
        for call in records.iter().filter(has_blocked) {
            let waits = all.entry((call.external_id(), call.operation())).or_default();
            waits.calls += 1;
            waits.time += Duration::from_nanos(call.duration_ns());
            waits.bytes += call.data();
        }
    }

    fn finish(&self, host: &Host) {
        let (ranges, all) = (self.ranges.lock().unwrap(), self.waits.lock().unwrap());
        let mut findings = Vec::from_iter(all.iter().filter(|(_, it)| it.calls >= self.min_calls));
        findings.sort_by_key(|(_, waits)| Reverse(waits.time));
        if findings.is_empty() {
            host.print("sync-lint: no findings");
        }
        for ((range, function), Waits { calls, time, bytes }) in findings {
            let place = ranges.describe(*range);
            let size = if *bytes > 0 { format!(" and {bytes} bytes") } else { String::new() };
            let advice = match is_synchronize(function) {
                true => "wait once after the loop, or order streams with hipStreamWaitEvent",
                false => "copy asynchronously from or to pinned memory, or once for the whole loop",
            };
            host.print(format_args!(
                "sync-lint: {function} blocked {calls} times {place}, for {time:.1?}{size}; {advice}"
            ));
        }
    }
}

export_plugin!(SyncLint, "sync-lint");

fn is_synchronize(function: &Operation) -> bool {
    function.name().contains("Synchronize")
}

fn is_blocking_copy(function: &Operation) -> bool {
    let name = function.name();
    let never_blocks = ["Async", "DtoD", "DtoA", "AtoD", "AtoA", "ArrayToArray", "Peer"];
    (name.starts_with("hipMemcpy") || name.starts_with("hipDrvMemcpy"))
        && !never_blocks.iter().any(|part| name.contains(part))
}

/// The list of arguments serves every copy function at once. Those with no plain size give 0.
fn copied_bytes(call: &Call) -> u64 {
    let mut bytes = 0;
    for argument in call.arguments() {
        match (argument.name, argument.value) {
            ("size_bytes" | "count", Value::Unsigned(size)) => bytes = size,
            ("kind", Value::Enum { name: Some(kind), .. }) if kind.contains("DeviceToDevice") => {
                return DOES_NOT_BLOCK;
            }
            _ => {}
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use hip::{MemcpyKind, Status};
    use rocscope_plugin::testing::Harness;

    use super::*;

    fn copy(kind: MemcpyKind) -> hip::Memcpy {
        hip::Memcpy { size_bytes: 4, kind, ..Default::default() }
    }

    fn findings(harness: Harness<SyncLint>) -> Vec<String> {
        let without_advice =
            |line: &str| line.split(';').next().unwrap().replace("sync-lint: ", "");
        harness.finish().unwrap().lines().map(without_advice).collect()
    }

    #[test]
    fn loops_are_found_by_range_with_the_longest_wait_first() {
        let harness = Harness::<SyncLint>::start(&[("min", "3")]).unwrap();
        harness.range("train", || {
            for step in 8..11 {
                harness.range(&format!("step {step}"), || {
                    harness.call(copy(MemcpyKind::DEVICE_TO_HOST), Status::SUCCESS);
                });
            }
        });
        (0..4).for_each(|_| harness.call(hip::DeviceSynchronize {}, Status::SUCCESS));
        let expected = [
            "hipDeviceSynchronize blocked 4 times outside any range, for 4.0µs",
            "hipMemcpy blocked 3 times in \"train > step #\", for 3.0µs and 12 bytes",
        ];
        assert_eq!(findings(harness), expected);
    }

    #[test]
    fn calls_that_do_not_block_or_do_not_repeat_are_no_finding() {
        let harness = Harness::<SyncLint>::start(&[("min", "2")]).unwrap();
        for range in ["load", "save"] {
            harness.call(hip::MemcpyAsync::default(), Status::SUCCESS);
            harness.call(copy(MemcpyKind::DEVICE_TO_DEVICE), Status::SUCCESS);
            harness.call(copy(MemcpyKind::HOST_TO_DEVICE), Status::ERROR_INVALID_VALUE);
            harness.range(range, || harness.call(hip::DeviceSynchronize {}, Status::SUCCESS));
        }
        assert_eq!(findings(harness), ["no findings"]);
    }
}
