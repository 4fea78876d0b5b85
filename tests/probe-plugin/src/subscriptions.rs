//! Many contexts at once, each with a tally of what it is given.

use rocscope_plugin::prelude::*;

use crate::support::{Tally, is_cue};

pub(crate) struct Subscriptions {
    cues: Context,
    contexts: Vec<(&'static str, Context, Tally)>,
}

impl Subscriptions {
    fn named(&self, wanted: &str) -> Context {
        self.contexts.iter().find(|(name, ..)| *name == wanted).expect("it was made").1
    }

    fn count(&self, context: Context, what: impl std::fmt::Display) {
        let found = self.contexts.iter().find(|(_, known, _)| *known == context);
        found.expect("the context is this plugin's").2.add(what);
    }
}

impl Plugin for Subscriptions {
    fn start(host: &Host) -> Result<Self> {
        let device = || host.context().callbacks(HipOp::GetDevice);
        let contexts = [
            ("one", device().start()?),
            ("set", host.context().callbacks([HipOp::Malloc, HipOp::GraphLaunch]).start()?),
            ("table", host.context().callbacks(Table::HipCompiler).start()?),
            ("domain", host.context().callbacks(Domain::Marker).start()?),
            ("records", host.context().records(HipOp::GetDevice).start()?),
            ("never started", host.context().callbacks(Domain::Hip).records(Domain::Hip).build()?),
            ("switched in callbacks", device().records(HipOp::GetDevice).build()?),
            ("switched by a thread", device().build()?),
            ("stops itself", device().records(HipOp::GetDevice).start()?),
        ];
        Ok(Self {
            cues: host.context().callbacks(MarkerCoreOp::MarkA).start()?,
            contexts: contexts.map(|(name, context)| (name, context, Tally::default())).into(),
        })
    }

    fn on_enter(&self, call: &mut Call) {
        if call.context() == self.cues {
            let switch = match () {
                () if is_cue(call, "window opens") => Context::start,
                () if is_cue(call, "window closes") => Context::stop,
                () => return,
            };
            switch(&self.named("switched in callbacks"));
            let other = self.named("switched by a thread");
            std::thread::spawn(move || switch(&other)).join().expect("it does not panic");
            assert_eq!(other.is_running(), is_cue(call, "window opens"));
            return;
        }
        self.count(call.context(), call.operation());
        if call.context() == self.named("stops itself") {
            call.context().stop();
        }
    }

    fn on_exit(&self, call: &mut Call) {
        if call.context() != self.cues {
            self.count(call.context(), "exits");
        }
    }

    fn on_records(&self, records: &Records) {
        for record in records {
            self.count(records.context(), format_args!("records of {}", record.operation()));
        }
    }

    fn finish(&self, host: &Host) {
        for (name, _, tally) in &self.contexts {
            tally.print(host, &format!("context {name}"));
        }
    }
}
