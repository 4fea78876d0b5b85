//! The ways into the runtimes: by either queue method, beside other tools, through the tables of
//! other releases, and from programs that were not written for these tests.

mod copies;
mod faults;
mod foreign;
mod later_functions;
mod other_tools;
mod releases;

use std::process::Command;

use rocscope_tests::traced::Traced;

fn traced(command: Command) -> Traced {
    let mut traced = Traced::new(command.get_program());
    traced.program = command;
    traced
}
