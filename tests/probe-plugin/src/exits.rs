//! Prints each HIP and HSA call of the main thread as it ends. With `second_context`, an idle context
//! runs too, so that the first is not the only one.

use rocscope_plugin::prelude::*;

pub(crate) struct Exits;

impl Plugin for Exits {
    fn start(host: &Host) -> Result<Self> {
        host.context().callbacks([Domain::Hip, Domain::Hsa]).start()?;
        if host.option("second_context")?.unwrap_or(false) {
            host.context().callbacks(HipOp::DeviceReset).start()?;
        }
        Ok(Self)
    }

    fn on_enter(&self, call: &mut Call) {
        call.set_data(!call.correlation_id());
    }

    fn on_exit(&self, call: &mut Call) {
        let id = call.correlation_id();
        assert_eq!(call.data(), !id);
        if call.thread() == std::process::id() {
            let parent = call.parent_id().unwrap_or(0);
            let error = call.error().map(|error| error.to_string()).unwrap_or_default();
            call.host().print(format_args!("exit: {id} {parent} {} {error}", call.operation()));
        }
    }
}
