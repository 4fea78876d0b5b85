//! Puts the launchers of one parallel job into one run. They cannot talk to each other, so each
//! derives the run's id from the job's variables, and they leave notes in the run's folder.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, RandomState};
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use rocscope_export_kit::DEFAULT_PATTERN;
use rocscope_store::{JobLauncher, JobRank, LAUNCHER_VARIABLE, RANK_VARIABLES, RankClaim, Run};

use crate::flags::cluster::JobFlags;
use crate::flags::placeholders::{Destination, host_name};
use crate::terminal::print_line;

const OPEN_MPI_FILES: &str = "OMPI_MCA_mca_base_envar_file_prefix";

/// How long `--process-sync` waits. The other ranks may themselves be waiting for this one, in a
/// collective that it will never join.
const LONGEST_SYNC: Duration = Duration::from_secs(120);

/// The variables that have one value in all ranks of an `mpirun`. Each MPI sets some of them.
const MPI_IDS: [&str; 7] = [
    "PMIX_NAMESPACE",
    "OMPI_MCA_ess_base_jobid",
    // Open MPI 4's job ids have only 16 bits that vary; this key is random.
    "OMPI_MCA_orte_precondition_transports",
    "PMI_JOBID",
    "PMI_KVSNAME",
    "MPIRUN_ID",
    "PALS_APID",
];
const TORCH_IDS: [&str; 3] = ["TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"];
/// A job's id is unique only in its instance of Flux, and instances nest.
const FLUX_IDS: [&str; 2] = ["FLUX_JOB_ID", "FLUX_JOB_ID_PATH"];
const SCHEDULER_IDS: [&str; 3] = ["PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"];

/// The variables from which the program's processes learn their ranks, and which launcher is theirs.
pub(crate) fn variables(flags: &JobFlags, member: Option<&Member>) -> [(&'static str, String); 2] {
    let token = member.and_then(|member| member.token.clone());
    [
        (RANK_VARIABLES, flags.rank_variables().unwrap_or_default()),
        (LAUNCHER_VARIABLE, token.unwrap_or_default()),
    ]
}

/// Takes the place of a rank that is not traced, so that the same rank of the next job does not.
pub(crate) fn hold_place(flags: &JobFlags, trace_folder: &Path) {
    if flags.run_id.is_none()
        && let Some(place) = flags.place()
    {
        // A rank that is not traced has to run even if it cannot write there.
        let _ = claim(trace_folder, place);
    }
}

/// A launcher in its run.
pub(crate) struct Member {
    /// The run, which shows only this launcher's processes.
    pub(crate) run: Run,
    pub(crate) rank: Option<u32>,
    /// When it joined, as Unix time.
    since: Duration,
    /// What marks its processes, if there may be other launchers'.
    token: Option<String>,
    /// The note that says that another launcher has the same `-d` and `-o`.
    shared_names: String,
}

impl Member {
    /// Begins a run, or joins the job's.
    pub(crate) fn join(
        flags: &JobFlags,
        trace_folder: &Path,
        destination: &Destination,
    ) -> Result<Self, rocscope_store::Error> {
        let since = UNIX_EPOCH.elapsed().unwrap_or_default();
        let place = flags.place();
        let id = match (&flags.run_id, place) {
            (Some(id), _) => id.clone(),
            (None, Some(place)) => claim(trace_folder, place)?,
            (None, None) => {
                format!("{}.{:09}-{}", since.as_secs(), since.subsec_nanos(), std::process::id())
            }
        };
        let mut run = Run::create(trace_folder, &id)?;
        let pattern = destination.pattern.as_deref().unwrap_or(DEFAULT_PATTERN);
        let names = hash((&destination.folder, pattern.replace("%hostname%", &host_name())));
        let shared_names = format!("names-{names:016x}-shared");
        // The token is random, because launchers in containers may share a host name and a process id.
        let token =
            flags.is_shared().then(|| format!("{:012x}", RandomState::new().hash_one(()) >> 16));
        if let Some(token) = &token {
            if run.note(&format!("names-{names:016x}")).is_ok_and(|is_first| !is_first) {
                // Without this note the exporters still keep their files apart, under less regular names.
                let _ = run.note(&shared_names);
            }
            run = run.only_of(token);
        }
        Ok(Self { run, since, token, rank: place.map(|place| place.rank), shared_names })
    }

    /// What the exporters need to keep their files apart from other launchers'.
    pub(crate) fn export_options(&self) -> Vec<(&'static str, String)> {
        let part = self.rank.map(|rank| rank.to_string()).or_else(|| self.token.clone());
        let mut options = vec![
            ("run", self.run.id()),
            ("claims", self.run.folder().display().to_string()),
            ("claims-since", self.since.as_nanos().to_string()),
            ("name-is-shared", self.run.has_note(&self.shared_names).to_string()),
        ];
        options.extend(part.map(|part| ("part", part)));
        options
    }

    /// Has Open MPI's `mpirun` pass our variables to ranks on other machines, which get only those
    /// that it is told to. We list them in a file, because Open MPI's variable for such a list
    /// cannot be combined with the user's own `-x`.
    pub(crate) fn pass_on_to_other_machines(&self, command: &mut Command) -> io::Result<()> {
        let name =
            Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy();
        let file = self.run.folder().join("open-mpi-variables");
        // The variable is a list of files.
        let is_nameable = !file.to_string_lossy().contains([',', ':']);
        let is_mpirun =
            ["mpirun", "mpiexec", "orterun"].iter().any(|start| name.starts_with(start));
        if is_mpirun && is_nameable && std::env::var_os(OPEN_MPI_FILES).is_none() {
            let given = command
                .get_envs()
                .filter(|(_, value)| value.is_some_and(|value| !value.is_empty()));
            let lines: String = given.map(|(name, _)| format!("-x {}\n", name.display())).collect();
            std::fs::write(&file, lines)?;
            command.env(OPEN_MPI_FILES, file);
        }
        Ok(())
    }

    /// Takes back a run that is this launcher's alone, before any process is in it.
    pub(crate) fn withdraw(&self) {
        if self.token.is_none() {
            let _ = std::fs::remove_dir_all(self.run.folder());
        }
    }

    /// Returns whether this launcher is to print the summary. Of a job's ranks, only the first to
    /// ask is.
    pub(crate) fn claim_summary(&self) -> bool {
        self.rank.is_none() || self.run.note("summarised").unwrap_or(true)
    }

    /// Leaves the run, and waits until the other launchers have left it too.
    pub(crate) fn wait_for_others(self) {
        let folder = self.run.folder().to_owned();
        drop(self);
        let Some(run) = Run::find(&folder).ok().and_then(|mut runs| runs.pop()) else { return };
        // Only our sleeps count, so that a suspended job does not time out.
        let mut waited = Duration::ZERO;
        while run.is_launching() {
            if waited > LONGEST_SYNC {
                return print_line(format_args!(
                    "rocscope: other ranks are still running after {LONGEST_SYNC:?}; --process-sync waits no longer"
                ));
            }
            std::thread::sleep(crate::replay::FOLLOW_PERIOD);
            waited += crate::replay::FOLLOW_PERIOD;
        }
    }
}

/// Takes this launcher's place in its job's run, and returns the run's id.
fn claim(trace_folder: &Path, place: JobRank) -> Result<String, rocscope_store::Error> {
    let job = job_id(place, |name| std::env::var(name).ok());
    let host = host_name();
    let server = pmi_server().filter(|_| place.launcher == JobLauncher::Mpi);
    let rank =
        RankClaim { job: &job, rank: place.rank, server: server.map(|id| (host.as_str(), id)) };
    Run::claim(trace_folder, &rank)
}

/// What the tasks of one job have in common when they run one command line with one release.
pub(crate) fn invocation_id(place: JobRank) -> u64 {
    let job = job_id(place, |name| std::env::var(name).ok());
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    hash((job, place.size, arguments, env!("CARGO_PKG_VERSION")))
}

/// The id of the process that serves PMI to this one. MPICH gives a job no id, but it starts one such
/// process for each job on each machine, which hands every rank there a socket.
fn pmi_server() -> Option<u32> {
    let socket: libc::c_int = std::env::var("PMI_FD").ok()?.parse().ok()?;
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    let into = (&raw mut peer).cast();
    // SAFETY: `peer` has `size` bytes, and the call changes nothing about the descriptor.
    let status =
        unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, into, &mut size) };
    // In a container that cannot see the server, its id is 0.
    u32::try_from(peer.pid).ok().filter(|id| status == 0 && *id != 0)
}

/// An id that all of a job's ranks arrive at. Two jobs that get the same one after another are told
/// apart by [`Run::claim`].
fn job_id(place: JobRank, variable: impl Fn(&str) -> Option<String>) -> String {
    let number = |name: &str| variable(name)?.parse::<u64>().ok();
    let values = |names: &[&str]| names.iter().map(|name| variable(name)).collect::<Vec<_>>();
    let mut parts: Vec<String> = Vec::new();
    if let Some(job) = number("SLURM_JOB_ID") {
        // The ranks of an mpirun or a torchrun may be in different steps, or in none.
        let step = number("SLURM_STEP_ID").filter(|_| place.launcher == JobLauncher::Slurm);
        let step = step.map(|step| format!(".{step}")).unwrap_or_default();
        parts.push(format!("slurm-{job}{step}"));
        let restarts = number("SLURM_RESTART_COUNT").filter(|count| *count > 0);
        parts.extend(restarts.map(|count| format!("restart{count}")));
    }
    let (kind, mut identifiers) = match place.launcher {
        JobLauncher::Slurm if !parts.is_empty() => return parts.join("-"),
        JobLauncher::Slurm | JobLauncher::Named => ("job", values(&MPI_IDS)),
        JobLauncher::Mpi => ("mpi", values(&MPI_IDS)),
        JobLauncher::Flux => ("flux", values(&FLUX_IDS)),
        JobLauncher::Torch => ("torch", values(&TORCH_IDS)),
    };
    // Each machine's torchrun counts its own restarts, and has a log folder of its own.
    if place.launcher == JobLauncher::Torch && number("GROUP_WORLD_SIZE").unwrap_or(1) == 1 {
        identifiers.push(variable("TORCHELASTIC_RESTART_COUNT"));
        // The file is FOLDER/attempt_N/LOCAL_RANK/error.json.
        let log = variable("TORCHELASTIC_ERROR_FILE");
        identifiers.push(log.and_then(|log| Some(log.rsplit_once("/attempt_")?.0.to_owned())));
    }
    let short_hash = hash((identifiers, values(&SCHEDULER_IDS), place.size)) >> 32;
    parts.push(format!("{kind}-{short_hash:08x}"));
    parts.join("-")
}

/// A hash that is the same in every launcher of one release.
fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(environment: &str) -> String {
        let variable = |name: &str| {
            let pairs = environment.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.rev().find(|(known, _)| *known == name).map(|(_, value)| value.to_owned())
        };
        job_id(JobRank::from_variables(variable).unwrap(), variable)
    }

    #[test]
    fn the_ranks_of_a_job_agree_and_other_jobs_differ() {
        let slurm = "SLURM_JOB_ID=7 SLURM_STEP_ID=1 SLURM_PROCID=0";
        let mpi = "SLURM_JOB_ID=7 OMPI_COMM_WORLD_RANK=0 PMIX_NAMESPACE=a";
        let torch = "RANK=0 TORCHELASTIC_RUN_ID=none TORCHELASTIC_ERROR_FILE=/t/a/attempt_0/0/e";
        let nodes = "RANK=0 GROUP_WORLD_SIZE=2 MASTER_ADDR=a";
        let flux = "SLURM_JOB_ID=7 SLURM_PROCID=0 FLUX_JOB_ID=ƒ2a FLUX_TASK_RANK=0";
        assert_eq!(id(slurm), "slurm-7.1");
        for (job, change, is_same) in [
            (slurm, "SLURM_PROCID=5", true),
            (slurm, "SLURM_STEP_ID=2", false),
            (slurm, "SLURM_RESTART_COUNT=1", false),
            (mpi, "OMPI_COMM_WORLD_RANK=9 SLURM_STEP_ID=0 SLURM_PROCID=1", true),
            (mpi, "PMIX_NAMESPACE=b", false),
            (flux, "FLUX_TASK_RANK=3 SLURM_PROCID=1", true),
            (flux, "FLUX_JOB_ID=ƒ2b", false),
            (torch, "RANK=1 TORCHELASTIC_ERROR_FILE=/t/a/attempt_0/1/e", true),
            (torch, "TORCHELASTIC_ERROR_FILE=/t/b/attempt_0/0/e", false),
            (torch, "TORCHELASTIC_RESTART_COUNT=1", false),
            (
                nodes,
                "RANK=8 TORCHELASTIC_RESTART_COUNT=1 TORCHELASTIC_ERROR_FILE=/b/attempt_1",
                true,
            ),
            (nodes, "MASTER_ADDR=b", false),
        ] {
            assert_eq!(id(job) == id(&format!("{job} {change}")), is_same, "{job} {change}");
        }
    }
}
