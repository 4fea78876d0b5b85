//! Numbers for the texts that a program gives to its ranges and marks.
//!
//! Programs put counters into those texts. Texts that differ only in their numbers are a *family*,
//! and a family that outgrows [`MAX_FAMILY`] becomes one name, such as `step #`.

use rocscope_plugin::{Direction, Operation};
use rustc_hash::FxHashMap;

use crate::report::Cause;

const MAX_FAMILY: usize = 32;
/// Beyond this many names, the rest share one.
pub(super) const MAX_NAMES: usize = 10_000;
const MAX_NAME_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Name(u32);

impl Name {
    /// Stands for all that there was no room for.
    pub(super) const FURTHER: Self = Self(0);

    pub(super) fn index(self) -> usize {
        self.0 as usize
    }

    pub(super) fn from_index(index: usize) -> Self {
        Self(index as u32)
    }
}

/// Anything that has a name in the report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Subject {
    #[default]
    Nothing,
    Call(Operation),
    /// By its place among all processes' kernels.
    Kernel(u32),
    Copy(Direction),
    Text(Name),
    Cause(Cause),
}

pub(super) struct Names {
    by_text: FxHashMap<Box<[u8]>, Name>,
    /// By the text with `#` for each number.
    families: FxHashMap<Box<[u8]>, Family>,
    /// Each name's text, and the name that stands for it now.
    all: Vec<(Box<[u8]>, Name)>,
    pattern: Vec<u8>,
}

enum Family {
    Apart(Vec<Name>),
    Folded(Name),
}

impl Default for Names {
    fn default() -> Self {
        Self {
            by_text: FxHashMap::default(),
            families: FxHashMap::default(),
            all: vec![(b"(further names)".as_slice().into(), Name::FURTHER)],
            pattern: Vec::new(),
        }
    }
}

impl Names {
    #[inline]
    pub(super) fn name_for(&mut self, text: &[u8]) -> Name {
        let text = &text[..text.len().min(MAX_NAME_BYTES)];
        self.by_text.get(text).copied().unwrap_or_else(|| self.learn(text))
    }

    fn learn(&mut self, text: &[u8]) -> Name {
        self.pattern.clear();
        let mut in_number = false;
        for &byte in text {
            if !(in_number && byte.is_ascii_digit()) {
                self.pattern.push(if byte.is_ascii_digit() { b'#' } else { byte });
            }
            in_number = byte.is_ascii_digit();
        }
        let family = self.families.get_mut(self.pattern.as_slice());
        let name = Name::from_index(self.all.len());
        match family {
            Some(Family::Folded(name)) => return *name,
            _ if self.all.len() > MAX_NAMES => return Name::FURTHER,
            Some(Family::Apart(members)) if members.len() < MAX_FAMILY => members.push(name),
            Some(family) => {
                if let Family::Apart(members) = std::mem::replace(family, Family::Folded(name)) {
                    members.iter().for_each(|member| self.all[member.index()].1 = name);
                }
                self.all.push((self.pattern.as_slice().into(), name));
                return name;
            }
            None => _ = self.families.insert(self.pattern[..].into(), Family::Apart(vec![name])),
        }
        self.by_text.insert(text.into(), name);
        self.all.push((text.into(), name));
        name
    }

    /// The name itself, or its family's if that has been folded since.
    pub(super) fn current(&self, name: Name) -> Name {
        self.all[name.index()].1
    }

    pub(super) fn text(&self, name: Name) -> String {
        String::from_utf8_lossy(&self.all[self.current(name).index()].0).into_owned()
    }

    pub(super) fn is_full(&self) -> bool {
        self.all.len() > MAX_NAMES
    }
}

/// The entry of a table that grows as it is used.
#[inline]
pub(super) fn entry<T: Default>(table: &mut Vec<T>, index: usize) -> &mut T {
    if index >= table.len() {
        table.resize_with(index + 1, T::default);
    }
    &mut table[index]
}
