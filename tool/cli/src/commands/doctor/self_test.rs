//! `doctor --self-test`: the workload on one GPU, first untraced and then traced.

use anyhow::Result;
use rocscope_plugin::{
    AgentInfo, Domain, HsaOp, KernelDispatchOp, MemoryOp, OperationSet, Record, Table,
};
use rocscope_summary::duration;

use super::checks::{self, Evidence};
use super::trial::{Outcome, Trace, Trial};
use super::workload::{BURST, Compiler, Exercised};
use super::{Finding, Grade};

const SHOWN_PROPERTIES: [&str; 3] = ["fw_version", "sdma_fw_version", "num_xcc"];

pub(super) fn run(trial: &Trial, gpu: u32) -> Result<Vec<Finding>> {
    let mut untraced: Outcome<Exercised> = trial.run(Some((gpu, Compiler::Use)), None)?;
    let compiler_failure = untraced.failure.take_if(|_| untraced.observed.is_compiling);
    let compiler = if compiler_failure.is_some() { Compiler::Avoid } else { Compiler::Use };
    if compiler == Compiler::Avoid {
        untraced = trial.run(Some((gpu, compiler)), None)?;
    }
    if let Some(how) = untraced.failure {
        let next_step = "rocscope was not loaded, so see whether other HIP programs run here";
        return Ok(vec![Finding::fail("workload", format!("untraced, it {how}"), next_step)]);
    }
    let stored = OperationSet::from(Table::HipRuntime)
        .with(HsaOp::QueueCreate)
        .with(HsaOp::AmdQueueCreate)
        .with(KernelDispatchOp::Complete)
        .with(MemoryOp::Copy);
    let Outcome::<Exercised> { mut observed, failure, trace, folder } =
        trial.run(Some((gpu, compiler)), Some(stored))?;
    if let Some(how) = compiler_failure {
        observed.compiler_fault = Some(format!("in the compiler, the workload {how}"));
    }

    let mut findings = Vec::from_iter(describe(&trace, gpu));
    if let Some(how) = failure {
        let text = format!("it runs untraced, but traced it {how}");
        findings.push(Finding::fail("workload", text, checks::TRY_INTERCEPT));
    } else {
        findings.extend(observed.compiler_fault.as_ref().map(|cause| {
            Finding::note("workload", format!("HIP's fill kernel stands in for ours: {cause}"))
        }));
        let [with, without] = [&observed, &untraced.observed]
            .map(|observed| duration((observed.burst.end - observed.burst.start) / BURST as u64));
        findings.extend(checks::all(&Evidence::new(observed, &trace, trial.is_simulated())));
        let cost = format!("an empty kernel takes {with} traced, and {without} untraced");
        findings.push(Finding::note("cost", cost));
    }
    if findings.iter().any(|finding| finding.grade == Grade::Fail) {
        findings.push(Finding::note("trace", format!("kept in {}", folder.keep().display())));
    }
    Ok(findings)
}

/// The GPU's names and firmware, which its definition has with a NUL between each two.
fn describe(trace: &Trace, gpu: u32) -> Option<Finding> {
    let is_it = |record: &Record<'_>| {
        record.domain() == Domain::System
            && record.payload::<AgentInfo>().is_some_and(|agent| agent.hip_ordinal() == Some(gpu))
    };
    let text = trace.records().find(is_it)?.text();
    let mut parts = text.split('\0');
    let names = [parts.next()?, parts.next()?];
    let is_shown = |line: &&str| SHOWN_PROPERTIES.contains(&line.split(' ').next().unwrap_or(""));
    let facts = names.into_iter().chain(parts.next()?.lines().filter(is_shown));
    let facts: Vec<&str> = facts.filter(|fact| !fact.is_empty()).collect();
    Some(Finding::note("GPU", facts.join(", ")))
}
