//! Installing from a git URL, with Cargo and with pip. That builds the workspace again, so only
//! `cargo xtask integration` runs this suite.

#[path = "../shipping/commands.rs"]
mod commands;

use std::fs;
use std::path::Path;
use std::process::Command;

use rocscope_tests::{CommandExt, libroctx64, rocm, rocscope};

use crate::commands::{
    BUILD_LIMIT, cargo, checkout, do_main_job, python_environment, shell, target_folder,
};

const REPOSITORY: &str = "rocscope-install-test";

/// Makes a repository of the checkout as it is now.
fn commit_checkout(repository: &Path) {
    let commit = r#"
        mkdir "$TO"
        git ls-files -z --cached --others --exclude-standard |
            tar -c --null --ignore-failed-read -T - | tar -x -C "$TO"
        cd "$TO" && git init -q && git add -A
        git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm test"#;
    shell(checkout(), commit).env("TO", repository).run().success();
}

#[test]
fn pip_installs_from_a_git_url_and_that_finds_its_rocm_and_traces_python() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let [repository, target] = [REPOSITORY, "target"].map(|it| folder.path().join(it));
    commit_checkout(&repository);
    let (environment, mut pip) = python_environment(folder.path());
    // The test below builds the command from such a clone, so this one packs the command that there is.
    pip.arg(format!("--config-settings=built={}", rocscope().parent().unwrap().display()));
    pip.arg(format!("git+file://{}", repository.display())).env("CARGO_TARGET_DIR", &target);
    pip.run_within(BUILD_LIMIT).success();
    shell(folder.path(), r#"rm -r "$0" target"#).arg(REPOSITORY).run().success();

    // This is where AMD's wheels put the libraries.
    let link =
        r#"cd lib/python*/site-packages && mkdir _rocm_sdk_core && ln -s "$0" _rocm_sdk_core/lib"#;
    shell(&environment, link).arg(rocm().lib).run().success();
    let binary = environment.join("bin/rocscope");
    let mut doctor = rocm().command(&binary);
    doctor.env_remove("LD_LIBRARY_PATH").env_remove("ROCM_PATH").env_remove("VIRTUAL_ENV");
    let examined = doctor.args(["doctor", "--self-test", "--simulate"]).run().success();
    let hip = rocm().lib.canonicalize().unwrap().join("libamdhip64.so");
    assert!(examined.stdout.contains(hip.to_str().unwrap()), "{examined}");

    let mut python = rocm().command(environment.join("bin/python"));
    python.arg(checkout().join("tests/programs/ways_in/with_ctypes.py")).arg(hip).arg(libroctx64());
    let mut run = Command::new(&binary);
    run.current_dir(&folder).args("run --simulate --hip-trace -f csv -o it".split(' '));
    run.launching(&python).run().success();
    let calls = fs::read_to_string(folder.path().join("it_hip_api_trace.csv")).unwrap();
    assert!(calls.contains(r#""hipMemset""#), "{calls}");
}

#[test]
fn one_binary_from_a_git_url_does_its_job_with_every_checkout_deleted() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let [repository, root, target] =
        [REPOSITORY, "my root", "target"].map(|it| folder.path().join(it));
    commit_checkout(&repository);

    // Others' crates are compiled already. Cargo would take ours for the clone's too, so those go.
    let borrow = r#"
        mkdir -p "$0/debug"
        cp -al debug/{.fingerprint,build,deps} "$0/debug" && cp -al carried "$0"
        find "$0" -mindepth 1 -name '*rocscope*' -prune -exec rm -r {} +"#;
    shell(target_folder(), borrow).arg(&target).run().success();

    let mut install = cargo("install --locked --debug rocscope --git");
    install.env("CARGO_TARGET_DIR", &target).env("CARGO_PROFILE_CARRIED_OPT_LEVEL", "0");
    install.arg(format!("file://{}", repository.display())).arg("--root").arg(&root);
    let installed = install.run_within(BUILD_LIMIT);
    // Cargo keeps a clone of its own.
    let delete = r#"rm -r "$0" target "${CARGO_HOME:-$HOME/.cargo}"/git/{db,checkouts}/"$0"-*"#;
    let deleted = shell(folder.path(), delete).arg(REPOSITORY).run();
    let (installed, _) = (installed.success(), deleted.success());
    for package in ["plugin-api", "core", "summary"] {
        assert!(
            installed.stderr.contains(&format!("Compiling rocscope-{package} ")),
            "{installed}"
        );
    }

    let files = Vec::from_iter(root.join("bin").read_dir().unwrap().map(|it| it.unwrap().path()));
    assert_eq!(files, [root.join("bin/rocscope")]);
    do_main_job(&files[0], tempfile::tempdir().unwrap().path(), None);
}
