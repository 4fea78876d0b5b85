//! Proof that rocscope wrote a file, and that nobody has changed it since.
//!
//! A name proves nothing, because rocprofv3 and users' scripts write files with the same names. So
//! each finished file gets a stamp: a hash of its name, size and time, with the run that wrote it.
//! The stamp is an extended attribute, which no script meets in a listing. On a file system that has
//! none, such as NFS 3, it is a hidden file beside the export.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rocscope_plugin::Result;
use rustix::fs::{XattrFlags, lgetxattr, lsetxattr};

use crate::describe::stable_hash;
use crate::partial::{PartialPath, remove};
use crate::whole_file::WholeFile;

const ATTRIBUTE: &str = "user.rocscope.export";
/// Three hexadecimal numbers, with blanks between them.
const MAX_BYTES: usize = 64;

/// What a valid stamp says.
pub(crate) struct Stamp {
    fingerprint: u64,
    run: u64,
    pub(crate) written: SystemTime,
}

impl Stamp {
    /// Stamps a file. `stem` is the name that it was to have, before any rank or id was added.
    pub(crate) fn put(path: &Path, stem: &str, run: &str) -> Result<()> {
        let fingerprint = fingerprint(path, stem, &path.symlink_metadata()?);
        let now_ns = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let text = format!("{fingerprint:x} {:x} {now_ns:x}", stable_hash(run));
        lsetxattr(path, ATTRIBUTE, text.as_bytes(), XattrFlags::empty())
            .or_else(|_| WholeFile::write(beside(path), text.as_bytes()))
    }

    /// The stamp of a file that rocscope wrote under this stem, and that is unchanged.
    pub(crate) fn of(path: &Path, stem: &str) -> Option<Self> {
        let mut bytes = [0_u8; MAX_BYTES];
        let length = lgetxattr(path, ATTRIBUTE, &mut bytes[..]).ok().or_else(|| {
            let hidden = beside(path);
            let mut file = hidden.is_file().then(|| fs::File::open(hidden))?.ok()?;
            io::Read::read(&mut file, &mut bytes).ok()
        })?;
        let words = str::from_utf8(&bytes[..length]).ok()?.split(' ');
        let mut numbers = words.map(|word| u64::from_str_radix(word, 16).ok());
        let stamp = Self {
            fingerprint: numbers.next()??,
            run: numbers.next()??,
            written: UNIX_EPOCH + Duration::from_nanos(numbers.next()??),
        };
        let metadata = path.symlink_metadata().ok()?;
        (stamp.fingerprint == fingerprint(path, stem, &metadata)).then_some(stamp)
    }

    pub(crate) fn is_of_run(&self, run: &str) -> bool {
        self.run == stable_hash(run)
    }

    /// Removes the file that has this stamp. Another rank may put a new file under that name at any
    /// moment, so the file is first moved aside, and is put back if it proves to be the new one.
    pub(crate) fn remove_file(&self, path: &Path, stem: &str) -> io::Result<()> {
        let partial = PartialPath::beside(path)?;
        let aside = partial.path();
        match fs::rename(path, aside) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            renamed => renamed?,
        }
        if self.fingerprint != fingerprint(path, stem, &aside.symlink_metadata()?) {
            return fs::rename(aside, path);
        }
        // Most file systems have no need of this one.
        let _ = fs::remove_file(beside(path));
        remove(aside)
    }
}

fn fingerprint(path: &Path, stem: &str, metadata: &Metadata) -> u64 {
    let name = path.file_name().unwrap_or_default().display();
    let modified = format!("{}.{}", metadata.mtime(), metadata.mtime_nsec());
    stable_hash(&format!("{stem}/{name}/{}/{modified}", metadata.len()))
}

fn beside(path: &Path) -> PathBuf {
    let mut name = OsString::from(".");
    name.push(path.file_name().unwrap_or_default());
    name.push(".stamp");
    path.with_file_name(name)
}
