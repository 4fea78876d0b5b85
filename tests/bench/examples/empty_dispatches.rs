//! A plugin that takes a callback at each kernel's enqueue and a record of its end, and does nothing with
//! them, so that the benchmark measures what a plugin adds to a launch.

use rocscope_plugin::prelude::*;

struct EmptyDispatches;

impl Plugin for EmptyDispatches {
    fn start(host: &Host) -> Result<Self> {
        let context = host.context().callbacks([KernelDispatchOp::Enqueue]);
        context.records([KernelDispatchOp::Complete]).start()?;
        Ok(Self)
    }
}

export_plugin!(EmptyDispatches, "empty-dispatches");
