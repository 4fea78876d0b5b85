//! The loaded kernels, by the address that a dispatch packet names, with their counts of launches.
//!
//! Each queue caches references to the kernels that it has launched, and a launch must not pay for a
//! reference count. So a kernel's slot is never deallocated. After an unload it is reused for another
//! kernel, and a cache calls [`LoadedKernel::holds`] to check that the slot is still its kernel's.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::sync::{Arc, LazyLock, Mutex};

use dashmap::DashMap;
use rocscope_core::bias::{BiasedCounter, Permit};
use rocscope_core::os::lock;
use rocscope_core::{Tracer, guarded_cold};
use rocscope_plugin::abi::PAYLOAD;
use rocscope_plugin::{CodeObjectOp, KernelInfo, OwnedRecord, Record};
use rustc_hash::FxBuildHasher;

use crate::metadata::kernel_metadata;

/// A launch that another thread publishes cannot be given its stack. We then try this many in all.
const STACK_ATTEMPTS: u8 = 4;

/// The slot of a loaded kernel.
///
/// Relaxed accesses are enough. The program must order a launch after the load that gave it the
/// kernel's address, and so after any earlier unload of the slot.
#[derive(Default)]
pub struct LoadedKernel {
    /// The address of the kernel's descriptor, or 0 while the slot is free.
    kernel_object: AtomicU64,
    id: AtomicU64,
    launches: BiasedCounter,
    /// It is 0 once a stored launch has had a call stack.
    stack_attempts: AtomicU8,
    details: Mutex<Option<Details>>,
}

struct Details {
    definition: Arc<OwnedRecord>,
    /// The answer of the user's kernel filter, once it has been asked.
    is_admitted: Option<bool>,
    /// Whether a thread has set out to define the kernel's metadata.
    has_metadata: bool,
}

static KERNELS: LazyLock<DashMap<u64, &'static LoadedKernel, FxBuildHasher>> =
    LazyLock::new(DashMap::default);
static FREE_SLOTS: Mutex<Vec<&'static LoadedKernel>> = Mutex::new(Vec::new());

pub(crate) fn add(kernel: &KernelInfo, definition: Arc<OwnedRecord>) {
    let slot = lock(&FREE_SLOTS).pop().unwrap_or_else(|| Box::leak(Box::default()));
    *lock(&slot.details) = Some(Details { definition, is_admitted: None, has_metadata: false });
    slot.id.store(kernel.id, Relaxed);
    slot.launches.reset();
    slot.stack_attempts.store(STACK_ATTEMPTS, Relaxed);
    slot.kernel_object.store(kernel.kernel_object.0, Relaxed);
    if let Some(stale) = KERNELS.insert(kernel.kernel_object.0, slot) {
        stale.free();
    }
}

pub(crate) fn remove(kernel_object: u64) {
    if let Some((_, slot)) = KERNELS.remove(&kernel_object) {
        slot.free();
    }
}

impl LoadedKernel {
    /// Finds the kernel whose descriptor is at this address.
    pub fn find(kernel_object: u64) -> Option<&'static Self> {
        KERNELS.get(&kernel_object).map(|kernel| *kernel)
    }

    /// Whether the slot still holds the kernel with this descriptor and this id.
    #[inline]
    pub fn holds(&self, kernel_object: u64, id: u64) -> bool {
        self.kernel_object.load(Relaxed) == kernel_object
            && self.id.load(Relaxed) == id
            && kernel_object != 0
    }

    /// The kernel's definition, which has its id and its symbol. There is none after an unload.
    pub fn definition(&self) -> Option<Arc<OwnedRecord>> {
        lock(&self.details).as_ref().map(|details| details.definition.clone())
    }

    /// Whether the user's filter admits the kernel. The filter is asked only once.
    pub fn is_admitted(&self, filter: impl FnOnce(Record<'_>) -> bool) -> bool {
        lock(&self.details).as_mut().is_none_or(|Details { definition, is_admitted, .. }| {
            *is_admitted.get_or_insert_with(|| filter(definition.as_record()))
        })
    }

    /// Defines the metadata of the kernel with this id, unless that has been done or the slot no longer
    /// holds it. This runs plugin code, so the caller must hold no lock.
    pub fn define_metadata(&self, tracer: &'static Tracer, id: u64) {
        let Some(kernel) = self.claim_metadata(id) else { return };
        guarded_cold(|| {
            let info: KernelInfo = kernel.as_record().payload()?;
            let is_its_own = |load: Record<'_>| load.field(PAYLOAD) == info.code_object_id;
            let code_object = tracer.last_definition(CodeObjectOp::Load.into(), is_its_own)?;
            // If this fails, a plugin that asks for the metadata is told why.
            let metadata =
                kernel_metadata(code_object.as_record(), kernel.as_record(), true).ok()?;
            Some(tracer.define(metadata))
        });
    }

    /// Gives the kernel's definition to the first thread that asks.
    fn claim_metadata(&self, id: u64) -> Option<Arc<OwnedRecord>> {
        let mut details = lock(&self.details);
        let details = details.as_mut().filter(|_| self.id.load(Relaxed) == id)?;
        let is_first = !std::mem::replace(&mut details.has_metadata, true);
        is_first.then(|| details.definition.clone())
    }

    /// Counts a launch, and returns its number, counted from 1.
    #[inline(always)]
    pub fn count_launch(&self, permit: Permit) -> u64 {
        self.launches.next(permit)
    }

    /// Whether the next stored launch is to have a call stack, because none has had one.
    #[inline(always)]
    pub fn awaits_stack(&self) -> bool {
        self.stack_attempts.load(Relaxed) != 0
    }

    /// Says whether a launch could be given its stack.
    pub fn note_stack_attempt(&self, has_succeeded: bool) {
        let lower = |left: u8| if has_succeeded { Some(0) } else { left.checked_sub(1) };
        // It fails only if another thread has used up the attempts.
        let _ = self.stack_attempts.fetch_update(Relaxed, Relaxed, lower);
    }

    fn free(&'static self) {
        self.kernel_object.store(0, Relaxed);
        *lock(&self.details) = None;
        lock(&FREE_SLOTS).push(self);
    }
}
