//! The example plugins, and the command's own as libraries, on real HIP programs.

use std::fs;
use std::path::{Path, PathBuf};

use rocscope_tests::{CommandExt, Program, Sandbox, program, workspace_binary, workspace_library};

use super::{mark, workload};
use crate::replay::assert_same_lines;

fn home_with(plugin: &str) -> Sandbox {
    let sandbox = Sandbox::as_home();
    sandbox.install(&workspace_library(plugin), "plugin.so");
    sandbox
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn api_log_shows_arguments_and_results() {
    let sandbox = home_with("api-log");
    let plugins = "--plugin plugin.so:domains=hip+roctx --plugin plugin.so:file=all \
        --plugin plugin.so:failed,domains=hip,file=failed";
    let mut command = sandbox.rocscope(&format!("run --simulate --no-record -d out {plugins}"));
    let run = command.launching(&workload("calls")).run().success();

    let allocation = &run.stdout;
    run.line_with(&format!(" -> {allocation}, size=4096) = hipSuccess <"));
    run.line_with(&format!("] hipFree(ptr={allocation}) = hipSuccess <"));
    run.line_with("] roctxRangePushA(message=\"calls\") = 0 <");
    let launches = run.stderr.lines().filter(|line| line.contains("] hipLaunchKernel("));
    let sizes = "num_blocks={2, 3, 1}, dim_blocks={64, 1, 1}";
    assert_eq!(launches.filter(|line| line.contains(sizes)).count(), 3, "{run}");
    assert!(!run.stderr.contains("] hsa_"), "{run}");

    let failure = "hipSetDevice(device_id=99) = hipErrorInvalidDevice <";
    let (main_thread, _) = run.line_with(failure)[1..].split_once(']').unwrap();
    let file = |name| fs::read_to_string(sandbox.path(format!("out/{name}.{main_thread}")));
    let (all, failed) = (file("all").unwrap(), file("failed").unwrap());
    assert!(failed.lines().count() == 1 && failed.contains(failure), "{failed}");
    assert!(all.contains(failure), "{all}");
    assert!(all.contains("] hsa_agent_get_info(agent=0x"), "{all}");
    assert!(all.contains("attribute=HSA_AGENT_INFO_NAME,"), "{all}");
}

#[test]
fn api_log_says_when_it_cannot_make_its_file() {
    let sandbox = home_with("api-log");
    let mut command = sandbox.rocscope("run --no-record --plugin plugin.so:file=missing/log");
    let run = command.launching(&mark()).run().success();
    assert!(run.line_with("plugin api-log").contains("missing/log."), "{run}");
}

/// A count in the metadata that the compiler writes as text, in the first kernel's entry.
fn compiler_says(assembly: &str, key: &str) -> u32 {
    let (_, rest) = assembly.split_once(&format!(".{key}:")).unwrap_or_else(|| panic!("no {key}"));
    rest.split_whitespace().next().unwrap().parse().unwrap()
}

fn counts_in(row: &str) -> Vec<u32> {
    row.split_whitespace().map_while(|word| word.parse().ok()).collect()
}

#[test]
fn code_dump_saves_code_objects_and_lists_spills() {
    let sandbox = home_with("code-dump");
    let module = program("authoring/spills.cl");
    let mut command = sandbox.rocscope("run --simulate -q -d out --plugin plugin.so");
    let run = command.launching(workload("module").arg(&module)).run().success();

    let saved: Vec<Vec<u8>> =
        files_in(&sandbox.path("out/code-dump")).iter().flat_map(fs::read).collect();
    run.line_with(&format!("code objects saved: {}", saved.len()));
    assert!(saved.iter().all(|bytes| bytes.starts_with(b"\x7fELF")), "{run}");
    assert!(saved.contains(&fs::read(module).unwrap()), "{run}");

    let assembly = Program::new("authoring/spills.cl").flag("-S").build();
    let assembly = fs::read_to_string(assembly).unwrap();
    let keys = [
        "vgpr_count",
        "agpr_count",
        "sgpr_count",
        "vgpr_spill_count",
        "sgpr_spill_count",
        "private_segment_fixed_size",
        "group_segment_fixed_size",
    ];
    let crowded = counts_in(run.line_with("  crowded"));
    assert_eq!(crowded, keys.map(|key| compiler_says(&assembly, key)), "{run}");
    assert!(crowded[3] > 0 && crowded[5] > 0, "the kernel does not spill\n{run}");
    assert_eq!(counts_in(run.line_with("  roomy"))[3..], [0; 4], "{run}");
    let scale = run.line_with("  scale(float*, float)");

    // The program's own kernels are still in its file; the module was only ever in its memory.
    let replay = sandbox.rocscope("replay out -d again --plugin plugin.so").run().success();
    assert!(replay.stdout.contains(scale) && !replay.stdout.contains("crowded"), "{replay}");
    assert!(replay.stderr.contains("run the plugin live"), "{replay}");
}

#[test]
fn sync_lint_finds_each_loop_in_its_range() {
    let sandbox = home_with("sync-lint");
    let mut command = sandbox.rocscope("run --simulate --no-record --plugin plugin.so");
    let run = command.launching(&workload("wasteful")).run().success();
    let copies = run.line_with("hipMemcpy blocked 12 times in \"train > step #\", for ");
    assert!(copies.contains(" and 48 bytes; "), "{run}");
    run.line_with("hipStreamSynchronize blocked 24 times in \"loader\", for ");
    assert_eq!(run.messages().len(), 2, "{run}");
}

#[test]
fn sync_lint_finds_nothing_in_a_tidy_program_and_refuses_a_replay() {
    let sandbox = home_with("sync-lint");
    let mut command = sandbox.rocscope("run --simulate -q -d out --plugin plugin.so");
    let run = command.launching(&workload("tidy")).run().success();
    assert_eq!(run.messages(), ["sync-lint: no findings"]);
    sandbox.rocscope("replay out --plugin plugin.so").run().exit_code(1).line_with("rocscope run");
}

#[test]
fn the_summary_and_csv_work_as_libraries() {
    let sandbox = Sandbox::as_home();
    for name in ["summary", "csv"] {
        sandbox
            .install(&workspace_binary(&format!("examples/lib{name}.so")), &format!("{name}.so"));
    }
    let plugins = "--plugin summary.so:top=0 --plugin csv.so:name=live";
    let mut command = sandbox.rocscope(&format!("run --simulate -q -d out {plugins}"));
    let run = command.launching(&workload("calls")).run().success();
    for (name, count) in [("scale", "3"), ("hipLaunchKernel", "3"), ("hipFree", "1")] {
        let mut rows = run.stderr.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        assert!(rows.any(|row| row.starts_with(&[name, count])), "{name}\n{run}");
    }

    let report = sandbox.rocscope("report out").run().success();
    assert_eq!(
        sandbox.rocscope("replay out --plugin summary.so").run().success().stdout,
        report.stdout
    );

    sandbox.rocscope("export out -f csv -o linked").run().success();
    sandbox.rocscope("replay out --plugin csv.so:name=replayed").run().success();
    let [live, linked, replayed] = ["live", "linked", "replayed"].map(|name| {
        fs::read_to_string(sandbox.path(format!("out/{name}_kernel_trace.csv"))).unwrap()
    });
    assert_eq!(linked.matches("scale(float*, float)").count(), 3, "{linked}");
    assert_eq!(replayed, linked);
    // Several threads collect finished kernels, and a live process has no order between threads.
    assert_same_lines(live.lines().collect(), linked.lines().collect());
}
