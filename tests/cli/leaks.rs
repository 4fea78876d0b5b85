//! Secrets reach no file, and names do not command the terminal.

use std::fs;
use std::path::Path;

use rocscope_store::Run;
use rocscope_tests::{CommandExt, Sandbox, Trace, program};

const SECRET: &str = "hunter2SECRET";
const EXPORTS: &str = "-f csv json pftrace rocpd parquet";

/// Fails if the secret is in any name or file below a folder.
fn assert_no_secret_in(folder: &Path) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        assert!(!path.to_string_lossy().contains(SECRET), "{path:?}");
        if path.is_dir() {
            assert_no_secret_in(&path);
        } else if let Ok(bytes) = fs::read(&path) {
            assert!(!String::from_utf8_lossy(&bytes).contains(SECRET), "{path:?}");
        }
    }
}

fn write_reports(sandbox: &Sandbox, trace: &str, folder: &str) -> String {
    let report = format!("report {trace} --json --html {folder}/page.html");
    let json = sandbox.rocscope(&report).run().success().stdout;
    fs::write(sandbox.path(folder).join("base.json"), &json).unwrap();
    json
}

/// The texts of a trace's first process, which its files hold in compressed form.
fn stored_texts(sandbox: &Sandbox, trace_folder: &str) -> String {
    let trace = Trace::read(&sandbox.processes_in(trace_folder)[0]);
    trace.records().map(|record| record.text()).collect()
}

#[test]
fn a_key_on_the_command_line_reaches_the_program_and_no_file_or_name() {
    let sandbox = Sandbox::new();
    let flags =
        format!("{EXPORTS} --output-config -d out/%arg4% -o %env{{HF_TOKEN}}%-%env{{DB}}%-%args%");
    let variables = format!("HF_TOKEN={SECRET} DB=db://me:{SECRET}@host");
    let words = format!("mark=a say=token={SECRET} exit=0 --api-key={SECRET} --max-tokens 4096");
    let run = sandbox.launch_script(&variables, &flags, &words).run().success();
    assert_eq!(run.stdout, format!("token={SECRET}\n"));
    assert!(!run.stderr.contains(SECRET), "{run}");

    let trace = "out/--api-key=REDACTED";
    let json = write_reports(&sandbox, trace, "out");
    assert!(json.contains("--api-key=REDACTED --max-tokens 4096"), "{json}");
    let stored = stored_texts(&sandbox, trace);
    assert!(stored.contains("--api-key=REDACTED") && !stored.contains(SECRET), "{stored}");
    assert_no_secret_in(&sandbox.path(""));
}

/// The stored trace has the command `./serve --api-key hunter2SECRET` as it was typed.
#[test]
fn a_key_in_an_older_trace_is_masked_as_that_is_read() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("old")).unwrap();
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/traces/format-1-with-key.tar.gz");
    sandbox.command("tar", "-C old -xf").arg(archive).run().success();
    assert!(stored_texts(&sandbox, "old").contains(SECRET));

    sandbox.rocscope(&format!("export old {EXPORTS} -d out -o %args%")).run().success();
    assert!(write_reports(&sandbox, "old", "out").contains("--api-key REDACTED"));
    assert_no_secret_in(&sandbox.path("out"));
}

#[test]
fn names_from_markers_folders_and_input_files_stay_text_on_a_terminal() {
    const NAME: &str = "x\x1b[2J\u{9b}\u{202e}\u{200f}\rx";
    let sandbox = Sandbox::new();
    let mut run = sandbox.rocscope("run -S -d out --");
    run.arg(program("cli/script.c")).args([format!("mark={NAME}"), format!("push={NAME}")]);
    let mut finished = vec![run.run().success()];

    let folder = Run::find(&sandbox.path("out")).unwrap()[0].folder().to_owned();
    let process = sandbox.processes_in(&folder).remove(0);
    fs::write(process.join("board"), "damaged").unwrap();
    fs::rename(&process, folder.join(NAME)).unwrap();
    fs::rename(&folder, sandbox.path(format!("out/{NAME}.rocscope"))).unwrap();
    fs::write(sandbox.path("in.json"), serde_json::json!({"agent_index": NAME}).to_string())
        .unwrap();
    for command in [
        "report out",
        "report out --json",
        "status out",
        "export out -S",
        "diff out out --json",
        "ctl out pause",
        "run -i in.json -- true",
    ] {
        finished.push(sandbox.rocscope(command).run());
    }
    for run in finished {
        let printed = format!("{}{}", run.stdout, run.stderr);
        assert!(printed.contains("202e"), "the name was not printed: {run}");
        assert!(!printed.contains(['\x1b', '\u{9b}', '\u{202e}', '\u{200f}', '\r']), "{printed:?}");
    }
}
