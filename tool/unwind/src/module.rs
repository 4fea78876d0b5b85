//! A loaded program or library, read from its ELF headers in memory.

use std::ffi::{CStr, OsStr};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};

use crate::hash::Hash;
use crate::maps::Mapping;
use crate::memory::{read, read_bytes};

/// The headers and the build id lie within this much of a file's start.
const FINGERPRINT_BYTES: usize = 1024;
const MAX_NOTES_BYTES: u64 = 64 << 10;
const NT_GNU_BUILD_ID: u32 = 3;

const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_GNU_HASH: u64 = 0x6fff_fef5;

/// What identifies a module's file to whoever reads the stacks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ModuleFile {
    /// Its absolute path.
    pub path: Vec<u8>,
    /// Its GNU build id, which is empty if it has none.
    pub build_id: Vec<u8>,
    /// Without a build id, its size. It is 0 if the file had already been replaced.
    pub bytes: u64,
    /// Without a build id, when it was last written, in nanoseconds since 1970.
    pub modified_ns: u64,
}

pub(crate) struct Module {
    pub(crate) file: ModuleFile,
    /// From its first executable segment to its last.
    pub(crate) code: Range<u64>,
    /// What the loader has added to the addresses in its file.
    pub(crate) bias: u64,
    /// The address of its `.eh_frame_hdr` section.
    pub(crate) unwind_index: Option<u64>,
    dynamic: Option<Range<u64>>,
    inode: u64,
    file_start: u64,
    fingerprint: u64,
}

impl Module {
    /// The module that has `address` in this mapping, unless the file is no ELF file.
    pub(crate) fn read(mapping: &Mapping, address: u64) -> Option<Self> {
        let file_start = mapping.file_start?;
        let segments = program_headers(file_start)?;
        let is_code = |it: &&Elf64_Phdr| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_X != 0;
        let offset = address - mapping.range.start + mapping.offset;
        let mut code_segments = segments.iter().filter(is_code);
        let own =
            code_segments.find(|it| offset >= it.p_offset && offset - it.p_offset < it.p_filesz)?;
        let bias = address.wrapping_sub(own.p_vaddr.wrapping_add(offset - own.p_offset));

        let range_of = |segment: &Elf64_Phdr| {
            let start = bias.wrapping_add(segment.p_vaddr);
            start..start.saturating_add(segment.p_memsz)
        };
        let of_type = |kind| segments.iter().filter(move |it| it.p_type == kind);
        let code = segments.iter().filter(is_code).map(range_of);
        let build_id = of_type(libc::PT_NOTE).find_map(|it| build_id(range_of(it), it.p_align));
        Some(Self {
            file: describe(mapping, build_id),
            code: code.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end))?,
            bias,
            unwind_index: of_type(libc::PT_GNU_EH_FRAME).next().map(|it| range_of(it).start),
            dynamic: of_type(libc::PT_DYNAMIC).next().map(range_of),
            inode: mapping.inode,
            file_start,
            fingerprint: fingerprint(file_start)?,
        })
    }

    /// Whether its headers are still where they were.
    pub(crate) fn is_in_memory(&self) -> bool {
        fingerprint(self.file_start) == Some(self.fingerprint)
    }

    /// Whether the kernel still lists its file at its addresses.
    pub(crate) fn is_among(&self, mappings: &[Mapping]) -> bool {
        mappings.iter().any(|mapping| {
            mapping.range.contains(&self.code.start)
                && mapping.inode == self.inode
                && mapping.path == self.file.path
        })
    }

    /// The address of a symbol that it exports. `dlsym` would take the dynamic linker's lock.
    pub(crate) fn symbol(&self, name: &CStr) -> Option<u64> {
        let table = self.dynamic_address(DT_GNU_HASH)?;
        let symbols = self.dynamic_address(DT_SYMTAB)?;
        let names = self.dynamic_address(DT_STRTAB)?;
        let [bucket_count, first_hashed, filter_words, _] = read::<[u32; 4]>(table)?.map(u64::from);
        let buckets = table + 16 + 8 * filter_words;
        let chains = buckets + 4 * bucket_count;

        let add_byte = |hash: u32, byte: &u8| hash.wrapping_mul(33).wrapping_add((*byte).into());
        let hash = name.to_bytes().iter().fold(5381, add_byte);
        let bucket = u64::from(hash).checked_rem(bucket_count)?;
        let first = u64::from(read::<u32>(buckets + 4 * bucket)?);
        let name = name.to_bytes_with_nul();
        for index in first.. {
            // An entry is its symbol's hash, but for the lowest bit, which marks a chain's end.
            let entry = read::<u32>(chains + 4 * index.checked_sub(first_hashed)?)?;
            if entry | 1 == hash | 1 {
                let symbol =
                    read::<Elf64_Sym>(symbols.checked_add(index * size_of::<Elf64_Sym>() as u64)?)?;
                let own_name = read_bytes(names.checked_add(symbol.st_name.into())?, name.len());
                if symbol.st_shndx != 0 && own_name.as_deref() == Some(name) {
                    return Some(self.bias.wrapping_add(symbol.st_value));
                }
            }
            if entry & 1 == 1 {
                break;
            }
        }
        None
    }

    fn dynamic_address(&self, wanted: u64) -> Option<u64> {
        let entries = self.dynamic.clone()?.step_by(16).map_while(read::<[u64; 2]>);
        let mut entries = entries.take_while(|[tag, _]| *tag != 0);
        let [_, address] = entries.find(|[tag, _]| *tag == wanted)?;
        // The loader relocates the address in place, unless the section is read-only.
        Some(if address < self.bias { self.bias.wrapping_add(address) } else { address })
    }
}

fn program_headers(file_start: u64) -> Option<Vec<Elf64_Phdr>> {
    let header = read::<Elf64_Ehdr>(file_start)?;
    if !header.e_ident.starts_with(b"\x7fELF\x02") {
        return None;
    }
    let first = file_start.checked_add(header.e_phoff)?;
    let address = |index| first.wrapping_add(index * size_of::<Elf64_Phdr>() as u64);
    (0..u64::from(header.e_phnum)).map(|index| read(address(index))).collect()
}

fn fingerprint(file_start: u64) -> Option<u64> {
    Some(Hash::EMPTY.bytes(&read_bytes(file_start, FINGERPRINT_BYTES)?).0)
}

/// A note is the sizes of its name and its value, its type, and then those two, each padded.
fn build_id(notes: Range<u64>, alignment: u64) -> Option<Vec<u8>> {
    let alignment = if alignment == 8 { 8 } else { 4 };
    let end = notes.end.min(notes.start.saturating_add(MAX_NOTES_BYTES));
    let mut note = notes.start;
    while note < end {
        let [name_bytes, value_bytes, kind] = read::<[u32; 3]>(note)?;
        let value = (note + 12 + u64::from(name_bytes)).next_multiple_of(alignment);
        let next = value + u64::from(value_bytes);
        if kind == NT_GNU_BUILD_ID && next <= end && read::<[u8; 4]>(note + 12)? == *b"GNU\0" {
            return read_bytes(value, value_bytes as usize);
        }
        note = next.next_multiple_of(alignment);
    }
    None
}

fn describe(mapping: &Mapping, build_id: Option<Vec<u8>>) -> ModuleFile {
    let mut file = ModuleFile {
        path: mapping.path.clone(),
        build_id: build_id.unwrap_or_default(),
        bytes: 0,
        modified_ns: 0,
    };
    if file.build_id.is_empty()
        && !mapping.is_deleted
        && let Ok(metadata) = std::fs::metadata(OsStr::from_bytes(&mapping.path))
    {
        file.bytes = metadata.len();
        file.modified_ns = (metadata.mtime() as u64)
            .wrapping_mul(1_000_000_000)
            .wrapping_add(metadata.mtime_nsec() as u64);
    }
    file
}
