//! Which loaded kernel a dispatch packet names, and how often each has been launched.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashMap;
use rocscope_plugin::Record;
use rustc_hash::FxBuildHasher;

/// A kernel that is or was loaded. Like its definition, it is never freed.
pub struct LoadedKernel {
    /// The address of its descriptor, or 0 once it is unloaded. The program has to order a launch
    /// after the load that gave it the address, and so after any unload before that.
    kernel_object: AtomicU64,
    definition: Record<'static>,
    launches: AtomicU64,
}

static KERNELS: LazyLock<DashMap<u64, &'static LoadedKernel, FxBuildHasher>> =
    LazyLock::new(DashMap::default);

pub(crate) fn add(kernel_object: u64, definition: Record<'static>) {
    let loaded =
        LoadedKernel { kernel_object: kernel_object.into(), definition, launches: 0.into() };
    let replaced = KERNELS.insert(kernel_object, Box::leak(Box::new(loaded)));
    replaced.inspect(|stale| stale.kernel_object.store(0, Relaxed));
}

pub(crate) fn remove(kernel_object: u64) {
    KERNELS.remove(&kernel_object).inspect(|(_, stale)| stale.kernel_object.store(0, Relaxed));
}

impl LoadedKernel {
    /// The kernel with this descriptor.
    pub fn find(kernel_object: u64) -> Option<&'static Self> {
        KERNELS.get(&kernel_object).map(|kernel| *kernel)
    }

    /// Whether it is still loaded, with this descriptor.
    #[inline]
    pub fn is_at(&self, kernel_object: u64) -> bool {
        self.kernel_object.load(Relaxed) == kernel_object && kernel_object != 0
    }

    /// Its definition, which has its id and its symbol.
    #[inline]
    pub fn definition(&self) -> Record<'static> {
        self.definition
    }

    /// Counts a launch, and returns its number.
    #[inline]
    pub fn count_launch(&self) -> u64 {
        self.launches.fetch_add(1, Relaxed) + 1
    }
}
