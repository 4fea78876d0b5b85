//! Plugins loaded into traced programs. Most tests load `tests/probe-plugin`, whose scenarios check
//! each event as it comes and print what they saw.

mod authoring;
mod buffers;
mod callbacks;
mod compatibility;
mod embedded;
mod faults;
mod flush;
mod injection;
mod inspection;
mod life_cycle;
mod look_ups;
mod mem_check;
mod panics;
mod probe;
mod replay;
mod sdk;
mod verdicts;
