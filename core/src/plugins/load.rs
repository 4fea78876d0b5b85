//! Opening a plugin's library, after checking its permissions, and then checking its ABI.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use abi_stable::StableAbi;
use abi_stable::abi_stability::abi_checking::{
    CheckingGlobals, check_layout_compatibility_with_globals,
};
use abi_stable::library::{AbiHeaderRef, LibHeader, ROOT_MODULE_LOADER_NAME};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use object::LittleEndian;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};
use rocscope_plugin::abi::{self, ModuleRef};

use super::{LoadedPlugin, Options, PluginSpec};

const WORLD_WRITABLE: u32 = 0o002;
const STICKY: u32 = 0o1000;

/// Why a file cannot be used as a plugin. It prints as one line, to follow the file's name.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The file cannot be reached.
    #[error("cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    /// Another user could replace the file.
    #[error("is refused because anyone can write to {path:?}; fix that with: chmod o-w {}", shell_quote(.path))]
    WorldWritable {
        /// The file, or a folder above it.
        path: PathBuf,
    },
    /// The file lies directly in a folder such as `/tmp`.
    #[error("is refused because anyone can add files to {0:?}; move it to a folder of your own")]
    SharedFolder(PathBuf),
    /// The dynamic linker has refused the file.
    #[error("is not a library that can be loaded ({0}); build it with crate-type = [\"cdylib\"]")]
    NotALibrary(String),
    /// The library does not export a plugin's header.
    #[error("is a library but not a rocscope plugin; a plugin ends with export_plugin!(ItsType)")]
    NotAPlugin,
    /// The plugin was built for a later release.
    #[error("needs plugin ABI {0} and this rocscope has {ours}; upgrade rocscope", ours = abi::VERSION)]
    TooNew(u32),
    /// The plugin's types are laid out differently from ours.
    #[error(
        "was built against an altered plugin API, whose layout differs; rebuild it against a released one"
    )]
    Mismatch,
}

/// Loads a plugin. Its library's constructors run, but the plugin is not started.
pub fn load(spec: &PluginSpec) -> Result<LoadedPlugin, LoadError> {
    // We check the canonical path, so we also open that one.
    let path = spec.path.canonicalize()?;
    refuse_if_writable(&path, false)?;
    check_folder(path.parent().unwrap_or(&path))?;
    refuse_if_not_whole(&path)?;
    // SAFETY: running the library's constructors is what the user asked for by naming it.
    let library =
        unsafe { Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) }.map_err(|error| {
            let cause = std::error::Error::source(&error)
                .map_or_else(|| error.to_string(), ToString::to_string);
            LoadError::NotALibrary(
                cause.trim_start_matches(&format!("{}: ", path.display())).to_owned(),
            )
        })?;
    // SAFETY: a symbol of this name is the header that abi_stable defines.
    let header =
        unsafe { library.get::<AbiHeaderRef>(ROOT_MODULE_LOADER_NAME).map(|symbol| *symbol) };
    // The header, and later the plugin, point into it for the life of the process.
    std::mem::forget(library);
    let header =
        header.map_err(|_| LoadError::NotAPlugin)?.upgrade().map_err(|_| LoadError::Mismatch)?;
    Ok(LoadedPlugin { module: check_layout(header)?, options: Options::parse(&spec.options) })
}

/// Refuses a folder in which another user could put or swap a plugin. Above it, a folder that
/// anyone can write to is harmless if it is sticky, as `/tmp` is.
pub fn check_folder(folder: &Path) -> Result<(), LoadError> {
    let folder = folder.canonicalize()?;
    folder.ancestors().try_for_each(|path| refuse_if_writable(path, path != folder))
}

/// Returns the module behind a header, if this host can call it.
fn check_layout(header: &'static LibHeader) -> Result<ModuleRef, LoadError> {
    if header.root_mod_consts().name() != <ModuleRef as abi_stable::library::RootModule>::NAME {
        return Err(LoadError::NotAPlugin);
    }
    let ours = ModuleRef::LAYOUT;
    let theirs = header.layout().ok_or(LoadError::Mismatch)?;
    // The checker lets its second argument have more fields than its first. Used the stock way, with
    // the host first, it would refuse every older plugin. The checker also carries state from one
    // pair of layouts to the next, so each check gets globals of its own.
    let extends = |older, newer| {
        check_layout_compatibility_with_globals(older, newer, &CheckingGlobals::new()).is_ok()
    };
    let is_understood = extends(theirs, ours);
    if !is_understood && !extends(ours, theirs) {
        return Err(LoadError::Mismatch);
    }
    // SAFETY: one layout extends the other, so the module's first fields are as we have them. It is
    // handed on only if ours is the longer.
    let module: ModuleRef = unsafe { header.init_root_module_with_unchecked_layout() }
        .map_err(|_| LoadError::Mismatch)?;
    match module.abi_version() {
        version if version > abi::VERSION => Err(LoadError::TooNew(version)),
        _ if is_understood => Ok(module),
        _ => Err(LoadError::Mismatch),
    }
}

fn refuse_if_writable(path: &Path, may_be_sticky: bool) -> Result<(), LoadError> {
    let mode = path.metadata()?.permissions().mode();
    let is_sticky_folder = mode & STICKY != 0 && path.is_dir();
    if mode & WORLD_WRITABLE == 0 || is_sticky_folder && may_be_sticky {
        Ok(())
    } else if is_sticky_folder {
        Err(LoadError::SharedFolder(path.to_owned()))
    } else {
        Err(LoadError::WorldWritable { path: path.to_owned() })
    }
}

/// The dynamic linker would wait for ever on a pipe, and raise SIGBUS on a file that is cut short.
fn refuse_if_not_whole(path: &Path) -> Result<(), LoadError> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(LoadError::NotALibrary("it is not a regular file".to_owned()));
    }
    let file = object::ReadCache::new(std::fs::File::open(path)?);
    let segments = FileHeader64::<LittleEndian>::parse(&file)
        .and_then(|header| header.program_headers(LittleEndian, &file))
        .map_err(|error| LoadError::NotALibrary(error.to_string()))?;
    for (start, bytes) in segments.iter().map(|segment| segment.file_range(LittleEndian)) {
        if start.saturating_add(bytes) > metadata.len() {
            return Err(LoadError::NotALibrary("the file is cut short".to_owned()));
        }
    }
    Ok(())
}

fn shell_quote(path: &Path) -> String {
    let path = path.to_string_lossy();
    shlex::try_quote(&path).map_or_else(|_| path.to_string(), |quoted| quoted.into_owned())
}
