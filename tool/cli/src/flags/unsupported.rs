//! rocprofv3's flags that rocscope has no counterpart for. None is passed over in silence: one that
//! asks for data which we do not collect is refused, and one that only steers rocprofv3's own
//! machinery gets a note.

use clap::builder::ValueParser;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use crate::error::Misuse;
use crate::flags::switch::Switch;

enum Verdict {
    /// What the flags ask for, and what to use.
    Refused(&'static str, &'static str),
    /// Why they are not needed.
    Needless(&'static str),
}

/// Flags with one verdict. Each list has names with blanks between them.
struct Family {
    /// The flags that are on or off. One that is off asks for nothing.
    switches: &'static str,
    with_values: &'static str,
    verdict: Verdict,
}

const SHORT_FORMS: [(&str, char); 3] = [("extra-counters", 'E'), ("list-avail", 'L'), ("pid", 'p')];

const FAMILIES: &[Family] = &[
    Family {
        switches: "list-avail list-metrics kernel-replay-beta-enabled spm-beta-enabled",
        with_values: "pmc pmc-groups pmc-group-interval extra-counters replay-mode \
                      spm spm-sample-interval spm-sample-interval-unit",
        verdict: Verdict::Refused(
            "hardware counters",
            "use rocprofv3 or rocprof-compute for them, in a run of their own",
        ),
    },
    Family {
        switches: "",
        with_values: "kernel-iteration-range",
        verdict: Verdict::Refused(
            "hardware counters and thread trace",
            "to trace only some kernels use --kernel-include-regex, -P or --selected-regions",
        ),
    },
    Family {
        switches: "pc-sampling-beta-enabled",
        with_values: "pc-sampling-unit pc-sampling-method pc-sampling-interval",
        verdict: Verdict::Refused("PC sampling", "use rocprofv3 for it, in a run of its own"),
    },
    Family {
        switches: "advanced-thread-trace att att-serialize-all att-no-intercept att-no-detail \
                   att-perfcounter-target-only",
        with_values: "att-library-path att-target-cu att-simd-select att-buffer-size \
                      att-shader-engine-mask att-gpu-index att-perfcounters att-perfcounter-ctrl \
                      att-activity att-consecutive-kernels att-resource-mode",
        verdict: Verdict::Refused("thread trace", "use rocprofv3 for it, in a run of its own"),
    },
    Family {
        switches: "rocdecode-trace rocjpeg-trace rocshmem-trace hipfile-trace",
        with_values: "",
        verdict: Verdict::Refused(
            "tracing of calls into rocDecode, rocJPEG, rocSHMEM or hipFile",
            "use --runtime-trace for the HIP calls and kernels that they make, or rocprofv3",
        ),
    },
    Family {
        switches: "pytorch-trace",
        with_values: "",
        verdict: Verdict::Refused(
            "built-in PyTorch hooks",
            "run the code under torch.autograd.profiler.emit_nvtx(), and use --marker-trace",
        ),
    },
    Family {
        switches: "kfd-trace kfd-page-migration-trace kfd-page-mapping-trace kfd-queue-trace \
                   kfd-dropped-events-trace",
        with_values: "",
        verdict: Verdict::Refused(
            "tracing of the kernel driver's page migrations and queue evictions",
            "use rocprofv3 for it",
        ),
    },
    Family {
        switches: "attach-children attach-sync-output",
        with_values: "pid attach attach-duration-msec",
        verdict: Verdict::Refused(
            "attaching to a running process",
            "start the program with `rocscope run --start-paused`, and use `rocscope ctl DIR resume`",
        ),
    },
    Family {
        switches: "",
        with_values: "benchmark-mode",
        verdict: Verdict::Refused(
            "rocprofv3's benchmarks of itself",
            "to see what tracing costs, time the program with and without `rocscope run`",
        ),
    },
    Family {
        switches: "",
        with_values: "perfetto-buffer-size perfetto-buffer-fill-policy perfetto-shmem-size-hint",
        verdict: Verdict::Needless(
            "the pftrace file is streamed, through no buffer that could fill",
        ),
    },
    Family {
        switches: "readlink realpath suppress-marker-preload",
        with_values: "rocm-root sdk-version sdk-soversion",
        verdict: Verdict::Needless(
            "rocscope loads no ROCm library, and traces those that the program does",
        ),
    },
    Family {
        switches: "disable-signal-handlers",
        with_values: "",
        verdict: Verdict::Needless("rocscope installs no signal handler in the program"),
    },
];

impl Family {
    fn flags(&self) -> impl Iterator<Item = Arg> {
        let flag = |name: &'static str| {
            let short = SHORT_FORMS.iter().find(|(long, _)| *long == name).map(|(_, short)| *short);
            Arg::new(name).long(name).short(short).hide(true)
        };
        // A flag that takes any number of values could swallow the program's name. That is harmless
        // only if the flag is refused anyway.
        let count = match self.verdict {
            Verdict::Refused(..) => clap::builder::ValueRange::new(0..),
            Verdict::Needless(_) => 1.into(),
        };
        let with_values = self.with_values.split_whitespace().map(move |name| {
            flag(name)
                .num_args(count)
                .action(ArgAction::Append)
                .value_parser(ValueParser::os_string())
        });
        self.switches.split_whitespace().map(move |name| flag(name).switch()).chain(with_values)
    }
}

/// The flags that were given, each with its verdict.
pub(crate) struct UnsupportedFlags(Vec<(String, &'static Verdict)>);

impl UnsupportedFlags {
    /// A note for each flag that is not needed, unless there is one to refuse.
    pub(crate) fn notes(&self) -> Result<Vec<String>, Misuse> {
        let judge = |(name, verdict): &(String, &Verdict)| match verdict {
            Verdict::Refused(what, instead) => Err(Misuse(format!(
                "--{name} is for {what}, which rocscope does not offer; {instead}"
            ))),
            Verdict::Needless(why) => Ok(format!("--{name} is not needed: {why}")),
        };
        self.0.iter().map(judge).collect()
    }
}

impl Args for UnsupportedFlags {
    fn augment_args(command: Command) -> Command {
        command.args(FAMILIES.iter().flat_map(Family::flags))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for UnsupportedFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Vec::new();
        for family in FAMILIES {
            let is_on = |name: &&str| matches.get_one(name) == Some(&true);
            let with_values = family.with_values.split_whitespace();
            let with_values = with_values.filter(|name| matches.contains_id(name));
            let names = family.switches.split_whitespace().filter(is_on).chain(with_values);
            given.extend(names.map(|name| (name.to_owned(), &family.verdict)));
        }
        Ok(Self(given))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
