//! The two ways to reach a queue's packets, so that one test can be run by each.

use crate::{Finished, Scenario, Trace, rocm};

/// A part of what the user is told where the intercept method is faulty.
pub const WARNING: &str = "intercept queue corrupts the heap";

/// A value of `--queue-method`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// The default, which edits packets in the program's own ring.
    InPlace,
    /// ROCr's intercept queue.
    Intercept,
}

impl Method {
    /// The flag that chooses it.
    pub fn flag(self) -> &'static str {
        match self {
            Self::InPlace => "--queue-method in-place",
            Self::Intercept => "--queue-method intercept",
        }
    }

    /// In 7.2, ROCr's intercept queue fails on a batch that is large or that fills the ring.
    pub fn is_faulty(self) -> bool {
        self == Self::Intercept && table_step() == 8 && !rocm().links_current_rocr()
    }

    /// The current ROCr's intercept queue at times never retries a packet that found the ring full. It
    /// does so with any handler, and with no tracer.
    pub fn bears_a_full_ring(self) -> bool {
        self == Self::InPlace || !self.is_faulty() && !rocm().links_current_rocr()
    }

    /// As [`Scenario::pass`]. The user is warned exactly where the method is faulty.
    #[track_caller]
    pub fn pass(self, scenario: Scenario) -> (Finished, Trace) {
        let (run, trace) = scenario.flags(self.flag()).pass();
        assert_eq!(run.stderr.matches(WARNING).count(), usize::from(self.is_faulty()), "{run}");
        assert!(!run.stderr.contains("traced in place"), "{run}");
        (run, trace)
    }
}

/// The step version of AMD's table in the headers of the ROCm under test. 6.1 has no header for it.
fn table_step() -> u32 {
    let versions = std::fs::read_to_string(rocm().include.join("hsa/hsa_api_trace_version.h"));
    let versions = versions.unwrap_or_default();
    let name = "#define HSA_AMD_EXT_API_TABLE_STEP_VERSION";
    let step = versions.lines().find_map(|line| line.strip_prefix(name)?.trim().strip_prefix("0x"));
    step.map_or(0, |step| u32::from_str_radix(step, 16).unwrap())
}

/// Makes two tests of each function that takes a [`Method`].
#[macro_export]
macro_rules! by_both_methods {
    ($($test:ident),* $(,)?) => {
        mod in_place {
            $( #[test] fn $test() { super::$test(super::Method::InPlace) } )*
        }
        mod intercepted {
            $( #[test] fn $test() { super::$test(super::Method::Intercept) } )*
        }
    };
}
