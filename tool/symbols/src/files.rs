//! Finding a traced binary and its separate debug file, and checking that they are the right ones.

use std::ffi::OsStr;
use std::fmt::{self, Display, Formatter};
use std::fs::{File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use memmap2::Mmap;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object};
use rocscope_plugin::stack::stored::StoredModule;

/// Folders with colons between them, which are searched for binaries and debug files.
pub const DEBUG_PATH_VARIABLE: &str = "ROCSCOPE_DEBUG_PATH";
const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

pub(crate) type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// Why a binary gives no names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unusable {
    /// No file can be read at its path.
    Missing,
    /// The file there is not the one that was traced.
    Changed,
}

impl Display for Unusable {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Missing => "cannot be read",
            Self::Changed => "has changed since it was traced",
        })
    }
}

/// An ELF file in memory.
struct Candidate {
    map: Mmap,
    metadata: Metadata,
}

impl Candidate {
    #[allow(unsafe_code)]
    fn open(path: &Path) -> Option<Self> {
        // Opening a pipe would wait for ever.
        let metadata = path.metadata().ok().filter(Metadata::is_file)?;
        // SAFETY: linkers and installers replace a binary and do not write into it, since running
        // programs map it just as we do.
        let map = unsafe { Mmap::map(&File::open(path).ok()?) }.ok()?;
        Some(Self { map, metadata })
    }

    fn has_build_id(&self, build_id: &[u8]) -> bool {
        Elf::parse(&*self.map).is_ok_and(|elf| elf.build_id().ok().flatten() == Some(build_id))
    }

    fn is_traced(&self, module: &StoredModule) -> bool {
        if !module.build_id.is_empty() {
            return self.has_build_id(&module.build_id);
        }
        let modified =
            self.metadata.modified().ok().and_then(|it| it.duration_since(UNIX_EPOCH).ok());
        self.metadata.len() == module.bytes
            && modified.is_some_and(|time| time.as_nanos() == module.modified_ns.into())
    }

    /// Keeps it mapped for as long as the process lives, so that names can borrow from it.
    fn keep(self) -> Option<Elf<'static>> {
        let map: &'static Mmap = Box::leak(Box::new(self.map));
        Elf::parse(&**map).ok()
    }
}

/// The binary that was traced: at its own path, or under its name in a folder of the debug path.
pub(crate) fn binary(module: &StoredModule) -> Result<Elf<'static>, Unusable> {
    let path = path_of(&module.path);
    let name = path.file_name().unwrap_or_default();
    let elsewhere = debug_folders().into_iter().map(|folder| folder.join(name));
    let candidates = std::iter::once(path.to_owned()).chain(elsewhere);
    let found = find(candidates, |candidate| candidate.is_traced(module));
    found.ok_or_else(|| if path.is_file() { Unusable::Changed } else { Unusable::Missing })
}

/// The separate debug file, by the build id or else by the binary's `.gnu_debuglink`.
pub(crate) fn debug_file(module: &StoredModule, binary: Option<&Elf<'_>>) -> Option<Elf<'static>> {
    by_build_id(&module.build_id).or_else(|| {
        let (name, checksum) = binary?.gnu_debuglink().ok()??;
        let name = path_of(name);
        let own_folder = path_of(&module.path).parent()?;
        let mut folders = vec![own_folder.to_owned(), own_folder.join(".debug")];
        for folder in debug_folders() {
            folders.push(folder.join(own_folder.strip_prefix("/").unwrap_or(own_folder)));
            folders.push(folder);
        }
        find(folders.iter().map(|folder| folder.join(name)), |candidate| {
            if module.build_id.is_empty() {
                crc32fast::hash(&candidate.map) == checksum
            } else {
                candidate.has_build_id(&module.build_id)
            }
        })
    })
}

/// The file into which `dwz` has moved what several debug files have in common.
pub(crate) fn supplement(debug: &Elf<'_>) -> Option<Elf<'static>> {
    let (path, build_id) = debug.gnu_debugaltlink().ok()??;
    let named = find([path_of(path).to_owned()], |candidate| candidate.has_build_id(build_id));
    named.or_else(|| by_build_id(build_id))
}

fn by_build_id(build_id: &[u8]) -> Option<Elf<'static>> {
    let (first, rest) = build_id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    let name = format!(".build-id/{first:02x}/{rest}.debug");
    let paths = debug_folders().into_iter().map(|folder| folder.join(&name));
    find(paths, |candidate| candidate.has_build_id(build_id))
}

fn find(
    paths: impl IntoIterator<Item = PathBuf>,
    is_right: impl Fn(&Candidate) -> bool,
) -> Option<Elf<'static>> {
    paths.into_iter().filter_map(|path| Candidate::open(&path)).find(is_right)?.keep()
}

fn debug_folders() -> Vec<PathBuf> {
    let given = std::env::var_os(DEBUG_PATH_VARIABLE).unwrap_or_default();
    let given = std::env::split_paths(&given).filter(|folder| !folder.as_os_str().is_empty());
    given.chain([SYSTEM_DEBUG_FOLDER.into()]).collect()
}

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
