//! What can be learnt of the machine without loading ROCm.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rocscope::bundled::{SIMULATOR, TRACER};

use super::Finding;
use crate::error::Misuse;
use crate::flags::plugins::{Found, PluginFolders};

const WITHOUT_GPU: &str = "with no GPU, add --simulate to `run` and `doctor`";

pub(super) fn versions() -> String {
    // SAFETY: the C library returns a static string.
    let glibc = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy();
    let linux = rustix::system::uname().release().to_string_lossy().into_owned();
    format!("rocscope {}, on Linux {linux} with glibc {glibc}", env!("CARGO_PKG_VERSION"))
}

/// Access to the driver and to each GPU, in the file system under `root`.
pub(super) fn gpus(root: &Path) -> Vec<Finding> {
    if let Err(fault) = open_device(root, "dev/kfd") {
        // WSL lists no GPUs. The runtime asks Windows for them, and its own check follows.
        let wsl = |()| Finding::pass("GPU", "those of WSL's Windows host, through /dev/dxg");
        return vec![open_device(root, "dev/dxg").map_or(fault, wsl)];
    }
    let nodes = root.join("sys/class/kfd/kfd/topology/nodes");
    let examine = |node: u32| {
        let properties = fs::read_to_string(nodes.join(format!("{node}/properties"))).ok()?;
        let number = |name: &str| {
            let value = |line: &str| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok();
            properties.lines().find_map(value).unwrap_or(0_u32)
        };
        let version = number("gfx_target_version");
        let name = format!("gfx{}{}{:x}", version / 10_000, version / 100 % 100, version % 100);
        let device = format!("dev/dri/renderD{}", number("drm_render_minor"));
        let usable = |()| Finding::pass("GPU", format!("{name}, through /dev/kfd and /{device}"));
        (number("simd_count") > 0).then(|| open_device(root, &device).map(usable))
    };
    let count = nodes.read_dir().map_or(0, Iterator::count) as u32;
    let (usable, closed): (Vec<_>, Vec<_>) =
        (0..count).filter_map(examine).partition(Result::is_ok);
    let mut findings: Vec<Finding> = usable.into_iter().flatten().collect();
    let has_one = !findings.is_empty();
    // A container or a scheduler gives a job some of the GPUs, and ROCr passes over the others.
    for fault in closed.into_iter().filter_map(Result::err) {
        findings.push(if has_one { Finding::note("GPU", fault.text) } else { fault });
    }
    if findings.is_empty() {
        let next_step = format!("see what `dmesg` says of amdgpu; {WITHOUT_GPU}");
        findings.push(Finding::fail("GPU", "the driver lists none", &next_step));
    }
    findings
}

fn open_device(root: &Path, name: &str) -> Result<(), Finding> {
    let path = root.join(name);
    let explain = |error: io::Error| {
        let next_step = match (error.kind(), path.metadata()) {
            (ErrorKind::PermissionDenied, Ok(device)) => format!(
                "join its group with `sudo usermod -aG {0} $USER` and log in again, or give a container --group-add {0}",
                device.gid()
            ),
            _ => format!(
                "load the amdgpu driver, or give a container --device /dev/kfd --device /dev/dri; {WITHOUT_GPU}"
            ),
        };
        Finding::fail("GPU", format!("cannot open /{name}: {error}"), &next_step)
    };
    File::options().read(true).write(true).open(&path).map(drop).map_err(explain)
}

pub(super) fn clock() -> Vec<Finding> {
    let source = if rocscope_core::clock::tsc_is_sound() {
        Finding::pass("clock", "calls are stamped with the time-stamp counter")
    } else {
        Finding::note(
            "clock",
            "calls are stamped with CLOCK_BOOTTIME, which costs more, as the time-stamp counter is not sound here",
        )
    };
    vec![source]
}

pub(super) fn plugins(search: &PluginFolders) -> Result<Vec<Finding>, Misuse> {
    let describe = |folder: &std::path::PathBuf| {
        let remark = if folder.exists() { "" } else { " (does not exist)" };
        format!("\n{}{remark}", folder.display())
    };
    let folders = match search.folders()?.iter().map(describe).collect::<String>() {
        none if none.is_empty() => "no folder is searched, as HOME is not set".to_owned(),
        list => format!("these folders are searched:{list}"),
    };
    let judge = |Found { path, plugin }| match plugin {
        Ok(plugin) => Finding::pass("plugins", format!("{} from {path:?}", plugin.name())),
        Err(error) => Finding::fail(
            "plugins",
            format!("{path:?} {error}"),
            "fix that or move it away; until then runs skip it",
        ),
    };
    let found = search.search()?.into_iter().map(judge);
    Ok([Finding::note("plugins", folders)].into_iter().chain(found).collect())
}

pub(super) fn cache() -> Finding {
    match SIMULATOR.unpack().and_then(|_| TRACER.unpack()) {
        Ok(path) => Finding::pass("tracer", path.display().to_string()),
        Err(error) => Finding::fail("tracer", error.to_string(), "do so, and run this again"),
    }
}

#[cfg(test)]
mod tests {
    use super::super::Grade;
    use super::*;

    #[test]
    fn each_gpu_is_named_and_only_having_none_is_a_fault() {
        let root = tempfile::tempdir().unwrap();
        let add = |file: &str, text: &str| {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        let expect = |expected: &[(Grade, &str)]| {
            let found = gpus(root.path());
            assert_eq!(found.len(), expected.len(), "{found:?}");
            for (finding, (grade, text)) in found.iter().zip(expected) {
                assert!(finding.grade == *grade && finding.text.contains(text), "{found:?}");
            }
        };
        let node = |number: u32, simds: u32, version: u32| {
            let minor = 127 + number;
            add(
                &format!("sys/class/kfd/kfd/topology/nodes/{number}/properties"),
                &format!(
                    "simd_count {simds}\ngfx_target_version {version}\ndrm_render_minor {minor}\n"
                ),
            );
        };
        expect(&[(Grade::Fail, "cannot open /dev/kfd")]);
        add("dev/dxg", "");
        expect(&[(Grade::Pass, "through /dev/dxg")]);
        add("dev/kfd", "");
        node(0, 0, 0);
        expect(&[(Grade::Fail, "lists none")]);
        node(1, 416, 90010);
        node(2, 192, 110000);
        expect(&[(Grade::Fail, "renderD128"), (Grade::Fail, "renderD129")]);
        add("dev/dri/renderD129", "");
        expect(&[(Grade::Pass, "gfx1100,"), (Grade::Note, "renderD128")]);
        add("dev/dri/renderD128", "");
        expect(&[(Grade::Pass, "gfx90a,"), (Grade::Pass, "gfx1100,")]);
    }
}
