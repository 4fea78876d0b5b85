//! A small file system in memory, laid over the host's, and how a path is resolved in it.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Bound;

use crate::driver::Device;
use crate::errno::Errno;

/// Whose entries a folder has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    /// The host answers for it. It is here only because paths to our entries lead through it.
    Host,
    /// It lists the host's entries beside ours.
    Both,
    /// It has our entries and no others.
    Simulator,
}

pub(crate) enum Node {
    Folder(Owner),
    File(String),
    /// A symbolic link, to a relative path.
    Link(String),
    Device(Device),
}

impl Node {
    /// Its type and permissions, as `stat` gives them.
    pub(crate) fn mode(&self) -> libc::mode_t {
        match self {
            Self::Folder(_) => libc::S_IFDIR | 0o555,
            Self::File(_) => libc::S_IFREG | 0o444,
            Self::Link(_) => libc::S_IFLNK | 0o777,
            Self::Device(_) => libc::S_IFCHR | 0o666,
        }
    }

    pub(crate) fn text(&self) -> &str {
        match self {
            Self::File(text) | Self::Link(text) => text,
            Self::Folder(_) | Self::Device(_) => "",
        }
    }

    /// A device's major and minor number, and zeroes for anything else.
    pub(crate) fn device_numbers(&self) -> (u32, u32) {
        match self {
            // Linux picks this one at boot, from a range that includes it.
            Self::Device(Device::Kfd) => (235, 0),
            Self::Device(Device::Render(gpu)) => (226, gpu.render_minor()),
            _ => (0, 0),
        }
    }
}

/// A node, and its path with no link in it.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) path: &'static str,
    pub(crate) node: &'static Node,
}

impl Entry {
    pub(crate) fn inode(self) -> u64 {
        std::ptr::from_ref(self.node).addr() as u64
    }
}

/// What to do with a path whose last part is a link.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LastLink {
    Follow,
    Keep,
}

/// Each node by its absolute path. The root's path is empty.
pub(super) struct Tree(BTreeMap<String, Node>);

impl Tree {
    pub(super) fn new() -> Self {
        Self(BTreeMap::from([(String::new(), Node::Folder(Owner::Host))]))
    }

    /// Adds a node, and the folders on the way to it.
    pub(super) fn add(&mut self, path: &str, node: Node) {
        self.ensure_folder(parent(path));
        self.0.insert(path.to_owned(), node);
    }

    pub(super) fn add_files<'a>(
        &mut self,
        folder: &str,
        files: impl IntoIterator<Item = (&'a str, String)>,
    ) {
        for (name, text) in files {
            self.add(&format!("{folder}/{name}"), Node::File(text));
        }
    }

    /// Adds a link to an absolute path. It holds a relative one, as all links in sysfs do.
    pub(super) fn add_link(&mut self, path: &str, target: &str) {
        let mut common = parent(path);
        let mut way_up = String::new();
        while !target.starts_with(&format!("{common}/")) {
            common = parent(common);
            way_up += "../";
        }
        self.add(path, Node::Link(way_up + &target[common.len() + 1..]));
    }

    /// A new folder is the simulator's if its parent is. Returns the folder's owner.
    fn ensure_folder(&mut self, path: &str) -> Owner {
        if let Some(&Node::Folder(owner)) = self.0.get(path) {
            return owner;
        }
        let owner = match self.ensure_folder(parent(path)) {
            Owner::Simulator => Owner::Simulator,
            Owner::Host | Owner::Both => Owner::Host,
        };
        self.0.insert(path.to_owned(), Node::Folder(owner));
        owner
    }

    pub(super) fn entry(&'static self, path: &str) -> Option<Entry> {
        self.0.get_key_value(path).map(|(path, node)| Entry { path, node })
    }

    /// Walks a path from a folder, as the kernel would. `None` if the host has to answer.
    pub(super) fn resolve(
        &'static self,
        start: &str,
        path: &str,
        last_link: LastLink,
    ) -> Option<Result<Entry, Errno>> {
        let mut here = self.entry(start)?;
        let mut names_left: Vec<&str> = path.rsplit('/').collect();
        while let Some(name) = names_left.pop() {
            let &Node::Folder(owner) = here.node else { return Some(Err(Errno(libc::ENOTDIR))) };
            let next = match name {
                "" | "." => continue,
                ".." => self.entry(parent(here.path)),
                _ => self.entry(&format!("{}/{name}", here.path)),
            };
            let follows = last_link == LastLink::Follow || !names_left.is_empty();
            match next {
                None => return (owner == Owner::Simulator).then_some(Err(Errno(libc::ENOENT))),
                Some(Entry { node: Node::Link(target), .. }) if follows => {
                    names_left.extend(target.rsplit('/'));
                }
                Some(next) => here = next,
            }
        }
        (!matches!(here.node, Node::Folder(Owner::Host))).then_some(Ok(here))
    }

    /// The names and nodes in a folder.
    pub(super) fn children(&self, folder: &str) -> impl Iterator<Item = (&str, &Node)> {
        let prefix = format!("{folder}/");
        let later = self.0.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        let below = later.map_while(move |(path, node)| Some((path.strip_prefix(&prefix)?, node)));
        below.filter(|(name, _)| !name.contains('/'))
    }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}
