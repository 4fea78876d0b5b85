//! Lists that only grow. They are read with no lock, so a fork cannot leave one held.

use std::sync::OnceLock;

/// An item's handle is its place, counted from 1. Items are never freed.
pub(crate) struct Registry<T: 'static, const CAPACITY: usize>([OnceLock<&'static T>; CAPACITY]);

impl<T, const CAPACITY: usize> Registry<T, CAPACITY> {
    pub(crate) const fn new() -> Self {
        Self([const { OnceLock::new() }; CAPACITY])
    }

    /// Adds the item that `make` makes of its handle, unless the list is full.
    pub(crate) fn add(&self, make: impl Fn(u64) -> T) -> Option<&'static T> {
        self.add_unless(|_| false, make)
    }

    /// Like [`add`](Self::add), unless some item passes the test.
    pub(crate) fn add_unless(
        &self,
        is_same: impl Fn(&T) -> bool,
        make: impl Fn(u64) -> T,
    ) -> Option<&'static T> {
        for (handle, slot) in (1..).zip(&self.0) {
            let mut is_new = false;
            let item = *slot.get_or_init(|| {
                is_new = true;
                Box::leak(Box::new(make(handle)))
            });
            if is_new || is_same(item) {
                return is_new.then_some(item);
            }
        }
        None
    }

    pub(crate) fn get(&self, handle: u64) -> Option<&'static T> {
        self.0.get(usize::try_from(handle).ok()?.checked_sub(1)?)?.get().copied()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &'static T> {
        self.0.iter().map_while(|slot| slot.get().copied())
    }
}
