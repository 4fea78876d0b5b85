//! Other releases of the plugin API, made by patching copies of today's, and what is built on them.
//!
//! | Copy | Differs from today's by |
//! |---|---|
//! | frozen | whatever has changed since release 0.1.0, in `tests/compatibility`, or 0.2.0, in `tests/compatibility-0.2` |
//! | older | lacking nearly all functions, and the last fields of a payload |
//! | grown | a field in the module and in a payload, an operation, a method on each side, and the versions |
//! | altered | the width of a field that crosses the boundary |
//!
//! All are built by one unoptimised Cargo command, so that they share their dependencies.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use rocscope_tests::{CommandExt, Sandbox, lock, plugin_build_folder};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/compatibility");
const SAMPLE_0_2: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/compatibility-0.2");
const BUILD_LIMIT: Duration = Duration::from_secs(900);

type Patch = fn(&mut Files);

const RELEASES: [(&str, Patch); 3] = [("older", make_older), ("grown", grow), ("altered", alter)];

static BUILT: LazyLock<PathBuf> = LazyLock::new(build);

/// The sample plugin, as `frozen-plugin`, `older-plugin`, `grown-plugin` or `altered-plugin`; or
/// `frozen-plugin-0-2`.
pub(super) fn plugin(name: &str) -> PathBuf {
    BUILT.join(format!("lib{}.so", name.replace('-', "_")))
}

pub(super) fn grown_host() -> PathBuf {
    BUILT.join("grown-host")
}

fn make_older(api: &mut Files) {
    // Cargo cannot lock two packages of one name and version.
    api.raise_number("Cargo.toml", "\nversion = \"", 2, 101);
    // The harness fills in the fields that go.
    api.replace("src/lib.rs", &["pub mod testing;"], "");
    let end = api.find("src/payload.rs", &["pub struct Dispatch {", "\n}"]).start;
    let start = api.find("src/payload.rs", &["pub struct Dispatch {", "pub enqueue_ns: u64,"]).end;
    api.text("src/payload.rs").replace_range(start..end, "");
    api.change_number("src/payload.rs", "\n    Dispatch, ", 0, |_| 3);
}

fn alter(api: &mut Files) {
    api.raise_number("Cargo.toml", "\nversion = \"", 2, 102);
    api.replace("src/abi.rs", &["pub struct RawContext", "buffer_bytes: u64"], "buffer_bytes: u32");
    api.replace("src/context.rs", &["self.buffer_bytes as u64"], "self.buffer_bytes as u32");
}

fn grow(api: &mut Files) {
    api.raise_number("Cargo.toml", "\nversion = \"", 1, 1);
    api.raise_number("src/abi.rs", "pub const VERSION: u32 = ", 0, 1);

    api.append("src/abi.rs", "pub struct Module {", "pub added: u32,");
    api.replace("src/export.rs", &["    Module {"], "Module { added: 41,");
    api.append("src/payload.rs", "pub struct Dispatch {", "pub added: u64,");
    api.raise_number("src/payload.rs", "\n    Dispatch, ", 0, 1);
    let last = ["enum CorrelationOp {", "\n        }"];
    api.replace("src/events.rs", &last, "1 Added \"added-operation\"; }");

    api.append("src/abi.rs", "pub trait PluginAbi", "fn added(&self) -> u64 { 0 }");
    api.append("src/abi.rs", "pub trait HostAbi", "fn added(&self) -> u64 { 0 }");
    let ask_the_host = "fn added(&self) -> u64 { self.host.abi.added() }";
    api.append("src/export.rs", "PluginAbi for Guarded<P> {", ask_the_host);
    let host = api.file_with("impl HostAbi for TestHost");
    api.append(&host, "impl HostAbi for TestHost", "fn added(&self) -> u64 { 42 }");

    // The harness becomes the host: it starts a loaded module, and names operations for it.
    let names = "Operation::from_code(_operation).known_name().map(RStr::from).into()";
    api.replace(&host, &["fn operation_name(", "ROption::RNone"], names);
    let harness = api.file_with("pub struct Harness<P>");
    api.replace(&harness, &["pub struct Harness<P>", "plugin:"], "pub plugin:");
    api.replace(&harness, &["pub fn start("], "pub fn start(module: abi::ModuleRef, ");
    api.replace(&harness, &["abi::start::<P>"], "module.start()");
}

/// Keeps the first function and the status codes of each runtime, which saves most of the compiling.
fn shrink_lists(api: &mut Files) {
    for file in ["src/generated/hip.rs", "src/generated/hsa.rs"] {
        let first = api.find(file, &["\n        0 ", "\n"]).end;
        let status = api.find(file, &["c_enums! {", "\n    Status \""]).start;
        let end = api.find(file, &["c_enums! {", "\n    Status \"", "\n    }"]).end;
        let text = api.text(file);
        *text = format!("{}}} }}\nc_enums! {{{} }}", &text[..first], &text[status..end]);
    }
}

fn build() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compatibility");
    let _lock = lock(&folder);
    // A new plugin has today's API inside it, as a crate that builds outside the workspace.
    let today = Sandbox::new();
    today.rocscope("plugin new today").run().success();

    let mut build = Command::new(env!("CARGO"));
    build.current_dir(&folder).args(["build", "--release", "--offline", "--target-dir=target"]);
    build.env("CARGO_BUILD_BUILD_DIR", plugin_build_folder());
    build.args(["--package=grown-host", "--package=frozen-plugin", "--package=frozen-plugin-0-2"]);
    for (name, patch) in RELEASES {
        let mut api = Files::default();
        api.read(&today.path("today/rocscope-plugin-api"), Path::new(""));
        shrink_lists(&mut api);
        patch(&mut api);
        api.0
            .iter()
            .for_each(|(file, text)| write(&folder.join("api").join(name).join(file), text));
        write(&folder.join(name).join("Cargo.toml"), &plugin_manifest(name));
        build.arg(format!("--package={name}-plugin"));
    }
    let read = |path: String| fs::read_to_string(path).unwrap();
    write(&folder.join("Cargo.toml"), &host_manifest());
    write(&folder.join("src/main.rs"), &read(format!("{SAMPLE}/host/main.rs")));
    write(&folder.join("src/load.rs"), &read(format!("{ROOT}/core/src/plugins/load.rs")));
    // The workspace's versions of the dependencies are the ones that have been downloaded.
    write(&folder.join("Cargo.lock"), &read(format!("{ROOT}/Cargo.lock")));
    build.run_within(BUILD_LIMIT).success();
    folder.join("target/release")
}

fn plugin_manifest(name: &str) -> String {
    format!(
        r#"package = {{ name = "{name}-plugin", edition = "2024" }}
lib = {{ crate-type = ["cdylib"], path = "{SAMPLE}/src/lib.rs" }}
dependencies.rocscope-plugin-api.path = "../api/{name}"
"#
    )
}

/// Each frozen plugin is a workspace of its own, so being depended on is its only way into this one.
fn host_manifest() -> String {
    format!(
        r#"package = {{ name = "grown-host", edition = "2024" }}
workspace = {{ members = {:?}, exclude = ["api"] }}
profile.release.opt-level = 0

[dependencies]
abi_stable = {{ version = "*", default-features = false }}
frozen-plugin.path = "{SAMPLE}"
frozen-plugin-0-2.path = "{SAMPLE_0_2}"
libloading = "0.9"
object = {{ version = "0.41", default-features = false, features = ["read_core", "elf", "std"] }}
rocscope-plugin-api.path = "api/grown"
shlex = "1"
thiserror = "2"
"#,
        RELEASES.map(|(name, _)| name)
    )
}

/// Leaves an unchanged file alone, so that Cargo does not build it again.
fn write(path: &Path, text: &str) {
    if !fs::read_to_string(path).is_ok_and(|present| present == text) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

/// A crate's files. An edit that does not find its place fails the test.
#[derive(Default)]
struct Files(BTreeMap<String, String>);

impl Files {
    fn read(&mut self, root: &Path, folder: &Path) {
        for entry in root.join(folder).read_dir().unwrap().map(Result::unwrap) {
            let file = folder.join(entry.file_name());
            if entry.path().is_dir() {
                self.read(root, &file);
            } else {
                self.0
                    .insert(file.display().to_string(), fs::read_to_string(entry.path()).unwrap());
            }
        }
    }

    fn text(&mut self, file: &str) -> &mut String {
        self.0.get_mut(file).unwrap_or_else(|| panic!("plugin-api has no {file}"))
    }

    fn file_with(&self, wanted: &str) -> String {
        let found = self.0.iter().find(|(_, text)| text.contains(wanted));
        found.unwrap_or_else(|| panic!("plugin-api has no {wanted:?}")).0.clone()
    }

    /// Finds each landmark after the one before, and gives the place of the last.
    fn find(&mut self, file: &str, landmarks: &[&str]) -> Range<usize> {
        let text = self.text(file);
        landmarks.iter().fold(0..0, |before, landmark| {
            let offset = text[before.end..].find(landmark);
            let start = before.end + offset.unwrap_or_else(|| panic!("{file}: no {landmarks:?}"));
            start..start + landmark.len()
        })
    }

    fn replace(&mut self, file: &str, landmarks: &[&str], with: &str) {
        let place = self.find(file, landmarks);
        self.text(file).replace_range(place, with);
    }

    /// Adds a line at the end of the top-level block that `opening` begins.
    fn append(&mut self, file: &str, opening: &str, line: &str) {
        self.replace(file, &[opening, "\n}"], &format!("\n    {line}\n}}"));
    }

    fn raise_number(&mut self, file: &str, after: &str, part: usize, by: u32) {
        self.change_number(file, after, part, |number| number + by);
    }

    /// Changes one part of the number, such as `7` or `1.2.3`, that follows a landmark.
    fn change_number(&mut self, file: &str, after: &str, part: usize, to: impl Fn(u32) -> u32) {
        let start = self.find(file, &[after]).end;
        let text = self.text(file);
        let length =
            text[start..].find(|next: char| !next.is_ascii_digit() && next != '.').unwrap();
        let mut parts: Vec<String> = text[start..][..length].split('.').map(String::from).collect();
        parts[part] = to(parts[part].parse().unwrap()).to_string();
        text.replace_range(start..start + length, &parts.join("."));
    }
}
