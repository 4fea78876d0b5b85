//! The driver's files in `/sys`, `/proc` and `/dev`, served from memory: nothing is written to any
//! disk, and processes share nothing.

pub(crate) mod listing;
mod pci;
mod topology;
mod tree;

use std::ffi::{CString, c_int};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use rocscope_gpu_sim_interface::Settings;

pub(crate) use self::tree::{Entry, LastLink, Node};
use self::tree::{Owner, Tree};
use crate::driver::Device;
use crate::errno::{self, Errno};
use crate::gpu::Gpu;
use crate::memory_file::MemoryFile;

/// How the paths of the driver's own files begin.
const DRIVER_PATHS: [&str; 7] = [
    "/dev/kfd",
    "/dev/dri",
    "/proc/modules",
    "/sys/class/drm",
    "/sys/class/kfd",
    "/sys/devices/virtual/kfd",
    "/sys/module/amdgpu",
];
/// How the paths of PCI devices begin. Only some of those are simulated.
const PCI_PATHS: [&str; 3] = ["/sys/bus/pci/devices/", "/sys/class/pci_bus", "/sys/devices/pci"];

/// An open folder is a file in memory whose name is this and the folder's path.
const FOLDER_PREFIX: &str = "rocscope-simulated-folder:";

static TREE: OnceLock<Tree> = OnceLock::new();
static HAS_OPENED_FOLDER: AtomicBool = AtomicBool::new(false);

/// A quick test that rules out nearly every absolute path.
pub(crate) fn may_own(path: &str) -> bool {
    DRIVER_PATHS.iter().chain(&PCI_PATHS).any(|prefix| path.starts_with(prefix))
}

/// Resolves a path from the folder `start`. `None` if the host has to answer.
pub(crate) fn find(start: &str, path: &str, last_link: LastLink) -> Option<Result<Entry, Errno>> {
    match crate::settings()? {
        Ok(settings) => TREE.get_or_init(|| describe(settings)).resolve(start, path, last_link),
        Err(errno) => {
            DRIVER_PATHS.iter().any(|prefix| path.starts_with(prefix)).then_some(Err(errno))
        }
    }
}

/// Opens a file or a folder.
pub(crate) fn open(entry: Entry) -> Result<File, Errno> {
    if let Node::Folder(_) = entry.node {
        HAS_OPENED_FOLDER.store(true, Ordering::Relaxed);
        let name =
            CString::new([FOLDER_PREFIX, entry.path].concat()).map_err(|_| Errno::INVALID)?;
        return Ok(MemoryFile::new(&name, 0)?.file);
    }
    let file = MemoryFile::new(c"rocscope-simulated-sysfs", 0)?.file;
    file.write_all_at(entry.node.text().as_bytes(), 0)?;
    Ok(file)
}

/// The path of the folder that a descriptor stands for, if it is one of ours. This does not allocate.
pub(crate) fn folder_behind(fd: c_int) -> Option<&'static str> {
    if fd < 0 || !HAS_OPENED_FOLDER.load(Ordering::Relaxed) {
        return None;
    }
    let (mut link, mut target) = ([0_u8; 48], [0_u8; 256]);
    write!(&mut link[..], "/proc/thread-self/fd/{fd}").ok()?;
    // SAFETY: `link` is longer than its text and so ends with a NUL, and `target` has that size.
    let read = || unsafe { libc::readlink(link.as_ptr().cast(), target.as_mut_ptr().cast(), 256) };
    let bytes = usize::try_from(errno::preserved(read)).ok()?;
    let name = str::from_utf8(&target[..bytes]).ok()?.strip_prefix("/memfd:")?;
    let path = name.strip_prefix(FOLDER_PREFIX)?.strip_suffix(" (deleted)")?;
    Some(TREE.get()?.entry(path)?.path)
}

fn describe(settings: &Settings) -> Tree {
    let mut tree = Tree::new();
    tree.add("/dev/kfd", Node::Device(Device::Kfd));
    tree.add("/dev/dri", Node::Folder(Owner::Both));
    for gpu in Gpu::all(settings.gpus) {
        let path = format!("/dev/dri/renderD{}", gpu.render_minor());
        tree.add(&path, Node::Device(Device::Render(gpu)));
    }

    // `rocminfo` checks that the kernel module is loaded; older ones run `lsmod` for it.
    tree.add("/proc/modules", Node::File("amdgpu 4096 0 - Live 0x0\n".into()));
    tree.add("/sys/module/amdgpu", Node::Folder(Owner::Simulator));
    tree.add("/sys/module/amdgpu/holders", Node::Folder(Owner::Simulator));
    tree.add_files(
        "/sys/module/amdgpu",
        [("initstate", "live\n".into()), ("refcnt", "0\n".into())],
    );

    topology::describe(settings, &mut tree);
    pci::describe(settings, &mut tree);
    tree
}
