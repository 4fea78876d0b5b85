//! Contexts that are made in mid-run, beside one that was there from the start.

use std::sync::{Mutex, OnceLock};

use rocscope_plugin::prelude::*;
use rocscope_plugin::{AgentInfo, QueueInfo};

use crate::support::{is_cue, lock};

const DEFINITIONS: [Domain; 2] = [Domain::System, Domain::CodeObject];

pub(crate) struct Late {
    early: Context,
    after_unload: OnceLock<Context>,
    told_early: Told,
    told_late: Told,
    recorded_late: Told,
    told_after_unload: Told,
}

#[derive(Default)]
struct Told(Mutex<Vec<String>>);

impl Told {
    fn add(&self, record: Record) {
        let id = (record.payload::<AgentInfo>().map(|agent| u64::from(agent.id)))
            .or(record.payload::<QueueInfo>().map(|queue| queue.id.into()))
            .or(record.payload::<CodeObjectInfo>().map(|code_object| code_object.id))
            .or(record.payload::<KernelInfo>().map(|kernel| kernel.id));
        let (operation, since) = (record.operation(), record.start_ns());
        lock(&self.0).push(format!("{operation} {id:?} since {since} {:?}", record.text()));
    }

    fn sorted(&self) -> Vec<String> {
        let mut told = lock(&self.0).clone();
        told.sort();
        told
    }
}

impl Plugin for Late {
    fn start(host: &Host) -> Result<Self> {
        let early = host.context().callbacks(DEFINITIONS).callbacks(MarkerCoreOp::MarkA).start()?;
        let (after_unload, told_early, told_late, recorded_late, told_after_unload) =
            Default::default();
        Ok(Self { early, after_unload, told_early, told_late, recorded_late, told_after_unload })
    }

    fn on_enter(&self, call: &mut Call) {
        let context = call.host().context().callbacks(DEFINITIONS);
        if is_cue(call, "module loaded") {
            let late = context.records(DEFINITIONS).start().expect("it can be made");
            late.stop();
            late.start();
        } else if is_cue(call, "module unloaded") {
            self.after_unload.get_or_init(|| context.build().expect("it can be made")).start();
        }
    }

    fn on_exit(&self, call: &mut Call) {
        if is_cue(call, "module loaded") {
            assert_eq!(self.told_late.sorted(), self.told_early.sorted());
        }
    }

    fn on_event(&self, event: &mut Event) {
        let told = match event.context() {
            context if context == self.early => &self.told_early,
            context if Some(&context) == self.after_unload.get() => &self.told_after_unload,
            _ => &self.told_late,
        };
        told.add(event.record());
    }

    fn on_records(&self, records: &Records) {
        records.iter().for_each(|record| self.recorded_late.add(record));
    }

    fn finish(&self, host: &Host) {
        let lists = [
            ("told early", &self.told_early),
            ("told late", &self.told_late),
            ("recorded late", &self.recorded_late),
            ("told after the unload", &self.told_after_unload),
        ];
        for (key, told) in lists {
            told.sorted().iter().for_each(|line| host.print(format_args!("{key}: {line}")));
        }
    }
}
