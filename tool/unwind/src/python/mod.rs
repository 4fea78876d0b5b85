//! CPython's frames: finding the interpreter, and giving its functions ids.

pub(crate) mod code;
mod interpreter;
mod layout;

use rustc_hash::FxHashMap;

pub(crate) use self::interpreter::{Interpreter, PythonFrame};
use crate::address_space::AddressSpace;
use crate::hash::Hash;
use crate::module::Module;
use crate::{Frame, Host, Problem};

/// Any further function is stored without its name.
const MAX_FUNCTIONS: usize = u16::MAX as usize;
/// With this many described frames the cache starts over.
const MAX_DESCRIBED: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Python {
    interpreter: Option<Interpreter>,
    is_unknown: bool,
    /// By the hash of their names and files.
    function_ids: FxHashMap<u64, u32>,
    /// By their keys.
    described: FxHashMap<u64, Frame>,
}

impl Python {
    pub(crate) fn interpreter(&self) -> Option<Interpreter> {
        self.interpreter
    }

    /// Takes a new module as the interpreter, if it is the first one. Returns whether it did.
    pub(crate) fn consider(&mut self, module: &Module, host: &dyn Host) -> bool {
        if self.interpreter.is_some() || self.is_unknown || !Interpreter::is_in(module) {
            return false;
        }
        self.interpreter = Interpreter::of(module);
        if self.interpreter.is_none() {
            self.give_up(host);
        }
        self.interpreter.is_some()
    }

    pub(crate) fn drop_if_unloaded(&mut self, space: &AddressSpace) {
        self.interpreter.take_if(|interpreter| space.known(interpreter.code_address()).is_none());
    }

    /// Tests the layout on the first whole frames that were read with it. Until then, walks read
    /// through the kernel. Returns whether the interpreter has changed.
    pub(crate) fn verify(&mut self, frames: &[PythonFrame], host: &dyn Host) -> bool {
        let Some(interpreter) = &mut self.interpreter else { return false };
        if interpreter.is_verified || frames.is_empty() {
            return false;
        }
        interpreter.is_verified = frames.iter().all(|frame| code::is_code(frame.code));
        if !interpreter.is_verified {
            self.give_up(host);
        }
        true
    }

    /// The frame as it is stored, unless it is to be left out.
    pub(crate) fn describe(&mut self, frame: &PythonFrame, host: &dyn Host) -> Option<Frame> {
        if let Some(described) = self.described.get(&frame.key) {
            return Some(*described);
        }
        let source = code::source(self.interpreter?.layout, frame)?;
        let hash = Hash::EMPTY.bytes(source.name.as_bytes()).bytes(source.file.as_bytes()).0;
        let function = match self.function_ids.get(&hash) {
            Some(id) => *id,
            None if self.function_ids.len() >= MAX_FUNCTIONS => 0,
            None => {
                let id = self.function_ids.len() as u32 + 1;
                host.define_function(id, &source.name, &source.file);
                self.function_ids.insert(hash, id);
                id
            }
        };
        if self.described.len() >= MAX_DESCRIBED {
            self.described.clear();
        }
        let described = Frame::Python { function, line: source.line };
        self.described.insert(frame.key, described);
        Some(described)
    }

    fn give_up(&mut self, host: &dyn Host) {
        self.interpreter = None;
        self.is_unknown = true;
        host.report(Problem::UnknownPython);
    }
}
