//! The program that `cargo xtask demo` traces: a few epochs of training for a small network.
//!
//! One stream uploads the next batch while another trains on this one. They hand two slots of
//! device memory back and forth by events, and the host waits only once an epoch, for the loss.

mod data;
mod network;
mod ops;

use anyhow::{Result, ensure};
use rocscope_demo::hip::{DeviceBuffer, Event, Gpu, Stream};
use rocscope_demo::roctx::range;

use crate::data::{BATCH_SIZE, Batch, FEATURES};
use crate::network::Network;
use crate::ops::{Matrix, Ops};

const EPOCHS: usize = 10;
const BATCHES: usize = 8;

fn main() -> Result<()> {
    let trainer = Trainer::new()?;
    let losses = (0..EPOCHS).map(|_| trainer.epoch()).collect::<Result<Vec<_>>>()?;
    let (first, last) = (losses[0], losses[EPOCHS - 1]);

    let architecture = trainer.gpu.architecture()?;
    println!("trained on {architecture} for {EPOCHS} epochs of {BATCHES} batches");
    if first == 0.0 && last == 0.0 {
        println!("no loss was computed: simulated kernels take time but do not execute");
    } else {
        ensure!(last < first, "the loss went from {first} to {last}, but should have fallen");
        println!("the loss fell from {first:.3} to {last:.3}");
    }
    Ok(())
}

struct Trainer {
    gpu: Gpu,
    ops: Ops,
    uploads: Stream,
    batches: Vec<Batch>,
    slots: [Slot; 2],
    network: Network,
    loss: DeviceBuffer<f32>,
}

impl Trainer {
    fn new() -> Result<Self> {
        let _range = range(c"set up");
        let gpu = Gpu::open()?;
        // Seeded, so that every run trains alike.
        let mut random = fastrand::Rng::with_seed(1);
        Ok(Self {
            gpu,
            ops: within(c"compile kernels", || Ops::compile(gpu))?,
            batches: within(c"generate data", || data::generate(gpu, &mut random, BATCHES))?,
            network: within(c"initialise weights", || Network::new(gpu, &mut random))?,
            uploads: gpu.stream()?,
            slots: [Slot::new(gpu)?, Slot::new(gpu)?],
            loss: gpu.allocate(1)?,
        })
    }

    /// Trains on every batch, and returns their mean loss.
    fn epoch(&self) -> Result<f32> {
        let _range = range(c"epoch");
        let compute = &self.ops.stream;
        compute.clear(&self.loss)?;
        for (batch, slot) in self.batches.iter().zip(self.slots.iter().cycle()) {
            let _range = range(c"step");
            within(c"load batch", || slot.fill(&self.uploads, batch))?;
            compute.wait_for(&slot.filled)?;
            // SAFETY: from `filled` to `used`, the slot holds a batch's labels, which are classes.
            unsafe { self.network.train(&self.ops, &slot.inputs, &slot.labels, &self.loss) }?;
            compute.record(&slot.used)?;
        }
        let total = within(c"read loss", || compute.download(&self.loss))?;
        Ok(total[0] / BATCHES as f32)
    }
}

/// Room for one batch on the device.
struct Slot {
    inputs: Matrix,
    labels: DeviceBuffer<i32>,
    filled: Event,
    used: Event,
}

impl Slot {
    fn new(gpu: Gpu) -> Result<Self> {
        Ok(Self {
            inputs: Matrix::uninitialised(gpu, BATCH_SIZE, FEATURES)?,
            labels: gpu.allocate(BATCH_SIZE)?,
            filled: gpu.event()?,
            used: gpu.event()?,
        })
    }

    fn fill(&self, stream: &Stream, batch: &Batch) -> Result<()> {
        stream.wait_for(&self.used)?;
        stream.upload(&self.inputs.values, &batch.inputs)?;
        stream.upload(&self.labels, &batch.labels)?;
        stream.record(&self.filled)
    }
}

fn within<T>(name: &std::ffi::CStr, work: impl FnOnce() -> T) -> T {
    let _range = range(name);
    work()
}
