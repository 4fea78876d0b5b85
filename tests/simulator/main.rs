//! The real ROCm runtimes on the simulated driver, with no tracer.
