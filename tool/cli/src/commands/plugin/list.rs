//! `rocscope plugin list`: what a run would find in the plugin folders, and what it would skip.

use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use rocscope_core::plugins::LoadedPlugin;

use crate::flags::plugins::{Found, PluginFolders, built_in};

/// List the plugins that a run would find, in its order, with their options
#[derive(Args)]
#[command(after_help = "Example:\n  rocscope plugin list --plugin-dir target/release")]
#[command(mut_arg("given", |folder| folder.help("Also search this folder")))]
pub(crate) struct List {
    #[command(flatten)]
    folders: PluginFolders,
}

impl List {
    /// Returns the text to print.
    pub(super) fn run(self) -> Result<String> {
        let mut text = String::from("Searched, in this order:\n");
        for folder in self.folders.folders()? {
            let remark = if folder.exists() { "" } else { " (does not exist)" };
            writeln!(text, "  {}{remark}", folder.display())?;
        }

        let mut rows = vec![["NAME", "VERSION", "ABI", "PATH", ""].map(String::from)];
        let mut faults = String::new();
        for Found { path, plugin } in self.folders.search()? {
            match plugin {
                Ok(plugin) => rows.push([
                    plugin.name().to_owned(),
                    plugin.module.version().to_string(),
                    plugin.module.abi_version().to_string(),
                    path.display().to_string(),
                    option_lines(&plugin),
                ]),
                Err(error) => writeln!(faults, "  {path:?} {error}")?,
            }
        }

        if rows.len() == 1 {
            text +=
                "\nFound no plugins. Put one into such a folder, or add one with --plugin-dir.\n";
        } else {
            let [names, versions] = [0, 1].map(|column| {
                rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max)
            });
            text += "\n";
            for [name, version, abi, path, options] in rows {
                write!(text, "{name:names$}  {version:versions$}  {abi:3}  {path}\n{options}")?;
            }
        }
        text += "\nBuilt in, and run only when named to --plugin:\n";
        for plugin in built_in()? {
            write!(text, "{}\n{}", plugin.name(), option_lines(&plugin))?;
        }
        if !faults.is_empty() {
            write!(text, "\nSkipped:\n{faults}")?;
        }
        Ok(text)
    }
}

/// An indented line for each option that a plugin declares.
fn option_lines(plugin: &LoadedPlugin) -> String {
    let options = plugin.declared_options();
    let width = options.iter().map(|(spelling, _)| spelling.chars().count()).max().unwrap_or(0);
    options
        .iter()
        .map(|(spelling, meaning)| format!("    {spelling:width$}  {meaning}\n"))
        .collect()
}
