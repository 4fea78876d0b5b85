//! Making the definitions of a frozen executable, from what the runtime's loader says of it.

use std::ffi::c_void;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_hsa_hooks::agents::{self, Agent};
use rocscope_hsa_hooks::{Runtime, attribute, check};
use rocscope_hsa_sys::*;
use rocscope_plugin::{Address, CodeObjectInfo, CodeObjectOp, Handle, KernelInfo, OwnedRecord};

use crate::contents::{corrected_uri, remember_source};
use crate::registers::{self, Descriptor};

const REGISTER: rocscope_plugin::Operation = CodeObjectOp::KernelRegister.operation();

static LAST_CODE_OBJECT_ID: AtomicU64 = AtomicU64::new(0);
static LAST_KERNEL_ID: AtomicU64 = AtomicU64::new(0);

/// The definitions of an executable's code objects, each followed by those of its kernels.
pub(crate) fn executable(runtime: &Runtime, executable: hsa_executable_t) -> Vec<OwnedRecord> {
    let Some(loader) = Loader::new(runtime, executable) else { return Vec::new() };
    let code_objects = loader.code_objects().into_iter();
    code_objects.filter_map(|code_object| loader.describe(code_object)).flatten().collect()
}

struct Loader<'a> {
    runtime: &'a Runtime,
    functions: hsa_ven_amd_loader_1_01_pfn_t,
    executable: hsa_executable_t,
}

impl<'a> Loader<'a> {
    fn new(runtime: &'a Runtime, executable: hsa_executable_t) -> Option<Self> {
        let get_table = runtime.core.hsa_system_get_major_extension_table_fn?;
        let bytes = size_of::<hsa_ven_amd_loader_1_01_pfn_t>();
        let functions = attribute(|into| {
            // SAFETY: `into` points to a table of this type, and the function writes at most `bytes`.
            Some(unsafe { get_table(HSA_EXTENSION_AMD_LOADER as u16, 1, bytes, into) })
        })?;
        Some(Self { runtime, functions, executable })
    }

    fn code_objects(&self) -> Vec<hsa_loaded_code_object_t> {
        unsafe extern "C-unwind" fn collect(
            _: hsa_executable_t,
            item: hsa_loaded_code_object_t,
            list: *mut c_void,
        ) -> hsa_status_t {
            // SAFETY: the runtime passes on our `list`, which nothing else uses during the iteration.
            unsafe { &mut *list.cast::<Vec<hsa_loaded_code_object_t>>() }.push(item);
            HSA_STATUS_SUCCESS
        }
        let iterate = self.functions.hsa_ven_amd_loader_executable_iterate_loaded_code_objects;
        // SAFETY: the executable is live, and `list` points to the type of vector that `collect` fills.
        attribute(|list| Some(unsafe { iterate?(self.executable, Some(collect), list) }))
            .unwrap_or_default()
    }

    fn symbols(&self, agent: hsa_agent_t) -> Vec<hsa_executable_symbol_t> {
        unsafe extern "C-unwind" fn collect(
            _: hsa_executable_t,
            _: hsa_agent_t,
            item: hsa_executable_symbol_t,
            list: *mut c_void,
        ) -> hsa_status_t {
            // SAFETY: the runtime passes on our `list`, which nothing else uses during the iteration.
            unsafe { &mut *list.cast::<Vec<hsa_executable_symbol_t>>() }.push(item);
            HSA_STATUS_SUCCESS
        }
        let iterate = self.runtime.core.hsa_executable_iterate_agent_symbols_fn;
        // SAFETY: the executable is live, and `list` points to the type of vector that `collect` fills.
        attribute(|list| Some(unsafe { iterate?(self.executable, agent, Some(collect), list) }))
            .unwrap_or_default()
    }

    /// Returns `None` for a code object that belongs to the whole program instead of to one agent.
    /// Such a code object holds only variables.
    fn describe(&self, code_object: hsa_loaded_code_object_t) -> Option<Vec<OwnedRecord>> {
        let get_info = self.functions.hsa_ven_amd_loader_loaded_code_object_get_info?;
        // SAFETY: the handle is live, and each use below passes room for its attribute's type.
        let get = |what: u32, into| Some(unsafe { get_info(code_object, what, into) });
        let word = |what: u32| attribute::<u64>(|into| get(what, into));
        let handle =
            hsa_agent_t { handle: word(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT)? };
        let agent = agents::find(handle)?;
        let uri_length =
            attribute(|into| get(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH, into))?;
        let uri =
            text(uri_length, |into| get(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI, into))?;

        let mut info = CodeObjectInfo::default();
        info.id = LAST_CODE_OBJECT_ID.fetch_add(1, Relaxed) + 1;
        info.executable = Handle(self.executable.handle);
        info.load_address = Address(word(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE)?);
        info.load_bytes = word(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE)?;
        info.agent_id = agent.info.id;
        let elf_start =
            word(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE);
        let elf_bytes =
            word(HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE);
        let elf_start = elf_start.unwrap_or(0);
        info.checksum = remember_source(info.id, elf_start, elf_bytes.unwrap_or(0));
        let uri = corrected_uri(&uri, elf_start).unwrap_or(uri);

        let symbols = self.symbols(handle);
        let mut kernels: Vec<(KernelInfo, Vec<u8>)> =
            symbols.into_iter().filter_map(|symbol| self.kernel(symbol, &info, &agent)).collect();
        // The runtime lists symbols in a hash table's order. Sorting gives the same ids in every run.
        kernels.sort_by_key(|(kernel, _)| kernel.kernel_object);
        info.kernel_count = kernels.len() as u32;
        let mut definitions =
            vec![OwnedRecord::new(CodeObjectOp::Load).with_payload(&info).with_text(uri)];
        for (mut kernel, symbol) in kernels {
            kernel.id = LAST_KERNEL_ID.fetch_add(1, Relaxed) + 1;
            let symbol = self.runtime.tracer.truncate_text(REGISTER, &symbol);
            definitions.push(OwnedRecord::new(REGISTER).with_payload(&kernel).with_text(symbol));
        }
        Some(definitions)
    }

    /// Describes a symbol and returns its name too, if it is a kernel that lies in this code object.
    fn kernel(
        &self,
        symbol: hsa_executable_symbol_t,
        code_object: &CodeObjectInfo,
        agent: &Agent,
    ) -> Option<(KernelInfo, Vec<u8>)> {
        let get_info = self.runtime.core.hsa_executable_symbol_get_info_fn?;
        // SAFETY: the handle is live, and each use below passes room for its attribute's type.
        let get = |what: u32, into| Some(unsafe { get_info(symbol, what, into) });
        let number = |what: u32| attribute::<u32>(|into| get(what, into));
        if number(HSA_EXECUTABLE_SYMBOL_INFO_TYPE)? != HSA_SYMBOL_KIND_KERNEL {
            return None;
        }
        let address: u64 = attribute(|into| get(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, into))?;
        if address.checked_sub(code_object.load_address.0)? >= code_object.load_bytes {
            return None;
        }

        let mut kernel = KernelInfo::default();
        kernel.code_object_id = code_object.id;
        kernel.kernel_object = Address(address);
        kernel.agent_id = code_object.agent_id;
        kernel.kernarg_bytes = number(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE)?;
        kernel.kernarg_alignment =
            number(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT)?;
        kernel.group_segment_bytes = number(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE)?;
        kernel.private_segment_bytes =
            number(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE)?;
        if let Some(descriptor) = self.descriptor(address) {
            let counts = registers::count(&descriptor, &agent.name);
            kernel.sgprs = counts.scalar;
            kernel.vgprs = counts.vector;
            kernel.accum_vgprs = counts.accumulation;
            kernel.wavefront_size = registers::wavefront_size(&descriptor);
            kernel.workgroup_compute_units = registers::workgroup_compute_units(&descriptor);
            kernel.entry_offset = registers::entry_offset(&descriptor);
        }
        let name_length = number(HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH)?;
        let name = text(name_length, |into| get(HSA_EXECUTABLE_SYMBOL_INFO_NAME, into))?;
        Some((kernel, name))
    }

    /// The host may not be able to read a GPU's memory, so this reads the loader's own copy.
    fn descriptor(&self, device_address: u64) -> Option<Descriptor> {
        let query = self.functions.hsa_ven_amd_loader_query_host_address?;
        // SAFETY: the function only looks the address up, and writes one pointer through `into`.
        let host_address: usize =
            attribute(|into| Some(unsafe { query(device_address as *const c_void, into.cast()) }))?;
        // SAFETY: a kernel object is a whole descriptor. The loader keeps its copy until the executable
        // is destroyed, which cannot happen before the freeze has returned.
        unsafe { (host_address as *const Descriptor).as_ref() }.copied()
    }
}

/// Reads a text attribute. Its length counts no NUL, but some releases write one after it.
fn text(length: u32, get: impl FnOnce(*mut c_void) -> Option<hsa_status_t>) -> Option<Vec<u8>> {
    let mut bytes = vec![0_u8; length as usize + 1];
    check(get(bytes.as_mut_ptr().cast())?)?;
    bytes.truncate(bytes.iter().position(|byte| *byte == 0)?);
    Some(bytes)
}
