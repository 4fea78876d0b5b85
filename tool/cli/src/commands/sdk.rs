//! `rocscope sdk`: our `librocprofiler-sdk` as files, for a program to link.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use rocscope::bundled::{SDK, SDK_NAMES, TRACER};

use crate::flags::sdk::link_names;
use crate::terminal::print_result;

/// Write librocprofiler-sdk.so.1 into a folder, for a program to link, and print its path
#[derive(Args)]
#[command(after_help = "\
Examples:
  rocscope sdk lib
  c++ tool.cpp -Llib -Wl,-rpath,$PWD/lib -lrocprofiler-sdk")]
pub(crate) struct Sdk {
    /// The folder, which also gets the tracer that the library needs
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Sdk {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let advice = || format!("cannot write to {}; name another folder", self.folder.display());
        self.write().with_context(advice)?;
        print_result(format_args!("{}\n", self.folder.join(SDK_NAMES[1]).display()))
    }

    fn write(&self) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let library = SDK.write_into(&self.folder)?;
        for path in [&library, &TRACER.write_into(&self.folder)?] {
            fs::set_permissions(path, Permissions::from_mode(0o755))?;
        }
        link_names(&library)
    }
}
