//! Every function that HSA and HIP export reaches the operation of its own name.
//!
//! Probes in the tables' slots let each be called without running it. An untraced survey shows which
//! slot an export uses, if any. Scenario, it must then reach that same slot and give one record.

use std::collections::{BTreeMap, BTreeSet};

use object::{Object, ObjectSymbol, SymbolKind};
use rocscope_plugin::{Domain, MarkerCoreOp, Operation, Reason, Record};
use rocscope_tests::{CommandExt, Program, Scenario, program, rocm, simulator};

struct Runtime {
    library: &'static str,
    domain: Domain,
    /// What the names of its functions contain.
    stem: &'static str,
    /// The exports that have no slot in a table.
    bypassing: &'static [&'static str],
    /// Exports that use the slot of another name, each with that name.
    aliases: &'static [(&'static str, &'static str)],
    /// The same for names that differ only in their endings: the old ending, and the slot's.
    old_endings: &'static [(&'static str, &'static str)],
}

const HSA: Runtime = Runtime {
    library: "libhsa-runtime64.so",
    domain: Domain::Hsa,
    stem: "hsa_",
    bypassing: &[
        "hsa_amd_image_get_info_max_dim",
        "hsa_ext_image_create_v2",
        "hsa_ext_image_data_get_info_v2",
        "hsa_ext_image_destroy_v2",
        "hsa_ext_image_mipmap_array_get_level",
        "hsa_ext_program_*",
        "hsa_ven_amd_pcs_*",
    ],
    aliases: &[],
    old_endings: &[
        ("_acquire", "_scacquire"),
        ("_release", "_screlease"),
        ("_acq_rel", "_scacq_screl"),
    ],
};

const HIP: Runtime = Runtime {
    library: "libamdhip64.so",
    domain: Domain::Hip,
    stem: "hip",
    bypassing: &[
        "hipGetDeviceProperties",
        "hipChooseDevice",
        "__hipGetPCH",
        "hipGetCmdName",
        "hipRegisterTracerCallback",
        "hiprtc*",
    ],
    aliases: &[
        ("hipChooseDeviceR0600", "hipChooseDevice"),
        ("_Z24hipExtModuleLaunchKernel*", "hipExtModuleLaunchKernel"),
        ("_Z24hipHccModuleLaunchKernel*", "hipHccModuleLaunchKernel"),
    ],
    old_endings: &[],
};

/// A final `*` in the pattern stands for any ending.
fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(name == pattern, |beginning| name.starts_with(beginning))
}

impl Runtime {
    fn exports(&self) -> BTreeSet<String> {
        let bytes = std::fs::read(rocm().lib.join(self.library)).unwrap();
        let library = object::File::parse(&*bytes).unwrap();
        let functions = library
            .dynamic_symbols()
            .filter(|symbol| !symbol.is_undefined() && symbol.kind() == SymbolKind::Text);
        let names = functions.map(|symbol| symbol.name().unwrap().to_owned());
        names.filter(|name| name.contains(self.stem)).collect()
    }

    fn is_listed_as_bypassing(&self, name: &str) -> bool {
        self.bypassing.iter().any(|pattern| matches(pattern, name))
    }

    fn operation_name(&self, export: &str) -> String {
        let aliased = self.aliases.iter().find(|(alias, _)| matches(alias, export));
        let renamed = |(old, new): &(&str, &str)| {
            let name = format!("{}{new}", export.strip_suffix(old)?);
            // `hsa_amd_spm_acquire` and the like have no newer name.
            Operation::from_name(&name).map(|_| name)
        };
        let name = aliased.map_or(export, |(_, name)| name);
        self.old_endings.iter().find_map(renamed).unwrap_or_else(|| name.to_owned())
    }

    fn calling<'a>(&self, mode: &str, exports: impl Iterator<Item = &'a String>) -> Scenario {
        let probes = Program::new("tracing/probes.c").shared_library().build();
        let caller = Scenario::new(program("tracing/call_exports.c"));
        let caller = caller.args([mode, self.library]).args(exports).env("LD_PRELOAD", &probes);
        // Through rocprofiler-register the tracer would get HSA's table first, and be under the probes.
        let caller = caller.env("HSA_TOOLS_DISABLE_REGISTER", "1");
        // HIP's few bypassing exports start HSA for real, and that has to work.
        if self.domain == Domain::Hsa { caller.env("HSA_TOOLS_LIB", &probes) } else { caller }
    }

    /// With no tracer: the probe that each export reaches, for those that have a slot.
    fn survey(&self) -> BTreeMap<String, String> {
        let exports = self.exports();
        let mut command = self.calling("survey", exports.iter()).command;
        let probes = Program::new("tracing/probes.c").shared_library().build();
        let preloads = std::env::join_paths([probes, simulator()]).unwrap();
        let run = command.on_simulator(1).env("LD_PRELOAD", preloads).run().success();
        assert_eq!(run.stdout.lines().count(), exports.len(), "{run}");

        // One with no slot reaches no probe, or like `__hipGetPCH` those of several other exports.
        let reached = run.stdout.lines().filter_map(|line| line.split_once(' '));
        let reached = reached.filter(|(_, probes)| !probes.contains(' '));
        let slots: BTreeMap<String, String> =
            reached.map(|(name, probe)| (name.to_owned(), probe.to_owned())).collect();
        let is_wrong =
            |name: &&String| slots.contains_key(*name) == self.is_listed_as_bypassing(name);
        let wrong = Vec::from_iter(exports.iter().filter(is_wrong));
        assert!(wrong.is_empty(), "listed but in a table, or in none but not listed: {wrong:?}");

        let mut owners = BTreeMap::new();
        for (export, probe) in &slots {
            let name = self.operation_name(export);
            assert_eq!(*owners.entry(probe).or_insert(name.clone()), name, "they share a slot");
        }
        slots
    }

    fn assert_each_export_gives_its_own_record(&self, at_least: usize) {
        let slots = self.survey();
        assert!(slots.len() >= at_least, "only {} exports were found", slots.len());
        let (run, trace) = self.calling("marked", slots.keys()).flags("--sys-trace").pass();
        assert_eq!(trace.noted(Reason::UNKNOWN_FUNCTION), 0);

        assert_eq!(run.stdout.lines().count(), slots.len(), "{run}");
        for (line, (name, slot)) in run.stdout.lines().zip(&slots) {
            let times = line.split(' ').filter(|probe| probe == slot).count();
            assert_eq!(times, 1, "{name} is to reach probe {slot} once: {line}");
        }

        let is_mark = |record: &Record<'_>| record.operation() == MarkerCoreOp::MarkA;
        let events =
            trace.records().filter(|record| is_mark(record) || record.domain() == self.domain);
        let events = Vec::from_iter(events.skip_while(|record| !is_mark(record)));
        let mut between_marks = events.chunk_by(|_, next| !is_mark(next));
        for name in slots.keys() {
            let (mark, calls) = between_marks.next().unwrap().split_first().unwrap();
            let operations = Vec::from_iter(calls.iter().map(|call| call.operation().name()));
            assert_eq!(mark.text(), *name);
            assert_eq!(operations, [self.operation_name(name)], "the records of {name}");
        }
    }
}

#[test]
fn every_hsa_export_reaches_the_operation_of_its_own_name() {
    HSA.assert_each_export_gives_its_own_record(180);
}

#[test]
fn every_hip_export_reaches_the_operation_of_its_own_name() {
    HIP.assert_each_export_gives_its_own_record(420);
}

/// The simulator does not run the kernels that images need, so this flag is tried over the probes.
#[test]
fn the_image_flag_chooses_the_image_calls_alone() {
    let exports =
        ["hsa_signal_create", "hsa_ext_image_clear", "hsa_amd_memory_fill"].map(String::from);
    let (_, trace) = HSA.calling("marked", exports.iter()).flags("--hsa-image-trace").pass();
    let rows = Vec::from_iter(trace.hsa().iter().map(|row| (&*row.table, &*row.function)));
    assert_eq!(rows, [("HSA_IMAGE_EXT_API", "hsa_ext_image_clear")]);
}
