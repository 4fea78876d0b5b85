//! The names in one binary: from its DWARF where it has that, and else from its symbol tables.

use std::borrow::Cow;

use addr2line::Context;
use gimli::{Dwarf, EndianSlice, LittleEndian, SectionId};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind, SymbolMap, SymbolMapName};
use rocscope_plugin::stack::stored::StoredModule;
use rocscope_plugin::{Frame, demangle};

use crate::files::{self, Elf, Unusable};

type Section = EndianSlice<'static, LittleEndian>;

pub(crate) struct Binary {
    functions: SymbolMap<SymbolMapName<'static>>,
    dwarf: Option<Context<Section>>,
}

impl Binary {
    pub(crate) fn open(module: &StoredModule) -> Result<Self, Unusable> {
        let binary = files::binary(module);
        let has_dwarf = binary.as_ref().is_ok_and(Elf::has_debug_symbols);
        let separate =
            if has_dwarf { None } else { files::debug_file(module, binary.as_ref().ok()) };
        let debug = match (&separate, &binary) {
            (Some(debug), _) | (None, Ok(debug)) => debug,
            (None, Err(cause)) => return Err(*cause),
        };
        let functions = separate.iter().chain(&binary).flat_map(functions).collect();
        Ok(Self { functions: SymbolMap::new(functions), dwarf: read_dwarf(debug) })
    }

    /// Copies of `nameless` with the names at its address: the inlined calls, and then their caller.
    pub(crate) fn frames(&self, nameless: &Frame) -> Vec<Frame> {
        let mut frames = self.frames_in_dwarf(nameless).unwrap_or_default();
        let mut outermost = frames.pop().unwrap_or_else(|| nameless.clone());
        outermost.is_inlined = false;
        // A symbol has the function's namespaces, which DWARF with only line tables lacks.
        if let Some(symbol) = self.functions.containing(nameless.address) {
            outermost.function = Some(readable(symbol.name()));
        }
        frames.push(outermost);
        frames
    }

    fn frames_in_dwarf(&self, nameless: &Frame) -> Option<Vec<Frame>> {
        let mut found = self.dwarf.as_ref()?.find_frames(nameless.address).skip_all_loads().ok()?;
        let mut frames = Vec::new();
        while let Some(next) = found.next().ok()? {
            let mut frame = nameless.clone();
            frame.is_inlined = true;
            frame.function = next.function.and_then(|it| Some(readable(&it.raw_name().ok()?)));
            if let Some(location) = next.location {
                frame.file = location.file.map(String::from);
                frame.line = location.line.filter(|line| *line != 0);
            }
            frames.push(frame);
        }
        Some(frames)
    }
}

/// A symbol without a size is left out: in a stripped binary, it would name all the code behind it.
fn functions<'a>(elf: &'a Elf<'static>) -> impl Iterator<Item = SymbolMapName<'static>> + 'a {
    let symbols = elf.symbols().chain(elf.dynamic_symbols());
    symbols
        .filter(|it| it.kind() == SymbolKind::Text && it.is_definition() && it.size() > 0)
        .filter_map(|it| Some(SymbolMapName::new(it.address(), it.size(), it.name().ok()?)))
}

fn read_dwarf(elf: &Elf<'static>) -> Option<Context<Section>> {
    if !elf.has_debug_symbols() {
        return None;
    }
    let mut dwarf = Dwarf::load(|id| section(elf, id)).ok()?;
    if let Some(supplement) = files::supplement(elf) {
        dwarf.load_sup(|id| section(&supplement, id)).ok()?;
    }
    Context::from_dwarf(dwarf).ok()
}

fn section(elf: &Elf<'static>, id: SectionId) -> object::Result<Section> {
    // The places of variables are of no use here, and are slow to decompress.
    let is_needed = !matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists);
    let section = elf.section_by_name(id.name()).filter(|_| is_needed);
    let bytes = match section.map(|section| section.uncompressed_data()).transpose()? {
        None => &[][..],
        Some(Cow::Borrowed(bytes)) => bytes,
        Some(Cow::Owned(bytes)) => &*bytes.leak(),
    };
    Ok(EndianSlice::new(bytes, LittleEndian))
}

/// A C, C++ or Rust symbol as people read it, without its version or a suffix such as `.cold`.
fn readable(symbol: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return format!("{rust:#}");
    }
    let end = symbol.find(['.', '@']).filter(|end| *end > 0).unwrap_or(symbol.len());
    if symbol.starts_with("_Z") {
        demangle::short_name(&symbol[..end])
    } else {
        symbol[..end].into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_of_each_language_are_made_readable() {
        for (symbol, name) in [
            ("_ZN3net5Layer7forwardEPf.cold", "net::Layer::forward"),
            ("_ZN4demo5train17h0123456789abcdefE", "demo::train"),
            ("step.part.0", "step"),
            ("hipMalloc@@hip_4.2", "hipMalloc"),
            (".omp_outlined.", ".omp_outlined."),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }
}
