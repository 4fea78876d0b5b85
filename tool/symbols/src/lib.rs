//! Gives stored stacks their functions, files and lines, and picks each one's site.
//!
//! A trace has only addresses, and the identity of the binary that each was in. The names come from
//! that binary or its separate debug file, on this machine, when they are first asked for. A file that
//! is not the one that was traced is never used, so a frame has the right names or none.

#![deny(unsafe_code)]

mod binary;
mod files;
mod owner;
mod saved;

use rocscope_plugin::stack::stored::{self, StoredFrame, StoredModule};
use rocscope_plugin::{Frame, FrameOwner, Record, StackOp};
use rustc_hash::FxHashMap;

use crate::binary::Binary;
pub use crate::files::{DEBUG_PATH_VARIABLE, Unusable};
use crate::saved::Names;

/// Gives the definition with an operation and an id, in the process whose stack is being read.
pub type Definitions<'a> = &'a dyn Fn(StackOp, u64) -> Option<Record<'static>>;

struct Module {
    file: StoredModule,
    owner: FrameOwner,
    /// It is opened when an address is first missing from `names`.
    binary: Option<Result<Binary, Unusable>>,
    names: Names,
}

/// It keeps every binary that it has opened, and serves any number of processes.
#[derive(Default)]
pub struct Symbolizer {
    modules: Vec<Module>,
    by_file: FxHashMap<StoredModule, usize>,
    /// By the address of a module's definition, which is never freed.
    by_definition: FxHashMap<usize, usize>,
    python_owners: FxHashMap<String, FrameOwner>,
    unusable: Vec<(String, Unusable)>,
}

impl Symbolizer {
    /// A stack's frames or its site, in the words in which a host gives them to a plugin.
    pub fn look_up(
        &mut self,
        stack: u32,
        only_site: bool,
        definitions: Definitions<'_>,
    ) -> Vec<u64> {
        let Some(stack) = definitions(StackOp::Stack, stack.into()) else { return Vec::new() };
        let stored: Vec<StoredFrame> = stored::frames(stack).collect();
        let frames = if only_site {
            Vec::from_iter(self.site(&stored, definitions))
        } else {
            stored.iter().flat_map(|frame| self.resolve(*frame, definitions)).collect()
        };
        let mut words = Vec::new();
        for frame in frames {
            frame.append_to(&mut words);
        }
        words
    }

    /// All the names that have been found, as a file that can go along with a trace.
    pub fn save(&self) -> Vec<u8> {
        saved::encode(self.modules.iter().map(|module| (&module.file, module.owner, &module.names)))
    }

    /// Takes the names in such a file. If it is damaged, it takes none and gives `None`.
    pub fn load(&mut self, saved: &[u8]) -> Option<()> {
        for (file, owner, names) in saved::decode(saved)? {
            let index = self.index_of_file(file);
            self.modules[index].owner = owner;
            self.modules[index].names.extend(names);
        }
        Some(())
    }

    /// The paths of the user's own binaries that have been found unusable since the last call.
    pub fn take_unusable(&mut self) -> Vec<(String, Unusable)> {
        std::mem::take(&mut self.unusable)
    }

    /// The best frame is that of the first owner in [`FrameOwner`]'s order, and of those the innermost. A
    /// module's frames are never better than the module, so most binaries need not be opened.
    fn site(&mut self, stored: &[StoredFrame], definitions: Definitions<'_>) -> Option<Frame> {
        let mut candidates: Vec<(FrameOwner, usize)> =
            stored.iter().map(|frame| self.best_owner(*frame, definitions)).zip(0..).collect();
        candidates.sort_unstable();
        let mut best: Option<((FrameOwner, u8, usize), Frame)> = None;
        for (owner, depth) in candidates {
            if best.as_ref().is_some_and(|(rank, _)| *rank < (owner, 0, depth)) {
                break;
            }
            for frame in self.resolve(stored[depth], definitions) {
                let rank = (frame.owner, vagueness(&frame), depth);
                if best.as_ref().is_none_or(|(best_rank, _)| rank < *best_rank) {
                    best = Some((rank, frame));
                }
            }
        }
        best.map(|(_, frame)| frame)
    }

    fn best_owner(&mut self, frame: StoredFrame, definitions: Definitions<'_>) -> FrameOwner {
        if frame.is_python {
            return self.python_frame(frame, definitions).owner;
        }
        self.module_of(frame, definitions)
            .map_or(FrameOwner::System, |index| self.modules[index].owner)
    }

    /// The frames that one stored frame stands for, innermost first.
    fn resolve(&mut self, stored: StoredFrame, definitions: Definitions<'_>) -> Vec<Frame> {
        if stored.is_python {
            return vec![self.python_frame(stored, definitions)];
        }
        let mut nameless = Frame::default();
        nameless.address = stored.place;
        nameless.owner = FrameOwner::System;
        let Some(index) = self.module_of(stored, definitions) else { return vec![nameless] };
        let module = &mut self.modules[index];
        if let Some(frames) = module.names.get(&stored.place) {
            return frames.clone();
        }
        let path = String::from_utf8_lossy(&module.file.path).into_owned();
        nameless.owner = module.owner;
        nameless.module = Some(path.clone());
        let is_first = module.binary.is_none();
        match module.binary.get_or_insert_with(|| Binary::open(&module.file)) {
            Ok(binary) => {
                let mut frames = binary.frames(&nameless);
                for frame in frames.iter_mut().filter(|frame| frame.owner == FrameOwner::Program) {
                    frame.owner = owner::of_function_in_program(frame);
                }
                module.names.insert(stored.place, frames.clone());
                frames
            }
            Err(cause) => {
                if is_first && module.owner == FrameOwner::Program {
                    self.unusable.push((path, *cause));
                }
                vec![nameless]
            }
        }
    }

    fn python_frame(&mut self, stored: StoredFrame, definitions: Definitions<'_>) -> Frame {
        let mut frame = Frame::default();
        frame.is_python = true;
        frame.owner = FrameOwner::Interpreter;
        if let Some(function) = definitions(StackOp::PythonFunction, stored.id.into()) {
            let (name, file) = stored::name_and_file(function);
            let known = self.python_owners.entry(file.clone());
            frame.owner = *known.or_insert_with(|| owner::of_python_file(&file));
            frame.function = Some(name);
            frame.file = Some(file);
            frame.line = Some(stored.place as u32).filter(|line| *line != 0);
        }
        frame
    }

    fn module_of(&mut self, frame: StoredFrame, definitions: Definitions<'_>) -> Option<usize> {
        let definition = definitions(StackOp::Module, frame.id.into())?;
        let address = definition.words().as_ptr().addr();
        if let Some(index) = self.by_definition.get(&address) {
            return Some(*index);
        }
        let index = self.index_of_file(StoredModule::from_record(definition));
        self.by_definition.insert(address, index);
        Some(index)
    }

    fn index_of_file(&mut self, file: StoredModule) -> usize {
        *self.by_file.entry(file).or_insert_with_key(|file| {
            let owner = owner::of_module(&String::from_utf8_lossy(&file.path));
            self.modules.push(Module {
                file: file.clone(),
                owner,
                binary: None,
                names: Names::new(),
            });
            self.modules.len() - 1
        })
    }
}

/// Outside the user's own code, a frame with a line says more than one with only a name, and that
/// more than an address. Within it, an outer frame would be a wrong answer.
fn vagueness(frame: &Frame) -> u8 {
    if frame.owner == FrameOwner::Program || frame.line.is_some() {
        0
    } else if frame.function.is_some() {
        1
    } else {
        2
    }
}
