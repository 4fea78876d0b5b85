//! HIP's blit kernels, with which it makes some copies and all fills.
//!
//! HSA sees such a copy only as a dispatch. We recognise the kernel by its name, decode its arguments,
//! and give it a record as a copy too. In a graph, the arguments also tell which node a kernel belongs
//! to: one fill may take up to three kernels.

mod buffers;
mod images;

use std::ptr::NonNull;

use rocscope_core::{GraphWork, NodeKind, Origin, Part};
use rocscope_hsa_hooks::Runtime;
use rocscope_hsa_hooks::copies::{End, describe, owner};
use rocscope_plugin::{CopyPath, Dispatch, Domain, KernelInfo, MemoryCopy, Reason, Record, Timing};

use crate::COPY;
use crate::kernel_kind::HIP_PREFIX;
use crate::known_kernel::KnownKernel;
use crate::packet::Packet;

/// HIP splits a fill at multiples of this size, into a head, a body and a tail with a kernel each.
const FILL_ALIGNMENT: u64 = 16;
/// We take a batch that claims more copies than this for one that we have misread.
const MAX_BATCH: u32 = 1 << 20;

/// The first words of a kernel's arguments. No blit kernel has anything that we need beyond them.
type Arguments = [u64; 16];

/// One copy, as a kernel's arguments describe it.
struct Blit {
    source: u64,
    destination: u64,
    bytes: u64,
    /// It is 0 for a linear copy.
    rows: u64,
}

/// A 32-bit argument is the low or the high half of a word.
fn low_half(word: u64) -> u64 {
    word & u64::from(u32::MAX)
}

fn high_half(word: u64) -> u64 {
    word >> 32
}

/// The copies that one kernel makes. Only a batch has several.
#[derive(Clone)]
pub(crate) struct Copies(Vec<MemoryCopy>);

impl Copies {
    /// Decodes a kernel of [`NodeKind::Copy`]. If that fails, the ledger counts the kernel.
    #[cold]
    pub(crate) fn of(runtime: &Runtime, kernel: Record<'_>, packet: Packet) -> Option<Box<Self>> {
        let Some(blits) = decode(runtime, kernel, packet) else {
            runtime.tracer.note(Domain::Memory, Reason::UNKNOWN_BLIT, 1);
            return None;
        };
        let copy = |blit: Blit| {
            let source = End { address: blit.source, named: None };
            let destination = End { address: blit.destination, named: None };
            let mut copy =
                describe(runtime, CopyPath::BLIT_KERNEL, source, destination, blit.bytes);
            copy.rows = blit.rows;
            copy
        };
        Some(Box::new(Self(blits.into_iter().map(copy).collect())))
    }

    /// Enters the copies in the ledger as unfinished.
    pub(crate) fn begin(&self, origin: &Origin) {
        for _ in &self.0 {
            origin.begin(COPY);
        }
    }

    /// Writes the copies' records, with the origin and the times of their kernel. The caller holds no
    /// lock, because this runs plugins' callbacks.
    pub(crate) fn finish(
        self,
        runtime: &Runtime,
        origin: &mut Origin,
        kernel: &Dispatch,
        times_ns: [u64; 2],
    ) {
        let mut timing = kernel.timing;
        if self.0.len() > 1 {
            timing |= Timing::SHARED;
            runtime.tracer.note(Domain::Memory, Reason::SHARED_TIMES, self.0.len() as u64);
        }
        for mut copy in self.0 {
            copy.dispatch_id = kernel.id;
            copy.enqueue_ns = kernel.enqueue_ns;
            copy.range_id = kernel.range_id;
            copy.stream_id = kernel.stream_id;
            copy.graph = kernel.graph;
            copy.timing = timing;
            copy.raw_start_ns = kernel.raw_start_ns;
            copy.raw_end_ns = kernel.raw_end_ns;
            origin.finish(COPY, times_ns, &copy);
        }
    }
}

/// Describes the kernel in this packet for the numbering of a graph's nodes.
#[inline]
pub(crate) fn graph_work(
    runtime: &Runtime,
    known: Option<KnownKernel>,
    packet: Packet,
) -> GraphWork {
    let signature = packet.signature();
    let work = GraphWork { kind: NodeKind::Kernel, signature, part: Part::Whole };
    match known {
        Some(known) if known.kind != NodeKind::Kernel => {
            let work = GraphWork { kind: known.kind, ..work };
            blit_graph_work(runtime, known, packet, work).unwrap_or(work)
        }
        _ => work,
    }
}

/// All fills have one kernel, and so have many copies. So we tell them apart by where they write.
#[cold]
fn blit_graph_work(
    runtime: &Runtime,
    known: KnownKernel,
    packet: Packet,
    work: GraphWork,
) -> Option<GraphWork> {
    let definition = known.loaded.definition()?;
    let kernel = definition.as_record();
    if work.kind == NodeKind::Copy {
        let signature = decode(runtime, kernel, packet)?.first()?.destination;
        return Some(GraphWork { signature, ..work });
    }
    if kernel.text_bytes().strip_prefix(HIP_PREFIX)? != b"fillBufferAligned.kd" {
        return None;
    }
    let filled = buffers::filled_addresses(read_arguments(kernel, packet)?)?;
    let part = if !filled.start.is_multiple_of(FILL_ALIGNMENT) {
        Part::Head(filled.end)
    } else if filled.end.is_multiple_of(FILL_ALIGNMENT) {
        Part::Body(filled.start, filled.end)
    } else {
        Part::Tail(filled.start)
    };
    Some(GraphWork { signature: filled.start, part, ..work })
}

/// A dispatch in which only the packet's sizes are filled in.
#[inline]
fn sizes(packet: Packet) -> Dispatch {
    let mut dispatch = Dispatch::default();
    packet.geometry().write_to(&mut dispatch);
    dispatch
}

fn decode(runtime: &Runtime, kernel: Record<'_>, packet: Packet) -> Option<Vec<Blit>> {
    let arguments = read_arguments(kernel, packet)?;
    let name = kernel.text_bytes().strip_prefix(HIP_PREFIX)?;
    if name == b"copyBufferBatch.kd" {
        // The first argument points to a list with one entry for each row of workgroups.
        let [list, ..] = arguments;
        let Dispatch { grid_work_items: grid, workgroup_work_items: workgroup, .. } = sizes(packet);
        let count = grid.y.checked_div(workgroup.y).filter(|count| *count <= MAX_BATCH)?;
        let mut words = vec![0; 4 * count as usize];
        read_pointee(runtime, packet, list, &mut words)?;
        return words.as_chunks().0.iter().copied().map(buffers::batch_entry).collect();
    }
    let read_descriptor = |address| {
        let mut descriptor = images::Descriptor::default();
        read_pointee(runtime, packet, address, &mut descriptor)?;
        Some(descriptor)
    };
    let blit = images::decode(name, arguments, read_descriptor)
        .or_else(|| buffers::decode(name.strip_prefix(b"copyBuffer")?, arguments));
    Some(vec![blit?])
}

/// The arguments are often in a GPU's memory. A checked read by `process_vm_readv` would be of no use,
/// because Linux refuses it for all memory that a GPU's driver has mapped.
fn read_arguments(kernel: Record<'_>, packet: Packet) -> Option<Arguments> {
    let source = NonNull::new(packet.arguments() as *mut u8)?;
    let mut arguments = Arguments::default();
    let bytes = size_of::<Arguments>().min(kernel.payload::<KernelInfo>()?.kernarg_bytes as usize);
    // SAFETY: a packet's arguments are `kernarg_bytes` long, and stay until the kernel has run. They
    // are mapped for the host, because HIP has written them from this process.
    unsafe { source.as_ptr().copy_to_nonoverlapping(arguments.as_mut_ptr().cast(), bytes) };
    Some(arguments)
}

/// Reads what an argument points to, if the runtime confirms that it is memory that the host can read.
/// It may not be, if HIP has changed the kernel's arguments.
fn read_pointee(runtime: &Runtime, packet: Packet, address: u64, into: &mut [u64]) -> Option<()> {
    let bytes = size_of_val(into);
    let last = address.checked_add(bytes.checked_sub(1)? as u64)?;
    let is_readable = |address| {
        // HIP puts arguments in a GPU's memory only if the host can reach all of that GPU's memory.
        owner(runtime, address).is_some_and(|agent| {
            !agent.is_gpu() || owner(runtime, packet.arguments()) == Some(agent)
        })
    };
    if !is_readable(address) || !is_readable(last) {
        return None;
    }
    // SAFETY: both ends are in allocations of the runtime's that are mapped for the host.
    unsafe { (address as *const u8).copy_to_nonoverlapping(into.as_mut_ptr().cast(), bytes) };
    Some(())
}
