//! What the benchmark and its worker say to each other.

#![forbid(unsafe_code)]

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

/// Names a `libroctracer64.so` for the worker to trace itself with.
pub const ROCTRACER_VARIABLE: &str = "ROCSCOPE_BENCH_ROCTRACER";
/// Names the library that is built from `plain.hip`.
pub const PLAIN_VARIABLE: &str = "ROCSCOPE_BENCH_PLAIN";
/// Names the library that is built from `backlogs.c`.
pub const BACKLOGS_VARIABLE: &str = "ROCSCOPE_BENCH_BACKLOGS";
/// Names the code object whose kernel that library launches.
pub const CODE_OBJECT_VARIABLE: &str = "ROCSCOPE_BENCH_CODE_OBJECT";

/// What one request took, and how the worker stands after it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Answer {
    /// CPU time of the threads that did the operation. It leaves out the simulated GPU.
    pub thread_ns: u64,
    /// The time that passed.
    pub wall_ns: u64,
    /// CPU time of rocscope's own threads since the start, once the writer has caught up.
    pub tracer_ns: u64,
    /// The most memory that has been resident since the start, mapped files included.
    pub peak_bytes: u64,
    /// The records that roctracer has handed over since the start.
    pub peer_records: u64,
}

impl Display for Answer {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let Self { thread_ns, wall_ns, tracer_ns, peak_bytes, peer_records } = self;
        write!(formatter, "{thread_ns} {wall_ns} {tracer_ns} {peak_bytes} {peer_records}")
    }
}

impl FromStr for Answer {
    type Err = anyhow::Error;

    fn from_str(line: &str) -> anyhow::Result<Self> {
        match line.split_whitespace().map(str::parse).collect::<Result<Vec<u64>, _>>()?[..] {
            [thread_ns, wall_ns, tracer_ns, peak_bytes, peer_records] => {
                Ok(Self { thread_ns, wall_ns, tracer_ns, peak_bytes, peer_records })
            }
            _ => anyhow::bail!("{line:?} is no answer"),
        }
    }
}
