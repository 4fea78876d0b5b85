//! Placeholders in `-o` and `-d`.

use std::process::Command;

use rocscope_tests::scenarios::script;
use rocscope_tests::{CommandExt, Sandbox, rocscope};

const ENDING: &str = "_marker_api_trace.csv";

#[test]
fn every_placeholder_has_its_value() {
    let sandbox = Sandbox::new();
    let name = "%hostname%,%h/{pid},%p,%ppid%,%pgid%,%nid%/%rank%,%r,%size%,%s,%job%,%j/%tag%,%args%,%argt%/\
                %arg1%,%arg7%-_/%env{A}%,$ENV{A},%q{B}x,%env{UNSET}%/%launch_date%,{launch_time},100%";
    let variables =
        "SLURM_JOB_ID=77 SLURM_PROCID=3 SLURM_NTASKS=4 A=/x/%p B=b ROCPROF_TIME_FORMAT=in%Y";
    let date =
        |format: &str| Command::new("date").arg(format).run().success().stdout.trim().to_owned();
    let before = date("+%F,in%Y");
    let running = sandbox
        .launch_script(variables, &format!("-f csv -d out -o {name}"), "mark=../a pop")
        .start();
    let launcher = running.id();
    running.wait().success();

    let file = sandbox.files("out").remove(0);
    let (host, pid) = (host_name(), sandbox.column(&format!("out/{file}"), "Process_Id").remove(0));
    let expected = |date: String| {
        format!(
            "{host},{host}/{pid},{pid},{launcher},{launcher},3/3,3,4,4,77,77/\
             script,mark=.._a_pop,scriptmark=.._a_pop/mark=.._a,x_%p,x_%p,bx,/{date},100%{ENDING}"
        )
    };
    assert!([before, date("+%F,in%Y")].map(expected).contains(&file), "{file}");
}

#[test]
fn ranks_come_from_every_launcher() {
    for (variables, flags, name) in [
        ("SLURM_PROCID=1 SLURM_NTASKS=2", "", "1of2"),
        ("OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3 SLURM_PROCID=0", "", "2of3"),
        ("PMI_RANK=3 PMI_SIZE=4", "", "3of4"),
        ("PMIX_RANK=4", "", "4of1"),
        ("RANK=5 WORLD_SIZE=6 SLURM_PROCID=0", "", "5of6"),
        ("ME=6 US=7 RANK=0", "--mpi-world-rank-variable ME --mpi-world-size-variable US", "6of7"),
        ("", "", "0of1"),
    ] {
        let sandbox = Sandbox::new();
        sandbox
            .launch_script(variables, &format!("{flags} -f csv -d . -o %rank%of%size%"), "mark=a")
            .run()
            .success();
        assert_eq!(sandbox.files(""), [format!("{name}{ENDING}")]);
    }
}

#[test]
fn folders_for_each_process_hold_its_exports_and_the_one_above_the_trace() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.rocscope("run -f csv -d %cwd%/%env{EXPERIMENT}%/r%env{RANK}% -o x");
    let inner = script("");
    command.env("EXPERIMENT", "a secret name").args(["--", "sh", "-c"]);
    command.arg("RANK=0 $0 mark=zero; RANK=1 $0 mark=one").arg(inner.get_program()).run().success();
    assert_eq!(sandbox.marks("a_secret_name/r0/x"), ["zero"]);
    assert_eq!(sandbox.marks("a_secret_name/r1/x"), ["one"]);
    assert_eq!(sandbox.runs("a_secret_name"), [2]);

    let mut search = sandbox.command("grep", "-r -l --exclude=*.csv secret a_secret_name");
    assert_eq!(search.run().exit_code(1).stdout, "", "the trace holds a variable's value");
}

#[test]
fn rocprofv3s_variables_are_the_defaults_and_a_later_run_replaces_the_files() {
    let sandbox = Sandbox::new();
    for text in ["first", "second"] {
        let variables = "ROCPROF_OUTPUT_PATH=%tag%-out ROCPROF_OUTPUT_FILE_NAME=x";
        sandbox.launch_script(variables, "-f csv", &format!("mark={text}")).run().success();
        assert_eq!(sandbox.marks("script-out/x"), [text]);
    }
    assert_eq!((sandbox.files("").len(), sandbox.runs("script-out")), (1, vec![1, 1]));
}

#[test]
fn a_command_cannot_steer_files_out_of_the_folder_or_make_a_name_too_long() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("bash", "-c");
    command.arg(r#"exec "$0" run -f csv -d out -o %arg0%/%argv% -- bash -c 'exec -a .. "$0" "$1"' "$1" "$2""#);
    command.arg(rocscope()).arg(script("").get_program()).arg(format!("mark={}", "é".repeat(500)));
    command.run().success();
    let files = sandbox.files("");
    assert!(files.len() == 1 && files[0].starts_with("out/_mark=é"), "{files:?}");
}

fn host_name() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim().to_owned()
}
