//! The settings that come from the environment. One that cannot be read is an error, not a default.

use std::env::{self, VarError};
use std::path::PathBuf;

use serde_json::{Map, Value};

use crate::error::Misuse;
use crate::flags::switch;

/// rocprofv3's variables, after `ROCPROF_`, and the flags that they stand for.
const FLAGS: [(&str, &str); 26] = [
    ("KERNEL_TRACE", "kernel-trace"),
    ("MEMORY_COPY_TRACE", "memory-copy-trace"),
    ("MEMORY_ALLOCATION_TRACE", "memory-allocation-trace"),
    ("SCRATCH_MEMORY_TRACE", "scratch-memory-trace"),
    ("MARKER_API_TRACE", "marker-trace"),
    ("RCCL_API_TRACE", "rccl-trace"),
    ("HIP_RUNTIME_API_TRACE", "hip-runtime-trace"),
    ("HIP_COMPILER_API_TRACE", "hip-compiler-trace"),
    ("HSA_CORE_API_TRACE", "hsa-core-trace"),
    ("HSA_AMD_EXT_API_TRACE", "hsa-amd-trace"),
    ("HSA_IMAGE_EXT_API_TRACE", "hsa-image-trace"),
    ("HSA_FINALIZER_EXT_API_TRACE", "hsa-finalizer-trace"),
    ("KERNEL_RENAME", "kernel-rename"),
    ("SELECTED_REGIONS", "selected-regions"),
    ("OUTPUT_FORMAT", "output-format"),
    ("OUTPUT_CONFIG_FILE", "output-config"),
    ("AGENT_INDEX", "agent-index"),
    ("GROUP_BY_QUEUE", "group-by-queue"),
    (DEMANGLE, "mangled-kernels"),
    ("TRUNCATE_KERNELS", "truncate-kernels"),
    ("STATS", "stats"),
    ("STATS_SUMMARY", "summary"),
    ("STATS_SUMMARY_PER_DOMAIN", "summary-per-domain"),
    (GROUPS, "summary-groups"),
    ("STATS_SUMMARY_OUTPUT", "summary-output-file"),
    ("STATS_SUMMARY_UNITS", "summary-units"),
];

/// It says the opposite of its flag.
const DEMANGLE: &str = "DEMANGLE_KERNELS";
const GROUPS: &str = "STATS_SUMMARY_GROUPS";
const BETWEEN_GROUPS: &str = "##@@##";

/// Flags by their keys, as in a job of an input file.
type Keys = Map<String, Value>;

/// Each of rocprofv3's variables that is set, with the flag that it stands for.
pub(crate) fn flags() -> Result<Vec<(String, Keys)>, Misuse> {
    let mut given = Vec::new();
    for (name, flag) in FLAGS {
        let variable = format!("ROCPROF_{name}");
        let Some(text) = text(&variable)? else { continue };
        let value = match (name, switch::read(&text)) {
            (DEMANGLE, Some(is_on)) => Value::from(!is_on),
            (GROUPS, _) => text.split(BETWEEN_GROUPS).collect(),
            _ => Value::from(text),
        };
        given.push((variable, Keys::from_iter([(flag.to_owned(), value)])));
    }
    Ok(given)
}

/// A variable's value, unless it is unset or empty.
pub(crate) fn text(name: &str) -> Result<Option<String>, Misuse> {
    match env::var(name) {
        Ok(value) => Ok(Some(value).filter(|value| !value.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(value)) => {
            Err(Misuse(format!("{name} is {value:?}, which is not UTF-8; change it or unset it")))
        }
    }
}

/// The path in a variable, unless that is unset or empty.
pub(crate) fn path(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Refuses a variable that is set to anything but a whole number.
pub(crate) fn check_number(name: &str) -> Result<(), Misuse> {
    match text(name)? {
        Some(value) if value.trim().parse::<u32>().is_err() => Err(Misuse(format!(
            "{name} is {value:?}; set it to a whole number from 0, or name another variable"
        ))),
        _ => Ok(()),
    }
}
