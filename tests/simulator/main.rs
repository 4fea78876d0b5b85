//! The real ROCm runtimes on the simulated driver, with no tracer.

mod faults;
mod hip;
mod host;
mod queues;
mod scenario;
mod scratch;
mod virtual_memory;
