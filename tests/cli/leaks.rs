//! Secrets reach no file, and names do not command the terminal.

use std::fs;
use std::path::Path;

use rocscope_plugin::RecordIter;
use rocscope_store::{Reader, Run};
use rocscope_tests::{CommandExt, program};

use rocscope_tests::user::User;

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

fn write_reports(user: &User, trace: &str, folder: &str) -> String {
    let report = format!("report {trace} --json --html {folder}/page.html");
    let json = user.rocscope(&report).run().success().stdout;
    fs::write(user.path(folder).join("base.json"), &json).unwrap();
    json
}

/// The definitions of a trace's first process, which its files hold in compressed form.
fn definitions(trace: &Path) -> String {
    let process = Run::find(trace).unwrap()[0].processes().unwrap().remove(0);
    let mut texts = String::new();
    let add = |words: &[u64]| texts.extend(RecordIter::new(words).map(|record| record.text()));
    Reader::new(&process).read_definitions(add).unwrap();
    texts
}

#[test]
fn a_key_on_the_command_line_reaches_the_program_and_no_file_or_name() {
    let user = User::new();
    let flags =
        format!("{EXPORTS} --output-config -d out/%arg4% -o %env{{HF_TOKEN}}%-%env{{DB}}%-%args%");
    let variables = format!("HF_TOKEN={SECRET} DB=db://me:{SECRET}@host");
    let words = format!("mark=a say=token={SECRET} exit=0 --api-key={SECRET} --max-tokens 4096");
    let run = user.launch(&variables, &flags, &words).run().success();
    assert_eq!(run.stdout, format!("token={SECRET}\n"));
    assert!(!run.stderr.contains(SECRET), "{run}");

    let trace = "out/--api-key=REDACTED";
    let json = write_reports(&user, trace, "out");
    assert!(json.contains("--api-key=REDACTED --max-tokens 4096"), "{json}");
    let stored = definitions(&user.path(trace));
    assert!(stored.contains("--api-key=REDACTED") && !stored.contains(SECRET), "{stored}");
    assert_no_secret_in(&user.path(""));
}

/// The stored trace has the command `./serve --api-key hunter2SECRET` as it was typed.
#[test]
fn a_key_in_an_older_trace_is_masked_as_that_is_read() {
    let user = User::new();
    fs::create_dir(user.path("old")).unwrap();
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/traces/format-1-with-key.tar.gz");
    user.command("tar", "-C old -xf").arg(archive).run().success();
    assert!(definitions(&user.path("old")).contains(SECRET));

    user.rocscope(&format!("export old {EXPORTS} -d out -o %args%")).run().success();
    assert!(write_reports(&user, "old", "out").contains("--api-key REDACTED"));
    assert_no_secret_in(&user.path("out"));
}

#[test]
fn names_from_markers_folders_and_input_files_stay_text_on_a_terminal() {
    const NAME: &str = "x\x1b[2J\u{9b}\u{202e}\u{200f}\rx";
    let user = User::new();
    let mut run = user.rocscope("run -S -d out --");
    run.arg(program("cli/script.c")).args([format!("mark={NAME}"), format!("push={NAME}")]);
    let mut finished = vec![run.run().success()];

    let folder = Run::find(&user.path("out")).unwrap()[0].folder().to_owned();
    let process = Run::find(&folder).unwrap()[0].processes().unwrap().remove(0);
    fs::write(process.join("board"), "damaged").unwrap();
    fs::rename(&process, folder.join(NAME)).unwrap();
    fs::rename(&folder, user.path(&format!("out/{NAME}.rocscope"))).unwrap();
    fs::write(user.path("in.json"), serde_json::json!({"agent_index": NAME}).to_string()).unwrap();
    for command in [
        "report out",
        "report out --json",
        "status out",
        "export out -S",
        "diff out out --json",
        "ctl out pause",
        "run -i in.json -- true",
    ] {
        finished.push(user.rocscope(command).run());
    }
    for run in finished {
        let printed = format!("{}{}", run.stdout, run.stderr);
        assert!(printed.contains("202e"), "the name was not printed: {run}");
        assert!(!printed.contains(['\x1b', '\u{9b}', '\u{202e}', '\u{200f}', '\r']), "{printed:?}");
    }
}
