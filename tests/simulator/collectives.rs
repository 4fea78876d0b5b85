//! Collective kernels, which wait for their peers in other processes.

use std::path::Path;
use std::process::Command;

use rocscope_gpu_sim_interface::{JOURNAL_VARIABLE, KERNEL_TIMES_VARIABLE, journal};
use rocscope_tests::{CommandExt, Journal, Running, program};

const KERNEL_NS: u64 = 50_000;

/// Starts one rank of the communicator with this name.
fn start_rank(folder: &Path, communicator: &str, rank: u32, ranks: u32) -> Running {
    let mut command = Command::new(program("simulator/collectives.hip"));
    command.arg(folder.join(communicator)).args([rank, ranks].map(|number| number.to_string()));
    command.on_simulator(1).env(JOURNAL_VARIABLE, folder);
    command.env(KERNEL_TIMES_VARIABLE, format!("nccl={KERNEL_NS}ns")).start()
}

/// Waits for a rank's kernels, and returns the start and the end of each.
fn finish(mut rank: Running, folder: &Path) -> Vec<(u64, u64)> {
    let path = journal::path(folder, rank.id());
    rank.send("wait\n");
    rank.wait().success();
    let journal = Journal { rows: journal::read(&path).unwrap() };
    journal.kernels().iter().map(|row| (row.start, row.end.unwrap())).collect()
}

#[test]
fn a_collective_ends_its_set_time_after_its_last_rank_starts() {
    const COLLECTIVES: usize = 40;
    let folder = tempfile::tempdir().unwrap();
    let mut ranks = [0, 1, 2].map(|rank| start_rank(folder.path(), "world", rank, 3));
    let launches = "collective\n".repeat(COLLECTIVES);
    for early in [0, 2] {
        ranks[early].send(&format!("{launches}query\n"));
        ranks[early].wait_for_output("waiting");
    }
    ranks[1].send(&launches);

    let kernels = ranks.map(|rank| finish(rank, folder.path()));
    assert!(kernels[0][0].0 + 20_000_000 < kernels[1][0].0, "{kernels:?}");
    for number in 0..COLLECTIVES {
        let times = kernels.each_ref().map(|of_rank| of_rank[number]);
        let last_start = times.iter().map(|(start, _)| *start).max().unwrap();
        assert_eq!(times.map(|(_, end)| end), [last_start + KERNEL_NS; 3], "collective {number}");
    }
}

#[test]
fn only_its_own_communicator_or_an_abort_releases_a_collective() {
    let folder = tempfile::tempdir().unwrap();
    let mut ranks = [("left", 0), ("right", 1)]
        .map(|(communicator, rank)| start_rank(folder.path(), communicator, rank, 2));
    for rank in &mut ranks {
        rank.send("send wait collective\n");
        rank.wait_for_output("finished");
    }
    for mut rank in ranks {
        rank.send("query abort\n");
        rank.wait_for_output("waiting");
        let kernels = finish(rank, folder.path());
        let [send, collective] = [0, 1].map(|index| kernels[index].1 - kernels[index].0);
        assert_eq!(send, KERNEL_NS);
        assert!(collective > KERNEL_NS);
    }
}
