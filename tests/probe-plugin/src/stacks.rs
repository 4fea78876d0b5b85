//! Prints the sites of `hipMalloc`, of the kernel `scale`, and of each allocation.

use rocscope_plugin::FrameOwner;
use rocscope_plugin::prelude::*;

pub(crate) struct Stacks;

impl Plugin for Stacks {
    fn start(host: &Host) -> Result<Self> {
        if host.is_live() {
            host.context().callbacks(HipOp::Malloc).start()?;
        }
        let work = host.context().records(KernelDispatchOp::Complete).records(MemoryOp::Allocate);
        work.with_stacks().start()?;
        Ok(Self)
    }

    fn on_enter(&self, call: &mut Call) {
        call.set_data(call.stack().expect("it is captured on demand").get().into());
    }

    fn on_exit(&self, call: &mut Call) {
        let (process, stack) = (call.host().process(), call.stack().expect("it is captured"));
        assert_eq!(call.data(), stack.get().into(), "the exit has another stack than the enter");
        let site = process.site(stack).expect("it has frames");
        let frames = process.frames(stack);
        let mut inside = frames.iter().take_while(|frame| **frame != site);
        assert!(inside.all(|frame| frame.owner == FrameOwner::Runtime), "{frames:#?}");
        let (line, function) = (site.line.unwrap_or(0), site.function.unwrap_or_default());
        call.host().print(format_args!("hipMalloc: {line} in {function}"));
    }

    fn on_records(&self, records: &Records) {
        let (host, process) = (records.host(), records.process());
        for record in records {
            let Some(site) = record.stack().and_then(|stack| process.site(stack)) else { continue };
            if let Some(allocation) = record.payload::<Allocation>() {
                host.print(format_args!("{} pages: {site}", allocation.bytes / 4096));
            } else if let Some(dispatch) = record.payload::<Dispatch>()
                && let Some(kernel) = process.kernel(dispatch.kernel_id)
            {
                host.print(format_args!("{}: {}", kernel.short_name(), site.line.unwrap_or(0)));
            }
        }
    }
}
