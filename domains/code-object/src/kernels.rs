//! Which loaded kernel a dispatch packet names, and how often each has been launched.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashMap;
use rocscope_plugin::Record;
use rustc_hash::FxBuildHasher;

/// Like its definition, it is never freed.
struct Loaded {
    /// The address of its descriptor, or 0 once it is unloaded. The program has to order a launch
    /// after the load that gave it the address, and so after any unload before that.
    kernel_object: AtomicU64,
    definition: Record<'static>,
    launches: AtomicU64,
}

static KERNELS: LazyLock<DashMap<u64, &'static Loaded, FxBuildHasher>> =
    LazyLock::new(DashMap::default);

pub(crate) fn add(kernel_object: u64, definition: Record<'static>) {
    let loaded = Loaded { kernel_object: kernel_object.into(), definition, launches: 0.into() };
    let replaced = KERNELS.insert(kernel_object, Box::leak(Box::new(loaded)));
    replaced.inspect(|stale| stale.kernel_object.store(0, Relaxed));
}

pub(crate) fn remove(kernel_object: u64) {
    KERNELS.remove(&kernel_object).inspect(|(_, stale)| stale.kernel_object.store(0, Relaxed));
}

/// The kernels that a queue has launched lately, which spares most launches the shared map's lock.
pub struct RecentKernels([Option<&'static Loaded>; 256]);

impl Default for RecentKernels {
    fn default() -> Self {
        Self([None; _])
    }
}

impl RecentKernels {
    /// Counts a launch of the kernel with this descriptor. Returns its definition, with its id, and
    /// the number of this launch.
    #[inline]
    pub fn count_launch(&mut self, kernel_object: u64) -> Option<(Record<'static>, u64)> {
        let place = &mut self.0[(kernel_object.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize];
        if place.is_none_or(|kernel| {
            kernel.kernel_object.load(Relaxed) != kernel_object || kernel_object == 0
        }) {
            *place = KERNELS.get(&kernel_object).map(|kernel| *kernel);
        }
        place.map(|kernel| (kernel.definition, kernel.launches.fetch_add(1, Relaxed) + 1))
    }
}
