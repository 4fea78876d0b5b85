//! The routes into a library above the runtimes, on a stand-in for RCCL. The field tests take the same
//! routes into the real one, and have its collectives.

use std::path::{Path, PathBuf};

use rocscope_plugin::RcclOp;
use rocscope_tests::rccl::assert_has_both_calls;
use rocscope_tests::{Program, Sandbox, Scenario, program};

const ROUTES: &str = "ways_in/rccl_routes.c";

fn stand_in() -> PathBuf {
    Program::new("ways_in/rccl_stand_in.c").shared_library().build()
}

fn opening(library: &Path) -> Scenario {
    Scenario::new(program(ROUTES)).args([Path::new("open"), library]).gpus(0)
}

#[test]
fn a_library_that_registers_its_table_has_each_call_traced_once_by_every_route() {
    let linked = |binding: &str| {
        let routes = Program::new(ROUTES).flag("-DLINKED").flag(format!("-Wl,-z,{binding}"));
        let routes = routes.flag("-Wl,--no-as-needed").flag(stand_in().to_str().unwrap());
        Scenario::new(routes.build()).gpus(0)
    };
    // Under another name, only its table says that it is RCCL.
    let sandbox = Sandbox::new();
    let renamed = sandbox.install(&stand_in(), "libframework.so");

    for scenario in [linked("lazy"), linked("now"), opening(&stand_in()), opening(&renamed)] {
        let (run, trace) = scenario.flags("--rccl-trace --args").pass();
        assert_has_both_calls(&run, &trace);
    }
}

#[test]
fn the_presets_include_rccl_and_its_calls_have_rocprofv3s_file() {
    for flags in ["", "-r", "-s"] {
        let (_, trace) = opening(&stand_in()).flags(flags).pass();
        assert_eq!(trace.count(RcclOp::GetVersion), 1, "{flags}");
        let rows = trace.csv("rccl_api_trace");
        assert_eq!([&rows[0]["Domain"], &rows[0]["Function"]], ["RCCL_API", "ncclGetVersion"]);
    }
}

#[test]
fn a_library_that_is_not_wanted_is_left_untouched() {
    let owner = |flags: &str| {
        let scenario = Scenario::new(program(ROUTES)).words("owners").args([stand_in()]);
        scenario.words("ncclGetVersion").gpus(0).flags(flags).succeed().stdout.clone()
    };
    assert!(owner("--kernel-trace").contains("librccl_stand_in.so"));
    assert!(owner("--rccl-trace").contains("librocscope"));
}
