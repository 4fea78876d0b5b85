//! What few launches have: an audience of plugins, and a range's text to be named after.
//!
//! An [`Origin`](crate::Origin) is moved several times on its way, so these are kept out of line. Their
//! boxes are used again, so that a launch allocates nothing once as many have been in flight before.

use std::sync::{Arc, Mutex};

use super::Tracer;
use crate::os::lock;
use crate::plugins::subscribers::Subscribers;

#[derive(Clone, Default)]
struct Contents {
    audience: Option<Subscribers>,
    text: Option<Arc<[u8]>>,
}

/// The boxes that are not in use.
#[derive(Default)]
#[allow(clippy::vec_box)]
pub(crate) struct Spares(Mutex<Vec<Box<Contents>>>);

#[derive(Default)]
pub(crate) struct OriginExtras(Option<Box<Contents>>);

impl OriginExtras {
    #[inline]
    pub(crate) fn subscribers(&self) -> Option<&Subscribers> {
        self.0.as_ref()?.audience.as_ref()
    }

    #[inline]
    pub(crate) fn subscribers_mut(&mut self) -> Option<&mut Subscribers> {
        self.0.as_mut()?.audience.as_mut()
    }

    #[inline]
    pub(crate) fn text(&self) -> Option<&[u8]> {
        self.0.as_ref()?.text.as_deref()
    }

    pub(crate) fn of(audience: Option<Subscribers>) -> Self {
        let mut extras = Self::default();
        if audience.is_some() {
            extras.contents().audience = audience;
        }
        extras
    }

    pub(crate) fn with_text(mut self, text: Option<Arc<[u8]>>) -> Self {
        self.contents().text = text;
        self
    }

    fn contents(&mut self) -> &mut Contents {
        let spare = || Tracer::started().and_then(|tracer| lock(&tracer.spares.0).pop());
        self.0.get_or_insert_with(|| spare().unwrap_or_default())
    }
}

impl Clone for OriginExtras {
    #[inline]
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        if let Some(contents) = &self.0 {
            copy.contents().clone_from(contents);
        }
        copy
    }
}

impl Drop for OriginExtras {
    #[inline]
    fn drop(&mut self) {
        #[inline(never)]
        fn give_back(mut contents: Box<Contents>) {
            *contents = Contents::default();
            Tracer::started().inspect(|tracer| lock(&tracer.spares.0).push(contents));
        }
        if let Some(contents) = self.0.take() {
            give_back(contents);
        }
    }
}
