//! The simulator's files in `/sys` and `/dev`.

use std::fs;
use std::process::Command;

use rocscope_gpu_sim_interface::GFX_VARIABLE;
use rocscope_tests::{CommandExt, Program};

fn shell(gpus: u32, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).on_simulator(gpus).env(GFX_VARIABLE, "gfx942");
    let run = shell.run().success();
    assert_eq!(run.stderr, "");
    run.stdout
}

#[test]
fn each_of_libcs_ways_reaches_them() {
    let files = || Program::new("simulator/files.c");
    let fortified = files().flag("-D_FORTIFY_SOURCE=2").flag("-D_FILE_OFFSET_BITS=64");
    for program in [files(), fortified] {
        Command::new(program.build()).on_simulator(2).run().success();
    }
}

#[test]
fn ordinary_tools_can_walk_them() {
    assert_eq!(shell(2, "ls /sys/class/drm"), "card0\ncard1\nrenderD128\nrenderD129\n");
    assert_eq!(shell(2, "cat /sys/class/drm/card*/device/device"), "0x74a1\n0x74a1\n");
    let listing = shell(1, "ls -l /sys/class/kfd");
    assert!(listing.ends_with(" kfd -> ../../devices/virtual/kfd/kfd\n"), "{listing}");
}

#[test]
fn partitions_are_functions_of_their_packages_device() {
    let path = shell(64, "realpath /sys/class/drm/card63/device");
    assert_eq!(path, "/sys/devices/pci0000:08/0000:08:00.7\n");
}

#[test]
fn the_hosts_pci_buses_stay_listed() {
    let listed = shell(2, "ls /sys/class/pci_bus");
    let hosts = fs::read_dir("/sys/class/pci_bus").into_iter().flatten();
    let hosts = hosts.map(|bus| bus.unwrap().file_name().into_string().unwrap());
    for bus in hosts.chain(["0000:01".into(), "0000:02".into()]) {
        assert_eq!(listed.lines().filter(|line| *line == bus).count(), 1, "{bus} in {listed}");
    }
}
