//! The regions, which are what slices are named by. Every range may have a text of its own, so they
//! wait in a temporary file, and only the latest are remembered.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use rustc_hash::FxHashMap;

/// The room for the remembered ones, and about what one takes besides its name.
const MAX_BYTES: usize = 8 << 20;
const ENTRY_BYTES: usize = 64;

/// A region's `OTF2_RegionRole` and `OTF2_Paradigm`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Class {
    pub(crate) role: u8,
    pub(crate) paradigm: u8,
}

impl Class {
    const HIP: u8 = 23;
    pub(crate) const USER: Self = Self { role: 1, paradigm: 1 };
    pub(crate) const FUNCTION: Self = Self { role: 1, paradigm: Self::HIP };
    pub(crate) const BARRIER: Self = Self { role: 15, paradigm: Self::HIP };
    pub(crate) const TRANSFER: Self = Self { role: 30, paradigm: Self::HIP };
    pub(crate) const ALLOCATE: Self = Self { role: 35, paradigm: Self::HIP };
}

pub(crate) struct Regions {
    file: BufWriter<File>,
    count: u32,
    known: FxHashMap<Class, FxHashMap<Box<str>, u32>>,
    known_bytes: usize,
}

impl Regions {
    pub(crate) fn new(file: File) -> Self {
        Self { file: BufWriter::new(file), count: 0, known: FxHashMap::default(), known_bytes: 0 }
    }

    /// A region's id. A name that has been forgotten gets a second region.
    pub(crate) fn id(&mut self, class: Class, name: &str) -> io::Result<u32> {
        if let Some(id) = self.known.get(&class).and_then(|names| names.get(name)) {
            return Ok(*id);
        }
        if self.known_bytes > MAX_BYTES {
            self.known.clear();
            self.known_bytes = 0;
        }
        self.file.write_all(&[class.role, class.paradigm])?;
        self.file.write_all(&name.len().to_ne_bytes())?;
        self.file.write_all(name.as_bytes())?;
        let id = self.count;
        self.count += 1;
        self.known_bytes += name.len() + ENTRY_BYTES;
        self.known.entry(class).or_default().insert(name.into(), id);
        Ok(id)
    }

    /// Passes on each region's id, class and name.
    pub(crate) fn drain(
        self,
        mut take: impl FnMut(u32, Class, &str) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut file = BufReader::new(self.file.into_inner()?);
        file.rewind()?;
        for id in 0..self.count {
            let mut head = [0; 2 + size_of::<usize>()];
            file.read_exact(&mut head)?;
            let [role, paradigm, length @ ..] = head;
            let mut name = vec![0; usize::from_ne_bytes(length)];
            file.read_exact(&mut name)?;
            take(id, Class { role, paradigm }, &String::from_utf8_lossy(&name))?;
        }
        Ok(())
    }
}
