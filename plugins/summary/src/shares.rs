//! Files of digests, by which the tasks of a job share a report's work.
//!
//! Only the build that wrote such a file reads it, so it has no version.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use rocscope_plugin::{Error, Result};

use crate::pass::{Digest, Merged};

/// Digests one after another, each as its length, its CRC-32 and its MessagePack. The merge trusts the
/// indices in a digest, and the file has crossed a network.
pub(crate) struct DigestFile {
    path: PathBuf,
    file: BufWriter<File>,
    first_error: Option<Error>,
}

impl DigestFile {
    pub(crate) fn create(path: PathBuf) -> Result<Self> {
        let file = File::create(&path).map_err(|cause| explain("write", &path, &cause))?;
        Ok(Self { path, file: BufWriter::new(file), first_error: None })
    }

    pub(crate) fn add(&mut self, digest: &Digest) {
        if let Err(cause) = write(&mut self.file, digest) {
            self.first_error.get_or_insert_with(|| explain("write", &self.path, &*cause));
        }
    }

    pub(crate) fn finish(&mut self) -> Result<()> {
        self.file.flush().map_err(|cause| explain("write", &self.path, &cause))?;
        self.first_error.take().map_or(Ok(()), Err)
    }
}

/// Takes the next digest of each of these files, in this order.
pub(crate) fn merge(paths: &[PathBuf]) -> Result<Merged> {
    let mut merged = Merged::default();
    // A job may have more tasks than a process may have open files, so each is opened anew.
    let mut offsets = BTreeMap::<&Path, u64>::new();
    for path in paths {
        let offset = offsets.entry(path).or_default();
        let digest = read_at(path, offset).map_err(|cause| explain("read", path, &*cause))?;
        merged.add(digest);
    }
    Ok(merged)
}

fn write(file: &mut impl Write, digest: &Digest) -> Result<()> {
    let bytes = rmp_serde::to_vec(digest)?;
    rmp_serde::encode::write(file, &(bytes.len(), crc32fast::hash(&bytes)))?;
    Ok(file.write_all(&bytes)?)
}

fn read_at(path: &Path, offset: &mut u64) -> Result<Digest> {
    let mut file = BufReader::new(File::open(path)?);
    file.seek(SeekFrom::Start(*offset))?;
    let (length, checksum): (u64, u32) = rmp_serde::from_read(&mut file)?;
    let mut bytes = Vec::new();
    file.by_ref().take(length).read_to_end(&mut bytes)?;
    if crc32fast::hash(&bytes) != checksum {
        return Err("it is damaged; run the report again".into());
    }
    *offset = file.stream_position()?;
    Ok(rmp_serde::from_slice(&bytes)?)
}

pub(crate) fn explain(verb: &str, path: &Path, cause: &dyn std::error::Error) -> Error {
    format!("cannot {verb} {}: {cause}", path.display()).into()
}
