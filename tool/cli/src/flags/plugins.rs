//! Which plugins a run has, and in what order: those named by `--plugin`, and then those in each
//! `--plugin-dir`, in `ROCSCOPE_PLUGIN_PATH` and in the user's own folder, each folder's by name.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::Args;
use rocscope_core::plugins::{LoadError, LoadedPlugin, PluginSpec, check_folder, load};

use crate::error::Misuse;
use crate::terminal::print_line;

const PATH_VARIABLE: &str = "ROCSCOPE_PLUGIN_PATH";

#[derive(Args)]
#[command(next_help_heading = "Plugins")]
pub(crate) struct PluginFlags {
    /// Run this plugin, with these options
    #[arg(long = "plugin", value_name = "FILE[:KEY=VALUE,...]")]
    named: Vec<OsString>,
    #[command(flatten)]
    folders: PluginFolders,
}

#[derive(Args)]
pub(crate) struct PluginFolders {
    /// Also run every *.so in this folder
    #[arg(long = "plugin-dir", value_name = "DIR")]
    given: Vec<PathBuf>,
}

/// A file that was found in a folder, or a folder that cannot be used.
pub(crate) struct Found {
    pub(crate) path: PathBuf,
    pub(crate) plugin: Result<LoadedPlugin, LoadError>,
}

impl PluginFlags {
    /// Every plugin that can be loaded. A named one that cannot is an error; a found one, a warning.
    pub(crate) fn resolve(&self) -> Result<Vec<PluginSpec>, Misuse> {
        let mut specs = self
            .named
            .iter()
            .map(|named| Ok(load_named(named)?.0))
            .collect::<Result<Vec<_>, Misuse>>()?;
        for Found { path, plugin } in self.folders.search()? {
            match plugin.and_then(|_| Ok(path.canonicalize()?)) {
                Ok(path) if specs.iter().any(|spec| spec.path == path) => {}
                Ok(path) => specs.push(PluginSpec { path, options: String::new() }),
                Err(error) => {
                    print_line(format_args!("rocscope: skipping {path:?}, which {error}"))
                }
            }
        }
        let has_separator = |bytes: &[u8]| bytes.contains(&b'\t') || bytes.contains(&b'\n');
        match specs.iter().find(|spec| {
            has_separator(spec.path.as_os_str().as_bytes())
                || has_separator(spec.options.as_bytes())
        }) {
            Some(spec) => Err(Misuse(format!(
                "plugin {:?} has a tab or a line break in its path or options; remove it",
                spec.path
            ))),
            None => Ok(specs),
        }
    }
}

impl PluginFolders {
    /// The folders in order. Only those that the user names here have to exist.
    pub(crate) fn folders(&self) -> Result<Vec<PathBuf>, Misuse> {
        if let Some(missing) = self.given.iter().find(|folder| !folder.is_dir()) {
            return Err(Misuse(format!(
                "--plugin-dir {missing:?} is not a folder; name one file with --plugin"
            )));
        }
        let listed = std::env::var_os(PATH_VARIABLE).unwrap_or_default();
        // An empty entry would mean the working directory, which no one has asked for.
        let listed = std::env::split_paths(&listed).filter(|folder| !folder.as_os_str().is_empty());
        Ok(self.given.iter().cloned().chain(listed).chain(user_folder()).collect())
    }

    /// What the folders hold, in order. A file that is reached twice keeps its first place.
    pub(crate) fn search(&self) -> Result<Vec<Found>, Misuse> {
        let mut found = Vec::new();
        for folder in self.folders()?.into_iter().filter(|folder| folder.exists()) {
            match libraries_in(&folder) {
                Ok(paths) => found.extend(paths.into_iter().map(|path| {
                    let plugin = load(&PluginSpec { path: path.clone(), options: String::new() });
                    Found { path, plugin }
                })),
                Err(error) => found.push(Found { path: folder, plugin: Err(error) }),
            }
        }
        let mut seen = HashSet::new();
        found.retain(|Found { path, .. }| seen.insert(path.canonicalize().unwrap_or(path.clone())));
        Ok(found)
    }
}

/// The folder whose plugins are in every run of this user's.
fn user_folder() -> Option<PathBuf> {
    let absolute =
        |name: &str| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let data =
        absolute("XDG_DATA_HOME").or_else(|| Some(absolute("HOME")?.join(".local/share")))?;
    Some(data.join("rocscope/plugins"))
}

/// Loads the plugin that `FILE[:KEY=VALUE,...]` names.
pub(crate) fn load_named(named: &OsStr) -> Result<(PluginSpec, LoadedPlugin), Misuse> {
    // A path may have colons of its own, so the options begin where a file's name ends.
    let bytes = named.as_bytes();
    let file = |end: usize| Path::new(OsStr::from_bytes(&bytes[..end]));
    let mut ends = (0..bytes.len()).filter(|at| bytes[*at] == b':').chain([bytes.len()]);
    let end = ends.clone().rfind(|end| file(*end).is_file()).or(ends.next()).unwrap_or(bytes.len());
    let Ok(options) = String::from_utf8(bytes.get(end + 1..).unwrap_or_default().to_vec()) else {
        return Err(Misuse(format!(
            "the options of plugin {:?} are not UTF-8; change them",
            file(end)
        )));
    };
    let loaded = file(end).canonicalize().map_err(LoadError::from).and_then(|path| {
        let spec = PluginSpec { path, options };
        load(&spec).map(|plugin| (spec, plugin))
    });
    loaded.map_err(|error| Misuse(format!("plugin {:?} {error}", file(end))))
}

fn libraries_in(folder: &Path) -> Result<Vec<PathBuf>, LoadError> {
    check_folder(folder)?;
    let mut paths = folder
        .read_dir()?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<PathBuf>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "so"));
    paths.sort();
    Ok(paths)
}
