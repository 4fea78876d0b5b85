//! The event or host function that a call names, for the barriers that the call makes.
//!
//! A kernel has no use for it, so it is no part of an [`Origin`](crate::Origin). It waits in a small table
//! instead, for the moment between the call's start and its packet's publishing, which another thread may
//! do. Calls that meet in one place of the table cost each other their subject, and never swap it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::buffer::record::CorrelationId;

const PLACE_BITS: u32 = 10;

/// Each place has a subject, and the exclusive or of that and its call's correlation id. A reader that finds
/// the words of two writers gets another id from them.
static TABLE: [[AtomicU64; 2]; 1 << PLACE_BITS] =
    [const { [const { AtomicU64::new(0) }; 2] }; 1 << PLACE_BITS];

fn place_of(call: CorrelationId) -> &'static [AtomicU64; 2] {
    // Threads take ids in blocks, so the low bits alone would put them in step.
    let hash = call.0.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    &TABLE[(hash >> (u64::BITS - PLACE_BITS)) as usize]
}

/// The queue's lock orders this before the [`get`] of whichever thread publishes the call's packets.
pub(super) fn set(call: CorrelationId, address: u64) {
    let [subject, check] = place_of(call);
    subject.store(address, Relaxed);
    check.store(address ^ call.0, Relaxed);
}

/// The address that a call named, or 0.
pub(super) fn get(call: CorrelationId) -> u64 {
    let [subject, check] = place_of(call);
    let address = subject.load(Relaxed);
    if check.load(Relaxed) ^ address == call.0 { address } else { 0 }
}
