//! The manual against the parser: what it tells people to type is accepted.

use std::fs;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use regex_lite::Regex;

use crate::Cli;

/// What the first group of a pattern matches in each page, with that page.
fn in_every_page(pattern: &str) -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pattern = Regex::new(pattern).unwrap();
    let mut found = Vec::new();
    let files = [root.join("docs"), root].into_iter().flat_map(|folder| folder.read_dir().unwrap());
    for page in files.map(|file| file.unwrap().path()) {
        if page.extension().is_some_and(|extension| extension == "md") {
            let text = fs::read_to_string(&page).unwrap();
            found.extend(pattern.captures_iter(&text).map(|it| (page.clone(), it[1].to_owned())));
        }
    }
    found
}

#[test]
fn every_command_in_a_shell_block_parses() {
    let ours = Regex::new(r"(?:^|[ (])(rocscope [-a-z][^#&|;<>)]*)").unwrap();
    let mut commands = 0;
    for (page, block) in in_every_page(r"(?s)```sh\n(.*?)```") {
        let block = block.replace("\\\n", " ");
        let lines = block.lines().filter(|line| !line.starts_with("cargo "));
        for line in lines.filter_map(|line| line.split(" #").next()) {
            for command in ours.captures_iter(line) {
                let words = shlex::split(&command[1]).unwrap_or_else(|| panic!("{page:?}: {line}"));
                if let Err(error) = Cli::try_parse_from(words) {
                    let is_asked_for =
                        matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion);
                    assert!(is_asked_for, "{page:?}: {line}\n{error}");
                }
                commands += 1;
            }
        }
    }
    assert!(commands > 30, "only {commands} commands were found");
}

/// These may be synopses, such as `rocscope status DIR [--all]`, which no parser takes whole.
#[test]
fn every_command_in_the_text_exists_with_its_flags() {
    let mut cli = Cli::command();
    cli.build();
    let mentions = in_every_page(r"`rocscope ([a-z][^`]*)`");
    assert!(mentions.len() > 30, "only {} commands were found", mentions.len());
    for (page, mention) in mentions {
        let words = mention.split([' ', '\n', '[', ']', '=']).take_while(|word| *word != "--");
        let mut command = &cli;
        for word in words.filter(|word| !word.is_empty()) {
            let exists = if let Some(long) = word.strip_prefix("--") {
                command.get_arguments().any(|flag| flag.get_long() == Some(long))
            } else if let Some(short) = word.strip_prefix('-') {
                command.get_arguments().any(|flag| flag.get_short() == short.parse().ok())
            } else if command.has_subcommands() {
                let inner = command.find_subcommand(word);
                command = inner.unwrap_or(command);
                inner.is_some()
            } else {
                true
            };
            assert!(exists, "{page:?}: `rocscope {mention}` has no {word}");
        }
    }
}
