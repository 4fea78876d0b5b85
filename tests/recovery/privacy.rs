//! Who can read a trace, what it gives away, and who can change the libraries that are injected.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rocscope_tests::{CommandExt, Sandbox, in_shell};

use crate::on_queues;

fn everything_in(path: &Path) -> Vec<PathBuf> {
    let entries = path.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|entry| everything_in(&entry)).chain([path.to_owned()]).collect()
}

#[test]
fn every_file_follows_the_umask_and_none_has_the_environment() {
    const SECRET: &str = "hunter2-is-in-the-environment";
    for umask in [0o077, 0o027, 0o002] {
        let sandbox = Sandbox::new();
        let mut run = sandbox.rocscope("run --simulate --sys-trace --args -f csv -d rocscope-out");
        run.launching(&on_queues("serves", "2000"));
        for command in [run, sandbox.rocscope("ctl rocscope-out snapshot")] {
            let mut masked = in_shell(&format!("umask {umask:o} && exec \"$@\""), &command);
            masked.current_dir(&sandbox).env("API_TOKEN", SECRET).run().success();
        }
        let paths = everything_in(&sandbox.path("rocscope-out"));
        assert!(paths.len() > 20, "{paths:?}");
        // A link has no permissions of its own.
        for path in paths.into_iter().filter(|path| !path.is_symlink()) {
            let most = if path.is_dir() { 0o777 } else { 0o666 };
            assert_eq!(path.metadata().unwrap().mode() & 0o777, most & !umask, "{path:?}");
            let text = String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into_owned();
            assert!(!text.contains(SECRET) && !text.contains("API_TOKEN"), "{path:?}");
        }
    }
}

#[test]
fn libraries_are_private_are_mended_if_changed_and_are_not_put_where_others_can_swap_them() {
    let sandbox = Sandbox::new();
    let cache = sandbox.path("cache");
    let run = || sandbox.rocscope("run -- touch started").env("ROCSCOPE_CACHE", &cache).run();
    run().success();
    let library = everything_in(&cache).remove(0);
    let bytes = fs::read(&library).unwrap();
    assert!(everything_in(&cache).iter().all(|path| path.metadata().unwrap().mode() & 0o077 == 0));
    fs::write(&library, "another library").unwrap();
    run().success();
    assert!(fs::read(&library).unwrap() == bytes);

    fs::remove_file(sandbox.path("started")).unwrap();
    for (open, mode) in
        [(library.parent().unwrap(), 0o1777), (&cache, 0o777), (sandbox.root(), 0o777)]
    {
        fs::set_permissions(open, Permissions::from_mode(mode)).unwrap();
        let refused = run().exit_code(1);
        assert!(
            refused.stderr.contains(&format!("another user could change {}", open.display())),
            "{refused}"
        );
        fs::set_permissions(open, Permissions::from_mode(0o700)).unwrap();
    }
    assert!(!sandbox.path("started").exists());
}
