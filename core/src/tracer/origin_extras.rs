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
    subscribers: Subscribers,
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

    /// A box with this text and no subscribers.
    #[inline]
    pub(crate) fn extras(&self, text: Option<Arc<[u8]>>) -> OriginExtras {
        let mut at_hand = self.at_hand.take();
        if at_hand.is_empty() {
            std::mem::swap(&mut at_hand, &mut lock(&self.returned.0));
        }
        let mut contents = at_hand.pop().unwrap_or_else(|| self.returned.new_box());
        self.at_hand.set(at_hand);
        contents.text = text;
        OriginExtras(Some(contents))
    }
}

impl Returned {
    fn new_box(&'static self) -> Box<Contents> {
        Box::new(Contents { subscribers: Subscribers::default(), text: None, pool: self })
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
        Some(&self.0.as_ref()?.subscribers)
    }

    #[inline]
    pub(crate) fn subscribers_mut(&mut self) -> Option<&mut Subscribers> {
        Some(&mut self.0.as_mut()?.subscribers)
    }

    pub(crate) fn with_subscribers(mut self, subscribers: Subscribers) -> Self {
        if let Some(contents) = &mut self.0 {
            contents.subscribers = subscribers;
        }
        self
    }

    #[inline]
    pub(crate) fn text(&self) -> Option<&[u8]> {
        self.0.as_ref()?.text.as_deref()
    }

    /// Copies the data into a box from this pool.
    pub(crate) fn clone_in(&self, pool: &ExtrasPool) -> Self {
        let copy = |contents: &Contents| {
            pool.extras(contents.text.clone()).with_subscribers(contents.subscribers.clone())
        };
        self.0.as_deref().map_or(Self::NONE, copy)
    }
}

impl Drop for OriginExtras {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        fn give_back(mut contents: Box<Contents>) {
            contents.subscribers = Subscribers::default();
            contents.text = None;
            lock(&contents.pool.0).push(contents);
        }

        if let Some(contents) = self.0.take() {
            give_back(contents);
        }
    }
}
