//! A process's rank in a parallel job, which the job's launcher puts in the environment.

/// This variable holds the names of two others, with a comma between them. Those give the rank and
/// the job's size, in place of the variables of any known launcher.
pub const RANK_VARIABLES: &str = "ROCSCOPE_RANK_VARIABLES";

/// Slurm numbers a batch script and an interactive shell as steps from this number on.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

/// The program that starts the processes of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobLauncher {
    /// torchrun, or anything else that follows PyTorch's convention.
    Torch,
    /// Any `mpirun` or `mpiexec`, and whatever else serves PMI or PMIx.
    Mpi,
    /// `flux run`.
    Flux,
    /// `srun`.
    Slurm,
    /// A launcher whose variables the user has named in [`RANK_VARIABLES`].
    Named,
}

/// Each launcher's variable for the rank, and those that may have the size. The innermost launcher
/// comes first: torchrun or mpirun under Slurm inherits one `SLURM_PROCID` for all of its processes.
const CONVENTIONS: [(JobLauncher, &str, &[&str]); 11] = [
    (JobLauncher::Torch, "RANK", &["WORLD_SIZE"]),
    (JobLauncher::Mpi, "OMPI_COMM_WORLD_RANK", &["OMPI_COMM_WORLD_SIZE"]),
    (JobLauncher::Mpi, "MV2_COMM_WORLD_RANK", &["MV2_COMM_WORLD_SIZE"]),
    (JobLauncher::Mpi, "PMI_RANK", &["PMI_SIZE"]),
    (JobLauncher::Mpi, "PMIX_RANK", &["PMIX_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"]),
    (JobLauncher::Mpi, "PALS_RANKID", &["PMI_SIZE"]),
    (JobLauncher::Flux, "FLUX_TASK_RANK", &["FLUX_JOB_SIZE"]),
    (JobLauncher::Slurm, "SLURM_PROCID", &["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"]),
    (JobLauncher::Mpi, "MPI_RANKID", &["MPI_NRANKS"]),
    (JobLauncher::Mpi, "MPI_LOCALRANKID", &["MPI_LOCALNRANKS"]),
    (JobLauncher::Mpi, "MPI_RANK", &["MPI_SIZE"]),
];

/// A process's rank in its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobRank {
    /// The launcher that gave the rank.
    pub launcher: JobLauncher,
    /// The rank, counted from 0.
    pub rank: u32,
    /// How many ranks there are, if the launcher says.
    pub size: Option<u32>,
}

impl JobRank {
    /// The rank of the calling process, if it is part of a job.
    pub fn of_this_process() -> Option<Self> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    /// Whether some launcher puts a rank into this variable.
    pub fn is_rank_variable(name: &str) -> bool {
        CONVENTIONS.iter().any(|(_, rank, _)| *rank == name)
    }

    /// Whether some launcher puts the job's size into this variable.
    pub fn is_size_variable(name: &str) -> bool {
        CONVENTIONS.iter().any(|(.., sizes)| sizes.contains(&name))
    }

    /// The rank of a process with this environment.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let number = |name: &str| variable(name)?.trim().parse::<u32>().ok();
        let read = |(launcher, rank, sizes): (JobLauncher, &str, &[&str])| {
            let rank = number(rank)?;
            let size = sizes.iter().find_map(|name| number(name)).filter(|size| *size > rank);
            Some(Self { launcher, rank, size })
        };
        // A batch script has the variables of task 0, although no other task was started with it.
        let is_slurm_script = match number("SLURM_STEP_ID") {
            Some(step) => step >= FIRST_SPECIAL_STEP,
            None => variable("SLURM_TASK_PID").is_some(),
        };
        let named = variable(RANK_VARIABLES).and_then(|names| {
            let (rank, size) = names.split_once(',')?;
            read((JobLauncher::Named, rank, &[size]))
        });
        let is_real = |rank: &Self| rank.launcher != JobLauncher::Slurm || !is_slurm_script;
        named.or_else(|| CONVENTIONS.into_iter().filter_map(read).find(is_real))
    }
}

#[cfg(test)]
mod tests {
    use super::JobRank;

    #[test]
    fn the_innermost_launcher_gives_the_rank_and_the_size() {
        let cases = [
            ("", None),
            ("RANK=x", None),
            ("SLURM_PROCID=3 SLURM_NTASKS=16 SLURM_STEP_NUM_TASKS=8", Some((3, Some(8)))),
            ("SLURM_PROCID=1 SLURM_NTASKS=2 RANK=9 WORLD_SIZE=16", Some((9, Some(16)))),
            ("SLURM_PROCID=0 OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8", Some((5, Some(8)))),
            ("SLURM_PROCID=0 SLURM_NTASKS=2 PMI_RANK=5 PMI_SIZE=8", Some((5, Some(8)))),
            ("SLURM_PROCID=0 SLURM_NTASKS=2 FLUX_TASK_RANK=5 FLUX_JOB_SIZE=8", Some((5, Some(8)))),
            ("FLUX_TASK_RANK=1 FLUX_JOB_SIZE=2 RANK=9 WORLD_SIZE=16", Some((9, Some(16)))),
            ("PMIX_RANK=2", Some((2, None))),
            ("SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_TASK_PID=77", None),
            ("SLURM_PROCID=0 SLURM_TASK_PID=77 SLURM_STEP_ID=4294967290", None),
            ("SLURM_PROCID=0 SLURM_TASK_PID=77 SLURM_STEP_ID=2", Some((0, None))),
            ("ROCSCOPE_RANK_VARIABLES=ME,US ME=1 US=4 RANK=3", Some((1, Some(4)))),
        ];
        for (environment, expected) in cases {
            let variable = |name: &str| {
                let mut pairs = environment.split(' ').filter_map(|pair| pair.split_once('='));
                pairs.find(|(known, _)| *known == name).map(|(_, value)| value.to_owned())
            };
            let found = JobRank::from_variables(variable).map(|found| (found.rank, found.size));
            assert_eq!(found, expected, "{environment}");
        }
    }
}
