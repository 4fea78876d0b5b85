//! `rocscope env`: programs that are traced with no launcher.

use std::fs;
use std::process::Command;

use rocscope_tests::scenarios::script;
use rocscope_tests::{CommandExt, Sandbox, rocscope, workspace_library};

/// All that a shell, or a reader of quotes, could take for more than text.
const AWKWARD: &str = "it's \"$(touch planted)\" `touch planted` \\n #größe; ";
const WORDS: &str = "mark=first gpu=$KERNELS launch=slow sync";

/// Has `rocscope export` show that the script's mark and kernel are in the trace.
#[track_caller]
fn assert_traced(sandbox: &Sandbox, folder: &str) {
    sandbox.rocscope("export -f csv -d tables -o it").arg(folder).run().success();
    assert_eq!(sandbox.marks("tables/it"), ["first"]);
    assert_eq!(sandbox.column("tables/it_kernel_trace.csv", "Kernel_Name"), ["slow"]);
    assert!(!sandbox.path("planted").exists());
}

/// A shell that has the command as `$0`, and another command as `$@`.
fn shell(sandbox: &Sandbox, name: &str, text: &str, inner: &Command) -> Command {
    let mut shell = sandbox.command(name, "-c");
    shell.arg(text).arg(rocscope()).wrapping(inner);
    shell
}

#[test]
fn a_shell_traces_its_programs_and_takes_none_of_the_users_text_for_code() {
    for name in ["sh", "bash"] {
        let (sandbox, folder) = (Sandbox::new(), format!("{AWKWARD}\nmore"));
        let text = r#"eval "$("$0" env --simulate -d "$OUT")" && "$@""#;
        let run = shell(&sandbox, name, text, &script(WORDS)).env("OUT", &folder).run().success();
        assert!(
            run.stderr.contains("under the same paths") && run.stderr.contains(AWKWARD),
            "{run}"
        );
        assert_traced(&sandbox, &folder);
    }
}

#[test]
fn a_second_eval_replaces_the_first_and_keeps_the_users_library() {
    let text = r#"eval "$("$0" env -q --simulate)"; eval "$("$0" env -q)"; echo "$LD_PRELOAD""#;
    let sandbox = Sandbox::new();
    let run =
        shell(&sandbox, "sh", text, &script("")).env("LD_PRELOAD", "libm.so.6").run().success();
    let names = run.stdout.trim().split(':').filter_map(|path| path.rsplit('/').next());
    assert_eq!(Vec::from_iter(names), ["libm.so.6", "librocscope_preload.so"]);
    assert_eq!(run.stderr, "");
}

/// As systemd reads a value in double quotes.
fn unquote(value: &str) -> String {
    let mut rest = value.strip_prefix('"').unwrap().strip_suffix('"').unwrap().chars();
    let next = || match rest.next()? {
        '\\' => Some(rest.next().filter(|escaped| "\\\"`$".contains(*escaped)).unwrap()),
        '"' => panic!("the quotes end early in {value}"),
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn files_for_docker_and_systemd_carry_awkward_text_and_several_plugins() {
    let readers = [("docker", str::to_owned as fn(&str) -> String), ("systemd", unquote)];
    for (reader, read) in readers {
        let sandbox = Sandbox::new();
        let mut env = sandbox.rocscope(&format!("env --simulate --for {reader} -d"));
        env.arg(AWKWARD).env("LD_PRELOAD", "libm.so.6").env("ROCSCOPE_SIM_FAULTS", "remap");
        for plugin in ["sync-lint", "api-log"] {
            env.arg("--plugin").arg(workspace_library(plugin));
        }
        let file = env.run().success().stdout;
        assert!(!file.contains("libm.so") && file.contains("remap"), "{file}");

        let mut program = script(WORDS);
        let pairs = file.lines().map(|line| line.split_once('=').unwrap());
        program.current_dir("/").envs(pairs.map(|(name, value)| (name, read(value))));
        let run = program.run().success();
        assert!(
            run.stderr.contains("sync-lint") && run.stderr.contains("hsa_queue_create"),
            "{run}"
        );
        assert_traced(&sandbox, AWKWARD);
    }
}

#[test]
fn what_cannot_be_said_in_variables_is_refused_or_noted() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("two.yaml"), "jobs: [{kernel_trace: true}, {hip_trace: true}]").unwrap();
    for (words, cause) in [
        (&["--", "./program"][..], "env runs nothing"),
        (&["-i", "two.yaml"], "one job only"),
        (&["--pmc", "SQ_WAVES"], "hardware counters"),
        (&["--for", "docker", "--kernel-include-regex", "a\nLD_PRELOAD=b"], "no line break"),
        (&["--for", "systemd", "--kernel-include-regex", "a\rb"], "no line break"),
    ] {
        let refused = sandbox.rocscope("env").args(words).run().exit_code(2);
        assert!(refused.stdout.is_empty() && refused.stderr.contains(cause), "{refused}");
    }
    assert_eq!(sandbox.path("rocscope-out").read_dir().unwrap().count(), 0, "a run was left");

    let noted = sandbox.rocscope("env -f csv --stats").run().success();
    for flag in ["--output-format", "--stats"] {
        assert!(noted.stderr.contains(&format!("{flag} has no effect")), "{noted}");
    }
    assert!(noted.stdout.lines().all(|line| line.starts_with("export ")), "{noted}");
}
