//! Jobs of many ranks: real Open MPI on this machine's loopback, and other launchers' variables.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use rocscope_plugin::{ProcessInfo, SystemOp};
use rocscope_tests::scenarios::script;
use rocscope_tests::{CommandExt, Running, Sandbox, Trace, set_up};

const MPI_FLAGS: &str = "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 \
                         --mca btl self,vader --mca btl_vader_single_copy_mechanism none \
                         --mca oob_tcp_if_include lo";
const STEP: &str = "gpu=$KERNELS launch=quick sync mpi";

fn mpirun(sandbox: &Sandbox, flags: &str) -> Command {
    let mut command = sandbox.command(set_up("mpirun"), &format!("{MPI_FLAGS} {flags}"));
    // Two that start at once would race to make the one folder in /tmp.
    command.env("OMPI_MCA_orte_tmpdir_base", sandbox.path(""));
    command
}

/// Each process's own record, by rank: what it says, and its time.
fn processes(sandbox: &Sandbox, folder: &str) -> Vec<(ProcessInfo, u64)> {
    let mut found = Vec::new();
    for process in sandbox.processes_in(folder) {
        let trace = Trace::read(&process);
        found.push((trace.info(), trace.records_of(SystemOp::Process).next().unwrap().start_ns()));
    }
    found.sort_by_key(|(info, _)| info.rank_plus_one);
    found
}

#[track_caller]
fn assert_files_of_eight_ranks(sandbox: &Sandbox, folder: &str) {
    for rank in 0..8 {
        let prefix = format!("{folder}/x_{rank}");
        assert_eq!(sandbox.marks(&prefix), [format!("before {rank}"), format!("after {rank}")]);
        assert_eq!(sandbox.column(&format!("{prefix}_kernel_trace.csv"), "Kernel_Name"), ["quick"]);
    }
    assert_eq!(sandbox.files(folder).iter().filter(|name| name.contains("marker")).count(), 8);
}

#[test]
fn mpirun_in_front_gives_one_run_that_its_ranks_can_export_in_parallel() {
    let sandbox = Sandbox::new();
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64;
    let (began, launch) =
        (now(), sandbox.launch_script("", "--simulate -d out -o x -f csv pftrace", STEP));
    let run = mpirun(&sandbox, "-n 8").wrapping(&launch).run().success();
    assert_eq!(sandbox.runs("out"), [8]);
    assert_files_of_eight_ranks(&sandbox, "out");
    assert!((0..8).all(|rank| sandbox.path(format!("out/x_{rank}_results.pftrace")).exists()));
    assert_eq!(run.stderr.matches("The trace is in out").count(), 1, "{run}");

    // On the wall clock, no rank leaves the barrier before all have come to it.
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for (rank, (info, start_ns)) in (0..).zip(processes(&sandbox, "out")) {
        assert_eq!((info.rank_plus_one, info.job_size), (rank + 1, 8));
        let times =
            sandbox.column(&format!("out/x_{rank}_marker_api_trace.csv"), "Start_Timestamp");
        let unix_ns = |time: &String| time.parse::<u64>().unwrap() - start_ns + info.unix_time_ns;
        before.push(unix_ns(&times[0]));
        after.push(unix_ns(&times[1]));
    }
    assert!(before.iter().max() < after.iter().min());
    assert!(before.iter().chain(&after).all(|time| (began..now()).contains(time)));

    let export = sandbox.rocscope("export out -d shares -o x -f csv");
    mpirun(&sandbox, "-n 3").wrapping(&export).run().success();
    assert_files_of_eight_ranks(&sandbox, "shares");
    let mut one_task = sandbox.rocscope("export out -d third -o x -f csv");
    one_task.envs([("PMI_RANK", "2"), ("PMI_SIZE", "3")]).run().success();
    let mut marked = sandbox.files("third");
    marked.retain(|name| name.contains("marker"));
    assert_eq!(marked, ["x_2_marker_api_trace.csv", "x_5_marker_api_trace.csv"]);

    mpirun(&sandbox, "-n 8")
        .wrapping(&sandbox.launch_script("", "-d out", "mark=again"))
        .run()
        .success();
    assert_eq!(sandbox.runs("out"), [8, 8]);
}

#[test]
fn mpirun_behind_gives_one_run_and_one_timeline() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.rocscope("run --simulate -d out -o x -f csv pftrace");
    command.launching(mpirun(&sandbox, "-n 8").wrapping(&script(STEP))).run().success();
    assert_eq!(sandbox.runs("out"), [8]);
    assert_files_of_eight_ranks(&sandbox, "out");
    let mut timelines = sandbox.files("out");
    timelines.retain(|name| name.ends_with(".pftrace"));
    assert_eq!(timelines, ["x_results.pftrace"]);
}

#[test]
fn mpirun_behind_carries_the_tracer_to_a_machine_that_inherits_nothing() {
    let sandbox = Sandbox::new();
    let agent = sandbox.path("remote-shell");
    fs::write(&agent, "#!/bin/sh\nshift\nexec env -i PATH=\"$PATH\" sh -c \"$*\"\n").unwrap();
    fs::set_permissions(&agent, fs::Permissions::from_mode(0o755)).unwrap();
    let hosts = "--mca if_base_do_not_resolve 1 -H localhost,127.0.0.2 -n 2 -x ASKED_FOR";
    let mut job = mpirun(&sandbox, hosts);
    job.args(["--mca", "plm_rsh_agent"])
        .arg(&agent)
        .envs([("ASKED_FOR", "yes"), ("OTHER", "here")]);
    job.wrapping(&script("mark=$ASKED_FOR mark=$OTHER"));
    sandbox.rocscope("run -d out -o r%rank% -f csv").launching(&job).run().success();
    assert_eq!([sandbox.marks("out/r0"), sandbox.marks("out/r1")], [["yes", "here"], ["yes", ""]]);
}

#[test]
fn a_job_is_one_run_and_a_restart_or_the_next_job_is_another() {
    let sandbox = Sandbox::new();
    let slurm = "SLURM_JOB_ID=7 SLURM_NTASKS=2 SLURM_STEP_ID=0 SLURM_PROCID=#";
    let torch = "TORCHELASTIC_RUN_ID=none MASTER_PORT=29500 WORLD_SIZE=2 RANK=#";
    let jobs = [
        slurm,
        &format!("{slurm} SLURM_STEP_ID=1"),
        &format!("{slurm} SLURM_RESTART_COUNT=1"),
        slurm,
        torch,
        torch,
        &format!("{torch} TORCHELASTIC_RESTART_COUNT=1"),
        "FLUX_JOB_ID=f2a FLUX_JOB_SIZE=2 FLUX_TASK_RANK=#",
        "FLUX_JOB_ID=f2b FLUX_JOB_SIZE=2 FLUX_TASK_RANK=#",
        "PMI_SIZE=2 PMI_RANK=#",
        "PMI_SIZE=2 PMI_RANK=#",
    ];
    for (count, job) in (1..).zip(jobs) {
        for rank in ["1", "0"] {
            sandbox
                .launch_script(&job.replace('#', rank), "-q -d out", &format!("mark=job{count}"))
                .run()
                .success();
        }
        assert_eq!(sandbox.runs("out"), vec![2; count], "{job}");
    }
    sandbox.rocscope("export out -f csv -d last -o x").run().success();
    assert_eq!([sandbox.marks("last/x_0"), sandbox.marks("last/x_1")], [["job11"]; 2]);

    for variables in ["", "RANK=0", "RANK=0 SLURM_JOB_ID=8"] {
        sandbox.launch_script(variables, "-d named --run-id mine", "mark=a").run().success();
    }
    sandbox.rocscope("export named/mine.rocscope -f csv").run().success();
    assert_eq!((sandbox.runs("named/mine.rocscope"), sandbox.files("named").len()), (vec![3], 3));
}

#[test]
fn a_job_with_no_id_does_not_take_the_places_that_an_earlier_one_left_free() {
    let launch = |sandbox: &Sandbox, flags: &str, ranks: &[u32]| {
        for rank in ranks {
            let variables = format!("PMI_SIZE=3 PMI_RANK={rank}");
            // A rank that is left out has no ROCTx to call.
            let words = if flags.is_empty() || *rank == 0 { "mark=a" } else { "say=a" };
            sandbox.launch_script(&variables, &format!("-q -d out {flags}"), words).run().success();
        }
    };
    let sandbox = Sandbox::new();
    launch(&sandbox, "--profile-mpi-ranks 0", &[0, 1, 2]);
    launch(&sandbox, "", &[2, 1, 0]);
    assert_eq!(sandbox.runs("out"), [1, 3]);

    // Only one of the first job's ranks was ever started.
    let sandbox = Sandbox::new();
    launch(&sandbox, "", &[0]);
    launch(&sandbox, "", &[0, 1, 2]);
    assert_eq!(sandbox.runs("out"), [1, 3]);
}

/// A stand-in for MPICH's server on one machine: it gives each rank a socket of its own making.
const PMI_SERVER: &str = r#"
import os, socket, subprocess, sys
for line in sys.stdin:
    ours, theirs = socket.socketpair()
    place = dict(PMI_RANK=line.strip(), PMI_SIZE="3", PMI_FD=str(theirs.fileno()))
    subprocess.run(sys.argv[1:], env=os.environ | place, pass_fds=[theirs.fileno()],
                   stdin=subprocess.DEVNULL, check=True)
    print("ran", line, flush=True)
"#;

#[test]
fn two_jobs_of_mpich_whose_ranks_take_turns_are_two_runs() {
    let sandbox = Sandbox::new();
    let mut servers = ["first", "second"].map(|job| {
        let mut python = sandbox.command("python3", "-c");
        python.arg(PMI_SERVER);
        python.wrapping(&sandbox.launch_script("", "-q -d out", &format!("mark={job}"))).start()
    });
    for (job, rank) in [(0, 0), (1, 1), (1, 0), (0, 2), (0, 1), (1, 2)] {
        servers[job].send(&format!("{rank}\n"));
        servers[job].wait_for_output(&format!("ran {rank}"));
    }
    servers.into_iter().for_each(|server| drop(server.wait().success()));
    assert_eq!(sandbox.runs("out"), [3, 3]);
    sandbox.rocscope("export out -f csv -d last -o x").run().success();
    assert_eq!([0, 1, 2].map(|rank| sandbox.marks(&format!("last/x_{rank}"))), [["second"]; 3]);
}

#[test]
fn names_that_the_ranks_scripts_made_different_stay_as_they_are() {
    let sandbox = Sandbox::new();
    for rank in 0..4 {
        let flags = format!("-f csv -d . -o own{rank} --profile-mpi-ranks 0,2-3");
        let words = if rank == 1 { "say=$LD_PRELOAD" } else { "mark=a" };
        let run = sandbox.launch_script(&format!("RANK={rank}"), &flags, words).run().success();
        assert!(!run.stdout.contains("rocscope"), "{run}");
    }
    assert_eq!(sandbox.files(""), [0, 2, 3].map(|rank| format!("own{rank}_marker_api_trace.csv")));
    assert_eq!(sandbox.runs(""), [3]);
}

#[test]
fn process_sync_holds_a_rank_until_the_others_have_written() {
    let sandbox = Sandbox::new();
    let flags = "-f csv -d . -o r%r --process-sync";
    let mut slow = sandbox.launch_script("RANK=0", flags, "mark=a say=ready wait").start();
    slow.wait_for_output("ready");
    let mut quick = sandbox.launch_script("RANK=1", flags, "mark=a").start();
    quick.wait_for_message("The trace is in");
    slow.send("\n");
    quick.wait().success();
    assert_eq!(sandbox.marks("r0"), ["a"]);
    slow.wait().success();
}

/// Each launch becomes its program anew, and so gives two processes with one id.
#[test]
fn sixty_four_processes_with_one_new_folder_and_one_name_give_as_many_traces() {
    for (variables, runs) in [("SLURM_JOB_ID=7 SLURM_PROCID=#", vec![64]), ("", vec![2; 32])] {
        let sandbox = Sandbox::new();
        let start = |n: usize| {
            let words = format!("mark={} say=ready wait exec mark={}", 2 * n, 2 * n + 1);
            sandbox
                .launch_script(
                    &variables.replace('#', &n.to_string()),
                    "-q -f csv -d new/folder -o same",
                    &words,
                )
                .start()
        };
        let mut launches: Vec<Running> = (0..32).map(start).collect();
        launches.iter_mut().for_each(|launch| drop(launch.wait_for_output("ready")));
        launches.iter_mut().for_each(|launch| launch.send("\n"));
        launches.into_iter().for_each(|launch| drop(launch.wait().success()));

        assert_eq!(sandbox.runs("new/folder"), runs);
        let files = sandbox.files("new/folder");
        let rows = Vec::from_iter(
            files.iter().flat_map(|name| sandbox.rows(&format!("new/folder/{name}"))),
        );
        let distinct =
            |column: &str| rows.iter().map(|row| &row[column]).collect::<BTreeSet<_>>().len();
        assert_eq!((files.len(), distinct("Function"), distinct("Process_Id")), (64, 64, 32));
    }
}
