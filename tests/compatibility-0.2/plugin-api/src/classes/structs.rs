//! The structs in which some of HIP's functions take their arguments, each read as 64-bit words.

use super::Region;
use crate::{Address, Dim3, Direction};

const MEMORY_TYPE_HOST: u32 = 1;
const MEMORY_TYPE_DEVICE: u32 = 2;
const MEMORY_TYPE_ARRAY: u32 = 10;

/// One end of a copy, in linear memory.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub(super) address: u64,
    pub(super) pitch: u64,
    pub(super) rows_per_slice: u64,
    /// Where the copy starts: in bytes, rows and slices.
    pub(super) position: [u64; 3],
}

impl Rows {
    /// HIP takes a pitch or a slice of 0 to mean that the rows are packed.
    pub(super) fn region(self, [width, height, depth]: [u64; 3]) -> Region {
        let pitch = if self.pitch == 0 { width } else { self.pitch };
        let rows_per_slice = if self.rows_per_slice == 0 { height } else { self.rows_per_slice };
        let offset = |[x, y, z]: [u64; 3]| {
            let row = z.saturating_mul(rows_per_slice).saturating_add(y);
            row.saturating_mul(pitch).saturating_add(x)
        };
        let is_empty = width == 0 || height == 0 || depth == 0;
        Region {
            address: Address(self.address.saturating_add(offset(self.position))),
            span_bytes: if is_empty { 0 } else { offset([width, height - 1, depth - 1]) },
        }
    }
}

/// What is known of a copy.
#[derive(Clone, Copy, Default)]
pub(super) struct Transfer {
    pub(super) destination: Option<Rows>,
    pub(super) source: Option<Rows>,
    /// In bytes, rows and slices.
    pub(super) extent: Option<[u64; 3]>,
    pub(super) direction: Option<Direction>,
}

/// The direction that a `hipMemcpyKind` states.
pub(super) fn direction(kind: u64) -> Option<Direction> {
    match kind as u32 {
        0 => Some(Direction::HOST_TO_HOST),
        1 => Some(Direction::HOST_TO_DEVICE),
        2 => Some(Direction::DEVICE_TO_HOST),
        3 | 1024 => Some(Direction::DEVICE_TO_DEVICE),
        _ => None,
    }
}

/// `hipMemcpy3DParms`: the source, the destination, the extent and the kind.
pub(super) fn parameters_3d(words: [u64; 20]) -> Transfer {
    let transfer = between_pitched(&words[..8], &words[8..16], &words[16..19]);
    Transfer { direction: direction(words[19]), ..transfer }
}

/// `hipMemcpy3DPeerParms`, which has a device after each end, and no kind.
pub(super) fn peer_parameters_3d(words: [u64; 21]) -> Transfer {
    between_pitched(&words[..8], &words[9..17], &words[18..])
}

/// Each end is an array, a position and a `hipPitchedPtr`.
fn between_pitched(source: &[u64], destination: &[u64], extent: &[u64]) -> Transfer {
    let rows = |end: &[u64]| {
        let &[0, x, y, z, address, pitch, _, rows_per_slice] = end else { return None };
        Some(Rows { address, pitch, rows_per_slice, position: [x, y, z] })
    };
    let source = rows(source);
    let destination = rows(destination);
    // With an array at either end, the width counts its elements, whose size is not here.
    let extent = extent.try_into().ok().filter(|_| source.is_some() && destination.is_some());
    Transfer { destination, source, extent, direction: None }
}

/// `hip_Memcpy2D`: the source, the destination, the width and the height.
pub(super) fn driver_2d(words: [u64; 16]) -> Transfer {
    let end = |at: usize| {
        let [x, y, memory_type, host, device, array, pitch] =
            std::array::from_fn(|word| words[at + word]);
        [x, y, 0, 0, memory_type, host, device, array, pitch, 0]
    };
    between_typed(end(0), end(7), [words[14], words[15], 1])
}

/// `HIP_MEMCPY3D`: the source, the destination, the width, the height and the depth.
pub(super) fn driver_3d(words: [u64; 23]) -> Transfer {
    let end = |at: usize| std::array::from_fn(|word| words[at + word]);
    between_typed(end(0), end(10), [words[20], words[21], words[22]])
}

/// Each end is laid out as in `HIP_MEMCPY3D`, and its type says which of its pointers counts.
fn between_typed(source: [u64; 10], destination: [u64; 10], extent: [u64; 3]) -> Transfer {
    let rows = |[x, y, z, _, memory_type, host, device, _, pitch, rows_per_slice]: [u64; 10]| {
        let address = match memory_type as u32 {
            MEMORY_TYPE_HOST => host,
            MEMORY_TYPE_ARRAY => return None,
            _ => device,
        };
        Some(Rows { address, pitch, rows_per_slice, position: [x, y, z] })
    };
    let is_on_device = |end: [u64; 10]| match end[4] as u32 {
        MEMORY_TYPE_HOST => Some(0),
        MEMORY_TYPE_DEVICE | MEMORY_TYPE_ARRAY => Some(1),
        _ => None,
    };
    let kind = is_on_device(source).zip(is_on_device(destination)).map(|(from, to)| 2 * from + to);
    Transfer {
        destination: rows(destination),
        source: rows(source),
        extent: Some(extent),
        direction: kind.and_then(direction),
    }
}

#[derive(Clone, Copy)]
pub(super) struct Configuration {
    pub(super) blocks: Dim3,
    pub(super) workgroup: Dim3,
    pub(super) shared_bytes: u64,
    pub(super) stream: Address,
}

/// The front of `hipLaunchConfig_t`, which `HIP_LAUNCH_CONFIG` shares but for having only 32 bits
/// for its LDS.
pub(super) fn configuration(words: [u64; 5]) -> Configuration {
    let [blocks, workgroup]: [Dim3; 2] = bytemuck::cast([words[0], words[1], words[2]]);
    let shared_bytes = u64::from(words[3] as u32);
    Configuration { blocks, workgroup, shared_bytes, stream: Address(words[4]) }
}
