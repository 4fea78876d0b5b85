//! The hidden command by which `cargo xtask dist` gets man pages and completions out of the flags.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Command};
use clap_complete::Shell;

const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "rocscope"),
    (Shell::Zsh, "zsh/site-functions", "_rocscope"),
    (Shell::Fish, "fish/vendor_completions.d", "rocscope.fish"),
];

#[derive(Args)]
pub(crate) struct Manuals {
    /// The folder to fill, which is laid out as /usr/share is
    share: PathBuf,
}

impl Manuals {
    pub(crate) fn run(self, command: Command) -> Result<ExitCode> {
        let folder = |name: &str| {
            let folder = self.share.join(name);
            fs::create_dir_all(&folder).map(|()| folder)
        };
        clap_mangen::generate_to(command.clone(), folder("man/man1")?)?;
        let mut visible = visible_part(&command, "rocscope");
        for (shell, place, name) in COMPLETIONS {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut visible, "rocscope", &mut script);
            fs::write(folder(place)?.join(name), script)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The generators would also offer what is hidden, such as rocprofv3's flags that are refused.
fn visible_part(command: &Command, name: &str) -> Command {
    let flags = command.get_arguments().filter(|flag| !flag.is_hide_set()).cloned();
    let commands = command.get_subcommands().filter(|inner| !inner.is_hide_set());
    Command::new(&*name.to_owned().leak())
        .about(command.get_about().cloned().unwrap_or_default())
        .version(command.get_version().map(|_| env!("CARGO_PKG_VERSION")))
        .disable_version_flag(command.is_disable_version_flag_set())
        .disable_help_flag(true)
        .args(flags)
        .subcommands(commands.map(|inner| visible_part(inner, inner.get_name())))
}
