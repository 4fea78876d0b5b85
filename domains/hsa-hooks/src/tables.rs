//! HSA's tables of functions. Each begins with its version and its size, and may be shorter or longer
//! than our bindings say. We never touch anything beyond the size that a table gives.

use std::sync::atomic::AtomicPtr;

use rocscope_core::RuntimeTable;
use rocscope_hsa_sys::*;

/// The name of HSA's root table.
pub const TABLE: &str = "hsa";

const HEADER_BYTES: usize = size_of::<ApiTableVersion>();

/// One live table.
pub struct Slots<T> {
    #[doc(hidden)]
    pub table: *mut T,
    bytes: usize,
}

impl<T> Slots<T> {
    /// The table, unless it is absent or of another major version, which orders slots otherwise.
    ///
    /// # Safety
    /// The pointer is null or to a live table.
    unsafe fn new(table: *mut T, major_version: u32) -> Option<Self> {
        // SAFETY: every table begins with its version.
        let version = unsafe { table.cast::<ApiTableVersion>().as_ref() }?;
        // What the header calls the minor version is the size.
        (version.major_id == major_version)
            .then_some(Self { table, bytes: version.minor_id as usize })
    }

    /// All its slots.
    pub fn all(&self) -> &[AtomicPtr<()>] {
        // SAFETY: the size is the table's own.
        unsafe { rocscope_core::hooks::slots(self.table, HEADER_BYTES, self.bytes) }
    }

    /// The slot at this address, if the table is long enough to have it.
    pub fn slot<F>(&self, field: *mut F) -> Option<&AtomicPtr<()>> {
        self.all().get((field.addr() - self.table.addr() - HEADER_BYTES) / 8)
    }

    /// A copy, with `None` for the functions that it lacks.
    pub(crate) fn copy(&self) -> T
    where
        T: Default,
    {
        let mut copy = T::default();
        // SAFETY: both are at least that long, and a table is nothing but integers and pointers.
        unsafe {
            self.table
                .cast::<u8>()
                .copy_to(std::ptr::from_mut(&mut copy).cast(), self.bytes.min(size_of::<T>()))
        };
        copy
    }
}

/// The runtime's live tables.
pub struct Tables {
    /// The functions of the HSA specification.
    pub core: Slots<CoreApiTable>,
    /// AMD's own.
    pub amd: Slots<AmdExtTable>,
    /// Those for images.
    pub image: Option<Slots<ImageExtTable>>,
    /// Those of the finalizer.
    pub finalizer: Option<Slots<FinalizerExtTable>>,
    /// Slots for a tool to fill, which the runtime calls.
    pub tools: Option<Slots<ToolsApiTable>>,
}

impl Tables {
    /// The tables, if this is HSA's root table and its major versions are those that we know.
    ///
    /// # Safety
    /// The table is the live one of its name.
    pub unsafe fn of(table: RuntimeTable) -> Option<Self> {
        // SAFETY: a live table with this name is HSA's root table.
        (table.name == TABLE).then(|| unsafe { Self::of_root(table) })?
    }

    /// # Safety
    /// The table is HSA's live root table.
    unsafe fn of_root(table: RuntimeTable) -> Option<Self> {
        let root = table.address.cast::<HsaApiTable>().as_ptr();
        // SAFETY: every version of the root table begins with four pointers, and gives its size.
        unsafe {
            let has_tools =
                (*root).version.minor_id as usize > std::mem::offset_of!(HsaApiTable, tools_);
            Some(Self {
                tools: has_tools
                    .then(|| Slots::new((*root).tools_, HSA_TOOLS_API_TABLE_MAJOR_VERSION))
                    .flatten(),
                core: Slots::new((*root).core_, HSA_CORE_API_TABLE_MAJOR_VERSION)?,
                amd: Slots::new((*root).amd_ext_, HSA_AMD_EXT_API_TABLE_MAJOR_VERSION)?,
                image: Slots::new((*root).image_ext_, HSA_IMAGE_API_TABLE_MAJOR_VERSION),
                finalizer: Slots::new(
                    (*root).finalizer_ext_,
                    HSA_FINALIZER_API_TABLE_MAJOR_VERSION,
                ),
            })
        }
    }
}
