//! The ways in which the product leaves this repository.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rocscope_tests::{
    CommandExt, Finished, Program, libroctx64, rocm, rocscope, set_up, workspace_binary,
};

use crate::{cargo, checkout};

const BUILD_LIMIT: Duration = Duration::from_secs(1800);
const REPOSITORY: &str = "rocscope-install-test";

fn target_folder() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap()
}

fn shell(folder: &Path, script: &str) -> Command {
    let mut shell = Command::new("bash");
    shell.current_dir(folder).args(["-euo", "pipefail", "-c", script]);
    shell
}

/// Traces a HIP program with nothing but this binary and an empty home, and reads the trace.
fn do_main_job(binary: &Path, home: &Path, plugin: Option<&Path>) -> Finished {
    let command = |words: &str| {
        let mut command = Command::new(binary);
        command.current_dir(home).env_clear().env("HOME", home).args(words.split(' '));
        command
    };
    let mut workload = Command::new(Program::new("authoring/workload.hip").with_roctx().build());
    let mut run = command("run --simulate -f csv -o it");
    run.args(plugin.into_iter().flat_map(|plugin| [Path::new("--plugin"), plugin]));
    let run = run.launching(workload.arg("calls")).run().success();
    let kernels = fs::read_to_string(home.join("rocscope-out/it_kernel_trace.csv")).unwrap();
    assert_eq!(kernels.lines().count(), 1 + 3, "{kernels}");
    let report = command("report rocscope-out").run().success();
    assert!(report.stdout.contains("hipLaunchKernel"), "{report}");
    run
}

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

/// Makes a fresh Python environment, and returns it with the command that installs into it.
fn python_environment(folder: &Path) -> (PathBuf, Command) {
    let environment = folder.join("my env");
    let mut venv = Command::new(set_up("python"));
    venv.args(["-m", "venv", "--without-pip"]).arg(&environment).run().success();
    let mut pip = Command::new(set_up("python"));
    pip.args(["-m", "pip", "--isolated", "--python"]).arg(environment.join("bin/python"));
    pip.args(["install", "--no-index", "--no-cache-dir"]);
    (environment, pip)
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

#[test]
fn the_archive_works_wherever_it_is_unpacked_and_so_does_the_wheel() {
    let mut dist = Command::new(workspace_binary("rocscope-xtask"));
    dist.args(["dist", "--built"]).arg(rocscope().parent().unwrap());
    let made = dist.run_within(BUILD_LIMIT).success();
    assert!(made.stderr.contains("needs glibc 2."), "{made}");

    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("some where");
    fs::create_dir(&root).unwrap();
    shell(&root, r#"tar -xf "$0" --strip-components=1"#).arg(made.stdout.trim()).run().success();
    let [binary, examples] = ["bin/rocscope", "lib/rocscope/examples"].map(|it| root.join(it));
    let run = do_main_job(&binary, folder.path(), Some(&examples.join("libapi_log.so")));
    assert!(run.stderr.contains("hipLaunchKernel("), "{run}");
    let mut list = Command::new(&binary);
    let listed = list.args(["plugin", "list", "--plugin-dir"]).arg(examples).run().success();
    for example in ["api-log", "code-dump", "sync-lint"] {
        assert!(listed.stdout.contains(example), "{listed}");
    }

    assert!(root.join("lib/rocscope/sdk/librocprofiler-sdk.so.1").is_file());

    for (file, text) in [
        ("man/man1/rocscope.1", r"rocscope\-doctor"),
        ("man/man1/rocscope-run.1", r"\-\-kernel\-trace"),
        ("zsh/site-functions/_rocscope", "--kernel-trace"),
        ("fish/vendor_completions.d/rocscope.fish", "-l kernel-trace"),
        ("doc/rocscope/docs/command.md", "--kernel-trace"),
        ("doc/rocscope/THIRD-PARTY", "abi_stable v"),
    ] {
        assert!(
            fs::read_to_string(root.join("share").join(file)).unwrap().contains(text),
            "{file}"
        );
    }
    let complete = r#"
        set +u; source share/bash-completion/completions/rocscope
        COMP_WORDS=(rocscope run --kernel-t) COMP_CWORD=2
        _rocscope rocscope --kernel-t run; echo "${COMPREPLY[@]}""#;
    assert_eq!(shell(&root, complete).run().success().stdout, "--kernel-trace\n");

    // The wheel has the same files, and puts them into the environment's own prefix.
    let (_, wheel) = made.stderr.split_once("the wheel is ").unwrap();
    let wheel = wheel.lines().next().unwrap();
    assert!(
        wheel.contains("/dist/rocscope-") && wheel.contains("-py3-none-manylinux_2_"),
        "{made}"
    );
    let (environment, mut pip) = python_environment(folder.path());
    pip.arg(wheel).run().success();
    let compare = r#"find -L . -type f -print0 | xargs -0 -I {} cmp {} "$0"/{}"#;
    shell(&root, compare).arg(&environment).run().success();
    Command::new(environment.join("bin/rocscope")).arg("--version").run().success();
}

#[test]
fn the_crates_that_others_build_on_can_be_packaged() {
    let target = tempfile::tempdir().unwrap();
    let mut package = cargo("package --locked --allow-dirty");
    package.env("CARGO_BUILD_BUILD_DIR", target_folder()).env("CARGO_TARGET_DIR", target.path());
    let names = ["plugin-api", "hsa-sys", "hip-sys", "roctx-sys"];
    package.args(names.map(|name| format!("--package=rocscope-{name}")));
    let packaged = package.run_within(BUILD_LIMIT).success();
    assert_eq!(packaged.stderr.matches("Verifying").count(), names.len(), "{packaged}");
    let with_licence = r#"for crate in *.crate; do tar -tf "$crate" | grep /LICENSE; done"#;
    let licences = shell(&target.path().join("package"), with_licence).run().success();
    assert_eq!(licences.stdout.lines().count(), names.len(), "{licences}");
}
