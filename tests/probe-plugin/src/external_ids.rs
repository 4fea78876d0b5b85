//! Three contexts watch the same launches: one pushes ids, one supplies them, and one has none.

use std::collections::HashMap;
use std::sync::Mutex;

use rocscope_plugin::prelude::*;

use crate::support::{Tally, kernel_name, lock, thread_id};

const NAMES: [&str; 3] = ["pushing", "supplying", "plain"];
const SUPPLYING: usize = 1;
/// What the supplying context pushes, for the events that it supplies no id for.
const FALLBACK: u64 = 99;

pub(crate) struct ExternalIds {
    ranges: Context,
    contexts: [Context; 3],
    /// By context and dispatch, the external id and the data of its last step.
    in_flight: Mutex<HashMap<(usize, u64), (u64, u64)>>,
    seen: [Tally; 3],
    popped: Tally,
}

fn supplied_for(correlation_id: u64) -> u64 {
    1 << 40 | correlation_id
}

impl ExternalIds {
    fn index(&self, context: Context) -> usize {
        self.contexts.iter().position(|known| *known == context).expect("it watches launches")
    }
}

impl Plugin for ExternalIds {
    fn start(host: &Host) -> Result<Self> {
        let launches = || {
            let all = OperationSet::from(Domain::KernelDispatch).with(HipOp::GraphLaunch);
            host.context().callbacks(all.clone()).records(all)
        };
        let contexts =
            [launches().start()?, launches().ask_external_ids().start()?, launches().start()?];
        contexts[SUPPLYING].push_external_id(FALLBACK);
        let ranges = [MarkerCoreOp::RangePushA, MarkerCoreOp::RangePop];
        let (in_flight, seen, popped) = Default::default();
        let ranges = host.context().callbacks(ranges).start()?;
        Ok(Self { ranges, contexts, in_flight, seen, popped })
    }

    fn external_id(&self, request: &IdRequest) -> Option<u64> {
        assert_eq!((self.index(request.context()), request.thread()), (SUPPLYING, thread_id()));
        (request.operation() != HipOp::GraphLaunch).then(|| supplied_for(request.correlation_id()))
    }

    fn on_enter(&self, call: &mut Call) {
        if call.context() != self.ranges {
            call.set_data(call.external_id());
        } else if let Some(push) = call.args::<roctx::RangePushA>() {
            let id = push.message.0.and_then(|text| text.parse().ok());
            self.contexts[0].push_external_id(id.expect("the program numbers its ranges"));
        } else {
            self.popped.add(self.contexts[0].pop_external_id().expect("one was pushed"));
            assert_eq!(self.contexts[2].pop_external_id(), None);
        }
    }

    fn on_event(&self, event: &mut Event) {
        let (record, index) = (event.record(), self.index(event.context()));
        let dispatch: Dispatch = record.payload().expect("it is a kernel");
        let is_enqueue = record.operation() == KernelDispatchOp::Enqueue;
        let data = dispatch.id << 8 | (index as u64) << 1 | u64::from(is_enqueue);
        let last = lock(&self.in_flight).insert((index, dispatch.id), (record.external_id(), data));
        match is_enqueue {
            true => assert_eq!((last, event.data()), (None, 0)),
            false => assert_eq!(last, Some((record.external_id(), event.data()))),
        }
        event.set_data(data);
    }

    fn on_records(&self, records: &Records) {
        let index = self.index(records.context());
        for record in records {
            let id = record.external_id();
            let name = match record.payload::<Dispatch>() {
                Some(dispatch) => {
                    let last = lock(&self.in_flight).remove(&(index, dispatch.id));
                    assert_eq!(last, Some((id, record.data())));
                    assert_eq!(record.data() & 1, 0, "the completion's callback comes first");
                    kernel_name(records.process(), &dispatch)
                }
                None => {
                    assert_eq!(record.data(), id);
                    record.operation().to_string()
                }
            };
            match id == supplied_for(record.correlation_id()) {
                // Which copies need a kernel is HIP's affair.
                _ if name.starts_with("__amd") => {}
                true => self.seen[index].add(format_args!("{name} supplied")),
                false => self.seen[index].add(format_args!("{name} {id}")),
            }
        }
    }

    fn finish(&self, host: &Host) {
        assert_eq!(*lock(&self.in_flight), HashMap::new());
        for (name, seen) in NAMES.iter().zip(&self.seen) {
            seen.print(host, &format!("ids {name}"));
        }
        self.popped.print(host, "ids popped");
    }
}
