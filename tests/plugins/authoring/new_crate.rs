//! `rocscope plugin new`, and the tutorial that follows it.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rocscope_tests::{CommandExt, Finished, Sandbox, plugin_build_folder};

use super::workload;

const BUILD_LIMIT: Duration = Duration::from_secs(900);
const TARGET: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/new-plugin");

/// The workspace's build has fetched all that a plugin needs, so nothing more may be.
fn cargo(folder: &Path, words: &str) -> Finished {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(words.split_whitespace()).current_dir(folder);
    cargo.env("CARGO_TARGET_DIR", TARGET).env("CARGO_NET_OFFLINE", "true");
    cargo.env("CARGO_BUILD_BUILD_DIR", plugin_build_folder());
    cargo.run_within(BUILD_LIMIT).success()
}

fn checksums(lock_file: &str) -> BTreeSet<&str> {
    lock_file.lines().filter(|line| line.starts_with("checksum = ")).collect()
}

#[test]
fn a_new_crate_builds_passes_its_test_and_runs_and_so_do_the_manuals_plugins() {
    let sandbox = Sandbox::as_home();
    sandbox.write("Cargo.toml", "[workspace]\nmembers = []\n");
    // Optimizing the dependencies would take half of the test's time, and show nothing of ours.
    sandbox.write(".cargo/config.toml", "[profile.release.package.\"*\"]\nopt-level = 0\n");
    let made = sandbox.rocscope("plugin new my-plugin").run().success();
    let next = "\
  cd my-plugin
  cargo build --release
  cargo test --release
  rocscope run --plugin target/release/libmy_plugin.so -- PROGRAM
";
    assert!(made.stdout.contains(next), "{made}");

    let folder = sandbox.path("my-plugin");
    let built = cargo(&folder, "build --release");
    assert!(!built.stderr.contains("warning"), "{built}");
    let tested = cargo(&folder, "test --release");
    assert!(tested.stdout.contains("test result: ok. 1 passed"), "{tested}");

    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let packages = cargo(&folder, "tree --locked --prefix none");
    assert!(!packages.stdout.contains(&format!("({}/", checkout.display())), "{packages}");
    let [ours, theirs] =
        [checkout, &folder].map(|folder| fs::read_to_string(folder.join("Cargo.lock")).unwrap());
    let (ours, theirs) = (checksums(&ours), checksums(&theirs));
    assert!(!theirs.is_empty() && theirs.is_subset(&ours), "{:?}", &theirs - &ours);

    let run = |scenario| {
        sandbox.install(&Path::new(TARGET).join("release/libmy_plugin.so"), "mine.so");
        let mut command = sandbox.rocscope("run --simulate -q --plugin mine.so");
        command.launching(&workload(scenario)).run().success()
    };
    assert_eq!(run("calls").messages(), ["my-plugin: 7 HIP calls, 3 kernels"]);

    let build_example = |page: &str, fence: &str| {
        let (_, example) = page.split_once(fence).unwrap();
        fs::write(folder.join("src/lib.rs"), example.split_once("```").unwrap().0).unwrap();
        cargo(&folder, "build --release");
    };
    build_example(include_str!("../../../docs/plugins.md"), "```rust,test_harness\n");
    assert_eq!(run("wasteful").line_with("copied"), "copied 48 bytes");

    build_example(include_str!("../../../README.md"), "```rust\n");
    let timed = run("calls");
    let is_a_duration = |line: &&str| line.parse::<u64>().is_ok_and(|ns| ns > 0);
    assert_eq!(timed.messages().into_iter().filter(is_a_duration).count(), 3, "{timed}");
}

#[test]
fn a_bad_name_is_refused_and_nothing_is_written() {
    let sandbox = Sandbox::as_home();
    let cases = [
        ("", "begin with a letter"),
        ("3d", "begin with a letter"),
        ("..", "begin with a letter"),
        ("my plugin", "use only letters"),
        ("naïve", "use only letters"),
        ("plugins/mine", "give the name alone"),
        ("std", "choose another"),
        ("rocscope-plugin", "choose another"),
    ];
    for (name, cure) in cases {
        let run = sandbox.rocscope("plugin new").arg(name).run().exit_code(2);
        assert!(run.line_with(&format!("{name:?} cannot be")).contains(cure), "{run}");
    }
    assert_eq!(sandbox.root().read_dir().unwrap().count(), 0);
}

#[test]
fn an_existing_folder_is_left_alone() {
    let sandbox = Sandbox::as_home();
    let source = sandbox.write("mine/src/lib.rs", "my work");
    let run = sandbox.rocscope("plugin new mine").run().exit_code(2);
    run.line_with("\"mine\" exists already; remove it, or choose another name");
    assert_eq!(fs::read_to_string(source).unwrap(), "my work");
    assert_eq!(sandbox.path("mine").read_dir().unwrap().count(), 1);
}
