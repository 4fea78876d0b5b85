//! Reads which modules of a crate import which, from the paths in its source.
//!
//! It follows re-exports, so `crate::Tracer` counts as an import of the module that defines `Tracer`.
//! Comments, unit tests and the `$crate` paths of macros do not count.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A path from the crate's root, such as `["tracer", "thread"]`.
type Segments = Vec<String>;

/// Imports between modules that have the same parent. A module's imports include those of its children.
pub(crate) struct Imports(BTreeSet<(String, String)>);

impl Imports {
    /// Reads the crate whose source is in this folder.
    pub(crate) fn read(source: &Path) -> Self {
        let mut modules = BTreeMap::new();
        read_folder(source, &[], &mut modules);
        let mut edges = BTreeSet::new();
        for (module, paths) in &modules {
            for path in paths {
                let target = resolve(&modules, module, path);
                // A module and its own children may know each other.
                let Some(level) = module.iter().zip(&target).position(|(one, other)| one != other)
                else {
                    continue;
                };
                edges.insert((module[..=level].join("::"), target[..=level].join("::")));
            }
        }
        Self(edges)
    }

    /// Each importing module, with a module that it imports.
    pub(crate) fn edges(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(from, to)| (from.as_str(), to.as_str()))
    }

    /// The imports that are part of a circle, as `from -> to`.
    pub(crate) fn circular(&self) -> Vec<String> {
        let circular = self.edges().filter(|(from, to)| self.reachable_from(to).contains(from));
        circular.map(|(from, to)| format!("{from} -> {to}")).collect()
    }

    fn reachable_from<'a>(&'a self, start: &'a str) -> BTreeSet<&'a str> {
        let mut reached = BTreeSet::from([start]);
        while let Some((_, next)) =
            self.edges().find(|(from, to)| reached.contains(from) && !reached.contains(to))
        {
            reached.insert(next);
        }
        reached
    }
}

/// Adds the paths that each file of the folder mentions, by the file's module.
fn read_folder(folder: &Path, module: &[String], into: &mut BTreeMap<Segments, Vec<Segments>>) {
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let child = [module, &[name.to_owned()]].concat();
        if path.is_dir() {
            read_folder(&path, &child, into);
        } else if path.extension() == Some("rs".as_ref()) && !name.ends_with("tests") {
            let owner =
                if ["lib", "main", "mod"].contains(&name) { module.to_vec() } else { child };
            into.entry(owner)
                .or_default()
                .extend(paths_in(&std::fs::read_to_string(&path).unwrap()));
        }
    }
}

/// Every path in a `use`, and every other path that begins with `crate` or `super`.
fn paths_in(source: &str) -> Vec<Segments> {
    let unit_tests = source.match_indices("#[cfg(test)]\nmod ").map(|(at, _)| at);
    let has_body = |at: &usize| source[*at..].lines().nth(1).unwrap().ends_with('{');
    let end = unit_tests.into_iter().find(has_body).unwrap_or(source.len());
    let lines = source[..end].lines().map(|line| line.split("//").next().unwrap());
    let mut spaced = Vec::from_iter(lines).join(" ").replace("::", " \u{2237} ");
    for mark in "{}()[]<>,;:&!=|*.?".chars() {
        spaced = spaced.replace(mark, &format!(" {mark} "));
    }
    let mut tokens = spaced.split_whitespace().peekable();
    let mut paths = Vec::new();
    while let Some(&token) = tokens.peek() {
        if !["crate", "super"].contains(&token) && tokens.next() != Some("use") {
            continue;
        }
        read_tree(&mut tokens, Vec::new(), &mut paths);
    }
    paths
}

/// Reads `a::b` or `a::{b, c::d}`, and adds each path that it stands for.
fn read_tree<'a>(
    tokens: &mut std::iter::Peekable<impl Iterator<Item = &'a str>>,
    mut prefix: Segments,
    into: &mut Vec<Segments>,
) {
    while let Some(token) = tokens.next() {
        if token == "{" {
            while tokens.next_if_eq(&"}").is_none() {
                read_tree(tokens, prefix.clone(), into);
                // This skips an `as NAME`.
                while tokens.next_if(|token| ![",", "}"].contains(token)).is_some() {}
                tokens.next_if_eq(&",");
            }
            return;
        }
        prefix.push(token.to_owned());
        if tokens.next_if_eq(&"\u{2237}").is_none() {
            return into.push(prefix);
        }
    }
}

/// The module that defines what a path names. A path into another crate gives `from` itself.
fn resolve(
    modules: &BTreeMap<Segments, Vec<Segments>>,
    from: &Segments,
    path: &[String],
) -> Segments {
    let mut module = from.clone();
    for segment in path {
        let child = [&module[..], std::slice::from_ref(segment)].concat();
        match segment.as_str() {
            "crate" => module.clear(),
            "super" => drop(module.pop()),
            "self" => {}
            _ if modules.contains_key(&child) => module = child,
            _ if module == *from => break,
            _ => {
                let mut known = modules.get(&module).into_iter().flatten();
                let re_export = known.find(|other| {
                    other.len() > 1 && other.last() == Some(segment) && *other != path
                });
                return re_export.map_or(module.clone(), |other| resolve(modules, &module, other));
            }
        }
    }
    module
}

#[test]
fn a_circle_is_found_through_groups_re_exports_and_folders_but_not_in_comments_or_tests() {
    let folder = tempfile::tempdir().unwrap();
    let write = |file: &str, text: &str| std::fs::write(folder.path().join(file), text).unwrap();
    std::fs::create_dir(folder.path().join("b")).unwrap();
    write("lib.rs", "mod a; mod b; mod c; pub use c::{Other as Renamed, Thing};");
    write("a.rs", "use crate::{b::inner::{self, X}, std_like};");
    write("b/mod.rs", "pub mod inner; use inner::X;");
    write("b/inner.rs", "use super::Y; fn f() { crate::Thing::new(); }");
    write("c.rs", "// use crate::a::Z;\n#[cfg(test)]\nmod tests {\n use crate::a::Z;\n}");
    assert_eq!(Vec::from_iter(Imports::read(folder.path()).edges()), [("a", "b"), ("b", "c")]);
    assert!(Imports::read(folder.path()).circular().is_empty());
    write("c.rs", "use super::a::Z;");
    assert_eq!(Imports::read(folder.path()).circular(), ["a -> b", "b -> c", "c -> a"]);
}
