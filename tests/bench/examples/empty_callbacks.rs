//! A plugin that takes callbacks for every HIP call and does nothing in them, so that the benchmark
//! measures the way to a plugin and back.

use rocscope_plugin::prelude::*;

struct EmptyCallbacks;

impl Plugin for EmptyCallbacks {
    fn start(host: &Host) -> Result<Self> {
        host.context().callbacks(Domain::Hip).start()?;
        Ok(Self)
    }
}

export_plugin!(EmptyCallbacks, "empty-callbacks");
