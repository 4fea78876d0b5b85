//! Which plugins a run has, and in what order: those named by `--plugin`, and then those in each
//! `--plugin-dir`, in `ROCSCOPE_PLUGIN_PATH` and in the user's own folder, each folder's by name.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::num::NonZeroU8;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::Args;
use rocscope::bundled::{Bundled, MEM_CHECK};
use rocscope_core::plugins::{LoadError, LoadedPlugin, PluginSpec, check_folder, load};
use rocscope_plugin::printable;

use crate::error::Misuse;
use crate::terminal::print_line;

const PATH_VARIABLE: &str = "ROCSCOPE_PLUGIN_PATH";

/// The plugins that the command carries. They run only when they are named.
static BUILT_IN: [(&str, &Bundled); 1] = [("mem-check", &MEM_CHECK)];

#[derive(Args)]
#[command(next_help_heading = "Plugins")]
pub(crate) struct PluginFlags {
    /// Run this plugin, with these options: a file, an installed plugin's name, or mem-check
    #[arg(long = "plugin", value_name = "PLUGIN[:KEY=VALUE,...]")]
    named: Vec<OsString>,
    #[command(flatten)]
    folders: PluginFolders,
    /// End with this status if a plugin reports a finding or fails
    #[arg(long, value_name = "N")]
    error_exitcode: Option<u8>,
}

#[derive(Args, Default)]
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
    /// The status that a finding makes the run end with. As in Valgrind, 0 stands for none.
    pub(crate) fn error_exitcode(&self) -> Option<NonZeroU8> {
        NonZeroU8::new(self.error_exitcode?)
    }

    /// Drops `--error-exitcode`, which only a launcher can obey.
    pub(crate) fn drop_error_exitcode(&mut self) {
        self.error_exitcode = None;
    }

    /// Every plugin that can be loaded. A named one that cannot is an error. A found one is only a
    /// warning, unless the user has asked that a plugin's failure fail the run.
    pub(crate) fn resolve(&self) -> Result<Vec<PluginSpec>, Misuse> {
        let named = self.named.iter().map(|named| self.folders.load_named(named));
        let mut plugins = named.collect::<Result<Vec<_>, Misuse>>()?;
        for Found { path, plugin } in self.folders.search()? {
            match plugin.and_then(|plugin| Ok((path.canonicalize()?, plugin))) {
                Ok((path, _)) if plugins.iter().any(|(spec, _)| spec.path == path) => {}
                Ok((path, plugin)) => {
                    plugins.push((PluginSpec { path, options: String::new() }, plugin));
                }
                Err(error) if self.error_exitcode().is_some() => {
                    return Err(Misuse(format!(
                        "{path:?} {error}; --error-exitcode lets no plugin be skipped"
                    )));
                }
                Err(error) => {
                    print_line(format_args!("rocscope: skipping {path:?}, which {error}"))
                }
            }
        }
        warn_of_copies(&plugins);
        let specs = Vec::from_iter(plugins.into_iter().map(|(spec, _)| spec));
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

    /// Loads the plugin that `PLUGIN[:KEY=VALUE,...]` stands for.
    pub(crate) fn load_named(&self, named: &OsStr) -> Result<(PluginSpec, LoadedPlugin), Misuse> {
        // A path may have colons of its own, so the options begin where a file's name ends.
        let bytes = named.as_bytes();
        let file = |end: usize| Path::new(OsStr::from_bytes(&bytes[..end]));
        let mut ends = (0..bytes.len()).filter(|at| bytes[*at] == b':').chain([bytes.len()]);
        let end = ends.clone().rfind(|end| file(*end).is_file());
        let end = end.or(ends.next()).unwrap_or(bytes.len());
        let Ok(options) = String::from_utf8(bytes.get(end + 1..).unwrap_or_default().to_vec())
        else {
            return Err(Misuse(format!(
                "the options of plugin {:?} are not UTF-8; change them",
                file(end)
            )));
        };
        let is_name = !bytes[..end].contains(&b'/') && !file(end).is_file();
        let path = if is_name { &self.file_of(file(end).as_os_str())? } else { file(end) };
        load_file(path, options)
    }

    /// The file of the first plugin in the folders that has this name or this file name, or else of
    /// the one that the command carries.
    fn file_of(&self, name: &OsStr) -> Result<PathBuf, Misuse> {
        let mut known = Vec::new();
        for Found { path, plugin } in self.search()? {
            let own_name = plugin.as_ref().ok().map(LoadedPlugin::name);
            if own_name.is_some_and(|own| own == name) || path.file_name() == Some(name) {
                return Ok(path);
            }
            known.extend(own_name);
        }
        if let Some((name, library)) = BUILT_IN.iter().find(|(own, _)| *own == name) {
            return unpack(name, library);
        }
        known.extend(BUILT_IN.iter().map(|(name, _)| *name));
        Err(Misuse(format!(
            "plugin {name:?} cannot be read: there is no such file, and no plugin of that name; give a file, or one of: {}",
            printable(&known.join(", "))
        )))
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

/// Loads the plugins that the command carries.
pub(crate) fn built_in() -> Result<Vec<LoadedPlugin>, Misuse> {
    let load_one = |(name, library): &(&str, &Bundled)| {
        Ok(load_file(&unpack(name, library)?, String::new())?.1)
    };
    BUILT_IN.iter().map(load_one).collect()
}

fn unpack(name: &str, library: &Bundled) -> Result<PathBuf, Misuse> {
    library.unpack().map_err(|error| Misuse(format!("plugin {name} cannot run: {error}")))
}

fn load_file(file: &Path, options: String) -> Result<(PluginSpec, LoadedPlugin), Misuse> {
    let loaded = file.canonicalize().map_err(LoadError::from).and_then(|path| {
        let spec = PluginSpec { path, options };
        load(&spec).map(|plugin| (spec, plugin))
    });
    loaded.map_err(|error| Misuse(format!("plugin {file:?} {error}")))
}

/// Warns of each plugin that has the name of an earlier one in another file. One file may well be
/// named twice, with different options.
pub(crate) fn warn_of_copies(plugins: &[(PluginSpec, LoadedPlugin)]) {
    let mut first_paths = HashMap::new();
    for (spec, plugin) in plugins {
        let first = *first_paths.entry(plugin.name()).or_insert(&spec.path);
        if *first != spec.path {
            print_line(format_args!(
                "rocscope: two copies of the plugin {} will run, {first:?} and {:?}; remove one if it is stale",
                printable(plugin.name()),
                spec.path
            ));
        }
    }
}

fn libraries_in(folder: &Path) -> Result<Vec<PathBuf>, LoadError> {
    check_folder(folder)?;
    let paths = folder.read_dir()?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<std::io::Result<Vec<PathBuf>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "so"));
    paths.sort();
    Ok(paths)
}
