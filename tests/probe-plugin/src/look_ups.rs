//! Looks things up at the program's cues, and prints the answers.

use rocscope_plugin::prelude::*;

use crate::support::{Tally, is_cue};

#[derive(Default)]
pub(crate) struct LookUps {
    launches: Tally,
    ranges: Tally,
    texts: Tally,
}

impl Plugin for LookUps {
    fn start(host: &Host) -> Result<Self> {
        let context = host.context().callbacks(MarkerCoreOp::MarkA);
        let context = context.callbacks(CodeObjectOp::Load).callbacks(KernelDispatchOp::Enqueue);
        let ranges = [MarkerCoreOp::RangePushA, MarkerCoreOp::RangeStartA];
        context.records(KernelDispatchOp::Complete).records(ranges).start()?;
        let process = host.process();
        host.print(format_args!("process: {} rank {:?}", process.pid(), process.rank()));
        host.print(format_args!("command: {}", process.command()[1]));
        Ok(Self::default())
    }

    fn on_enter(&self, call: &mut Call) {
        let (host, process) = (call.host(), call.host().process());
        if is_cue(call, "module loaded") || is_cue(call, "module unloaded") {
            let kernels = process.kernels();
            let kernel = kernels.iter().find(|kernel| kernel.name() == "from_module");
            let kernel = process.kernel(kernel.expect("it is listed").id).expect("it is known");
            let code_object = process.code_object(kernel.code_object_id).expect("it is known");
            let (name, is_loaded) = (kernel.symbol(), code_object.is_loaded());
            let (id, kernels) = (code_object.id, code_object.kernels().len());
            host.print(format_args!("module: {id} {name} of {kernels}, loaded {is_loaded}"));
        }
    }

    fn on_event(&self, event: &mut Event) {
        let (host, process) = (event.host(), event.host().process());
        if let Some(info) = event.record().payload::<CodeObjectInfo>() {
            let bytes = process.code_object(info.id).expect("it is known").bytes();
            let file = host.output_folder().expect("it can be made").join(info.id.to_string());
            std::fs::write(file, bytes.expect("they can be read")).expect("it is writable");
        } else if let Some(dispatch) = event.record().payload::<Dispatch>() {
            process.open_range_text(dispatch.range_id).inspect(|text| self.ranges.add(text));
        }
    }

    fn on_records(&self, records: &Records) {
        let process = records.process();
        for record in records {
            let Some(dispatch) = record.payload::<Dispatch>() else {
                self.texts.add(record.text());
                continue;
            };
            let kernel = process.kernel(dispatch.kernel_id).expect("it is known");
            let queue = process.queue(dispatch.queue_id).expect("it is known");
            let agent = process.agent(dispatch.agent_id).expect("it is known");
            assert_eq!([queue.agent_id, kernel.agent_id], [dispatch.agent_id; 2]);
            if kernel.short_name().starts_with("scale") {
                let names = [kernel.symbol().into(), kernel.name(), kernel.short_name()];
                let (names, grid) = (names.join(" | "), dispatch.grid_work_items);
                self.launches.add(format_args!("{names} {grid} on {}", agent.name()));
            }
        }
    }

    fn finish(&self, host: &Host) {
        self.launches.print(host, "launches");
        self.ranges.print(host, "launches by open range");
        self.texts.print(host, "range texts");
        let agents = host.process().agents();
        let gpus = agents.iter().filter(|agent| agent.is_gpu()).count();
        host.print(format_args!("agents: {gpus} GPUs, {} CPU", agents.len() - gpus));
        let ledger = host.process().ledger();
        let marks = ledger.account(Domain::Marker).expect("there were marks");
        let counts = [marks.seen, marks.recorded, marks.dropped(), marks.unfinished];
        host.print(format_args!("marker ledger: {counts:?}"));
    }
}
