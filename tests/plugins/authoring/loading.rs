//! Where plugins come from, in what order, and which files are turned down.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use rocscope_tests::{CommandExt, Finished, libroctx64, workspace_library};

use super::user::{User, chmod, line_with, mark};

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
fn refusal(user: &User, flags: &str) -> String {
    let run = user.rocscope(&format!("run -d refused {flags} -- echo started")).run().exit_code(2);
    assert!(run.stdout.is_empty() && run.stderr.lines().count() == 1, "{run}");
    assert!(!user.home.join("refused").exists(), "{run}");
    run.stderr
}

#[test]
fn plugins_run_in_the_stated_order() {
    // Wherever names must not decide, they are in the wrong order.
    let in_user_folder = format!("{USER_FOLDER}/a.so");
    let places =
        ["z.so", "y.so", "x/a.so", "x/b.so", "w/a.so", "v/a.so", "u/a.so", &in_user_folder];
    for pair in places.windows(2) {
        let user = User::new();
        user.install(&lint(), pair[0]);
        user.install(&dump(), pair[1]);
        let mut command = user.rocscope("run -q");
        for (flag, path) in [
            ("--plugin-dir", "x"),
            ("--plugin", "z.so"),
            ("--plugin", "y.so"),
            ("--plugin-dir", "w"),
        ] {
            command.args(user.home.join(path).exists().then_some([flag, path]).iter().flatten());
        }
        let run = run_mark(command.env(PATH_VARIABLE, "v:u"));
        assert_eq!(run.stderr, [LINT_LINE, DUMP_LINE].concat(), "{pair:?}");
    }
}

#[test]
fn xdg_data_home_moves_the_user_folder() {
    let user = User::new();
    user.install(&lint(), "data/rocscope/plugins/a.so");
    user.install(&dump(), &format!("{USER_FOLDER}/a.so"));
    let run = run_mark(user.rocscope("run -q").env("XDG_DATA_HOME", user.home.join("data")));
    assert_eq!(run.stderr, LINT_LINE);
}

#[test]
fn the_working_directory_is_searched_only_when_named() {
    let user = User::new();
    for path in ["here.so", "rocscope/plugins/a.so", &format!("{USER_FOLDER}/a.so")] {
        user.install(&lint(), &format!("work/{path}"));
    }
    let run_with = |variables: &[(&str, &str)]| {
        let mut command = user.rocscope("run -q");
        command.current_dir(user.home.join("work")).env("ROCSCOPE_CACHE", user.home.join("cache"));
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
    let user = User::new();
    user.install(&lint(), "named.so");
    user.install(&dump(), "folder/found.so");
    let mut program = Command::new("sh");
    program.args(["-c", "cd / && exec \"$0\""]).arg(mark().get_program());
    let mut command = user.rocscope("run -q --plugin named.so --plugin-dir folder");
    assert_eq!(command.launching(&program).run().success().stderr, [LINT_LINE, DUMP_LINE].concat());
}

#[test]
fn a_file_that_is_named_and_found_runs_once_with_its_options() {
    let user = User::new();
    let plugin = user.install(&workspace_library("api-log"), "folder/a.so");
    symlink(plugin, user.home.join("folder/b.so")).unwrap();
    let mut command = user.rocscope("run -q --plugin-dir folder");
    line_with(&run_mark(command.env(PATH_VARIABLE, "folder")), "roctxMarkA");
    let run =
        run_mark(&mut user.rocscope("run -q --plugin folder/a.so:failed --plugin-dir folder"));
    assert_eq!(run.stderr, "");
}

#[test]
fn what_anyone_can_write_is_refused_and_the_chmod_mends_it() {
    let cases = [("up/in/a.so", 0o646), ("up/in", 0o757), ("up", 0o757)];
    for (open, mode) in cases {
        let user = User::new();
        user.install(&lint(), "up/in/a.so");
        let open = user.home.join(open);
        chmod(&open, mode);
        let cure = format!("chmod o-w {}\n", open.display());

        let refused = refusal(&user, "--plugin up/in/a.so");
        assert!(refused.contains("\"up/in/a.so\"") && refused.ends_with(&cure), "{refused}");
        let skipped = run_mark(&mut user.rocscope("run -q --plugin-dir up/in"));
        assert_eq!(format!("{}\n", line_with(&skipped, "skipping \"up/in")), skipped.stderr);
        assert!(skipped.stderr.ends_with(&cure), "{skipped}");

        Command::new("sh").args(["-c", &cure]).run().success();
        assert_eq!(run_mark(&mut user.rocscope("run -q --plugin up/in/a.so")).stderr, LINT_LINE);
    }
}

#[test]
fn the_chmod_is_quoted_for_a_shell() {
    let user = User::new();
    let plugin = user.install(&lint(), "it's mine/a b.so");
    chmod(&plugin, 0o666);
    let run = || user.rocscope("run -q --plugin").arg(&plugin).launching(&mark()).run();
    let refused = run().exit_code(2).stderr;
    Command::new("sh").args(["-c", &refused[refused.find("chmod").unwrap()..]]).run().success();
    assert_eq!(run().success().stderr, LINT_LINE);
}

#[test]
fn a_link_does_not_hide_a_world_writable_folder() {
    let user = User::new();
    symlink(user.install(&lint(), "open/a.so"), user.home.join("link.so")).unwrap();
    chmod(&user.home.join("open"), 0o777);
    assert!(refusal(&user, "--plugin link.so").ends_with("/open\n"));
}

#[test]
fn a_sticky_ancestor_is_fine_but_a_sticky_folder_is_not_searched() {
    let user = User::new();
    user.install(&lint(), "sticky/mine/a.so");
    user.install(&dump(), "sticky/anyones.so");
    chmod(&user.home.join("sticky"), 0o1777);
    for flags in ["--plugin sticky/mine/a.so", "--plugin-dir sticky/mine"] {
        assert_eq!(run_mark(&mut user.rocscope(&format!("run -q {flags}"))).stderr, LINT_LINE);
    }
    let run = run_mark(&mut user.rocscope("run -q --plugin-dir sticky"));
    assert!(
        line_with(&run, "skipping \"sticky\"").contains("move it to a folder of your own"),
        "{run}"
    );
    assert!(!run.stderr.contains(DUMP_LINE), "{run}");
}

/// Puts files that are not plugins into `folder`. Returns each one's path, and its fault.
fn write_faulty_files(user: &User) -> [(&'static str, &'static str); 4] {
    user.write("folder/empty.so", "");
    user.install(libroctx64(), "folder/library.so");
    symlink("nowhere", user.home.join("folder/link.so")).unwrap();
    user.write("folder/text.so", "These are words and not a library.\n".repeat(10));
    [
        ("folder/empty.so", "is not a library"),
        ("folder/library.so", "is a library but not a rocscope plugin"),
        ("folder/link.so", "No such file"),
        ("folder/text.so", "is not a library"),
    ]
}

#[test]
fn a_faulty_file_stops_the_launch_if_named_and_is_skipped_if_found() {
    let user = User::new();
    let faults = write_faulty_files(&user);
    user.install(&lint(), "folder/working.so");
    user.write("folder/notes.txt", "Only *.so files are looked at.");
    let run = run_mark(&mut user.rocscope("run -q --plugin-dir folder"));
    assert!(run.stderr.ends_with(LINT_LINE), "{run}");
    assert_eq!(run.stderr.lines().count(), faults.len() + 1, "{run}");
    for (path, cause) in faults {
        assert!(line_with(&run, &format!("skipping {path:?}")).contains(cause), "{run}");
        let refused = refusal(&user, &format!("--plugin folder/working.so --plugin {path}:a=1"));
        assert!(refused.contains(&format!("{path:?}")) && refused.contains(cause), "{refused}");
    }
    assert!(refusal(&user, "--plugin-dir missing").contains("\"missing\" is not a folder"));
}

#[test]
fn a_half_copied_plugin_is_a_faulty_file() {
    let user = User::new();
    user.write("folder/cut.so", &fs::read(lint()).unwrap()[..20_000]);
    assert!(refusal(&user, "--plugin folder/cut.so").contains("\"folder/cut.so\""));
    line_with(&run_mark(&mut user.rocscope("run -q --plugin-dir folder")), "skipping");
}

#[test]
fn the_list_shows_folders_plugins_and_faults() {
    let user = User::new();
    let faults = write_faulty_files(&user);
    user.install(&lint(), "folder/a.so");
    user.install(&workspace_library("api-log"), "listed/a.so");
    chmod(&user.install(&dump(), "listed/open.so"), 0o666);
    let mut command = user.rocscope("plugin list --plugin-dir folder");
    let list = command.env(PATH_VARIABLE, "listed").run().success();

    let (home, version) = (user.home.display(), env!("CARGO_PKG_VERSION"));
    let expected = format!(
        "\
Searched, in this order:
  folder
  listed
  {home}/{USER_FOLDER} (does not exist)

NAME       VERSION  ABI  PATH
sync-lint  {version:7}  1    folder/a.so
api-log    {version:7}  1    listed/a.so

Skipped:
"
    );
    let skipped = list.stdout.strip_prefix(&expected).unwrap_or_else(|| panic!("{list}"));
    assert_eq!(skipped.lines().count(), faults.len() + 1, "{list}");
    let faults = faults.into_iter().chain([("listed/open.so", "chmod o-w")]);
    for (line, (path, cause)) in skipped.lines().zip(faults) {
        assert!(line.contains(path) && line.contains(cause), "{list}");
    }

    let empty = user.rocscope("plugin list").run().success();
    assert!(empty.stdout.contains("Found no plugins"), "{empty}");
    user.rocscope("plugin list --plugin-dir missing").run().exit_code(2);
}

#[test]
fn each_plugin_has_its_own_options() {
    let user = User::new();
    user.install(&workspace_library("api-log"), "with:colon.so");
    let flags = "--plugin with:colon.so:file=all --plugin with:colon.so:failed,file=a=b:c";
    assert_eq!(run_mark(&mut user.rocscope(&format!("run --no-record -d . {flags}"))).stderr, "");
    let lines_in = |name: &str| {
        let mut paths = user.home.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let path = paths.find(|path| path.file_stem().unwrap() == name).unwrap();
        fs::read_to_string(path).unwrap().lines().count()
    };
    assert_eq!((lines_in("all"), lines_in("a=b:c")), (1, 0));
}

#[test]
fn a_misspelt_option_is_a_warning_and_a_bad_value_switches_one_plugin_off() {
    let user = User::new();
    user.install(&lint(), "lint.so");
    user.install(&dump(), "dump.so");
    let misspelt = run_mark(&mut user.rocscope("run -q --plugin lint.so:mni=3"));
    line_with(&misspelt, "plugin sync-lint: has no option `mni`");
    assert!(misspelt.stderr.ends_with(LINT_LINE), "{misspelt}");

    let bad = run_mark(&mut user.rocscope("run -q --plugin lint.so:min=few --plugin dump.so"));
    assert!(line_with(&bad, "sync-lint").contains("option min=few: invalid digit"), "{bad}");
    assert!(bad.stderr.ends_with(DUMP_LINE), "{bad}");
}

#[test]
fn no_record_runs_plugins_and_stores_nothing() {
    let user = User::new();
    user.install(&lint(), "lint.so");
    assert_eq!(run_mark(&mut user.rocscope("run --no-record --plugin lint.so")).stderr, LINT_LINE);
    assert!(!user.home.join("rocscope-out").exists());
    assert!(refusal(&user, "--no-record").contains("add --plugin FILE"));
    run_mark(&mut user.rocscope("run --plugin lint.so"));
    assert!(user.home.join("rocscope-out").exists());
}
