//! A synthetic classification problem: each class is a cloud of points around its own centre.

use anyhow::Result;
use rocscope_demo::hip::{Gpu, PinnedBuffer};

pub(crate) const FEATURES: usize = 512;
pub(crate) const CLASSES: usize = 128;
pub(crate) const BATCH_SIZE: usize = 1024;

/// A seeded linear congruential generator, so that every run trains alike.
pub(crate) struct Random(pub(crate) u64);

impl Random {
    /// `count` values spread evenly between `-limit` and `limit`.
    pub(crate) fn uniform(&mut self, count: usize, limit: f32) -> Vec<f32> {
        (0..count).map(|_| self.next().cast_signed() as f32 / i32::MAX as f32 * limit).collect()
    }

    fn next(&mut self) -> u32 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 32) as u32
    }
}

/// A batch of samples in host memory.
pub(crate) struct Batch {
    pub(crate) inputs: PinnedBuffer<f32>,
    /// Each below [`CLASSES`].
    pub(crate) labels: PinnedBuffer<i32>,
}

pub(crate) fn generate(gpu: Gpu, random: &mut Random, batches: usize) -> Result<Vec<Batch>> {
    let centres = random.uniform(CLASSES * FEATURES, 0.5);
    let batch = |_| {
        let mut inputs = random.uniform(BATCH_SIZE * FEATURES, 1.0);
        let mut labels = Vec::new();
        for sample in inputs.chunks_mut(FEATURES) {
            let class = random.next() as usize % CLASSES;
            for (feature, centre) in sample.iter_mut().zip(&centres[class * FEATURES..]) {
                *feature += centre;
            }
            labels.push(class as i32);
        }
        Ok(Batch { inputs: gpu.pin(&inputs)?, labels: gpu.pin(&labels)? })
    };
    (0..batches).map(batch).collect()
}
