//! The words of a lane's header. The [lane's own page](super) draws them.

use rocscope_plugin::abi::{HEADER_WORDS, MAX_DOMAINS};

pub(super) const FIRST_RANGE_WORDS: usize = 4;
pub(super) const FIRST_RING_WORDS: usize = 5;
/// Index of the id of the thread that has the lane.
pub const OWNER: usize = 6;
pub(super) const LATER_RANGES: usize = 7;
/// Index of the published word.
pub const PUBLISHED: usize = 8;
pub(super) const LATER_RINGS: [usize; 2] = [9, 10];
pub(super) const SHOWN_STACK: usize = 11;
/// Index of the ring's tail, which has a cache line to itself.
pub const TAIL: usize = 16;
pub(super) const OPEN_CALLS: usize = 64;
/// The size of the header in words.
pub const LANE_HEADER_WORDS: usize = 512;

/// Where each bank of counts begins. There are two, because format 1 had only the first.
pub(super) const COUNT_BANKS: [usize; 2] = [32, 320];
const DOMAINS_PER_BANK: usize = 16;
pub(super) const BANK_WORDS: usize = 2 * DOMAINS_PER_BANK;

/// The published tag counts the open calls in this many low bits, and the open ranges in the others.
const CALL_BITS: u32 = 6;
pub(super) const ONE_CALL: u16 = 1;
pub(super) const ONE_RANGE: u16 = 1 << CALL_BITS;
pub(crate) const MAX_OPEN_CALLS: usize = (1 << CALL_BITS) - 1;
pub(crate) const MAX_OPEN_RANGES: usize = (u16::MAX >> CALL_BITS) as usize;

const _: () = {
    assert!(MAX_DOMAINS <= COUNT_BANKS.len() * DOMAINS_PER_BANK);
    assert!(COUNT_BANKS[0] + BANK_WORDS <= OPEN_CALLS);
    assert!(OPEN_CALLS + (MAX_OPEN_CALLS + 1) * HEADER_WORDS <= COUNT_BANKS[1]);
    assert!(COUNT_BANKS[1] + BANK_WORDS <= LANE_HEADER_WORDS);
};

#[inline(always)]
pub(super) fn calls_in(tag: u16) -> usize {
    usize::from(tag % ONE_RANGE)
}

#[inline(always)]
pub(super) fn ranges_in(tag: u16) -> usize {
    usize::from(tag / ONE_RANGE)
}

/// The counts that a lane keeps for each domain.
#[derive(Clone, Copy)]
pub(crate) enum Count {
    /// The events that the thread has begun.
    Seen,
    /// Asynchronous work that the thread has begun, less the work that it has ended.
    InFlight,
}

impl Count {
    /// The index of this count's word for a domain.
    #[inline(always)]
    pub(crate) fn index(self, domain: u8) -> usize {
        let domain = usize::from(domain) % MAX_DOMAINS;
        let bank = COUNT_BANKS[domain / DOMAINS_PER_BANK];
        bank + self as usize * DOMAINS_PER_BANK + domain % DOMAINS_PER_BANK
    }
}
