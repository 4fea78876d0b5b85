//! What HIP does with kernels of its own, read off those kernels' arguments. A kernel that copies has
//! a record as a copy too. In a graph, the kernels that make up one fill are one node.

mod buffers;
mod images;

use rocscope_core::os::read_memory;
use rocscope_core::{GraphWork, NodeKind, Origin, Part};
use rocscope_hsa_hooks::Runtime;
use rocscope_hsa_hooks::copies::{End, describe, owner};
use rocscope_plugin::{CopyPath, Dispatch, Domain, KernelInfo, MemoryCopy, Reason, Record, Timing};

use crate::COPY;
use crate::packet::Packet;
use crate::recent::KnownKernel;

const PREFIX: &[u8] = b"__amd_rocclr_";
/// HIP fills the bytes before and after the multiples of this with kernels of their own.
const FILL_ALIGNMENT: u64 = 16;
/// A batch that claims more copies than this is not understood.
const MAX_BATCH: u32 = 1 << 20;

/// The first words of a kernel's arguments. No kernel has anything that we need beyond them.
type Arguments = [u64; 16];

#[derive(Debug, PartialEq, Eq)]
struct Blit {
    source: u64,
    destination: u64,
    bytes: u64,
    rows: u64,
}

/// A 32-bit argument is the low or the high half of a word.
fn low(word: u64) -> u64 {
    word & u64::from(u32::MAX)
}

/// What the kernel with this symbol is for.
pub(crate) fn kind_of(symbol: &[u8]) -> NodeKind {
    match symbol.strip_prefix(PREFIX) {
        None => NodeKind::Kernel,
        Some(name) if name.starts_with(b"copy") => NodeKind::Copy,
        Some(name) if name.starts_with(b"fill") => NodeKind::Fill,
        Some(_) => NodeKind::Other,
    }
}

/// The copies that one kernel makes. Only a batch has several.
#[derive(Clone)]
pub(crate) struct Copies(Vec<MemoryCopy>);

impl Copies {
    /// Those of a kernel of [`NodeKind::Copy`]. If they are not understood, the ledger says so.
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

    /// Enters them in the ledger as unfinished.
    pub(crate) fn begin(&self, origin: &Origin) {
        self.0.iter().for_each(|_| origin.begin(COPY));
    }

    /// Writes their records, with the origin and the times of their kernel. The caller holds no lock.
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

/// What a graph's numbering needs to know of the kernel in this packet.
#[inline]
pub(crate) fn graph_work(
    runtime: &Runtime,
    known: Option<KnownKernel>,
    packet: Packet,
) -> GraphWork {
    let grid = sizes(packet).grid_work_items;
    let extent = u64::from(grid.x) ^ u64::from(grid.y) << 24 ^ u64::from(grid.z) << 48;
    let signature = packet.kernel_object().rotate_left(32) ^ extent;
    let work = GraphWork { kind: NodeKind::Kernel, signature, part: Part::Whole };
    match known {
        Some(known) if known.kind != NodeKind::Kernel => {
            let work = GraphWork { kind: known.kind, ..work };
            let own = known.loaded.definition();
            own.and_then(|own| own_graph_work(runtime, own.as_record(), packet, work))
                .unwrap_or(work)
        }
        _ => work,
    }
}

/// HIP's fills and copies look alike from outside, so each is known by where it writes.
#[cold]
fn own_graph_work(
    runtime: &Runtime,
    kernel: Record<'_>,
    packet: Packet,
    work: GraphWork,
) -> Option<GraphWork> {
    if work.kind == NodeKind::Copy {
        let signature = decode(runtime, kernel, packet)?.first()?.destination;
        return Some(GraphWork { signature, ..work });
    }
    if kernel.text_bytes().strip_prefix(PREFIX)? != b"fillBufferAligned.kd" {
        return None;
    }
    let filled = buffers::fill(read_arguments(kernel, packet)?)?;
    let part = if !filled.start.is_multiple_of(FILL_ALIGNMENT) {
        Part::Head(filled.end)
    } else if filled.end.is_multiple_of(FILL_ALIGNMENT) {
        Part::Body(filled.start, filled.end)
    } else {
        Part::Tail(filled.start)
    };
    Some(GraphWork { signature: filled.start, part, ..work })
}

/// A dispatch with only its sizes.
#[inline]
fn sizes(packet: Packet) -> Dispatch {
    let mut dispatch = Dispatch::default();
    packet.sizes().write_to(&mut dispatch);
    dispatch
}

fn decode(runtime: &Runtime, kernel: Record<'_>, packet: Packet) -> Option<Vec<Blit>> {
    let arguments = read_arguments(kernel, packet)?;
    let name = kernel.text_bytes().strip_prefix(PREFIX)?;
    if name == b"copyBufferBatch.kd" {
        // Its first argument points to a descriptor for each row of workgroups.
        let Dispatch { grid_work_items: grid, workgroup_work_items: workgroup, .. } = sizes(packet);
        let count = grid.y.checked_div(workgroup.y).filter(|count| *count <= MAX_BATCH)?;
        let mut words = vec![0; 4 * count as usize];
        read_pointee(runtime, packet, arguments[0], &mut words)?;
        return words.as_chunks().0.iter().copied().map(buffers::batch_entry).collect();
    }
    let read_descriptor = |address| {
        let mut descriptor = images::Descriptor::default();
        read_pointee(runtime, packet, address, &mut descriptor).map(|()| descriptor)
    };
    let blit = images::decode(name, arguments, read_descriptor)
        .or_else(|| buffers::decode(name.strip_prefix(b"copyBuffer")?, arguments));
    Some(vec![blit?])
}

fn read_arguments(kernel: Record<'_>, packet: Packet) -> Option<Arguments> {
    let mut arguments = Arguments::default();
    let bytes = kernel.payload::<KernelInfo>()?.kernarg_bytes as usize;
    let length = arguments.len().min(bytes.div_ceil(8));
    let address = packet.arguments();
    // SAFETY: the packet's arguments are that long, and stay until the kernel has run. HIP has just
    // written them from this process.
    unsafe { read_words(address, &mut arguments[..length], || address != 0) }?;
    Some(arguments)
}

/// Reads what an argument points to, if the argument is a pointer to memory that the host can read.
fn read_pointee(runtime: &Runtime, packet: Packet, address: u64, into: &mut [u64]) -> Option<()> {
    let last = address.checked_add(size_of_val(into).checked_sub(1)? as u64)?;
    let is_mapped = |address| {
        owner(runtime, address).is_some_and(|agent| {
            // HIP keeps arguments in a GPU's memory only if the host can reach all of that.
            !agent.is_gpu() || owner(runtime, packet.arguments()) == Some(agent)
        })
    };
    // SAFETY: the runtime has allocated both ends, in memory that is mapped for the host.
    unsafe { read_words(address, into, || is_mapped(address) && is_mapped(last)) }
}

/// Linux checks the address for us, but it refuses to read memory that a GPU's driver has mapped.
///
/// # Safety
/// If `is_mapped` returns true, that many words at the address can be read.
unsafe fn read_words(
    address: u64,
    into: &mut [u64],
    is_mapped: impl FnOnce() -> bool,
) -> Option<()> {
    // SAFETY: the bytes are those of the words, for which any value will do.
    let bytes =
        unsafe { std::slice::from_raw_parts_mut(into.as_mut_ptr().cast(), size_of_val(into)) };
    if !read_memory(address, bytes) {
        is_mapped().then_some(())?;
        // SAFETY: the caller vouches for the source, which is not our own buffer.
        unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(address as *const u8, bytes.len()) };
    }
    Some(())
}
