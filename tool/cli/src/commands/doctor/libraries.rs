//! The ROCm libraries that are found, and the way in to each. A way counts only if a call that the
//! probe has made is in the probe's trace.

use anyhow::Result;
use rocscope_plugin::{Domain, HipOp, HsaOp, OperationSet, Reason, Record};

use super::Finding;
use super::trial::{Outcome, Trace, Trial};
use super::workload::{Found, Probed};

const FIND_ROCM: &str = "install ROCm 6.1 or later, or activate the Python environment that has it, or set ROCM_PATH to its folder or LD_LIBRARY_PATH to that of its libraries";
const OTHER_ROCM: &str =
    "use ROCm 6.1 or later, by ROCM_PATH or LD_LIBRARY_PATH; if this is one, send us this output";

/// Returns the findings, and how many GPUs HIP has.
pub(super) fn examine(trial: &Trial) -> Result<(Vec<Finding>, u32)> {
    let stored = OperationSet::from([Domain::Hsa, Domain::Hip, Domain::Marker]);
    let Outcome::<Probed> { observed, failure, trace, .. } = trial.run(None, Some(stored))?;
    let mut findings = Vec::new();

    let runtimes = [
        ("HSA", &observed.hsa, "its table comes through OnLoad", HsaOp::SystemGetInfo.into()),
        ("HIP", &observed.hip, "its tables are located in memory", HipOp::GetDeviceCount.into()),
    ];
    for (topic, library, own_method, call) in runtimes {
        let call: rocscope_plugin::Operation = call;
        match library {
            Some(Ok(found)) => {
                findings
                    .push(judge(topic, found, own_method, &trace, |one| one.operation() == call));
                findings.extend(newer_runtime(topic, call.domain(), &trace));
            }
            Some(Err(cause)) => findings.push(Finding::fail(topic, cause, FIND_ROCM)),
            None => {}
        }
    }
    for found in &observed.roctx {
        let own_method = "its calls come through its tracer callback";
        findings.push(judge("ROCTx", found, own_method, &trace, |mark| mark.text() == found.path));
    }
    if let Some(how) = failure {
        findings.push(Finding::fail("ROCm", format!("a program that loads it {how}"), OTHER_ROCM));
    } else if observed.roctx.is_empty() {
        findings.push(Finding::note("ROCTx", "no library; rocscope's own exports stand in for it"));
    }
    Ok((findings, observed.gpus))
}

fn judge(
    topic: &'static str,
    found: &Found,
    own_method: &str,
    trace: &Trace,
    is_proof: impl Fn(Record<'_>) -> bool,
) -> Finding {
    let version = found.version.as_deref().unwrap_or("of unknown version");
    let library = format!("{version} in {}", found.path);
    let way = if found.registers {
        "its tables are overheard on their way to rocprofiler-register"
    } else {
        own_method
    };
    match (&found.failure, trace.records().any(is_proof)) {
        (Some(failure), _) => Finding::fail(
            topic,
            format!("{library}\n{failure}"),
            "see whether `rocminfo` lists the GPU, and whether a *_VISIBLE_DEVICES variable hides it",
        ),
        (None, true) => Finding::pass(topic, format!("{library}\n{way}")),
        (None, false) => Finding::fail(topic, format!("{library}\nthere is no way in"), OTHER_ROCM),
    }
}

/// What the ledger says of a runtime that is newer than this release.
fn newer_runtime(topic: &'static str, domain: Domain, trace: &Trace) -> Option<Finding> {
    let reasons = trace.ledger.account(domain)?.reasons.iter();
    let signs = [Reason::UNKNOWN_FUNCTION, Reason::NEWER_RUNTIME];
    let found = reasons.filter(|(reason, _)| signs.contains(reason));
    let lines: Vec<String> = found.map(|(reason, count)| format!("{count} {reason}")).collect();
    (!lines.is_empty()).then(|| Finding::warn(topic, lines.join("\n"), "upgrade rocscope"))
}
