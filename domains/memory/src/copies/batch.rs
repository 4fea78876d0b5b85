//! The copies that one operation of `hsa_amd_memory_async_batch_copy` makes.

use rocscope_hsa_hooks::Runtime;
use rocscope_hsa_hooks::copies::{End, describe};
use rocscope_hsa_sys::*;
use rocscope_plugin::CopyPath;

use super::in_flight::Entries;

/// The operations from the front of the array whose layout is known. Another version may have another
/// size, so nothing after it can be found.
///
/// # Safety
/// The pointer is null or to that many operations, which outlive the result.
pub(super) unsafe fn known_operations<'a>(
    first: *const hsa_amd_memory_copy_op_t,
    count: u32,
) -> impl Iterator<Item = &'a hsa_amd_memory_copy_op_t> {
    let count = if first.is_null() { 0 } else { count as usize };
    // SAFETY: the operations before this one have our layout, and every version begins with its number.
    (0..count).map_while(move |index| unsafe {
        let operation = first.add(index);
        (u32::from((*operation).version) == HSA_AMD_MEMORY_COPY_OP_VERSION).then(|| &*operation)
    })
}

/// The operation's copies, or `None` if its type is unknown or it lacks a list.
///
/// # Safety
/// Each of the operation's lists is null or has as many entries as the operation says.
pub(super) unsafe fn entries(
    runtime: &Runtime,
    operation: &hsa_amd_memory_copy_op_t,
) -> Option<Entries> {
    let kind = u32::from(operation.type_);
    // An indirect copy is given the place from which the GPU will read an address.
    let (has_source, has_destination) = match kind {
        HSA_AMD_MEMORY_COPY_OP_LINEAR
        | HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST
        | HSA_AMD_MEMORY_COPY_OP_LINEAR_SWAP => (true, true),
        HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRC => (false, true),
        HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_DST => (true, false),
        HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRCDST => (false, false),
        _ => return None,
    };
    let mut entries = Entries::new();
    for index in 0..usize::from(operation.num_entries.max(1)) {
        // SAFETY: the caller vouches for the lists.
        let Entry { mut source, mut destination, bytes } = unsafe { entry(operation, index) }?;
        if !has_source {
            source.address = 0;
        }
        if !has_destination {
            destination.address = 0;
        }
        entries.push(describe(runtime, CopyPath::BATCH, source, destination, bytes));
        if kind == HSA_AMD_MEMORY_COPY_OP_LINEAR_SWAP {
            let bytes_back =
                if operation.num_entries == 0 { operation.dst_size as u64 } else { bytes };
            entries.push(describe(runtime, CopyPath::BATCH, destination, source, bytes_back));
        }
    }
    Some(entries)
}

/// Where the operation's first copy goes.
///
/// # Safety
/// As for [`entries`].
pub(super) unsafe fn first_destination(operation: &hsa_amd_memory_copy_op_t) -> u64 {
    let is_known = u32::from(operation.type_) <= HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRCDST;
    // SAFETY: the caller vouches for the lists of a type that we know.
    let first = is_known.then(|| unsafe { entry(operation, 0) }).flatten();
    first.map_or(0, |entry| entry.destination.address)
}

struct Entry {
    source: End,
    destination: End,
    bytes: u64,
}

/// An operation with no count of entries has one copy in its own fields. Otherwise those fields point to
/// lists, except that a broadcast keeps its one source and its one size.
///
/// # Safety
/// Each of the operation's lists is null or has an entry with this index.
unsafe fn entry(operation: &hsa_amd_memory_copy_op_t, index: usize) -> Option<Entry> {
    let has_many_destinations = operation.num_entries > 0;
    let is_broadcast = u32::from(operation.type_) == HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST;
    let has_many_sources = has_many_destinations && !is_broadcast;
    // SAFETY: each union is a word, and the count says which of its fields is meant. The caller vouches
    // for the lists.
    unsafe {
        let (source, bytes) = match has_many_sources {
            true => (item(operation.src.list, index)?, item(operation.size.list, index)?),
            false => (operation.src.one, operation.size.one),
        };
        let (destination, destination_agent) = match has_many_destinations {
            true => (item(operation.dst.list, index)?, item(operation.dst_agent.list, index)?),
            false => (operation.dst.one, operation.dst_agent.one),
        };
        Some(Entry {
            source: End { address: source as u64, named: Some(operation.src_agent) },
            destination: End { address: destination as u64, named: Some(destination_agent) },
            bytes: bytes as u64,
        })
    }
}

/// # Safety
/// The list is null or has an item with this index.
unsafe fn item<T: Copy>(list: *const T, index: usize) -> Option<T> {
    // SAFETY: the caller vouches for the index.
    (!list.is_null()).then(|| unsafe { *list.add(index) })
}
