//! A plugin that takes callbacks for every HIP and HSA call and does nothing in them, so that the benchmark
//! measures the way to a plugin and back.

use rocscope_plugin::prelude::*;

struct EmptyCallbacks;

impl Plugin for EmptyCallbacks {
    fn start(host: &Host) -> Result<Self> {
        host.context().callbacks([Domain::Hip, Domain::Hsa]).start()?;
        Ok(Self)
    }
}

export_plugin!(EmptyCallbacks, "empty-callbacks");
