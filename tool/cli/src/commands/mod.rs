//! One module for each subcommand, and what some of them share.

pub(crate) mod ctl;
pub(crate) mod diff;
pub(crate) mod doctor;
mod ending;
pub(crate) mod env;
pub(crate) mod export;
pub(crate) mod manuals;
pub(crate) mod plugin;
pub(crate) mod replay;
pub(crate) mod report;
pub(crate) mod run;
pub(crate) mod sdk;
mod shared_report;
pub(crate) mod simulate;
pub(crate) mod status;
pub(crate) mod symbolize;
pub(crate) mod view;
mod window;

use std::process::ExitCode;

fn exit_code(has_succeeded: bool) -> ExitCode {
    if has_succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
