//! Names a kernel from the address of its descriptor alone, with no help from any runtime or tool.
//!
//! A loaded code object keeps its ELF header and dynamic symbols in device memory. The header is
//! on a page boundary at or before the descriptor, in the same allocation.

#![forbid(unsafe_code)]

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use rocscope_gpu_sim_interface::{KernelTime, KernelTimes};
use rustc_hash::FxHashMap;

use super::collective;
use crate::memory::{Memory, PageFault};

const PAGE_BYTES: u64 = 4096;
const DESCRIPTOR_BYTES: u64 = 64;

pub(super) struct Kernel {
    /// Without the `.kd` that ends a descriptor's symbol.
    pub(super) symbol: String,
    pub(super) time: KernelTime,
    pub(super) is_rccl: bool,
}

/// The kernels seen since code last changed, by descriptor.
#[derive(Default)]
pub(super) struct Kernels(FxHashMap<u64, Option<Arc<Kernel>>>);

impl Kernels {
    /// `None` for a kernel that is in no code object.
    pub(super) fn at(
        &mut self,
        descriptor: u64,
        memory: &Memory,
        times: &KernelTimes,
    ) -> Result<Option<Arc<Kernel>>, PageFault> {
        let allocation = memory.holder(descriptor, DESCRIPTOR_BYTES)?;
        let kernel = self.0.entry(descriptor).or_insert_with(|| {
            let pages = allocation.address / PAGE_BYTES..=descriptor / PAGE_BYTES;
            let image = pages.rev().find_map(|page| Image::at(page * PAGE_BYTES, memory))?;
            let symbol = image.symbol_at(descriptor)?;
            let is_rccl = collective::is_rccl_kernel(&symbol);
            Some(Arc::new(Kernel { time: times.of(&symbol), is_rccl, symbol }))
        });
        Ok(kernel.clone())
    }

    pub(super) fn forget(&mut self) {
        self.0.clear();
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct FileHeader {
    identity: [u8; 16],
    kind: u16,
    machine: u16,
    version: u32,
    entry: u64,
    segments_offset: u64,
    sections_offset: u64,
    flags: u32,
    header_bytes: u16,
    segment_bytes: u16,
    segments: u16,
    sections: [u16; 3],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Segment {
    kind: u32,
    flags: u32,
    file_offset: u64,
    address: u64,
    physical_address: u64,
    bytes: u64,
    memory_bytes_and_alignment: [u64; 2],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Symbol {
    name_offset: u32,
    info: u8,
    other: u8,
    section: u16,
    address: u64,
    bytes: u64,
}

/// A loaded code object. Addresses in it count from its header.
struct Image<'a> {
    memory: &'a Memory,
    base: u64,
    header: FileHeader,
}

impl<'a> Image<'a> {
    fn at(base: u64, memory: &'a Memory) -> Option<Self> {
        const AMDGPU: u16 = 224;
        let header: FileHeader = memory.read(base).ok()?;
        let is_code_object = header.identity.starts_with(b"\x7fELF") && header.machine == AMDGPU;
        is_code_object.then_some(Self { memory, base, header })
    }

    fn symbol_at(&self, descriptor: u64) -> Option<String> {
        const DYNAMIC_SEGMENT: u32 = 2;
        const HASH: u64 = 4;
        const STRINGS: u64 = 5;
        const SYMBOLS: u64 = 6;
        const GNU_HASH: u64 = 0x6fff_fef5;

        let dynamic = (self.array::<Segment>(self.header.segments_offset))
            .take(self.header.segments.into())
            .find(|segment| segment.kind == DYNAMIC_SEGMENT)?;
        let table = |wanted| {
            let mut tags = self.array::<[u64; 2]>(dynamic.address).take_while(|&[tag, _]| tag != 0);
            tags.find(|&[tag, _]| tag == wanted).map(|[_, address]| address)
        };
        let (symbols, strings) = (table(SYMBOLS)?, table(STRINGS)?);
        // Nothing states the number of symbols, but linkers put one of these right after them.
        let others = [HASH, GNU_HASH, STRINGS].into_iter().filter_map(table);
        let end = others.filter(|&address| address > symbols).min()?;

        self.array::<Symbol>(symbols)
            .take((end - symbols) as usize / size_of::<Symbol>())
            .filter(|symbol| symbol.address == descriptor - self.base)
            .find_map(|symbol| {
                let name = self.array::<u8>(strings.checked_add(symbol.name_offset.into())?);
                let name: Vec<u8> = name.take_while(|&byte| byte != 0).collect();
                // The journal's separators must not come in with a name.
                Some(String::from_utf8_lossy(name.strip_suffix(b".kd")?).replace(['\t', '\n'], " "))
            })
    }

    /// The elements from an address on, as far as memory goes.
    fn array<T: Pod>(&self, address: u64) -> impl Iterator<Item = T> {
        let addresses = (self.base.saturating_add(address)..u64::MAX).step_by(size_of::<T>());
        addresses.map_while(|address| self.memory.read(address).ok())
    }
}
