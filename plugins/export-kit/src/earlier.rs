//! Removing an earlier export's files, which would pass for part of a later one.
//!
//! A new file replaces the old one of its name. That leaves the files of kinds that now have no
//! rows, and those of processes that the later run does not have. They are removed once the new
//! files are whole, if they are of the same format and have a valid [`Stamp`].

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rocscope_plugin::{Host, Result};

use crate::prefix::Prefix;
use crate::stamp::Stamp;

/// A finished export.
pub(crate) struct Replacement<'a> {
    pub(crate) host: Host,
    pub(crate) run: &'a str,
    /// Whether no other exporter has a part of the run.
    pub(crate) is_whole_run: bool,
    /// When it began. A file that is newer than this belongs to an export beside it.
    pub(crate) since: SystemTime,
    /// The ending of each file that its format can write under a prefix.
    pub(crate) endings: &'a [String],
    /// The files that it has written, as far as they are settled.
    pub(crate) own_files: BTreeSet<PathBuf>,
}

impl Replacement<'_> {
    /// Stamps the files that were written under a prefix, and removes the format's others there.
    /// `name` is the prefix as the pattern gave it, before any rank or id was added.
    pub(crate) fn settle(&mut self, name: &Prefix, prefix: &Prefix) -> Result<()> {
        let (_, stem) = folder_and_stem(name);
        for ending in self.endings {
            let path = prefix.path(ending);
            if prefix.has_given(ending) {
                // The file is whole. With no stamp it is only never removed.
                let _ = Stamp::put(&path, &stem, self.run);
                self.own_files.insert(path);
            } else if let Some(stamp) = Stamp::of(&path, &stem) {
                remove(&stamp, &path, &stem)?;
            } else if path.exists() {
                self.host.warn(format_args!(
                    "{} is not part of this export. It stays, as it was changed or is not known to be rocscope's; remove it if it is out of date",
                    path.display()
                ));
            }
        }
        Ok(())
    }

    /// Removes the files that earlier exports wrote under these names, with any rank or id added.
    pub(crate) fn remove_under_other_prefixes(&self, names: &[Prefix]) -> Result<()> {
        let mut listing = Listing::default();
        let stems: BTreeSet<(PathBuf, String)> = names.iter().map(folder_and_stem).collect();
        let is_of_format = |file: &&String| self.endings.iter().any(|it| file.ends_with(it));
        for (folder, stem) in &stems {
            for file in listing.files(folder, stem).filter(is_of_format) {
                let path = folder.join(file);
                if !self.own_files.contains(&path)
                    && let Some(stamp) = Stamp::of(&path, stem)
                    && (self.is_whole_run || !stamp.is_of_run(self.run))
                    && stamp.written < self.since
                {
                    remove(&stamp, &path, stem)?;
                }
            }
        }
        Ok(())
    }
}

/// The names in some folders. Each is listed once, as it may hold the files of thousands of ranks.
#[derive(Default)]
pub(crate) struct Listing(BTreeMap<PathBuf, BTreeSet<String>>);

impl Listing {
    pub(crate) fn has_files(&mut self, prefix: &Prefix) -> bool {
        let (folder, stem) = folder_and_stem(prefix);
        self.files(&folder, &stem).next().is_some()
    }

    /// The names in a folder that begin with this stem.
    fn files(&mut self, folder: &Path, stem: &str) -> impl Iterator<Item = &String> {
        let names = self.0.entry(folder.to_owned()).or_insert_with(|| {
            let entries = folder.read_dir().into_iter().flatten().flatten();
            entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
        });
        names.range(stem.to_owned()..).take_while(move |name| name.starts_with(stem))
    }
}

/// The folder of a prefix's files, and how their names begin.
fn folder_and_stem(prefix: &Prefix) -> (PathBuf, String) {
    let mut path = prefix.path("");
    let stem = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    path.pop();
    (path, stem)
}

fn remove(stamp: &Stamp, path: &Path, stem: &str) -> Result<()> {
    stamp.remove_file(path, stem).map_err(|error| {
        format!("cannot remove {}, which an earlier export left: {error}", path.display()).into()
    })
}
