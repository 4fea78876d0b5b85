//! Checks that each correlation id retires once, and that nothing bears it afterwards.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use rocscope_plugin::prelude::*;

use crate::support::{Tally, lock};

pub(crate) struct Retirement {
    /// One context has calls and kernels, and the other kernels alone.
    contexts: [(Context, Mutex<Ids>); 2],
    launches: Tally,
}

#[derive(Default)]
struct Ids {
    live: HashMap<u64, Vec<Operation>>,
    retired: HashSet<u64>,
}

impl Retirement {
    fn ids(&self, context: Context) -> &Mutex<Ids> {
        &self.contexts[usize::from(context != self.contexts[0].0)].1
    }
}

impl Plugin for Retirement {
    fn start(host: &Host) -> Result<Self> {
        let kernels = || {
            let context = host.context().callbacks(Domain::KernelDispatch);
            context.records(KernelDispatchOp::Complete).records(CorrelationOp::Retire)
        };
        let all = kernels().records([Domain::Hip, Domain::Marker]).buffer_bytes(4096);
        let contexts = [all.start()?, kernels().start()?];
        let contexts = contexts.map(|context| (context, Mutex::default()));
        Ok(Self { contexts, launches: Tally::default() })
    }

    fn on_event(&self, event: &mut Event) {
        let id = event.record().correlation_id();
        assert!(!lock(self.ids(event.context())).retired.contains(&id), "{:?}", event.record());
    }

    fn on_records(&self, records: &Records) {
        let mut ids = lock(self.ids(records.context()));
        for record in records {
            let id = record.correlation_id();
            assert!(!ids.retired.contains(&id), "{record:?} comes after its id has retired");
            if record.operation() != CorrelationOp::Retire {
                ids.live.entry(id).or_default().push(record.operation());
                continue;
            }
            ids.retired.insert(id);
            let bearers = ids.live.remove(&id).unwrap_or_default();
            let (kernels, calls): (Vec<Operation>, Vec<Operation>) =
                bearers.into_iter().partition(|bearer| *bearer == KernelDispatchOp::Complete);
            if !kernels.is_empty() && calls != [HipOp::Memcpy] && kernels.len() + calls.len() > 1 {
                self.launches.add(format_args!("{calls:?} and {}", kernels.len()));
            }
        }
    }

    fn finish(&self, host: &Host) {
        self.launches.print(host, "retired with kernels");
        for (_, ids) in &self.contexts {
            host.print(format_args!("never retired: {:?}", lock(ids).live));
        }
    }
}
