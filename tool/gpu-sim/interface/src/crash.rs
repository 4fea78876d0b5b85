//! A kernel that crashes. Kernels do not execute here, so the user says which one, and how.

use std::str::FromStr;

/// `PATTERN=fault`, `PATTERN=fault+BYTES` or `PATTERN=trap`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Crash {
    /// A part of the kernel's mangled symbol.
    pub pattern: String,
    /// What it does as it starts.
    pub kind: CrashKind,
}

/// How a kernel crashes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CrashKind {
    /// It touches the address this many bytes past its first argument, and that is a memory fault.
    Fault {
        /// The distance.
        offset: u64,
    },
    /// It traps, as a failed `assert` does, and that is an error of its queue.
    Trap,
}

impl FromStr for Crash {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (pattern, kind) = text.split_once('=')?;
            let kind = match kind.trim() {
                "trap" => CrashKind::Trap,
                "fault" => CrashKind::Fault { offset: 0 },
                other => CrashKind::Fault { offset: other.strip_prefix("fault+")?.parse().ok()? },
            };
            let pattern = pattern.trim().to_owned();
            (!pattern.is_empty()).then_some(Self { pattern, kind })
        };
        parse().ok_or_else(|| "give KERNEL=fault, KERNEL=fault+BYTES or KERNEL=trap".to_owned())
    }
}
