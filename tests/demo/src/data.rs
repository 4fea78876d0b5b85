//! A synthetic classification problem: each class is a cloud of points around its own centre.

use anyhow::Result;
use fastrand::Rng;
use rocscope_demo::hip::{Gpu, PinnedBuffer};

pub(crate) const FEATURES: usize = 512;
pub(crate) const CLASSES: usize = 128;
pub(crate) const BATCH_SIZE: usize = 1024;

/// `count` values spread evenly between `-limit` and `limit`.
pub(crate) fn uniform(random: &mut Rng, count: usize, limit: f32) -> Vec<f32> {
    (0..count).map(|_| random.i32(..) as f32 / i32::MAX as f32 * limit).collect()
}

/// A batch of samples in host memory.
pub(crate) struct Batch {
    pub(crate) inputs: PinnedBuffer<f32>,
    /// Each below [`CLASSES`].
    pub(crate) labels: PinnedBuffer<i32>,
}

pub(crate) fn generate(gpu: Gpu, random: &mut Rng, batches: usize) -> Result<Vec<Batch>> {
    let centres = uniform(random, CLASSES * FEATURES, 0.5);
    let batch = |_| {
        let mut inputs = uniform(random, BATCH_SIZE * FEATURES, 1.0);
        let mut labels = Vec::new();
        for sample in inputs.chunks_mut(FEATURES) {
            let class = random.usize(..CLASSES);
            for (feature, centre) in sample.iter_mut().zip(&centres[class * FEATURES..]) {
                *feature += centre;
            }
            labels.push(class as i32);
        }
        Ok(Batch { inputs: gpu.pin(&inputs)?, labels: gpu.pin(&labels)? })
    };
    (0..batches).map(batch).collect()
}
