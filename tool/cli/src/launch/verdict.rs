//! `--error-exitcode`: learning whether a plugin in any traced process has had a finding or failed.
//!
//! The launcher makes an empty file, and such a process writes to it. The file lies in the run's folder
//! if there is one, which processes on other machines can reach too.

use std::io;
use std::num::NonZeroU8;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use tempfile::NamedTempFile;

use crate::terminal::print_line;

pub(crate) struct Verdict {
    file: NamedTempFile,
    exit_code: NonZeroU8,
}

impl Verdict {
    pub(crate) fn new(run_folder: Option<&Path>, exit_code: NonZeroU8) -> io::Result<Self> {
        let folder = run_folder.map_or_else(std::env::temp_dir, Path::to_owned);
        let file = NamedTempFile::with_prefix_in("rocscope-verdict-", folder)?;
        Ok(Self { file, exit_code })
    }

    pub(crate) fn path(&self) -> &Path {
        self.file.path()
    }

    /// The status that the run has to end with in place of the program's, if any. After Ctrl-C the
    /// launcher still ends by that signal, or a script around it would go on.
    pub(crate) fn conclude(self, status: ExitStatus) -> Option<ExitCode> {
        if status.signal() == Some(libc::SIGINT) {
            return None;
        }
        // We open the path anew, because a network file system may have cached the old length.
        let cause = match std::fs::read(self.path()) {
            Ok(written) if written.is_empty() => return None,
            Ok(_) => "a plugin has reported a finding or has failed".to_owned(),
            Err(error) => format!("the plugins' verdict in {:?} is lost ({error})", self.path()),
        };
        print_line(format_args!("rocscope: {cause}, so the run ends with {}", self.exit_code));
        Some(self.exit_code.get().into())
    }
}
