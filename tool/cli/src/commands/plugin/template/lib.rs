//! A rocscope plugin that counts a program's HIP calls and kernels.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_plugin::prelude::*;

const NAME: &str = env!("CARGO_PKG_NAME");

#[derive(Default)]
struct Counts {
    calls: AtomicU64,
    kernels: AtomicU64,
}

impl Plugin for Counts {
    /// Runs once in each process that uses ROCm, and says what the plugin wants to hear of.
    fn start(host: &Host) -> Result<Self> {
        host.context()
            .callbacks(Table::HipRuntime)
            .records(KernelDispatchOp::Complete)
            .start()?;
        Ok(Self::default())
    }

    /// A callback runs on the program's own thread. `call.args::<hip::Memcpy>()` gives arguments.
    fn on_enter(&self, _call: &mut Call) {
        self.calls.fetch_add(1, Relaxed);
    }

    /// Records of finished work come in batches, on a thread of rocscope's.
    fn on_records(&self, records: &Records) {
        self.kernels
            .fetch_add(records.iter().count() as u64, Relaxed);
    }

    /// Runs at exit, when everything has been delivered.
    fn finish(&self, host: &Host) {
        let (calls, kernels) = (self.calls.load(Relaxed), self.kernels.load(Relaxed));
        host.print(format_args!("{NAME}: {calls} HIP calls, {kernels} kernels"));
    }
}

export_plugin!(Counts);

#[cfg(test)]
mod tests {
    use rocscope_plugin::testing::Harness;

    use super::*;

    #[test]
    fn counts_calls_and_kernels() -> Result<()> {
        let harness = Harness::<Counts>::start(&[])?;
        harness.call(hip::Malloc::default(), hip::Status::SUCCESS);
        harness.call(hip::LaunchKernel::default(), hip::Status::SUCCESS);
        harness.kernel("scale.kd", 1500);
        harness.kernel("scale.kd", 1500);
        harness.kernel("reduce.kd", 700);
        let printed = harness.finish()?;
        assert_eq!(printed, format!("{NAME}: 2 HIP calls, 3 kernels\n"));
        Ok(())
    }
}
