//! Holds each HIP and HSA call's enter, exit and record against each other, and against a stack of
//! its own for each thread.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use rocscope_plugin::Value;
use rocscope_plugin::prelude::*;

use crate::support::{Tally, lock, thread_id};

pub(crate) struct Calls {
    timed: Context,
    state: Mutex<State>,
    device_threads: Tally,
    nested: Tally,
    failures: Tally,
}

#[derive(Default)]
struct State {
    ids: HashSet<u64>,
    stacks: HashMap<u32, Vec<Open>>,
    unrecorded: HashMap<u64, Ended>,
}

struct Open {
    id: u64,
    operation: Operation,
    entered_ns: u64,
}

#[derive(Debug, PartialEq)]
struct Ended {
    operation: Operation,
    thread: u32,
    parent: Option<u64>,
    times: [u64; 2],
    error: Option<Value>,
    data: u64,
}

/// How far times that were converted from ticks may lie from the clock itself.
const CLOCK_ERROR_NS: u64 = 100_000;

impl Plugin for Calls {
    fn start(host: &Host) -> Result<Self> {
        let all = [Domain::Hip, Domain::Hsa];
        let timed = host.context().callbacks(all).records(all).timed().start()?;
        host.context().callbacks(all).start()?;
        let (state, device_threads, nested, failures) = Default::default();
        Ok(Self { timed, state, device_threads, nested, failures })
    }

    fn on_enter(&self, call: &mut Call) {
        let (id, operation) = (call.correlation_id(), call.operation());
        assert_eq!(call.thread(), thread_id());
        assert_eq!((call.data(), call.result(), call.end_ns()), (0, None, None));
        if call.context() != self.timed {
            return call.set_data(!id);
        }
        call.set_data(id * 3);
        let mut state = lock(&self.state);
        assert!(id != 0 && state.ids.insert(id), "{operation} has the used id {id}");
        let stack = state.stacks.entry(call.thread()).or_default();
        assert_eq!(call.parent_id(), stack.last().map(|outer| outer.id), "{operation}");
        if let Some(outer) = stack.last().filter(|outer| outer.operation == HipOp::Free) {
            self.nested.add(format_args!("{operation} in {}", outer.operation));
        }
        stack.push(Open { id, operation, entered_ns: call.host().now_ns() });
    }

    fn on_exit(&self, call: &mut Call) {
        let (id, operation, now) = (call.correlation_id(), call.operation(), call.host().now_ns());
        assert!(call.result().is_some(), "{operation}");
        if call.context() != self.timed {
            return assert_eq!((call.data(), call.start_ns()), (!id, None));
        }
        assert_eq!(call.data(), id * 3);
        call.set_data(id * 5);
        let mut state = lock(&self.state);
        let open = state.stacks.get_mut(&thread_id()).and_then(Vec::pop).expect("it was entered");
        assert_eq!((open.id, open.operation), (id, operation));
        let [start, end] = [call.start_ns(), call.end_ns()].map(|time| time.expect("it is timed"));
        let order = [open.entered_ns - CLOCK_ERROR_NS, start, end, now + CLOCK_ERROR_NS];
        assert!(order.is_sorted(), "{operation}: {order:?}");

        if operation == HipOp::GetDevice {
            self.device_threads.add(call.thread());
        }
        if let Some(error) = call.error().filter(|_| operation.domain() == Domain::Hip) {
            self.failures.add(format_args!("{operation} {error}"));
        }
        let (thread, parent, error) = (call.thread(), call.parent_id(), call.error());
        let ended = Ended { operation, thread, parent, times: [start, end], error, data: id * 5 };
        state.unrecorded.insert(id, ended);
    }

    fn on_records(&self, records: &Records) {
        let mut state = lock(&self.state);
        for record in records {
            let recorded = Ended {
                operation: record.operation(),
                thread: record.thread(),
                parent: record.parent_id(),
                times: [record.start_ns(), record.end_ns()],
                error: record.error(),
                data: record.data(),
            };
            assert_eq!(state.unrecorded.remove(&record.correlation_id()), Some(recorded));
        }
    }

    fn finish(&self, host: &Host) {
        self.device_threads.print(host, "hipGetDevice by thread");
        self.nested.print(host, "nested calls");
        self.failures.print(host, "failed calls");
        host.print(format_args!("calls with no record: {}", lock(&self.state).unrecorded.len()));
    }
}
