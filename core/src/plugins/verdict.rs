//! How a traced process tells its launcher that a plugin has a finding or has failed.
//!
//! Under `--error-exitcode` the launcher makes an empty file, and each process appends a byte to it at
//! its first finding or failure. That needs no stored trace, and outlasts any end of the process.

use std::fs::File;
use std::io::Write;

use crate::os;
use crate::settings::Settings;

/// Has the run end with the status of `--error-exitcode`, if that was given.
pub fn fail_run(settings: &Settings) {
    let Some(path) = &settings.verdict_file else { return };
    let append = || {
        let mut file = File::options().append(true).open(path)?;
        if file.metadata()?.len() == 0 { file.write_all(b"\n") } else { Ok(()) }
    };
    // A process that outlives its launcher finds no file, and has nobody to tell.
    if let Err(error) = append()
        && error.kind() != std::io::ErrorKind::NotFound
    {
        os::print_line(format_args!(
            "rocscope: --error-exitcode will miss this, because {path:?} cannot be written: {error}"
        ));
    }
}
