//! A slice's call stack, as two annotations whose texts are interned: `site`, and `stack` with a
//! frame on each line. Every version of Perfetto's UI shows those.

use rocscope_export_kit::stacks::readable_frames;
use rocscope_plugin::{Process, Record, StackId};
use rustc_hash::FxHashMap;

use crate::packets::{Interned, Key, Packets};
use crate::wire::Wire;

/// The interned ids of a stack's texts, if the slice has a stack.
#[derive(Clone, Copy)]
pub(crate) struct StackNotes(Option<[u64; 2]>);

impl StackNotes {
    #[inline]
    pub(crate) fn add_to(self, says: &mut Wire) {
        if let Some([site, frames]) = self.0 {
            says.note_interned(Key::Site, site);
            says.note_interned(Key::Stack, frames);
        }
    }
}

/// The stacks of one process that have been interned.
pub(crate) struct Stacks {
    process: Process,
    known: FxHashMap<StackId, StackNotes>,
}

impl Stacks {
    pub(crate) fn new(process: Process) -> Self {
        Self { process, known: FxHashMap::default() }
    }

    #[inline]
    pub(crate) fn notes(&mut self, packets: &mut Packets, record: Record<'_>) -> StackNotes {
        let Some(stack) = record.stack() else { return StackNotes(None) };
        *self.known.entry(stack).or_insert_with(|| intern(packets, self.process, stack))
    }
}

#[cold]
fn intern(packets: &mut Packets, process: Process, stack: StackId) -> StackNotes {
    let Some(site) = process.site(stack) else { return StackNotes(None) };
    let lines = Vec::from_iter(readable_frames(process, stack).iter().map(ToString::to_string));
    let texts = [site.to_string(), lines.join("\n")];
    StackNotes(Some(texts.map(|text| packets.intern(Interned::AnnotationText, &text))))
}
