//! The hidden names of unfinished files, and the removal of those that a dead exporter has left.
//!
//! ```text
//! .rocscope-BOOT-RANDOM.partial               an exporter's lock file in this folder
//! .NAME.RANDOM.rocscope-BOOT-RANDOM.partial   one of its unfinished files there
//! ```
//!
//! An exporter holds the lock for as long as it has unfinished files in the folder. So the next one
//! that can take the lock may remove all files whose names end in the lock file's. A process id would
//! not do, because exporters in other containers and on other machines write here too.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::describe::stable_hash;

/// How much of the final name is in the partial one, which has to fit wherever that does.
const KEPT_NAME_BYTES: usize = 100;
const LOCK_PREFIX: &str = ".rocscope-";
const ENDING: &str = ".partial";
/// Some network file systems keep a lock to its own machine. So another machine's exporter is taken
/// for dead only if it has also written nothing for this long.
const LONGEST_SILENCE: Duration = Duration::from_secs(24 * 60 * 60);

/// How the names of lock files begin on this machine, until it is started again.
static OWN_PREFIX: LazyLock<String> = LazyLock::new(|| {
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id");
    let boot = boot_id.map_or_else(|_| random(), |id| stable_hash(&id));
    format!("{LOCK_PREFIX}{boot:016x}-")
});

struct Folders {
    /// Those in which this process has unfinished files.
    locked: BTreeMap<PathBuf, FolderLock>,
    /// Each is listed only once, as it may hold the files of thousands of ranks.
    swept: BTreeSet<PathBuf>,
}

static FOLDERS: Mutex<Folders> =
    Mutex::new(Folders { locked: BTreeMap::new(), swept: BTreeSet::new() });

fn folders() -> MutexGuard<'static, Folders> {
    FOLDERS.lock().unwrap_or_else(PoisonError::into_inner)
}

struct FolderLock {
    name: String,
    /// If there is none, the lock file could not be made, and nobody will remove what is left.
    file: Option<Arc<File>>,
    users: usize,
}

impl Folders {
    /// There may be more folders than descriptors, so one lock file is linked into as many as can have it.
    fn new_lock(&self, folder: &Path) -> FolderLock {
        let name = format!("{}{:016x}{ENDING}", *OWN_PREFIX, random());
        let path = folder.join(&name);
        let linked = self.locked.iter().next().and_then(|(other_folder, other)| {
            fs::hard_link(other_folder.join(&other.name), &path).ok().and(other.file.clone())
        });
        let file = linked.or_else(|| {
            let file = File::create_new(&path).and_then(|file| file.lock().map(|()| file));
            file.inspect_err(|_| drop(fs::remove_file(&path))).ok().map(Arc::new)
        });
        FolderLock { name, file, users: 0 }
    }
}

/// A hidden name beside a file's final one. No other exporter removes what has this name while the value lives.
pub(crate) struct PartialPath {
    folder: PathBuf,
    path: PathBuf,
}

impl PartialPath {
    /// Makes the folder, and clears it of what dead exporters have left.
    pub(crate) fn beside(path: &Path) -> io::Result<Self> {
        let folder = path.parent().unwrap_or(Path::new("")).to_owned();
        fs::create_dir_all(&folder)?;
        let mut folders = folders();
        if folders.swept.insert(folder.clone()) {
            sweep(&Path::new(".").join(&folder));
        }
        let mut lock = folders.locked.remove(&folder).unwrap_or_else(|| folders.new_lock(&folder));
        lock.users += 1;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = &name[..name.floor_char_boundary(KEPT_NAME_BYTES)];
        let path = folder.join(format!(".{name}.{:x}{}", random(), lock.name));
        folders.locked.insert(folder.clone(), lock);
        Ok(Self { folder, path })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for PartialPath {
    fn drop(&mut self) {
        let mut folders = folders();
        let Some(lock) = folders.locked.get_mut(&self.folder) else { return };
        lock.users -= 1;
        if lock.users == 0 {
            let _ = fs::remove_file(self.folder.join(&lock.name));
            folders.locked.remove(&self.folder);
        }
    }
}

/// Removes the lock files, for a process that is about to die. Whoever needs one afterwards waits for that death.
pub(crate) fn abandon_locks() {
    let folders = folders();
    for (folder, lock) in &folders.locked {
        let _ = fs::remove_file(folder.join(&lock.name));
    }
    std::mem::forget(folders);
}

/// Removes a file, or a folder with all that is in it.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

fn sweep(folder: &Path) {
    let take_lock = |name: String| {
        let file = File::options().read(true).write(true).open(folder.join(&name)).ok()?;
        file.try_lock().is_ok().then_some(name)
    };
    let names = partial_names(folder).into_iter();
    let unlocked = Vec::from_iter(names.filter(|name| is_lock(name)).filter_map(take_lock));
    if unlocked.is_empty() {
        return;
    }
    // An exporter may have made more files between the first listing and its death.
    let names = partial_names(folder);
    for lock in unlocked {
        let is_its_file = |name: &&String| name.ends_with(&lock) && **name != lock;
        let paths = names.iter().filter(is_its_file).chain([&lock]).map(|name| folder.join(name));
        let paths = Vec::from_iter(paths);
        if lock.starts_with(&*OWN_PREFIX) || paths.iter().all(|path| is_old(path)) {
            // If a file cannot be removed, the lock file stays for the next try.
            let _ = paths.iter().try_for_each(|path| remove(path));
        }
    }
}

fn partial_names(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|name| name.starts_with('.') && name.ends_with(ENDING)).collect()
}

fn is_lock(name: &str) -> bool {
    let is_number = |word: &str| word.len() == 16 && u64::from_str_radix(word, 16).is_ok();
    let numbers = name.strip_prefix(LOCK_PREFIX).and_then(|rest| rest.strip_suffix(ENDING));
    let numbers = numbers.and_then(|numbers| numbers.split_once('-'));
    numbers.is_some_and(|(boot, random)| is_number(boot) && is_number(random))
}

fn is_old(path: &Path) -> bool {
    let modified = path.symlink_metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LONGEST_SILENCE))
}

fn random() -> u64 {
    // A forked child has its parent's random keys.
    RandomState::new().hash_one(std::process::id())
}
