//! The machine that the simulator shows, its settings, and its manners as a guest in a process.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rocscope_gpu_sim_interface::journal::{self, Kind};
use rocscope_gpu_sim_interface::{
    FAULTS_VARIABLE, GFX_VARIABLE, GPUS_VARIABLE, JOURNAL_VARIABLE, KERNEL_TIMES_VARIABLE,
};
use rocscope_tests::{CommandExt, Finished, Journal, Sandbox, eventually, rocminfo};

use crate::scenario::hsa;

const FIRST_GPUS_NAME: &str = "/sys/class/kfd/kfd/topology/nodes/1/name";

fn agents_named(name: &str, rocminfo: &Finished) -> usize {
    let is_name = |line: &&str| line.split_whitespace().eq(["Name:", name]);
    rocminfo.stdout.lines().filter(is_name).count()
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

#[test]
fn processes_that_start_together_each_see_their_own_gpus_and_leave_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let start = |gpus| {
        let places = ["HOME", "TMPDIR", "XDG_RUNTIME_DIR"].map(|name| (name, folder.path()));
        (gpus, rocminfo().on_simulator(gpus).envs(places).current_dir(&folder).start())
    };
    for (gpus, running) in (1..=8).map(start).collect::<Vec<_>>() {
        let run = running.wait().success();
        assert_eq!(agents_named("gfx90a", &run), gpus as usize, "{run}");
    }
    assert!(is_empty(folder.path()));
}

#[test]
fn the_architecture_can_be_chosen() {
    let run = rocminfo().on_simulator(2).env(GFX_VARIABLE, "gfx942").run().success();
    assert_eq!([agents_named("gfx942", &run), agents_named("gfx90a", &run)], [2, 0], "{run}");
}

#[test]
fn it_is_off_unless_asked_for() {
    let mut cat = Command::new("cat");
    let without = cat.arg(FIRST_GPUS_NAME).run();
    assert_eq!(cat.on_simulator(1).run().stdout, "simulated\n");
    let off = cat.env_remove(GPUS_VARIABLE).env(GFX_VARIABLE, "never read").run();
    assert_eq!(
        (off.status, off.stdout, off.stderr),
        (without.status, without.stdout, without.stderr)
    );
}

#[test]
fn it_tells_the_tracer_how_many_gpus_it_simulates() {
    let mut command = hsa("count_gpus").command;
    assert_eq!(command.on_simulator(3).run().success().stdout, "3");
    assert_eq!(command.env_remove(GPUS_VARIABLE).run().success().stdout, "0");
}

#[test]
fn a_process_that_wants_no_gpu_reads_no_setting_and_creates_nothing() {
    let folder = tempfile::tempdir().unwrap();
    for gfx in ["gfx90a", "never read"] {
        let mut shell = Command::new("sh");
        shell.args(["-c", "ls / | grep -x proc"]).on_simulator(1).env(GFX_VARIABLE, gfx);
        let run = shell.env(JOURNAL_VARIABLE, folder.path().join("journals")).run().success();
        assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("proc\n", ""));
    }
    assert!(is_empty(folder.path()));
}

#[test]
fn a_bad_setting_is_explained_and_leaves_no_gpu() {
    for (variable, value, advice) in [
        (GPUS_VARIABLE, "65", "from 1 to 64"),
        (GFX_VARIABLE, "gfx803", "one of gfx90a, gfx942, gfx950"),
        (KERNEL_TIMES_VARIABLE, "gemm=400", "ns, us, ms or s"),
        (FAULTS_VARIABLE, "drift,late", "remap, reversed, overlapping, drift"),
        (JOURNAL_VARIABLE, "/dev/null/journals", "a folder that you can write"),
    ] {
        let run = hsa("overtaking").env(variable, value).finish_untraced().0.exit_code(1);
        for expected in [variable, value, advice, "hsa_init"] {
            assert!(run.stderr.contains(expected), "no {expected:?} in\n{run}");
        }
    }
}

#[test]
fn errno_changes_only_on_failure() {
    hsa("keeps_errno").pass_untraced();
}

#[test]
fn a_refused_request_is_in_the_journal() {
    let (_, journal) = hsa("refused_request").pass_untraced();
    assert_eq!(journal.of(Kind::NotPerformed)[0].symbol, "kfd ioctl 0x7e");
}

#[test]
fn a_forked_child_neither_disturbs_nor_repeats_its_parents_work() {
    let sandbox = Sandbox::new();
    let forking = hsa("forked").kernel_times("slow=50ms").env(JOURNAL_VARIABLE, sandbox.root());
    forking.pass_untraced();
    let mut journals = Vec::from_iter(journal::read_folder(sandbox.root()).unwrap().into_values());
    journals.sort_by_key(Vec::len);
    let [child, parent] = journals.try_into().unwrap();
    assert_eq!(Journal { rows: parent }.kernel_names(), ["slow", "quick"]);
    assert_eq!(child, []);
}

#[test]
fn the_hardware_thread_blocks_signals_and_sleeps_while_a_kernel_runs() {
    let mut running = hsa("linger").kernel_times("endless=1000s").command.on_simulator(1).start();
    running.wait_for_output("running");
    let tasks = fs::read_dir(format!("/proc/{}/task", running.id())).unwrap();
    let mut statuses = tasks.map(|task| task.unwrap().path().join("status"));
    let status: PathBuf = statuses.find(|status| field(status, "Name") == "simulated-gpu").unwrap();

    let blocked = u64::from_str_radix(&field(&status, "SigBlk"), 16).unwrap();
    for signal in [libc::SIGINT, libc::SIGALRM, libc::SIGPROF, libc::SIGCHLD, libc::SIGRTMAX()] {
        assert_ne!(blocked & 1 << (signal - 1), 0, "signal {signal}");
    }

    let naps = || field(&status, "voluntary_ctxt_switches").parse::<u64>().unwrap();
    let before = naps();
    eventually(
        || if naps() >= before + 50 { Ok(()) } else { Err("the thread never sleeps".into()) },
    );
    running.wait().success();
}

fn field(status: &Path, name: &str) -> String {
    let text = fs::read_to_string(status).unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.unwrap().trim().to_owned()
}
