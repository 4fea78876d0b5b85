//! Runs of `planted.hip`, and look-ups in a report's JSON.

use std::sync::LazyLock;

use rocscope_tests::{Outcome, Scenario, program};
use serde_json::Value;

pub(crate) const MS: u64 = 1_000_000;
pub(crate) const KERNEL_TIMES: &str =
    "opening=500ms,work=2ms,brief=60us,extra=100ms,tiny=100ns,*=2us";

/// Three ranks, one after another, of which rank 1 has a slow kernel.
pub(crate) static JOB: LazyLock<Outcome> = LazyLock::new(|| {
    let script = r#"for rank in 0:2 1:9 2:2; do
        OMPI_COMM_WORLD_RANK=${rank%:*} ROCSCOPE_SIM_KERNEL_TIMES=work=${rank#*:}ms,brief=60us "$0" tour || exit
    done"#;
    Scenario::new("sh").args(["-c", script]).args([program("report/planted.hip")]).succeed()
});

/// A scenario of `planted.hip`, with its arguments.
pub(crate) fn planted(scenario: &str) -> Scenario {
    Scenario::new(program("report/planted.hip")).words(scenario).kernel_times(KERNEL_TIMES)
}

pub(crate) fn rows(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list"))
}

/// The row of a list that has this value in this field.
#[track_caller]
pub(crate) fn row<'a>(list: &'a Value, field: &str, value: &str) -> &'a Value {
    let found = rows(list).iter().find(|row| row[field] == value);
    found.unwrap_or_else(|| panic!("no row has the {field} {value}: {list:#}"))
}

#[track_caller]
pub(crate) fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// A text on one line, so that a sentence can be looked for wherever it was broken.
pub(crate) fn unwrapped(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
