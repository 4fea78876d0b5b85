//! Where plugins come from, in what order, and which files are turned down.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use rocscope_tests::{CommandExt, Finished, Sandbox, chmod, libroctx64, workspace_library};

use super::mark;

const USER_FOLDER: &str = ".local/share/rocscope/plugins";
const PATH_VARIABLE: &str = "ROCSCOPE_PLUGIN_PATH";

/// Two plugins that each print one line as they finish.
const LINT_LINE: &str = "sync-lint: no findings\n";
const DUMP_LINE: &str = "code-dump: code objects saved: 0\n";

fn lint() -> PathBuf {
    workspace_library("sync-lint")
}

fn dump() -> PathBuf {
    workspace_library("code-dump")
}

fn run_mark(command: &mut Command) -> Finished {
    command.launching(&mark()).run().success()
}

/// Expects the launch to stop with one line, before the program or its trace has begun.
#[track_caller]
fn refusal(sandbox: &Sandbox, flags: &str) -> String {
    let run =
        sandbox.rocscope(&format!("run -d refused {flags} -- echo started")).run().exit_code(2);
    assert!(run.stdout.is_empty() && run.stderr.lines().count() == 1, "{run}");
    assert!(!sandbox.path("refused").exists(), "{run}");
    run.stderr
}

#[test]
fn plugins_run_in_the_stated_order() {
    // Wherever names must not decide, they are in the wrong order.
    let in_user_folder = format!("{USER_FOLDER}/a.so");
    let places =
        ["z.so", "y.so", "x/a.so", "x/b.so", "w/a.so", "v/a.so", "u/a.so", &in_user_folder];
    for pair in places.windows(2) {
        let sandbox = Sandbox::as_home();
        sandbox.install(&lint(), pair[0]);
        sandbox.install(&dump(), pair[1]);
        let mut command = sandbox.rocscope("run -q");
        for (flag, path) in [
            ("--plugin-dir", "x"),
            ("--plugin", "z.so"),
            ("--plugin", "y.so"),
            ("--plugin-dir", "w"),
        ] {
            command.args(sandbox.path(path).exists().then_some([flag, path]).iter().flatten());
        }
        let run = run_mark(command.env(PATH_VARIABLE, "v:u"));
        assert_eq!(run.stderr, [LINT_LINE, DUMP_LINE].concat(), "{pair:?}");
    }
}

#[test]
fn xdg_data_home_moves_the_user_folder() {
    let sandbox = Sandbox::as_home();
    sandbox.install(&lint(), "data/rocscope/plugins/a.so");
    sandbox.install(&dump(), &format!("{USER_FOLDER}/a.so"));
    let run = run_mark(sandbox.rocscope("run -q").env("XDG_DATA_HOME", sandbox.path("data")));
    assert_eq!(run.stderr, LINT_LINE);
}

#[test]
fn the_working_directory_is_searched_only_when_named() {
    let sandbox = Sandbox::as_home();
    for path in ["here.so", "rocscope/plugins/a.so", &format!("{USER_FOLDER}/a.so")] {
        sandbox.install(&lint(), &format!("work/{path}"));
    }
    let run_with = |variables: &[(&str, &str)]| {
        let mut command = sandbox.rocscope("run -q");
        command.current_dir(sandbox.path("work")).env("ROCSCOPE_CACHE", sandbox.path("cache"));
        run_mark(command.envs(variables.iter().copied())).stderr
    };
    assert_eq!(run_with(&[]), "");
    for path in ["", ":", "missing:", ":missing", "missing::missing"] {
        assert_eq!(run_with(&[(PATH_VARIABLE, path)]), "", "{path:?}");
    }
    assert_eq!(run_with(&[("XDG_DATA_HOME", ""), ("HOME", "")]), "");
    assert_eq!(run_with(&[("XDG_DATA_HOME", "."), ("HOME", ".")]), "");
    assert_eq!(run_with(&[(PATH_VARIABLE, ".")]), LINT_LINE);
}

#[test]
fn a_relative_path_holds_when_the_program_changes_folder() {
    let sandbox = Sandbox::as_home();
    sandbox.install(&lint(), "named.so");
    sandbox.install(&dump(), "folder/found.so");
    let mut program = Command::new("sh");
    program.args(["-c", "cd / && exec \"$0\""]).arg(mark().get_program());
    let mut command = sandbox.rocscope("run -q --plugin named.so --plugin-dir folder");
    assert_eq!(command.launching(&program).run().success().stderr, [LINT_LINE, DUMP_LINE].concat());
}

#[test]
fn a_file_that_is_named_and_found_runs_once_with_its_options() {
    let sandbox = Sandbox::as_home();
    let plugin = sandbox.install(&workspace_library("api-log"), "folder/a.so");
    symlink(plugin, sandbox.path("folder/b.so")).unwrap();
    let mut command = sandbox.rocscope("run -q --plugin-dir folder");
    run_mark(command.env(PATH_VARIABLE, "folder")).line_with("roctxMarkA");
    let run =
        run_mark(&mut sandbox.rocscope("run -q --plugin folder/a.so:failed --plugin-dir folder"));
    assert_eq!(run.stderr, "");
}

#[test]
fn an_installed_plugin_is_given_options_by_its_name() {
    let sandbox = Sandbox::as_home();
    sandbox.install(&workspace_library("api-log"), &format!("{USER_FOLDER}/a.so"));
    run_mark(&mut sandbox.rocscope("run -q --plugin api-log")).line_with("roctxMarkA");
    for name in ["api-log", "a.so"] {
        let run = run_mark(&mut sandbox.rocscope(&format!("run -q --plugin {name}:failed")));
        assert_eq!(run.stderr, "");
    }
    let replay = sandbox.rocscope("replay rocscope-out --plugin api-log").run().success();
    replay.line_with("plugin api-log: wants callbacks");

    let refused = refusal(&sandbox, "--plugin api_log:failed");
    assert!(refused.ends_with("one of: api-log, mem-check\n"), "{refused}");
}

#[test]
fn two_copies_of_a_plugin_both_run_with_a_warning() {
    let sandbox = Sandbox::as_home();
    sandbox.install(&lint(), &format!("{USER_FOLDER}/old.so"));
    sandbox.install(&lint(), "new.so");
    let run = run_mark(&mut sandbox.rocscope("run -q --plugin new.so"));
    let warning = run.line_with("two copies of the plugin sync-lint");
    assert!(warning.contains("new.so") && warning.contains("old.so"), "{run}");
    assert!(run.stderr.ends_with(&LINT_LINE.repeat(2)), "{run}");
}

#[test]
fn what_anyone_can_write_is_refused_and_the_chmod_mends_it() {
    let cases = [("up/in/a.so", 0o646), ("up/in", 0o757), ("up", 0o757)];
    for (open, mode) in cases {
        let sandbox = Sandbox::as_home();
        sandbox.install(&lint(), "up/in/a.so");
        let open = sandbox.path(open);
        chmod(&open, mode);
        let cure = format!("chmod o-w {}\n", open.display());

        let refused = refusal(&sandbox, "--plugin up/in/a.so");
        assert!(refused.contains("\"up/in/a.so\"") && refused.ends_with(&cure), "{refused}");
        let skipped = run_mark(&mut sandbox.rocscope("run -q --plugin-dir up/in"));
        assert_eq!(format!("{}\n", skipped.line_with("skipping \"up/in")), skipped.stderr);
        assert!(skipped.stderr.ends_with(&cure), "{skipped}");

        Command::new("sh").args(["-c", &cure]).run().success();
        assert_eq!(run_mark(&mut sandbox.rocscope("run -q --plugin up/in/a.so")).stderr, LINT_LINE);
    }
}

#[test]
fn the_chmod_is_quoted_for_a_shell() {
    let sandbox = Sandbox::as_home();
    let plugin = sandbox.install(&lint(), "it's mine/a b.so");
    chmod(&plugin, 0o666);
    let run = || sandbox.rocscope("run -q --plugin").arg(&plugin).launching(&mark()).run();
    let refused = run().exit_code(2).stderr;
    Command::new("sh").args(["-c", &refused[refused.find("chmod").unwrap()..]]).run().success();
    assert_eq!(run().success().stderr, LINT_LINE);
}

#[test]
fn a_link_does_not_hide_a_world_writable_folder() {
    let sandbox = Sandbox::as_home();
    symlink(sandbox.install(&lint(), "open/a.so"), sandbox.path("link.so")).unwrap();
    chmod(&sandbox.path("open"), 0o777);
    assert!(refusal(&sandbox, "--plugin link.so").ends_with("/open\n"));
}

#[test]
fn a_sticky_ancestor_is_fine_but_a_sticky_folder_is_not_searched() {
    let sandbox = Sandbox::as_home();
    sandbox.install(&lint(), "sticky/mine/a.so");
    sandbox.install(&dump(), "sticky/anyones.so");
    chmod(&sandbox.path("sticky"), 0o1777);
    for flags in ["--plugin sticky/mine/a.so", "--plugin-dir sticky/mine"] {
        assert_eq!(run_mark(&mut sandbox.rocscope(&format!("run -q {flags}"))).stderr, LINT_LINE);
    }
    let run = run_mark(&mut sandbox.rocscope("run -q --plugin-dir sticky"));
    assert!(
        run.line_with("skipping \"sticky\"").contains("move it to a folder of your own"),
        "{run}"
    );
    assert!(!run.stderr.contains(DUMP_LINE), "{run}");
}

/// Puts files that are not plugins into `folder`. Returns each one's path, and its fault.
fn write_faulty_files(sandbox: &Sandbox) -> [(&'static str, &'static str); 4] {
    sandbox.write("folder/empty.so", "");
    sandbox.install(libroctx64(), "folder/library.so");
    symlink("nowhere", sandbox.path("folder/link.so")).unwrap();
    sandbox.write("folder/text.so", "These are words and not a library.\n".repeat(10));
    [
        ("folder/empty.so", "is not a library"),
        ("folder/library.so", "is a library but not a rocscope plugin"),
        ("folder/link.so", "No such file"),
        ("folder/text.so", "is not a library"),
    ]
}

#[test]
fn a_faulty_file_stops_the_launch_if_named_and_is_skipped_if_found() {
    let sandbox = Sandbox::as_home();
    let faults = write_faulty_files(&sandbox);
    sandbox.install(&lint(), "folder/working.so");
    sandbox.write("folder/notes.txt", "Only *.so files are looked at.");
    let run = run_mark(&mut sandbox.rocscope("run -q --plugin-dir folder"));
    assert!(run.stderr.ends_with(LINT_LINE), "{run}");
    assert_eq!(run.stderr.lines().count(), faults.len() + 1, "{run}");
    for (path, cause) in faults {
        assert!(run.line_with(&format!("skipping {path:?}")).contains(cause), "{run}");
        let refused = refusal(&sandbox, &format!("--plugin folder/working.so --plugin {path}:a=1"));
        assert!(refused.contains(&format!("{path:?}")) && refused.contains(cause), "{refused}");
    }
    assert!(refusal(&sandbox, "--plugin-dir missing").contains("\"missing\" is not a folder"));
}

#[test]
fn a_half_copied_plugin_is_a_faulty_file() {
    let sandbox = Sandbox::as_home();
    sandbox.write("folder/cut.so", &fs::read(lint()).unwrap()[..20_000]);
    assert!(refusal(&sandbox, "--plugin folder/cut.so").contains("\"folder/cut.so\""));
    run_mark(&mut sandbox.rocscope("run -q --plugin-dir folder")).line_with("skipping");
}

#[test]
fn the_list_shows_folders_plugins_and_faults() {
    let sandbox = Sandbox::as_home();
    let faults = write_faulty_files(&sandbox);
    sandbox.install(&lint(), "folder/a.so");
    sandbox.install(&workspace_library("api-log"), "listed/a.so");
    chmod(&sandbox.install(&dump(), "listed/open.so"), 0o666);
    let mut command = sandbox.rocscope("plugin list --plugin-dir folder");
    let list = command.env(PATH_VARIABLE, "listed").run().success();

    let (home, version) = (sandbox.root().display(), env!("CARGO_PKG_VERSION"));
    let expected = format!(
        "\
Searched, in this order:
  folder
  listed
  {home}/{USER_FOLDER} (does not exist)

NAME       VERSION  ABI  PATH
sync-lint  {version:7}  2    folder/a.so
    min=N  how many calls make a loop; 8 unless given
api-log    {version:7}  2    listed/a.so
    failed  "
    );
    assert!(list.stdout.starts_with(&expected), "{list}");
    assert!(list.stdout.contains("--plugin:\nmem-check\n    leaks=own|all|no  "), "{list}");
    let (_, skipped) = list.stdout.split_once("\nSkipped:\n").unwrap_or_else(|| panic!("{list}"));
    assert_eq!(skipped.lines().count(), faults.len() + 1, "{list}");
    let faults = faults.into_iter().chain([("listed/open.so", "chmod o-w")]);
    for (line, (path, cause)) in skipped.lines().zip(faults) {
        assert!(line.contains(path) && line.contains(cause), "{list}");
    }

    let empty = sandbox.rocscope("plugin list").run().success();
    assert!(empty.stdout.contains("Found no plugins"), "{empty}");
    sandbox.rocscope("plugin list --plugin-dir missing").run().exit_code(2);
}

#[test]
fn each_plugin_has_its_own_options() {
    let sandbox = Sandbox::as_home();
    sandbox.install(&workspace_library("api-log"), "with:colon.so");
    let flags = "--plugin with:colon.so:file=all --plugin with:colon.so:failed,file=a=b:c";
    assert_eq!(
        run_mark(&mut sandbox.rocscope(&format!("run --no-record -d . {flags}"))).stderr,
        ""
    );
    let lines_in = |name: &str| {
        let mut paths = sandbox.root().read_dir().unwrap().map(|entry| entry.unwrap().path());
        let path = paths.find(|path| path.file_stem().unwrap() == name).unwrap();
        fs::read_to_string(path).unwrap().lines().count()
    };
    assert_eq!((lines_in("all"), lines_in("a=b:c")), (1, 0));
}

#[test]
fn a_misspelt_option_is_a_warning_and_a_bad_value_switches_one_plugin_off() {
    let sandbox = Sandbox::as_home();
    sandbox.install(&lint(), "lint.so");
    sandbox.install(&dump(), "dump.so");
    let misspelt = run_mark(&mut sandbox.rocscope("run -q --plugin lint.so:mni=3"));
    misspelt.line_with("plugin sync-lint: has no option `mni`; its options are min=N");
    assert!(misspelt.stderr.ends_with(LINT_LINE), "{misspelt}");

    let bad = run_mark(&mut sandbox.rocscope("run -q --plugin lint.so:min=few --plugin dump.so"));
    assert!(bad.line_with("sync-lint").contains("option min=few: invalid digit"), "{bad}");
    assert!(bad.stderr.ends_with(DUMP_LINE), "{bad}");
}

#[test]
fn no_record_runs_plugins_and_stores_nothing() {
    let sandbox = Sandbox::as_home();
    sandbox.install(&lint(), "lint.so");
    assert_eq!(
        run_mark(&mut sandbox.rocscope("run --no-record --plugin lint.so")).stderr,
        LINT_LINE
    );
    assert!(!sandbox.path("rocscope-out").exists());
    assert!(refusal(&sandbox, "--no-record").contains("add --plugin FILE"));
    run_mark(&mut sandbox.rocscope("run --plugin lint.so"));
    assert!(sandbox.path("rocscope-out").exists());
}
