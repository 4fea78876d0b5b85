//! A later run or export under the same names leaves none of the earlier one's files among its own.

use std::fs;

use rocscope_tests::scenarios::script;
use rocscope_tests::{CommandExt, Sandbox, rocscope};

const WITH_KERNEL: &str = "mark=a gpu=$KERNELS launch=quick sync";
const MARKS: &str = "x_marker_api_trace.csv";

/// One run of a shell's text, in which `$0` is the test program.
fn run_shell(sandbox: &Sandbox, flags: &str, text: &str) {
    let mut run = sandbox.rocscope(&format!("run -q {flags} -- sh -c"));
    run.arg(text).arg(script("").get_program()).run().success();
}

#[test]
fn kinds_with_no_rows_lose_their_files_and_other_formats_and_names_keep_theirs() {
    let sandbox = Sandbox::new();
    sandbox.run_script("--simulate --stats -f csv json -d out -o x", WITH_KERNEL);
    sandbox.rocscope("export out -f csv -o x_1").run().success();
    sandbox.run_script("-f csv -d out -o x", "mark=b");
    let of_other_name = ["x_1_agent_info.csv", "x_1_kernel_trace.csv", "x_1_marker_api_trace.csv"];
    let mut files = sandbox.files("out");
    files.retain(|name| !name.contains("allocation"));
    assert_eq!(files, [&of_other_name[..], &[MARKS, "x_results.json"]].concat());

    sandbox.rocscope("export out -f csv -d window -o x").run().success();
    assert_eq!(sandbox.files("window"), [MARKS]);
    sandbox.rocscope("export out -f csv -d window -o x --from 100s").run().success();
    assert_eq!(sandbox.files("window"), [] as [&str; 0]);
}

#[test]
fn a_run_or_an_export_with_nothing_in_it_leaves_no_earlier_file() {
    let sandbox = Sandbox::new();
    let formats =
        "--stats -f csv json pftrace rocpd parquet --summary-output-file tables -o r%rank%";
    let files = |folder: &str| {
        let mut files = sandbox.files(folder);
        files.retain(|name| !name.contains("/.run-"));
        files
    };
    sandbox.run_script(&format!("{formats} --output-config -d out"), "mark=a");
    for folder in ["small", "copy"] {
        sandbox.rocscope(&format!("export out {formats} -d {folder}")).run().success();
        assert!(files(folder).len() > 15, "{:?}", files(folder));
    }
    sandbox
        .rocscope(&format!("export out {formats} -d small --minimum-output-data 99"))
        .run()
        .success();
    sandbox.run_script(&format!("{formats} --output-config -d out"), "say=nothing");
    sandbox.rocscope(&format!("export out {formats} -d copy")).run().success();
    assert_eq!(["out", "small", "copy"].map(files), [[""; 0]; 3]);
}

#[test]
fn processes_and_ranks_that_the_later_run_lacks_lose_their_files() {
    let sandbox = Sandbox::new();
    run_shell(&sandbox, "-f csv -d out -o x", "$0 mark=a; $0 mark=b");
    assert_eq!(sandbox.files("out").len(), 2);
    sandbox.run_script("-f csv -d out -o x", "mark=c");
    assert_eq!(sandbox.files("out"), [MARKS]);

    for ranks in ["0 1 2 3", "0 1"] {
        let size = ranks.split(' ').count();
        let job = format!("for rank in {ranks}; do RANK=$rank WORLD_SIZE={size} $0 mark=a; done");
        run_shell(&sandbox, "-f csv -d job -o %rank%/x", &job);
    }
    let both = [format!("0/{MARKS}"), format!("1/{MARKS}")];
    assert_eq!(sandbox.files("job"), both);
    sandbox.rocscope("export job -f csv -o %rank%/x --rank 0").run().success();
    assert_eq!(sandbox.files("job"), both);
}

#[test]
fn a_file_that_rocscope_did_not_write_or_that_was_changed_stays_with_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.run_script("--simulate --kernel-trace -f csv -d out -o x", WITH_KERNEL);
    let kernels = sandbox.text("out/x_kernel_trace.csv");
    fs::write(sandbox.path("out/x_kernel_trace.csv"), kernels.clone() + "a remark\n").unwrap();
    for name in ["x_memory_copy_trace.csv", "x_7_kernel_trace.csv"] {
        fs::write(sandbox.path("out").join(name), &kernels).unwrap();
    }
    let run = sandbox.run_script("-f csv -d out -o x", "mark=b");
    let kept = ["x_7_kernel_trace.csv", "x_kernel_trace.csv", MARKS, "x_memory_copy_trace.csv"];
    assert_eq!(sandbox.files("out"), kept);
    assert_eq!(run.stderr.matches("is not part of this export").count(), 2, "{run}");
}

#[test]
fn a_file_system_with_no_extended_attributes_has_hidden_stamps() {
    let sandbox = Sandbox::new();
    sandbox.run_script("-d out", "mark=a");
    let text = "mkdir bare && mount -t ramfs none bare &&
        $0 export out -f csv -d bare -o x && LC_ALL=C ls -A bare && echo then &&
        $0 export out -f csv -d bare -o x --from 100s && ls -A bare";
    let mut shell = sandbox.command("unshare", "--map-root-user --mount sh -c");
    let run = shell.arg(text).arg(rocscope()).run().success();
    assert_eq!(run.stdout, format!(".{MARKS}.stamp\n{MARKS}\nthen\n"), "{run}");
}
