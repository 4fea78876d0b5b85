//! The simulated driver as WSL would show it.

use std::process::Command;

use crate::{CommandExt, Program};

/// A command that runs another as if under WSL, with `CLOCK_BOOTTIME` this many seconds ahead of the
/// driver's clock. It has to be run on the simulator.
pub fn as_under_wsl(inner: &Command, seconds_asleep: u32) -> Command {
    const SCRIPT: &str = "\
        dev=$PWD/dev && mkdir $dev && mount --rbind /dev $dev && mount -t tmpfs none /dev && touch /dev/dxg && \
        ln -s $dev/null $dev/shm $dev/urandom /dev && \
        export LD_PRELOAD=\"$1 $LD_PRELOAD\" && shift 2 && exec \"$@\"";
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "--time", "--fork", "--boottime"]);
    command.arg(seconds_asleep.to_string()).args(["sh", "-c", SCRIPT, "sh"]);
    command.arg(Program::new("ways_in/wsl.c").shared_library().build()).launching(inner);
    // The current ROCr would look for WSL's own library, and pass over the simulated driver.
    command.env("HSA_ENABLE_DXG_DETECTION", "0");
    command
}
