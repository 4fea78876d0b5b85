//! How our library gets into a program, and how a program fares that has AMD's.

use std::ffi::OsString;
use std::path::PathBuf;

use rocscope_plugin::Reason;
use rocscope_tests::scenarios::hsa_on_current_rocr;
use rocscope_tests::{CommandExt, Program, Sandbox, Scenario, in_shell, simulator};

use super::{assert_has_kernels, client, kernels_of, link_flag, served, workload};

/// The stand-in's major version.
const AMDS: u64 = 99;

/// The stand-in for AMD's library.
fn amds_sdk() -> PathBuf {
    Program::new("sdk/amds_sdk.c")
        .shared_library()
        .flag("-Wl,-soname,librocprofiler-sdk.so.1")
        .build()
}

fn linked_to(library: String) -> Program {
    Program::new("sdk/linked.c").flag("-Wl,--no-as-needed,-rpath,$ORIGIN").flag(library)
}

/// Puts a program into a sandbox, where its own search path leads.
fn install(sandbox: &Sandbox, program: Program) -> PathBuf {
    let path = sandbox.install(&program.build(), "program");
    rocscope_tests::chmod(&path, 0o755);
    path
}

#[test]
fn the_flag_puts_ours_before_a_copy_that_the_program_brings_and_only_the_flag_does() {
    let sandbox = Sandbox::new();
    let program = install(&sandbox, linked_to(amds_sdk().display().to_string()));
    for name in ["librocprofiler-sdk.so", "librocprofiler-sdk.so.1"] {
        sandbox.install(&amds_sdk(), name);
    }
    for (flags, major) in [("", AMDS), ("--serve-sdk", 1), ("--serve-sdk --no-record", 1)] {
        let run = Scenario::new(&program).flags(flags).succeed();
        assert_eq!(run.lines(), [("linked", [major]), ("opened", [major])], "{flags}");
    }
    // A launch script that sets its own preloads does not lose it.
    let script = in_shell("LD_PRELOAD= exec \"$@\"", &sandbox.command(&program, ""));
    let run = Scenario::from(script).flags("--serve-sdk").succeed();
    assert_eq!(run.printed("linked"), [[1]]);
}

#[test]
fn envs_variables_serve_a_tool_that_the_sdks_own_variable_names() {
    let sandbox = Sandbox::new();
    let variables = sandbox.rocscope("env -q --simulate --serve-sdk").run().success().stdout;
    let mut tools = OsString::from("/no/such/tool.so:");
    tools.push(client("tracy"));
    let mut shell = in_shell(&format!("{variables} exec \"$@\""), &workload("mixed").command);
    let run = shell.current_dir(&sandbox).env("ROCP_TOOL_LIBRARIES", tools).run().success();
    assert!(run.line_with("/no/such/tool.so").ends_with("correct ROCP_TOOL_LIBRARIES"));
    assert_eq!(run.printed("tracy.priority"), [[0]]);
    assert_eq!(kernels_of(&run, "tracy").len(), sandbox.trace().kernels().len());
}

#[test]
fn a_program_that_links_it_needs_no_launcher() {
    let sandbox = Sandbox::new();
    for _ in 0..2 {
        sandbox.rocscope("sdk .").run().success();
    }
    // The current ROCr gives its table to rocprofiler-register, which gives it to us.
    for program in [linked_to(link_flag()), linked_to(link_flag()).on_current_rocr()] {
        let program = install(&sandbox, program.flag("-DIS_TOOL"));
        let run = sandbox.command(program, "").on_simulator(1).run().success();
        assert_eq!(run.lines(), [("linked", [1]), ("opened", [1]), ("callbacks", [6])]);
    }

    let preloads = std::env::join_paths([client("kineto"), client("tau"), simulator()]).unwrap();
    let scenario =
        workload("mixed").env("LD_PRELOAD", preloads).env("LD_LIBRARY_PATH", sandbox.root());
    let (run, journal) = scenario.pass_untraced();
    for client in ["kineto", "tau"] {
        assert_has_kernels(
            &run,
            client,
            journal.of(rocscope_gpu_sim_interface::journal::Kind::Kernel),
        );
    }
    assert_eq!(run.printed::<4>("kineto.call.hipHostMalloc").len(), 1, "the first call is seen");
}

#[test]
fn with_no_launcher_a_client_that_comes_after_hsa_is_refused_with_the_remedy() {
    let sandbox = Sandbox::new();
    sandbox.rocscope("sdk .").run().success();
    let scenario = workload("late").args([client("tracy")]).env("LD_LIBRARY_PATH", sandbox.root());
    let (run, journal) = scenario.pass_untraced();
    assert!(run.line_with("came too late").contains("--serve-sdk"));
    assert_eq!((journal.kernels().len(), kernels_of(&run, "tracy").len()), (3, 0));
}

#[test]
fn the_command_that_writes_it_replaces_no_other_library() {
    let sandbox = Sandbox::new();
    sandbox.write("lib/librocprofiler-sdk.so.1", "AMD's");
    let run = sandbox.rocscope("sdk lib").run().exit_code(1);
    assert!(run.line_with("lib/librocprofiler-sdk.so.1").contains("name another folder"));
    assert_eq!(sandbox.text("lib/librocprofiler-sdk.so.1"), "AMD's");
}

#[test]
fn rocprofiler_register_finds_us_and_the_current_rocr_is_traced_in_each_life() {
    let (run, trace) = served(hsa_on_current_rocr("restart"), &["tracy"]).pass();
    assert_has_kernels(&run, "tracy", trace.executed());
    assert_eq!(trace.assert_matches_journal().len(), 6);
}

#[test]
fn a_queue_that_amds_library_takes_over_is_named_first_with_the_remedy() {
    let sandbox = Sandbox::new();
    let library = sandbox.install(&amds_sdk(), "librocprofiler-sdk.so.1");
    let scenario = workload("late").args([&library]).env("HSA_TOOLS_LIB", &library);
    let outcome = scenario.env("HSA_TOOLS_DISABLE_REGISTER", "1").succeed();
    assert!(outcome.printed::<1>("rings")[0][0] > 0);
    let trace = outcome.trace();
    assert_eq!(trace.journal().kernels().len(), 3);
    assert_eq!((trace.widths(), trace.count(rocscope_plugin::HipOp::LaunchKernel)), (vec![1], 3));
    assert_eq!(trace.reasons(), [(Reason::QUEUE_TAKEN_BY_SDK, 1)]);
    let first = outcome.messages().into_iter().find(|line| !line.is_empty()).unwrap();
    assert!(
        first.starts_with("Not traced: 1 queue that AMD's") && first.contains("--serve-sdk"),
        "{outcome}"
    );
}
