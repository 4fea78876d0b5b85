//! The driver's files in `/sys` and `/proc`, served from memory: nothing is written to any disk,
//! and processes share nothing.

pub(crate) mod listing;
mod topology;

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use rocscope_gpu_sim_interface::Settings;

use self::listing::Entry;
use crate::errno::Errno;
use crate::memory_file::MemoryFile;

/// The paths that are taken over, each with its name in the [`Tree`].
const MOUNTS: [(&str, &str); 4] = [
    ("/sys/devices/virtual/kfd/kfd/topology", "topology"),
    ("/sys/class/kfd/kfd/topology", "topology"),
    ("/sys/module/amdgpu", "module"),
    ("/proc/modules", "modules"),
];

/// Each file's text by its path. A folder is a prefix of paths.
type Tree = BTreeMap<String, String>;

pub(crate) fn owns(path: &str) -> bool {
    split_at_mount(path).is_some()
}

/// A folder opens too, as an empty file.
pub(crate) fn open(path: &str, settings: &Settings) -> Result<File, Errno> {
    let text = match tree(settings).get(&name_in_tree(path)?) {
        Some(text) => text,
        None => list(path, settings).map(|_| "")?,
    };
    let file = MemoryFile::new(c"rocscope-simulated-sysfs", 0)?.file;
    file.write_all_at(text.as_bytes(), 0)?;
    Ok(file)
}

pub(crate) fn list(path: &str, settings: &Settings) -> Result<Vec<Entry>, Errno> {
    let folder = name_in_tree(path)? + "/";
    let mut entries: Vec<Entry> = tree(settings)
        .keys()
        .filter_map(|path| path.strip_prefix(&folder))
        .map(|rest| match rest.split_once('/') {
            Some((name, _)) => Entry { name, is_folder: true },
            None => Entry { name: rest, is_folder: false },
        })
        .collect();
    if entries.is_empty() {
        return Err(Errno(libc::ENOENT));
    }
    entries.dedup();
    entries.retain(|entry| !entry.name.is_empty());
    Ok(entries)
}

fn split_at_mount(path: &str) -> Option<(&'static str, &str)> {
    MOUNTS.iter().find_map(|&(mount, name)| {
        let rest = path.strip_prefix(mount)?;
        (rest.is_empty() || rest.starts_with('/')).then_some((name, rest))
    })
}

fn name_in_tree(path: &str) -> Result<String, Errno> {
    let (mount, rest) = split_at_mount(path).ok_or(Errno(libc::ENOENT))?;
    let parts = rest.split('/').filter(|part| !part.is_empty());
    Ok(std::iter::once(mount).chain(parts).collect::<Vec<_>>().join("/"))
}

fn tree(settings: &Settings) -> &'static Tree {
    static TREE: OnceLock<Tree> = OnceLock::new();
    TREE.get_or_init(|| {
        // `rocminfo` checks that the kernel module is loaded; older ones run `lsmod` for it.
        let module = [
            ("modules", "amdgpu 4096 0 - Live 0x0\n"),
            ("module/initstate", "live\n"),
            ("module/refcnt", "0\n"),
            ("module/holders/", ""),
        ];
        let mut tree = topology::describe(settings);
        tree.extend(module.map(|(path, text)| (path.to_owned(), text.to_owned())));
        tree
    })
}
