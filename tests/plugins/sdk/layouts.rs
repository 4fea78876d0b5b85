//! Our numbers, names and offsets, against the SDK's own headers in Triton's wheel.

use std::fmt::Write;
use std::process::Command;

use rocscope_tests::{CommandExt, Sandbox, Scenario, rocm, set_up};

use super::{header_flags, served};

const HEADERS: [&str; 6] = [
    "fwd",
    "external_correlation",
    "hip/api_args",
    "hip/runtime_api_id",
    "marker/api_args",
    "marker/api_id",
];

/// Each list that the headers have too: how its constants begin, how many it has there, and the union of
/// its arguments.
const LISTS: [(&str, &str, usize, &str); 16] = [
    ("STATUS", "", 42, ""),
    ("CALLBACK", "ROCPROFILER_CALLBACK_TRACING_", 22, ""),
    ("BUFFER", "ROCPROFILER_BUFFER_TRACING_", 33, ""),
    ("REQUEST", "ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_", 19, ""),
    ("CODE_OBJECT", "ROCPROFILER_", 4, ""),
    ("SCRATCH_MEMORY", "ROCPROFILER_", 4, ""),
    ("KERNEL_DISPATCH", "ROCPROFILER_", 3, ""),
    ("MEMORY_COPY", "ROCPROFILER_", 5, ""),
    ("MEMORY_ALLOCATION", "ROCPROFILER_", 5, ""),
    ("HIP_STREAM", "ROCPROFILER_", 4, ""),
    ("MARKER_CORE_RANGE_API", "ROCPROFILER_MARKER_CORE_RANGE_API_ID_", 4, ""),
    ("MARKER_CORE_API", "ROCPROFILER_MARKER_CORE_API_ID_", 6, "marker"),
    ("MARKER_CONTROL_API", "ROCPROFILER_MARKER_CONTROL_API_ID_", 2, "marker"),
    ("MARKER_NAME_API", "ROCPROFILER_MARKER_NAME_API_ID_", 4, "marker"),
    ("HIP_RUNTIME_API", "ROCPROFILER_HIP_RUNTIME_API_ID_", 517, "hip"),
    // The wheel has these functions' arguments, but not their numbers.
    ("HIP_COMPILER_API", "", 9, "hip"),
];

#[test]
fn every_number_name_and_offset_is_the_one_in_the_sdks_headers() {
    let nothing = Scenario::from(rocm().command("/bin/true"));
    let run = served(nothing, &["catalogue"]).flags("--no-record").succeed();
    let mut source = String::from("#include <cstddef>\n");
    for header in HEADERS {
        writeln!(source, "#include <rocprofiler-sdk/{header}.h>").unwrap();
    }
    for (list, prefix, count, union) in LISTS {
        let lines = run.values(list);
        assert!(lines.len() >= count, "{list} has only {lines:?}");
        for line in &lines[..count] {
            let words = Vec::from_iter(line.split(' '));
            let [number, name, arguments @ ..] = &words[..] else { panic!("{line}") };
            if list != "HIP_COMPILER_API" {
                writeln!(source, "static_assert({prefix}{name} == {number});").unwrap();
            }
            for (argument, offset) in arguments.iter().map(|it| it.split_once('@').unwrap()) {
                let member = format!("rocprofiler_{union}_api_args_t, {name}.{argument}");
                writeln!(source, "static_assert(offsetof({member}) == {offset});").unwrap();
            }
        }
    }
    assert!(source.matches("offsetof").count() > 1400, "{source}");

    let sandbox = Sandbox::new();
    let mut compile = Command::new(set_up("c++"));
    compile.args(["-std=c++17", "-fsyntax-only", "-w"]).args(header_flags());
    compile.arg(sandbox.write("layouts.cpp", source)).run().success();

    // A function whose arguments outgrew their union would be left out, and its number missed.
    for list in ["HSA_CORE_API", "HSA_AMD_EXT_API", "HIP_RUNTIME_API", "RCCL_API"] {
        let numbers = run.values(list).into_iter().map(|line| line.split(' ').next().unwrap());
        assert!(numbers.enumerate().all(|(place, number)| place.to_string() == number), "{list}");
    }
}
