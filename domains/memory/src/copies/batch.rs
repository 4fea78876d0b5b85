//! Decoding the operations of `hsa_amd_memory_async_batch_copy`.
//!
//! An operation has one completion signal and one or more copies. With no count of entries, its own
//! fields describe one copy. Otherwise those fields point to lists, except that a broadcast keeps its
//! one source and its one size.

use rocscope_hsa_hooks::Runtime;
use rocscope_hsa_hooks::copies::{End, describe};
use rocscope_hsa_sys::*;
use rocscope_plugin::CopyPath;

use super::in_flight::Entries;

/// The operations at the front of the array whose version we know. Another version may have another
/// size, so nothing after it can be found.
///
/// # Safety
/// `first` points to `count` operations, which stay valid for `'a`.
pub(super) unsafe fn known_operations<'a>(
    first: *const hsa_amd_memory_copy_op_t,
    count: u32,
) -> impl Iterator<Item = &'a hsa_amd_memory_copy_op_t> {
    // SAFETY: all the earlier operations have our layout, so this one begins at that offset. Every
    // version begins with its number, and we read no more unless that is ours.
    (0..count as usize).map_while(move |index| unsafe {
        let operation = first.add(index);
        (u32::from((*operation).version) == HSA_AMD_MEMORY_COPY_OP_VERSION).then(|| &*operation)
    })
}

/// The operation's copies, or `None` if its type is unknown or one of its lists is null.
///
/// # Safety
/// Each of the operation's lists is null or has as many entries as the operation says.
pub(super) unsafe fn entries(
    runtime: &Runtime,
    operation: &hsa_amd_memory_copy_op_t,
) -> Option<Entries> {
    let kind = u32::from(operation.type_);
    // An indirect copy has no address for that end, only a place from which the GPU will read one.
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
        // SAFETY: the index is below the operation's count, so each list that is not null has it.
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

/// The destination address of the operation's first copy, or 0 if that is not known.
///
/// # Safety
/// As for [`entries`].
pub(super) unsafe fn first_destination(operation: &hsa_amd_memory_copy_op_t) -> u64 {
    if u32::from(operation.type_) > HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRCDST {
        return 0;
    }
    // SAFETY: the type is one that we know, and an operation that has lists has at least one entry.
    unsafe { entry(operation, 0) }.map_or(0, |entry| entry.destination.address)
}

struct Entry {
    source: End,
    destination: End,
    bytes: u64,
}

/// # Safety
/// Each of the operation's lists is null or has an entry with this index.
unsafe fn entry(operation: &hsa_amd_memory_copy_op_t, index: usize) -> Option<Entry> {
    let has_many_destinations = operation.num_entries > 0;
    let is_broadcast = u32::from(operation.type_) == HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST;
    let has_many_sources = has_many_destinations && !is_broadcast;
    // SAFETY: every field of these unions is one plain word, and the count says which one is meant.
    // Each list is null or has this index, as `item` requires.
    unsafe {
        let source =
            if has_many_sources { item(operation.src.list, index)? } else { operation.src.one };
        let bytes =
            if has_many_sources { item(operation.size.list, index)? } else { operation.size.one };
        let (destination, destination_agent) = if has_many_destinations {
            (item(operation.dst.list, index)?, item(operation.dst_agent.list, index)?)
        } else {
            (operation.dst.one, operation.dst_agent.one)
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
    // SAFETY: the list is not null, so it has this index.
    (!list.is_null()).then(|| unsafe { *list.add(index) })
}
