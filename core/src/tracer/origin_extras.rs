//! Optional data of a launch: the contexts that subscribe to it, and the range's name for
//! `--kernel-rename`.
//!
//! The data is boxed to keep an [`Origin`](crate::Origin) small. The boxes are pooled, so a launch allocates
//! nothing once as many have been in flight before. Each thread has a pool of its own, and a box goes back
//! to the pool that it came from.

use std::cell::Cell;
use std::sync::{Arc, Mutex};

use crate::os::lock;
use crate::plugins::subscribers::Subscribers;

/// A list of boxes that are not in use. It holds the boxes themselves, since those are what is reused.
type Boxes = Vec<Box<Contents>>;

struct Contents {
    subscribers: Option<Subscribers>,
    text: Option<Arc<[u8]>>,
    pool: &'static Returned,
}

/// The part of a thread's pool into which any thread returns boxes.
#[derive(Default)]
struct Returned(Mutex<Boxes>);

/// One thread's pool.
pub(crate) struct ExtrasPool {
    at_hand: Cell<Boxes>,
    returned: &'static Returned,
}

impl ExtrasPool {
    /// A thread's state is never freed, so neither is its pool.
    pub(crate) fn new() -> Self {
        Self { at_hand: Cell::default(), returned: Box::leak(Box::default()) }
    }

    /// Boxes the data, unless there is none.
    pub(crate) fn extras(
        &self,
        subscribers: Option<Subscribers>,
        text: Option<Arc<[u8]>>,
    ) -> OriginExtras {
        if subscribers.is_none() && text.is_none() {
            return OriginExtras::NONE;
        }
        let mut at_hand = self.at_hand.take();
        if at_hand.is_empty() {
            std::mem::swap(&mut at_hand, &mut lock(&self.returned.0));
        }
        let mut contents = at_hand.pop().unwrap_or_else(|| self.returned.new_box());
        self.at_hand.set(at_hand);
        contents.subscribers = subscribers;
        contents.text = text;
        OriginExtras(Some(contents))
    }
}

impl Returned {
    fn new_box(&'static self) -> Box<Contents> {
        Box::new(Contents { subscribers: None, text: None, pool: self })
    }
}

pub(crate) struct OriginExtras(Option<Box<Contents>>);

impl OriginExtras {
    pub(crate) const NONE: Self = Self(None);

    #[inline(always)]
    pub(crate) fn is_none(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub(crate) fn subscribers(&self) -> Option<&Subscribers> {
        self.0.as_ref()?.subscribers.as_ref()
    }

    #[inline]
    pub(crate) fn subscribers_mut(&mut self) -> Option<&mut Subscribers> {
        self.0.as_mut()?.subscribers.as_mut()
    }

    #[inline]
    pub(crate) fn text(&self) -> Option<&[u8]> {
        self.0.as_ref()?.text.as_deref()
    }

    /// Copies the data into a box from this pool.
    pub(crate) fn clone_in(&self, pool: &ExtrasPool) -> Self {
        let copy =
            |contents: &Contents| pool.extras(contents.subscribers.clone(), contents.text.clone());
        self.0.as_deref().map_or(Self::NONE, copy)
    }
}

impl Drop for OriginExtras {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        fn give_back(mut contents: Box<Contents>) {
            contents.subscribers = None;
            contents.text = None;
            lock(&contents.pool.0).push(contents);
        }

        if let Some(contents) = self.0.take() {
            give_back(contents);
        }
    }
}
