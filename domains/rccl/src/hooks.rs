//! The hooks on the functions that make communicators, groups and collectives.
//!
//! They run inside the wrappers, where the call has its correlation id, and whether or not the call is
//! recorded. RCCL's calls to its own functions are passed through, as they are not the program's.

use std::ffi::c_void;
use std::hash::Hash;
use std::mem::offset_of;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use rocscope_core::hooks::Next;
use rocscope_core::{current_call_id, guarded_entry};
use rocscope_plugin::{Collective, CollectiveOp as Op, DataType, Reduction};

use crate::collectives::{self, Outcome, state};
use crate::communicators::{Communicator, Communicators, Identity, Membership};
use crate::sys::*;
use crate::thread::{self, inside, is_inside};

/// The table begins with its size in bytes.
const HEADER_BYTES: usize = 8;
/// A process may have the RCCL of a Python wheel beside the system's.
pub(crate) const MAX_COPIES: usize = 2;

/// The colour of a rank that takes part in a split and gets no communicator.
const NO_COLOR: i32 = -1;

/// `ncclCommUserRank`, `ncclCommCount` and `ncclCommCuDevice` have this type.
type Query = unsafe extern "C-unwind" fn(ncclComm_t, *mut i32) -> ncclResult_t;

/// For each copy, those three functions as they were before we wrapped them.
static QUERIES: [OnceLock<[Option<Query>; 3]>; MAX_COPIES] =
    [const { OnceLock::new() }; MAX_COPIES];

fn ask_membership(copy: usize, comm: ncclComm_t) -> Option<Membership> {
    let [rank, ranks, hip_device] = QUERIES[copy].get().filter(|_| !comm.is_null())?.map(|query| {
        let mut answer = 0;
        // SAFETY: the program is passing this handle to RCCL, which checks it in the same way for a
        // query as for a collective. The query writes one `int`.
        let status = unsafe { query?(comm, &mut answer) };
        (status == ncclSuccess).then_some(answer.cast_unsigned())
    });
    Some(Membership { rank: rank?, ranks: ranks?, hip_device: hip_device? })
}

/// The communicator that a collective is asked of, unless RCCL does not take the handle for a ready one.
fn communicator(copy: usize, comm: ncclComm_t) -> Option<Arc<Communicator>> {
    let known = guarded_entry(|| {
        collectives::close_in_progress(comm.addr());
        state().map(|state| state.communicators.find(comm.addr()))
    })??;
    known.or_else(|| {
        // This is outside the guard, because RCCL may answer by calling functions that we have wrapped.
        let membership = inside(|| ask_membership(copy, comm))?;
        guarded_entry(|| Some(state()?.communicators.complete(comm.addr(), membership)))?
    })
}

/// What a call's arguments say of its collective.
struct Request {
    operation: Op,
    count: usize,
    /// A count for each rank, whose sum stands for `count`, or null.
    counts: *const usize,
    data_type: ncclDataType_t,
    reduction: Option<ncclRedOp_t>,
    peer: Option<i32>,
}

impl Request {
    fn new(operation: Op, count: usize, data_type: ncclDataType_t) -> Self {
        Self { operation, count, counts: std::ptr::null(), data_type, reduction: None, peer: None }
    }

    fn reducing(self, reduction: ncclRedOp_t) -> Self {
        Self { reduction: Some(reduction), ..self }
    }

    fn with_peer(self, peer: i32) -> Self {
        Self { peer: Some(peer), ..self }
    }

    /// Makes the call, with the collective open.
    fn run(
        self,
        copy: usize,
        comm: ncclComm_t,
        stream: hipStream_t,
        next: impl FnOnce() -> ncclResult_t,
    ) -> ncclResult_t {
        if is_inside() {
            return next();
        }
        let enter = |communicator| {
            let describe = |payload: &mut Collective| self.describe(payload);
            guarded_entry(|| {
                collectives::enter(self.operation, communicator, stream.addr(), describe)
            })?
        };
        let is_open = communicator(copy, comm).and_then(enter).is_some();
        let status = inside(next);
        if is_open {
            guarded_entry(|| collectives::leave(outcome_of(status)));
        }
        status
    }

    fn describe(&self, payload: &mut Collective) {
        payload.count = self.count as u64;
        if !self.counts.is_null() {
            // SAFETY: `counts` is the program's argument, of which RCCL reads one for each rank.
            let counts = unsafe { std::slice::from_raw_parts(self.counts, payload.ranks as usize) };
            payload.count = counts.iter().fold(0, |sum, count| sum.saturating_add(*count as u64));
        }
        payload.data_type = bytemuck::cast::<u32, DataType>(self.data_type.wrapping_add(1));
        payload.reduction = self.reduction.map(reduction_of).unwrap_or_default();
        payload.peer_plus_one = self.peer.map_or(0, |peer| peer.cast_unsigned().wrapping_add(1));
        let has_part_for_each_rank = matches!(
            self.operation,
            Op::AllGather | Op::ReduceScatter | Op::Gather | Op::Scatter | Op::AllToAll
        );
        let parts = if has_part_for_each_rank { payload.ranks.into() } else { 1 };
        let element_bytes = payload.data_type.bytes().unwrap_or(0);
        payload.bytes = payload.count.saturating_mul(element_bytes * parts);
    }
}

#[allow(non_upper_case_globals)]
fn reduction_of(reduction: ncclRedOp_t) -> Reduction {
    match reduction {
        ncclSum => Reduction::SUM,
        ncclProd => Reduction::PRODUCT,
        ncclMax => Reduction::MAX,
        ncclMin => Reduction::MIN,
        ncclAvg => Reduction::AVERAGE,
        _ => Reduction::PREMULTIPLIED_SUM,
    }
}

#[allow(non_upper_case_globals)]
fn outcome_of(status: ncclResult_t) -> Outcome {
    match status {
        ncclSuccess => Outcome::Launched,
        ncclInProgress => Outcome::InProgress,
        ncclInvalidArgument | ncclInvalidUsage => Outcome::Refused,
        _ => Outcome::Failed,
    }
}

/// Ends a group. `is_simulated` says that RCCL only estimates its time, and launches nothing.
fn end_group(is_simulated: bool, next: impl FnOnce() -> ncclResult_t) -> ncclResult_t {
    if is_inside() {
        return next();
    }
    if !thread::leave_group() {
        return inside(next);
    }
    guarded_entry(collectives::end_group);
    let status = inside(next);
    let outcome = if is_simulated { Outcome::Refused } else { outcome_of(status) };
    guarded_entry(|| collectives::settle(outcome));
    with_communicators(Communicators::read_awaited_handles);
    status
}

fn with_communicators(change: impl FnOnce(&mut Communicators)) {
    guarded_entry(|| {
        if let Some(mut state) = state() {
            change(&mut state.communicators);
        }
    });
}

/// Makes communicators, and calls `register` unless RCCL has refused.
fn create(
    next: impl FnOnce() -> ncclResult_t,
    register: impl FnOnce(&mut Communicators),
) -> ncclResult_t {
    if is_inside() {
        return next();
    }
    let status = inside(next);
    if status == ncclSuccess || status == ncclInProgress {
        with_communicators(register);
    }
    status
}

fn join(all: &mut Communicators, new: *mut ncclComm_t, id: &ncclUniqueId, ranks: i32, rank: i32) {
    let identity = all.identify_by_id(&id.internal, ranks, rank);
    all.expect(new.addr(), identity);
}

fn derive(
    all: &mut Communicators,
    new: *mut ncclComm_t,
    parent: ncclComm_t,
    kind: impl Hash,
    color: i32,
) {
    let identity = all.identify_child(parent.addr(), kind, color);
    if color != NO_COLOR {
        all.expect(new.addr(), identity);
    }
}

/// Forgets a communicator before RCCL frees it, when another thread may be given its address.
fn destroy(comm: ncclComm_t, next: impl FnOnce() -> ncclResult_t) -> ncclResult_t {
    guarded_entry(|| collectives::close_in_progress(comm.addr()));
    with_communicators(|all| all.forget(comm.addr()));
    inside(next)
}

/// Puts hooks into the slots of a table, in a function that has the parameter `const COPY: usize`.
/// The name before the `;` is a closure that calls the replaced function with the same arguments.
macro_rules! hooks {
    ($slots:ident: $table:ident; $( $($field:ident)|+ ($($signature:tt)*) $body:block )*) => {
        $( hooks!(@each $slots, $table, [$($field)+], ($($signature)*), $body); )*
    };
    (@each $slots:ident, $table:ident, [$($field:ident)+], $signature:tt, $body:block) => {
        $( hooks!(@one $slots, $table, $field, $signature, $body); )+
    };
    (@one $slots:ident, $table:ident, $field:ident, ($next:ident; $($argument:ident: $type:ty),*), $body:block) => {{
        type Function = unsafe extern "C-unwind" fn($($type),*) -> ncclResult_t;
        const _: fn($table) -> Option<Function> = |table| table.$field;
        static NEXT: [Next; MAX_COPIES] = [const { Next::new() }; MAX_COPIES];

        #[allow(clippy::too_many_arguments)]
        unsafe extern "C-unwind" fn hook<const COPY: usize>($($argument: $type),*) -> ncclResult_t {
            // SAFETY: `wrap` saves the slot's function before it puts this hook there, and the constant
            // above proves that function's type. It gets the program's arguments unchanged.
            let $next = || unsafe { NEXT[COPY].get::<Function>()($($argument),*) };
            $body
        }

        if let Some(slot) = $slots.get((offset_of!($table, $field) - HEADER_BYTES) / 8) {
            NEXT[COPY].wrap(slot, hook::<COPY> as *const ());
        }
    }};
}

pub(crate) type Install = fn(&[AtomicPtr<()>], &[AtomicPtr<()>]);

/// Hooks one copy's table and its other exports. Nothing has wrapped either yet.
pub(crate) fn install<const COPY: usize>(api: &[AtomicPtr<()>], other: &[AtomicPtr<()>]) {
    const _: fn(rcclApiFuncTable) -> [Option<Query>; 3] =
        |table| [table.ncclCommUserRank_fn, table.ncclCommCount_fn, table.ncclCommCuDevice_fn];
    let offsets = [
        offset_of!(rcclApiFuncTable, ncclCommUserRank_fn),
        offset_of!(rcclApiFuncTable, ncclCommCount_fn),
        offset_of!(rcclApiFuncTable, ncclCommCuDevice_fn),
    ];
    QUERIES[COPY].get_or_init(|| {
        offsets.map(|offset| {
            let function = api.get((offset - HEADER_BYTES) / 8)?.load(Relaxed);
            // SAFETY: the constant above proves that this is the slot's type, in which null is `None`.
            unsafe { std::mem::transmute::<*mut (), Option<Query>>(function) }
        })
    });
    hook_collectives::<COPY>(api, other);
    hook_groups::<COPY>(api, other);
    hook_communicators::<COPY>(api, other);
}

type Input = *const c_void;
type Output = *mut c_void;
type Counts = *const usize;

fn hook_collectives<const COPY: usize>(api: &[AtomicPtr<()>], other: &[AtomicPtr<()>]) {
    hooks! { api: rcclApiFuncTable;
        ncclAllReduce_fn (
            next; from: Input, to: Output, count: usize, of: ncclDataType_t, by: ncclRedOp_t,
            comm: ncclComm_t, stream: hipStream_t
        ) { Request::new(Op::AllReduce, count, of).reducing(by).run(COPY, comm, stream, next) }
        ncclAllReduceWithBias_fn (
            next; from: Input, to: Output, count: usize, of: ncclDataType_t, by: ncclRedOp_t,
            comm: ncclComm_t, stream: hipStream_t, bias: Input
        ) { Request::new(Op::AllReduce, count, of).reducing(by).run(COPY, comm, stream, next) }
        ncclReduceScatter_fn (
            next; from: Input, to: Output, count: usize, of: ncclDataType_t, by: ncclRedOp_t,
            comm: ncclComm_t, stream: hipStream_t
        ) { Request::new(Op::ReduceScatter, count, of).reducing(by).run(COPY, comm, stream, next) }
        ncclReduce_fn (
            next; from: Input, to: Output, count: usize, of: ncclDataType_t, by: ncclRedOp_t, root: i32,
            comm: ncclComm_t, stream: hipStream_t
        ) { Request::new(Op::Reduce, count, of).reducing(by).with_peer(root).run(COPY, comm, stream, next) }
        ncclAllGather_fn (
            next; from: Input, to: Output, count: usize, of: ncclDataType_t, comm: ncclComm_t, stream: hipStream_t
        ) { Request::new(Op::AllGather, count, of).run(COPY, comm, stream, next) }
        ncclAllToAll_fn | ncclAlltoAll_fn (
            next; from: Input, to: Output, count: usize, of: ncclDataType_t, comm: ncclComm_t, stream: hipStream_t
        ) { Request::new(Op::AllToAll, count, of).run(COPY, comm, stream, next) }
        ncclAllToAllv_fn | ncclAlltoAllv_fn (
            next; from: Input, counts: Counts, offsets: Counts, to: Output, to_counts: Counts, to_offsets: Counts,
            of: ncclDataType_t, comm: ncclComm_t, stream: hipStream_t
        ) { Request { counts, ..Request::new(Op::AllToAllV, 0, of) }.run(COPY, comm, stream, next) }
        ncclBroadcast_fn (
            next; from: Input, to: Output, count: usize, of: ncclDataType_t, root: i32,
            comm: ncclComm_t, stream: hipStream_t
        ) { Request::new(Op::Broadcast, count, of).with_peer(root).run(COPY, comm, stream, next) }
        ncclGather_fn (
            next; from: Input, to: Output, count: usize, of: ncclDataType_t, root: i32,
            comm: ncclComm_t, stream: hipStream_t
        ) { Request::new(Op::Gather, count, of).with_peer(root).run(COPY, comm, stream, next) }
        ncclScatter_fn (
            next; from: Input, to: Output, count: usize, of: ncclDataType_t, root: i32,
            comm: ncclComm_t, stream: hipStream_t
        ) { Request::new(Op::Scatter, count, of).with_peer(root).run(COPY, comm, stream, next) }
        ncclSend_fn (
            next; from: Input, count: usize, of: ncclDataType_t, peer: i32, comm: ncclComm_t, stream: hipStream_t
        ) { Request::new(Op::Send, count, of).with_peer(peer).run(COPY, comm, stream, next) }
        ncclRecv_fn (
            next; to: Output, count: usize, of: ncclDataType_t, peer: i32, comm: ncclComm_t, stream: hipStream_t
        ) { Request::new(Op::Receive, count, of).with_peer(peer).run(COPY, comm, stream, next) }
        mscclRunAlgo_fn (
            next; from: Input, counts: Counts, offsets: Counts, to: Output, to_counts: Counts, to_offsets: Counts,
            count: usize, of: ncclDataType_t, root: i32, peer: i32, by: ncclRedOp_t,
            algorithm: mscclAlgoHandle_t, comm: ncclComm_t, stream: hipStream_t
        ) { Request::new(Op::Algorithm, count, of).run(COPY, comm, stream, next) }
    }
    hooks! { other: rcclOtherFunctions;
        ncclBcast_fn (
            next; buffer: Output, count: usize, of: ncclDataType_t, root: i32, comm: ncclComm_t, stream: hipStream_t
        ) { Request::new(Op::Broadcast, count, of).with_peer(root).run(COPY, comm, stream, next) }
    }
}

fn hook_groups<const COPY: usize>(api: &[AtomicPtr<()>], other: &[AtomicPtr<()>]) {
    hooks! { api: rcclApiFuncTable;
        ncclGroupStart_fn (next;) {
            let status = next();
            if status == ncclSuccess && !is_inside() {
                thread::enter_group(current_call_id());
            }
            status
        }
        ncclGroupEnd_fn (next;) { end_group(false, next) }
        ncclCommGetAsyncError_fn (next; comm: ncclComm_t, state: *mut ncclResult_t) {
            let status = next();
            // SAFETY: a call that has succeeded has written the communicator's state there.
            if status == ncclSuccess && !is_inside() && unsafe { *state } != ncclInProgress {
                guarded_entry(|| collectives::close_in_progress(comm.addr()));
                with_communicators(Communicators::read_awaited_handles);
            }
            status
        }
    }
    hooks! { other: rcclOtherFunctions;
        ncclGroupSimulateEnd_fn (next; estimate: *mut ncclSimInfo_t) { end_group(true, next) }
    }
}

fn hook_communicators<const COPY: usize>(api: &[AtomicPtr<()>], other: &[AtomicPtr<()>]) {
    hooks! { api: rcclApiFuncTable;
        ncclCommInitRank_fn (next; new: *mut ncclComm_t, ranks: i32, id: ncclUniqueId, rank: i32) {
            create(next, |all| join(all, new, &id, ranks, rank))
        }
        ncclCommInitRankConfig_fn (
            next; new: *mut ncclComm_t, ranks: i32, id: ncclUniqueId, rank: i32, config: *mut ncclConfig_t
        ) { create(next, |all| join(all, new, &id, ranks, rank)) }
        ncclCommInitAll_fn (next; new: *mut ncclComm_t, ranks: i32, devices: *const i32) {
            create(next, |all| {
                let identity = Identity::random();
                for rank in 0..usize::try_from(ranks).unwrap_or(0) {
                    all.expect(new.wrapping_add(rank).addr(), identity);
                }
            })
        }
        ncclCommSplit_fn (
            next; parent: ncclComm_t, color: i32, key: i32, new: *mut ncclComm_t, config: *mut ncclConfig_t
        ) { create(next, |all| derive(all, new, parent, "split", color)) }
        ncclCommShrink_fn (
            next; parent: ncclComm_t, excluded: *mut i32, count: i32, new: *mut ncclComm_t,
            config: *mut ncclConfig_t, flags: i32
        ) {
            create(next, |all| {
                let indices = 0..usize::try_from(count).unwrap_or(0);
                // SAFETY: RCCL has accepted the list, so it has `count` ranks.
                let mut excluded = Vec::from_iter(indices.map(|at| unsafe { *excluded.add(at) }));
                excluded.sort_unstable();
                derive(all, new, parent, excluded, 0);
            })
        }
        ncclCommDestroy_fn | ncclCommAbort_fn (next; comm: ncclComm_t) { destroy(comm, next) }
    }
    hooks! { other: rcclOtherFunctions;
        ncclCommInitRankScalable_fn (
            next; new: *mut ncclComm_t, ranks: i32, rank: i32, id_count: i32, ids: *mut ncclUniqueId,
            config: *mut ncclConfig_t
        ) {
            // SAFETY: RCCL has accepted the list, so it has at least one id. All ranks pass the same.
            create(next, |all| join(all, new, unsafe { &*ids }, ranks, rank))
        }
    }
}
