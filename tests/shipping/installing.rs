//! The ways in which the product leaves this repository.

use std::fs;
use std::process::Command;

use rocscope_tests::{CommandExt, rocscope, workspace_binary};

use crate::commands::{BUILD_LIMIT, cargo, do_main_job, python_environment, shell, target_folder};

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
