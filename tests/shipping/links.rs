//! The manual's links lead somewhere, and so do the paths in the source tree that it names.

use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn pages_in(folder: &str) -> Vec<PathBuf> {
    let files = Path::new(ROOT).join(folder).read_dir().unwrap().map(|file| file.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|extension| extension == "md")).collect()
}

/// A page without its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// Its headings, as GitHub makes anchors of them.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|it| it.is_alphanumeric() || "-_".contains(*it)).collect()
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

/// Checks what the first group of the pattern matches, in every page.
#[track_caller]
fn assert_all(pattern: &str, is_there: impl Fn(&Path, &str) -> bool) {
    let (pattern, mut count, mut missing) = (Regex::new(pattern).unwrap(), 0, Vec::new());
    for page in [pages_in("."), pages_in("docs"), pages_in("tests")].concat() {
        for found in pattern.captures_iter(&prose(&page)) {
            count += 1;
            if !is_there(&page, &found[1]) {
                missing.push(format!("{}: {}", page.display(), &found[1]));
            }
        }
    }
    assert!(count > 30 && missing.is_empty(), "of {count}, these lead nowhere: {missing:#?}");
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    assert_all(r"\]\(([^):]*)\)", |page, link| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
        target.exists() && (anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor))
    });
}

#[test]
fn every_path_in_the_source_tree_exists() {
    let path = r"`((?:core|docs|domains|plugin-api|plugins|tests|tool|xtask)/[a-z0-9_./-]+)`";
    assert_all(path, |_, path| Path::new(ROOT).join(path).exists());
}

#[test]
fn the_readme_lists_every_page() {
    let readme = prose(&Path::new(ROOT).join("README.md"));
    for page in pages_in("docs") {
        let link = format!("(docs/{})", page.file_name().unwrap().display());
        assert!(readme.contains(&link), "README.md has no link {link}");
    }
}
