//! What every command owes its user: short help with examples, colour only where it is wanted, and
//! results apart from messages. The commands are taken from the help, so a new one is covered.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::read_to_string;
use std::process::{Command, Stdio};

use rocscope_tests::{CommandExt, Sandbox, rocscope, workspace_binary};

/// `run` and `env` take all of rocprofv3's tracing flags.
const MOST_LINES: [(&str, usize); 4] = [("run", 140), ("env", 120), ("export", 45), ("", 30)];

/// Every command's words, with its `--help`.
fn commands(sandbox: &Sandbox, words: &str) -> Vec<(String, String)> {
    let help = sandbox.rocscope(words).arg("--help").run().success();
    assert_eq!(help.stderr, "");
    let listed = help.stdout.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let inner = names.filter(|name| *name != "help");
    let inner = inner.flat_map(|name| commands(sandbox, format!("{words} {name}").trim()));
    inner.chain([(words.to_owned(), help.stdout.clone())]).collect()
}

#[test]
fn every_command_has_short_help_and_examples_whose_flags_it_lists() {
    let commands = commands(&Sandbox::new(), "");
    assert!(commands.len() >= 13, "{commands:?}");
    for (words, help) in &commands {
        let most = MOST_LINES.iter().find(|(start, _)| words.starts_with(start)).unwrap().1;
        assert!(help.lines().count() <= most, "{help}");
        let (listing, examples) = help.split_once("\nExample").expect(help);
        let own = examples.lines().filter_map(|line| line.split_once(&format!("rocscope {words}")));
        let own = Vec::from_iter(own.map(|(_, rest)| rest.split(" -- ").next().unwrap()));
        assert!(!own.is_empty(), "{help}");
        let flags = own.iter().flat_map(|rest| rest.split([' ', '=']));
        for flag in flags.filter(|word| word.starts_with('-') && !words.is_empty()) {
            assert!(listing.contains(&format!(" {flag}")), "{flag} is not in\n{help}");
        }
    }
}

#[test]
fn misuse_of_any_command_is_a_message_and_status_2() {
    let sandbox = Sandbox::new();
    for (words, _) in commands(&sandbox, "") {
        let run = sandbox.rocscope(&words).arg("--no-such-flag").run().exit_code(2);
        assert!(run.stdout.is_empty() && run.stderr.contains("--no-such-flag"), "{run}");
    }
    for words in ["report absent", "status absent", "export absent -f csv", "ctl absent pause"] {
        let run = sandbox.rocscope(words).run().exit_code(2);
        assert!(run.stdout.is_empty() && run.stderr.starts_with("rocscope: \"absent\""), "{run}");
    }
}

/// A use of each command that has a result, on the trace in `out`. Its commands are the first words.
fn uses() -> Vec<String> {
    let summary = workspace_binary("examples/libsummary.so");
    let replay = format!("replay out --plugin {}", summary.display());
    let others = [
        "run --echo -- true",
        "report out",
        "report out --json",
        "diff out out",
        "export out -S --summary-output-file stdout",
        "symbolize out",
        "status out",
        "ctl out snapshot",
        "plugin list",
        "plugin new NAME",
        "env -d elsewhere",
        "sdk lib",
        "simulate -- echo ran",
        "doctor --simulate",
        "--help",
    ];
    others.into_iter().map(str::to_owned).chain([replay]).collect()
}

fn with_trace() -> Sandbox {
    let sandbox = Sandbox::new();
    // With two runs, every reader has a message to give.
    (0..2).for_each(|_| drop(sandbox.run_script("-d out", "mark=one")));
    sandbox
}

#[test]
fn results_go_to_standard_output_and_messages_to_standard_error() {
    let (sandbox, uses) = (with_trace(), uses());
    for (words, _) in commands(&sandbox, "") {
        // `view` runs until it is stopped. The page's tests read its address from standard output.
        let has_use = words == "view" || uses.iter().any(|one| one.starts_with(&words));
        assert!(has_use, "{words} has no use here");
    }
    for words in uses {
        let run = sandbox.rocscope(&words).run();
        assert!(!run.stdout.is_empty() && !run.stdout.contains("rocscope: "), "{run}");
        assert!(run.stderr.is_empty() || run.stderr.starts_with("rocscope: "), "{run}");
        assert_eq!(run.stderr.contains("newest of"), words.contains(" out"), "{run}");
    }
}

/// The status and the messages, with this for standard output.
fn printing_to(mut command: Command, output: impl Into<Stdio>) -> (Option<i32>, String) {
    let mut child = command.stdout(output).stderr(Stdio::piped()).spawn().unwrap();
    let messages = read_to_string(child.stderr.take().unwrap()).unwrap();
    (child.wait().unwrap().code(), messages)
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is_one() {
    let sandbox = with_trace();
    let closed = || std::io::pipe().unwrap().1;
    // What `simulate` prints is its program's own.
    let is_exempt = |words: &str| words.starts_with("doctor") || words.starts_with("simulate");
    for words in uses().into_iter().filter(|words| !is_exempt(words)) {
        let command = |name| sandbox.rocscope(&words.replace("NAME", name));
        let (status, messages) = printing_to(command("a"), closed());
        assert_eq!(status, Some(0), "{words}: {messages}");
        assert!(messages.lines().all(|line| !line.contains("pipe")), "{words}: {messages}");
        let both = command("b").stdout(closed()).stderr(closed()).status().unwrap();
        assert!(both.success(), "{words}: {both}");

        let (status, messages) = printing_to(command("c"), File::create("/dev/full").unwrap());
        let is_told = status != Some(0) && messages.contains("No space left");
        assert!(is_told || words == "--help", "{words}: {status:?}, {messages}");
    }
    let (status, messages) = printing_to(sandbox.rocscope("doctor --simulate"), closed());
    assert!(matches!(status, Some(0 | 1)) && messages.is_empty(), "{status:?}, {messages}");
}

#[test]
fn a_terminal_gets_no_colour_under_no_color() {
    let sandbox = with_trace();
    let coloured = |lines: &[String], no_color: &str| {
        let has_colour = |words: &&String| {
            let line = format!("\"$ROCSCOPE\" {words}");
            let mut terminal = sandbox.command("script", "-qc");
            terminal.arg(line).arg("/dev/null").env("ROCSCOPE", rocscope());
            terminal.env("TERM", "xterm").env("NO_COLOR", no_color).env_remove("CLICOLOR_FORCE");
            let shown = terminal.run().stdout;
            assert!(!shown.is_empty(), "{words}");
            regex_lite::Regex::new("\x1b\\[[0-9;]*m").unwrap().is_match(&shown)
        };
        BTreeSet::from_iter(lines.iter().filter(has_colour).cloned())
    };
    let helps =
        Vec::from_iter(commands(&sandbox, "").into_iter().map(|(words, _)| words + " --help"));
    assert_eq!(coloured(&helps, "").len(), helps.len());
    let all = [helps, uses(), vec!["--no-such-flag".to_owned()]].concat();
    assert_eq!(coloured(&all, "1"), BTreeSet::new());
}
