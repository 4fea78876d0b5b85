//! AQL packets: 64 bytes each, with a header first and a completion signal last.

#![forbid(unsafe_code)]

use bytemuck::{Pod, Zeroable};

use super::signal::{Comparison, Condition, Signal};

pub(super) const PACKET_BYTES: u64 = 64;

/// The type of a slot that has not been written yet, or has been consumed.
pub(super) const INVALID: u8 = 1;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Packet {
    kind: u8,
    flags: u8,
    vendor_format: u8,
    reserved: [u8; 5],
    body: [u64; 6],
    completion: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Dispatch {
    header_and_setup: [u16; 2],
    pub(super) workgroup: [u16; 3],
    reserved: u16,
    pub(super) grid: [u32; 3],
    /// Per work-item.
    pub(super) private_bytes: u32,
    group_bytes: u32,
    pub(super) descriptor: u64,
    pub(super) arguments: u64,
    reserved_and_completion: [u64; 2],
}

pub(super) enum Command {
    Dispatch(Dispatch),
    BarrierAnd(Condition),
    BarrierOr(Condition),
    BarrierValue(Condition),
    Pm4,
    Unknown,
}

impl Packet {
    pub(super) fn has_barrier_bit(&self) -> bool {
        self.flags & 1 != 0
    }

    pub(super) fn completion(&self) -> Option<Signal> {
        Signal::new(self.completion)
    }

    /// The scratch memory that each work-item needs.
    pub(super) fn private_bytes(&self) -> u32 {
        match self.command() {
            Command::Dispatch(dispatch) => dispatch.private_bytes,
            _ => 0,
        }
    }

    pub(super) fn command(&self) -> Command {
        const VENDOR: u8 = 0;
        const DISPATCH: u8 = 2;
        const BARRIER_AND: u8 = 3;
        const BARRIER_OR: u8 = 5;
        const VENDOR_PM4: u8 = 1;
        const VENDOR_BARRIER_VALUE: u8 = 2;
        const VENDOR_DISPATCH: u8 = 3;

        let dependencies = || std::array::from_fn(|at| Signal::new(self.body[at]));
        match (self.kind, self.vendor_format) {
            (DISPATCH, _) => Command::Dispatch(bytemuck::cast(*self)),
            (VENDOR, VENDOR_DISPATCH) => Command::Dispatch(self.extended_dispatch()),
            (BARRIER_AND, _) => Command::BarrierAnd(Condition::AllZero(dependencies())),
            (BARRIER_OR, _) => Command::BarrierOr(Condition::AnyZero(dependencies())),
            (VENDOR, VENDOR_BARRIER_VALUE) => Command::BarrierValue(self.value_condition()),
            (VENDOR, VENDOR_PM4) => Command::Pm4,
            _ => Command::Unknown,
        }
    }

    /// It differs in giving its grid as counts of clusters, and a cluster's workgroups. The signal
    /// that it may name to wait for is not heeded.
    fn extended_dispatch(&self) -> Dispatch {
        let mut dispatch: Dispatch = bytemuck::cast(*self);
        let [x, y_and_z, cluster] = dispatch.grid;
        let (clusters, cluster) = ([x, y_and_z & 0xffff, y_and_z >> 16], cluster.to_le_bytes());
        dispatch.grid = std::array::from_fn(|axis| {
            let work_items = u32::from(cluster[axis]) * u32::from(dispatch.workgroup[axis]);
            clusters[axis].saturating_mul(work_items)
        });
        dispatch
    }

    fn value_condition(&self) -> Condition {
        let [signal, value, mask, comparison, ..] = self.body;
        let Some(signal) = Signal::new(signal) else { return Condition::AllZero([None; 5]) };
        let comparison = match comparison as u32 {
            0 => Comparison::Equal,
            1 => Comparison::NotEqual,
            2 => Comparison::SignedLess,
            _ => Comparison::SignedAtLeast,
        };
        Condition::Word { address: signal.value_address(), is_wide: true, mask, comparison, value }
    }
}
