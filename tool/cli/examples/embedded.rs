//! A program that profiles itself, with no launcher: it times the kernels of every other step.
//!
//! ```sh
//! LD_LIBRARY_PATH=/opt/rocm/lib cargo run --example embedded
//! ```

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use rocscope::plugin::prelude::*;
use rocscope_demo::hip::Gpu;

/// By step, how many kernels ran and for how many nanoseconds.
static STEPS: Mutex<BTreeMap<u64, (u64, u64)>> = Mutex::new(BTreeMap::new());

struct StepTimes;

impl Plugin for StepTimes {
    fn start(_host: &Host) -> Result<Self> {
        Ok(Self)
    }

    fn on_records(&self, records: &Records) {
        let mut steps = STEPS.lock().unwrap();
        for kernel in records {
            let (kernels, busy_ns) = steps.entry(kernel.external_id()).or_default();
            *kernels += 1;
            *busy_ns += kernel.duration_ns();
        }
    }

    fn finish(&self, host: &Host) {
        host.print(format_args!("steps profiled: {}", STEPS.lock().unwrap().len()));
    }
}

fn main() -> Result<()> {
    // This comes first: the runtimes look for a tracer only as they start.
    let host = rocscope::start::<StepTimes>("step-times", "")?;
    let kernels = host.context().records(KernelDispatchOp::Complete).build()?;

    let gpu = Gpu::open()?;
    let (stream, buffer) = (gpu.stream()?, gpu.allocate::<f32>(1 << 16)?);
    for step in 1..=5 {
        match step % 2 {
            0 => kernels.start(),
            _ => kernels.stop(),
        }
        kernels.push_external_id(step);
        // HIP fills memory with a kernel of its own.
        (0..step).try_for_each(|_| stream.clear(&buffer))?;
        kernels.pop_external_id();
    }
    stream.synchronize()?;

    host.flush(Duration::from_secs(10));
    for (step, (kernels, busy_ns)) in STEPS.lock().unwrap().iter() {
        println!("step {step}: {kernels} kernels in {busy_ns} ns");
    }
    Ok(())
}
