//! What is at a code address: a module, generated code, or nothing.

use std::collections::BTreeMap;

use crate::maps::{self, Mapping};
use crate::memory::read;
use crate::module::Module;

pub(crate) enum Code<'a> {
    Module(&'a Module),
    /// Executable memory that is in no ELF file.
    Generated,
    Missing,
}

/// The modules that stacks have passed through. Each is read when it is first met.
#[derive(Default)]
pub(crate) struct AddressSpace {
    /// By the start of their code.
    modules: BTreeMap<u64, Module>,
    /// The kernel's list as it last was. Reading it takes milliseconds in a large process.
    mappings: Vec<Mapping>,
    /// The code addresses of the modules that were added since this was last emptied.
    pub(crate) added: Vec<u64>,
}

impl AddressSpace {
    /// The module at an address, if it has been met.
    pub(crate) fn known(&self, address: u64) -> Option<&Module> {
        let (_, module) = self.modules.range(..=address).next_back()?;
        module.code.contains(&address).then_some(module)
    }

    /// Gives `None` if the process may not look at itself.
    pub(crate) fn find(&mut self, address: u64) -> Option<Code<'_>> {
        if self.known(address).is_none() && !self.add_module_at(address) {
            self.read_mappings()?;
            self.add_module_at(address);
        }
        Some(match self.known(address) {
            Some(module) => Code::Module(module),
            None if self.mapping_at(address).is_some() => Code::Generated,
            None => Code::Missing,
        })
    }

    /// Drops the modules that have been unloaded. Returns whether there were any.
    pub(crate) fn drop_unloaded(&mut self) -> bool {
        let count = self.modules.len();
        self.mappings = if count == 0 { Vec::new() } else { maps::read().unwrap_or_default() };
        self.modules.retain(|_, module| module.is_among(&self.mappings) && module.is_in_memory());
        self.modules.len() < count
    }

    fn read_mappings(&mut self) -> Option<()> {
        static PROBE: u8 = 0;
        read::<u8>(&raw const PROBE as u64)?;
        self.mappings = maps::read()?;
        // A walk that ends early never meets the interpreter, whose frames can be read all the same.
        let is_python = |mapping: &&Mapping| {
            let name = mapping.file_name();
            name.strip_prefix(b"lib").unwrap_or(name).starts_with(b"python")
        };
        let middle = |mapping: &Mapping| mapping.range.start.midpoint(mapping.range.end);
        let interpreters: Vec<u64> = self.mappings.iter().filter(is_python).map(middle).collect();
        for address in interpreters {
            if self.known(address).is_none() {
                self.add_module_at(address);
            }
        }
        Some(())
    }

    fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        let index = self.mappings.partition_point(|mapping| mapping.range.end <= address);
        self.mappings.get(index).filter(|mapping| mapping.range.contains(&address))
    }

    fn add_module_at(&mut self, address: u64) -> bool {
        let module = self.mapping_at(address).and_then(|mapping| Module::read(mapping, address));
        let Some(module) = module else { return false };
        self.added.push(module.code.start);
        self.modules.insert(module.code.start, module);
        true
    }
}
