//! What a trace of `rccl_routes.c` must hold, on the real RCCL and on its stand-in.

use rocscope_plugin::{Domain, RcclOp, Value};

use crate::{Finished, Trace};

/// Asserts that the program's two calls are in a trace that was made with `--args`, once each, with
/// what they gave the program.
#[track_caller]
pub fn assert_has_both_calls(run: &Finished, trace: &Trace) {
    let calls = Vec::from_iter(trace.records().filter(|record| record.domain() == Domain::Rccl));
    let [version, text] = calls[..] else { panic!("two calls are expected: {calls:?}") };
    assert!(
        version.operation() == RcclOp::GetVersion && text.operation() == RcclOp::GetErrorString
    );

    let written = version.arguments().unwrap().next().unwrap().written;
    assert_eq!(written, Some(Value::Signed(run.printed::<1>("version")[0][0].cast_signed())));
    assert_eq!(text.arguments().unwrap().next().unwrap().value.to_string(), "ncclSuccess");
    assert_eq!(text.result().unwrap().to_string(), "\"no error\"");
}
