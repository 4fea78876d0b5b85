//! The payload of a collective's record.

use bytemuck::{Pod, Zeroable};

use crate::CollectiveOp;

/// One rank's part in one of RCCL's collectives, or one send or receive.
///
/// The record starts when the rank entered the RCCL call, whose correlation id it bears. It ends
/// when that call, or the `ncclGroupEnd` around it, had launched the kernel. The GPU's times are in
/// that kernel's record: see [`launch_id`](Self::launch_id).
///
/// A collective that is captured into a HIP graph has no record then. It has one for each launch of
/// the graph, with the times and the correlation id of that `hipGraphLaunch`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct Collective {
    /// Tells its communicator from all others. It is the same on every rank of that communicator,
    /// in whichever process. It is 0 if the making of the communicator was not seen.
    pub communicator: u64,
    /// Counts the communicator's collectives from 1, so all ranks give a collective the same number.
    /// Sends and receives are counted apart, for each peer: send `n` pairs with receive `n`.
    pub sequence: u64,
    /// The size of the whole buffer, as `rccl-tests` reckons it: `count` elements, times the number
    /// of ranks where each rank has a part of its own. For `ncclAllToAllv`, what this rank sends.
    pub bytes: u64,
    /// The count of elements that the program passed. For `ncclAllToAllv`, the sum of those sent.
    pub count: u64,
    /// The type of an element.
    pub data_type: DataType,
    /// How elements are combined. It is the default value if they are only moved.
    pub reduction: Reduction,
    /// This rank's number in the communicator.
    pub rank: u32,
    /// How many ranks the communicator has.
    pub ranks: u32,
    /// The root, or the peer of a send or a receive, plus one. It is 0 if there is neither.
    pub peer_plus_one: u32,
    /// The number that `hipSetDevice` takes for this rank's GPU.
    pub hip_device: u32,
    /// For [`Process::stream`](crate::Process::stream); 0 is HIP's default stream.
    pub stream_id: u64,
    /// The correlation id of the innermost ROCTx range around it, or 0.
    pub range_id: u64,
    /// The correlation id of the outermost `ncclGroupStart` around it, or 0.
    pub group_id: u64,
    /// In a graph's launch, the correlation id of the RCCL call that was captured; else 0.
    pub captured_id: u64,
    /// The correlation id that its kernel bears, or 0 if it has no kernel. The collectives of one
    /// group and communicator share a kernel.
    pub launch_id: u64,
    /// The same as `launch_id`, unless RCCL split a large group into several kernels. Those are then
    /// the stream's RCCL kernels with correlation ids from `launch_id` to this one.
    pub last_launch_id: u64,
    /// All kernels of a graph's launch bear one correlation id. This is the index of the collective's
    /// first among those of them that are [RCCL's](Self::is_kernel), in the order of their
    /// [ids](crate::Dispatch::id). Outside a graph it is 0.
    pub first_kernel: u32,
    /// How many kernels it has, or 0 if it has none or it is not known which they are.
    pub kernels: u32,
}

impl Collective {
    /// The root of the collective, or the peer of a send or a receive.
    pub fn peer(&self) -> Option<u32> {
        self.peer_plus_one.checked_sub(1)
    }

    /// The bytes that cross the busiest link, as `rccl-tests` reckons them for its bus bandwidth.
    pub fn bus_bytes(&self, operation: CollectiveOp) -> f64 {
        use CollectiveOp as Op;
        let ranks = f64::from(self.ranks.max(1));
        let others_share = (ranks - 1.0) / ranks;
        let factor = match operation {
            Op::AllReduce => 2.0 * others_share,
            Op::AllGather | Op::ReduceScatter | Op::Gather | Op::Scatter => others_share,
            Op::AllToAll | Op::AllToAllV => others_share,
            Op::Broadcast | Op::Reduce | Op::Send | Op::Receive | Op::Algorithm => 1.0,
        };
        self.bytes as f64 * factor
    }

    /// Whether the kernel with this symbol is one of RCCL's.
    pub fn is_kernel(symbol: &str) -> bool {
        const STEMS: [&str; 6] = [
            "ncclDevKernel",
            "ncclKernel",
            "ncclSymDevKernel",
            "ncclSymkDevKernel",
            "rccl_main_kernel",
            "mscclKernel",
        ];
        STEMS.iter().any(|stem| symbol.contains(stem))
    }
}

named_numbers! {
    /// The type of a collective's elements. Its number is that of `ncclDataType_t`, plus one.
    DataType {
        /// `ncclInt8`.
        1 INT8 "int8";
        /// `ncclUint8`.
        2 UINT8 "uint8";
        /// `ncclInt32`.
        3 INT32 "int32";
        /// `ncclUint32`.
        4 UINT32 "uint32";
        /// `ncclInt64`.
        5 INT64 "int64";
        /// `ncclUint64`.
        6 UINT64 "uint64";
        /// `ncclFloat16`.
        7 FLOAT16 "float16";
        /// `ncclFloat32`.
        8 FLOAT32 "float32";
        /// `ncclFloat64`.
        9 FLOAT64 "float64";
        /// `ncclBfloat16`.
        10 BFLOAT16 "bfloat16";
        /// `ncclFloat8e4m3`.
        11 FLOAT8_E4M3 "float8_e4m3";
        /// `ncclFloat8e5m2`.
        12 FLOAT8_E5M2 "float8_e5m2";
    }
}

impl DataType {
    /// The size of one element, if this library knows the type.
    pub fn bytes(self) -> Option<u64> {
        match self {
            Self::INT8 | Self::UINT8 | Self::FLOAT8_E4M3 | Self::FLOAT8_E5M2 => Some(1),
            Self::FLOAT16 | Self::BFLOAT16 => Some(2),
            Self::INT32 | Self::UINT32 | Self::FLOAT32 => Some(4),
            Self::INT64 | Self::UINT64 | Self::FLOAT64 => Some(8),
            _ => None,
        }
    }
}

named_numbers! {
    /// How a collective combines its ranks' elements.
    Reduction {
        /// `ncclSum`.
        1 SUM "sum";
        /// `ncclProd`.
        2 PRODUCT "product";
        /// `ncclMax`.
        3 MAX "max";
        /// `ncclMin`.
        4 MIN "min";
        /// `ncclAvg`.
        5 AVERAGE "average";
        /// One that the program made with `ncclRedOpCreatePreMulSum`.
        6 PREMULTIPLIED_SUM "premultiplied sum";
    }
}
