//! The flags for a parallel job: its run's id, the ranks to trace, and where ranks are read from.

use std::ops::RangeInclusive;
use std::str::FromStr;

use clap::Args;
use rocscope_store::{JobRank, RANK_VARIABLES};

use crate::error::Misuse;
use crate::flags::switch::Switch;
use crate::flags::variables;

const MAX_ID_BYTES: usize = 100;

#[derive(Args)]
#[command(next_help_heading = "Parallel jobs")]
pub(crate) struct JobFlags {
    /// Join the run with this id, or begin it [default: one for each launch or job]
    #[arg(long, value_name = "ID", value_parser = read_id)]
    pub(crate) run_id: Option<String>,
    /// Trace and export only these ranks, such as 0-3,8
    #[arg(long, value_name = "RANKS")]
    pub(crate) profile_mpi_ranks: Option<Ranks>,
    /// The variable that holds a process's rank, for a launcher that is not known
    #[arg(long, value_name = "NAME")]
    mpi_world_rank_variable: Option<String>,
    /// The one that holds the job's size
    #[arg(long, value_name = "NAME", requires = "mpi_world_rank_variable")]
    mpi_world_size_variable: Option<String>,
    /// End only when the other ranks have written their files too
    #[arg(long, switch())]
    pub(crate) process_sync: Option<bool>,
}

impl JobFlags {
    /// Checks the variables that the flags name. They may be unset, as when the job's launcher comes after ours.
    pub(crate) fn check(&self) -> Result<(), Misuse> {
        let mut names = self.mpi_world_rank_variable.iter().chain(&self.mpi_world_size_variable);
        names.try_for_each(|name| variables::check_number(name))
    }

    /// This launcher's place in a job.
    pub(crate) fn place(&self) -> Option<JobRank> {
        JobRank::from_variables(|name| match name {
            RANK_VARIABLES => self.rank_variables(),
            _ => std::env::var(name).ok(),
        })
    }

    /// Whether other launchers may be in the same run.
    pub(crate) fn is_shared(&self) -> bool {
        self.run_id.is_some() || self.place().is_some()
    }

    /// Whether this launcher's rank is not among those to trace.
    pub(crate) fn is_left_out(&self) -> bool {
        let chosen = self.profile_mpi_ranks.as_ref().zip(self.place());
        chosen.is_some_and(|(ranks, place)| !ranks.contains(place.rank))
    }

    /// The names of the user's own variables, as `RANK,SIZE`.
    pub(crate) fn rank_variables(&self) -> Option<String> {
        let size = self.mpi_world_size_variable.as_deref().unwrap_or_default();
        self.mpi_world_rank_variable.as_ref().map(|rank| format!("{rank},{size}"))
    }
}

fn read_id(id: &str) -> Result<String, &'static str> {
    let is_unfit = |character: char| character == '/' || character.is_control();
    if id.is_empty() || id.len() > MAX_ID_BYTES || id.starts_with('.') || id.contains(is_unfit) {
        return Err("it names a folder: give 1 to 100 bytes, with no / and no dot in front");
    }
    Ok(id.to_owned())
}

/// Some ranks, written as `0-3,8`, or `all`.
#[derive(Clone)]
pub(crate) struct Ranks(Vec<RangeInclusive<u32>>);

impl Ranks {
    pub(crate) fn are_all(&self) -> bool {
        self.0.contains(&(0..=u32::MAX))
    }

    pub(crate) fn contains(&self, rank: u32) -> bool {
        self.0.iter().any(|span| span.contains(&rank))
    }
}

impl FromStr for Ranks {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let span = |span: &str| {
            let (first, last) = span.split_once('-').unwrap_or((span, span));
            Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
                .filter(|span| !span.is_empty())
        };
        let spans = match text.trim() {
            "all" => Some(vec![0..=u32::MAX]),
            list => list.trim_end_matches(',').split(',').map(span).collect(),
        };
        spans.map(Self).ok_or("give ranks and spans of them, such as 0-3,8")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_lists_of_spans() {
        let ranks: Ranks = "0-2, 8".parse().unwrap();
        assert_eq!(Vec::from_iter((0..10).filter(|rank| ranks.contains(*rank))), [0, 1, 2, 8]);
        assert!(["", "3-1", "-1", "1-2-3", "x"].iter().all(|text| text.parse::<Ranks>().is_err()));
    }
}
