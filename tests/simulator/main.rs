//! The real ROCm runtimes on the simulated driver, with no tracer.

mod collectives;
mod command;
mod current_rocr;
mod faults;
mod files;
mod guest;
mod hip;
mod host;
mod ipc;
mod kernel_times;
mod queues;
mod scenario;
mod scratch;
mod virtual_memory;
