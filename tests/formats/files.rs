//! What holds of every format's files: who can write them, and what is left when that goes wrong.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use rocscope_store::Run;
use rocscope_tests::{CommandExt, Sandbox, rocscope, workspace_binary};

use crate::readers::{Reader, check};
use crate::runs::*;

/// Every file under a folder, hidden ones too, with its bytes.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        match entry.path() {
            path if path.is_dir() => {
                all.extend(contents(&path).into_iter().map(|it| (name.join(it.0), it.1)))
            }
            path => drop(all.insert(name, std::fs::read(path).unwrap())),
        }
    }
    all
}

/// The flags that load each format's library.
fn libraries(run_id: &str) -> Vec<String> {
    let library = |name| workspace_binary(&format!("examples/lib{name}.so"));
    let flag = |name| format!("--plugin={}:name=all,run={run_id}", library(name).display());
    ["perfetto", "rocpd", "json", "parquet"].map(flag).into()
}

#[test]
fn each_library_writes_what_the_command_does() {
    let linked = contents(&TOUR.export("linked", &format!("{FORMATS} -o all")));
    let id = Run::find(&TOUR.sandbox.path("rocscope-out")).unwrap()[0].id();
    TOUR.sandbox.rocscope("replay rocscope-out -d loaded").args(libraries(&id)).run().success();
    let loaded = contents(&TOUR.sandbox.path("loaded"));
    assert_eq!(Vec::from_iter(linked.keys()), Vec::from_iter(loaded.keys()));
    assert_eq!(linked.len(), 3 + 17 + 1, "{:?}", linked.keys());
    linked.iter().for_each(|(name, bytes)| assert!(*bytes == loaded[name], "{name:?} differs"));
}

#[test]
fn each_library_also_runs_inside_the_program() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.rocscope("run --simulate --no-record -d out");
    run.args(libraries("live")).arg("--").args(steps()).args(["3", "0"]).run().success();
    let file = |extension| sandbox.path(format!("out/all_results.{extension}"));
    let kernels =
        || vec![check!("select name, count(*) from kernels group by name", ["quick", 15])];
    Reader::Sqlite.check(&file("db"), kernels());
    Reader::DuckDb.check(&file("parquet"), kernels());
    Reader::Perfetto.check(
        &file("pftrace"),
        vec![check!("select count(*) from slice where name = 'quick'", [15])],
    );
    assert_eq!(std::fs::read_to_string(file("json")).unwrap().matches("dispatch_info").count(), 15);
}

#[test]
fn a_launcher_for_each_rank_fills_one_parquet_folder_and_exporting_again_adds_no_rows() {
    let sandbox = Sandbox::new();
    let launch = |rank: u32| {
        let mut run = sandbox.rocscope("run --simulate --run-id job -f parquet pftrace -o all --");
        run.env("RANK", rank.to_string())
            .env("LOCAL_RANK", rank.to_string())
            .env("WORLD_SIZE", "2");
        run.args(steps()).args([(rank + 1).to_string(), "0".to_owned()]).start()
    };
    [launch(0), launch(1)].into_iter().for_each(|rank| drop(rank.wait().success()));
    let out = sandbox.path("rocscope-out");
    assert!(
        out.join("all_0_results.pftrace").is_file() && out.join("all_1_results.pftrace").is_file()
    );
    let by_rank =
        || vec![check!("select rank, count(*) from kernels group by rank", [0, 5], [1, 10])];
    Reader::DuckDb.check(&out.join("all_results.parquet"), by_rank());
    sandbox.rocscope("export rocscope-out -f parquet -o all").run().success();
    Reader::DuckDb.check(&out.join("all_results.parquet"), by_rank());
}

#[test]
fn another_run_replaces_the_parquet_files_of_the_last_and_no_others() {
    let sandbox = Sandbox::new();
    let notes = "kernels/rank=0/my-notes-1.txt";
    let dataset = sandbox.path("rocscope-out/all_results.parquet");
    for count in ["3", "1"] {
        let mut run = sandbox.rocscope("run --simulate -f parquet -o all --");
        run.args(steps()).args([count, "0"]).run().success();
        File::options().append(true).create(count == "3").open(dataset.join(notes)).unwrap();
    }
    Reader::DuckDb.check(&dataset, vec![check!("select count(*) from kernels", [5])]);
}

#[test]
fn a_full_disk_fails_the_export_by_name_and_leaves_no_file() {
    for (format, file) in [
        ("pftrace", ".pftrace"),
        ("otf2", ".otf2"),
        ("rocpd", ".db"),
        ("json", ".json"),
        ("parquet", ".parquet"),
    ] {
        // With that signal ignored, a write past the limit is an error, as it is on a full disk.
        let script =
            r#"trap "" XFSZ; ulimit -f 1000; exec "$0" export rocscope-out -d full -o all -f "$1""#;
        let mut export = Command::new("sh");
        export.current_dir(&LONG.sandbox).args(["-c", script]).arg(rocscope()).arg(format);
        let run = export.run().exit_code(1);
        assert!(run.stderr.contains(&format!("cannot write full/all_results{file}")), "{run}");
        assert_eq!(
            Vec::from_iter(contents(&LONG.sandbox.path("full")).keys()),
            [] as [&PathBuf; 0]
        );
    }
}
