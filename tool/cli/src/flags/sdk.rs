//! The `--serve-sdk` that `run` and `env` share.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use clap::Args;
use rocscope::bundled::{SDK, SDK_NAMES, TRACER};

/// Triton opens the library by its path in this folder, which it would otherwise set to a wheel's.
const TRITONS_FOLDER: &str = "TRITON_ROCPROFILER_SDK_LIB_PATH";
const TRITONS_NAME: &str = "TRITON_ROCPROFILER_SDK_LIBRARY";

#[derive(Args)]
pub(crate) struct ServeSdk {
    /// Run the program's own profiler, such as PyTorch's, on rocscope in place of AMD's rocprofiler-sdk
    #[arg(long)]
    pub(crate) serve_sdk: bool,
}

impl ServeSdk {
    /// Returns the library that a command has to preload, if the flag is given. A preloaded library is
    /// the one that its name stands for, whatever folders the program would search.
    pub(crate) fn prepare(&self, command: &mut Command) -> Result<Option<OsString>> {
        if !self.serve_sdk {
            return Ok(None);
        }
        // A rank that is not traced preloads no tracer, and the library then opens the one beside it.
        TRACER.unpack()?;
        let library = SDK.unpack()?;
        link_names(&library).with_context(|| format!("cannot link to {}", library.display()))?;
        command.envs(library.parent().map(|folder| (TRITONS_FOLDER, folder)));
        command.env(TRITONS_NAME, SDK_NAMES[0]);
        Ok(Some(library.into()))
    }
}

/// Gives the library AMD's names too. A file that has such a name already is never replaced.
pub(crate) fn link_names(library: &Path) -> io::Result<()> {
    let target = Path::new(library.file_name().unwrap_or_default());
    for link in SDK_NAMES.map(|name| library.with_file_name(name)) {
        // Another launcher may have made it.
        if let Err(error) = symlink(target, &link)
            && !link.read_link().is_ok_and(|present| present == target)
        {
            return Err(io::Error::new(error.kind(), format!("{}: {error}", link.display())));
        }
    }
    Ok(())
}
