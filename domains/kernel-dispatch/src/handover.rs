//! The channel that carries published packets from a queue's launching side to its completion side.
//!
//! It has one sender and one receiver, and no bound, because a launch must never wait for the collector.
//! Values lie in blocks. The sender makes them visible by one release store of its count, and each side
//! takes the channel's mutex only to change blocks. Emptied blocks are used again.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Release};
#[cfg(not(test))]
use std::sync::{Arc, Mutex, atomic::AtomicU64};

#[cfg(test)]
use loom::sync::{Arc, Mutex, atomic::AtomicU64};
use rocscope_core::os::prefetch_for_write;

const BLOCK_LENGTH: usize = if cfg!(test) { 2 } else { 64 };
const CACHE_LINE_BYTES: usize = 64;

/// The address of an allocation of [`BLOCK_LENGTH`] values, which the channel owns.
struct Block<T>(NonNull<[MaybeUninit<T>; BLOCK_LENGTH]>);

impl<T> Block<T> {
    fn allocate() -> Self {
        let values = Box::into_raw(Box::<[T]>::new_uninit_slice(BLOCK_LENGTH));
        Self(NonNull::new(values.cast()).expect("a box is never null"))
    }

    /// The place of the value with this number. The caller knows that it lies in this block.
    #[inline(always)]
    fn place(&self, number: u64) -> *mut T {
        self.0.as_ptr().cast::<T>().wrapping_add(number as usize % BLOCK_LENGTH)
    }
}

struct Blocks<T> {
    /// The blocks that the sender has begun and the receiver has not emptied, oldest first.
    in_use: VecDeque<Block<T>>,
    spare: Vec<Block<T>>,
}

impl<T> Drop for Blocks<T> {
    fn drop(&mut self) {
        for block in self.in_use.iter().chain(&self.spare) {
            // SAFETY: the block came from a box of this layout, and both ends of the channel are gone.
            drop(unsafe { Box::from_raw(block.0.as_ptr()) });
        }
    }
}

struct Shared<T> {
    /// How many values the receiver may read.
    flushed: AtomicU64,
    blocks: Mutex<Blocks<T>>,
}

// SAFETY: the count hands each value from the sender's thread to the receiver's, and no value is shared.
unsafe impl<T: Send> Send for Block<T> {}

/// Creates a channel. Values that are never received are leaked.
pub(crate) fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let first = Block::allocate();
    let address = first.0;
    let blocks = Mutex::new(Blocks { in_use: VecDeque::from([first]), spare: Vec::new() });
    let shared = Arc::new(Shared { flushed: AtomicU64::new(0), blocks });
    let sender = Sender { shared: shared.clone(), block: Block(address), pushed: 0 };
    (sender, Receiver { shared, block: Block(address), received: 0 })
}

pub(crate) struct Sender<T> {
    shared: Arc<Shared<T>>,
    /// The block that the next value goes into.
    block: Block<T>,
    pushed: u64,
}

impl<T> Sender<T> {
    /// Adds a value, which the receiver sees after the next [`flush`](Self::flush).
    #[inline(always)]
    pub(crate) fn push(&mut self, value: T) {
        let place = self.block.place(self.pushed);
        // SAFETY: the place is in the sender's block, and the receiver reads only flushed places.
        unsafe { place.write(value) };
        self.pushed += 1;
        if self.pushed.is_multiple_of(BLOCK_LENGTH as u64) {
            self.begin_block();
        }
        // The receiver's processor read this block last, so each place is a cache miss.
        for offset in (0..size_of::<T>()).step_by(CACHE_LINE_BYTES) {
            prefetch_for_write(self.block.place(self.pushed).cast::<u8>().wrapping_add(offset));
        }
    }

    /// Returns how many values have been pushed in all.
    #[inline(always)]
    pub(crate) fn flush(&mut self) -> u64 {
        self.shared.flushed.store(self.pushed, Release);
        self.pushed
    }

    #[cold]
    fn begin_block(&mut self) {
        let mut blocks = self.shared.blocks.lock().unwrap_or_else(PoisonError::into_inner);
        let block = blocks.spare.pop().unwrap_or_else(Block::allocate);
        self.block = Block(block.0);
        blocks.in_use.push_back(block);
    }
}

pub(crate) struct Receiver<T> {
    shared: Arc<Shared<T>>,
    /// The block that the next value comes from.
    block: Block<T>,
    received: u64,
}

impl<T> Receiver<T> {
    /// Passes each flushed value to `take`, in order.
    #[inline]
    pub(crate) fn receive(&mut self, mut take: impl FnMut(T)) {
        let flushed = self.shared.flushed.load(Acquire);
        while self.received < flushed {
            // SAFETY: the sender wrote this place before it stored the count, and it is read only once.
            let value = unsafe { self.block.place(self.received).read() };
            self.received += 1;
            if self.received.is_multiple_of(BLOCK_LENGTH as u64) {
                self.end_block();
            }
            take(value);
        }
    }

    /// The sender begins a block as it fills the one before, so there is always a next one.
    fn end_block(&mut self) {
        let mut blocks = self.shared.blocks.lock().unwrap_or_else(PoisonError::into_inner);
        let emptied = blocks.in_use.pop_front();
        blocks.spare.extend(emptied);
        self.block = Block(blocks.in_use[0].0);
    }
}

#[cfg(test)]
mod tests {
    use loom::cell::UnsafeCell;

    use super::*;

    /// Loom sees the accesses to the cell, and fails if the channel does not order them.
    struct Value(std::sync::Arc<UnsafeCell<u32>>);

    // SAFETY: the channel is what orders the two threads' accesses, which is what the model checks.
    unsafe impl Send for Value {}

    #[test]
    #[expect(clippy::arc_with_non_send_sync, reason = "`Value` vouches for it")]
    fn loom_values_arrive_whole_and_in_order_while_blocks_are_reused() {
        const COUNT: u32 = 5;
        loom::model(|| {
            let (mut sender, mut receiver) = channel::<Value>();
            let sending = loom::thread::spawn(move || {
                for number in 0..COUNT {
                    sender.push(Value(std::sync::Arc::new(UnsafeCell::new(number))));
                    sender.flush();
                }
            });
            let mut received = Vec::new();
            // SAFETY: the sender has let go of the value.
            let mut keep = |value: Value| received.push(value.0.with(|number| unsafe { *number }));
            receiver.receive(&mut keep);
            receiver.receive(&mut keep);
            sending.join().unwrap();
            receiver.receive(&mut keep);
            assert_eq!(received, Vec::from_iter(0..COUNT));
        });
    }
}
