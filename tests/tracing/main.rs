//! `rocscope run --simulate` on the real runtimes, judged by the simulator's journal and by what
//! the programs themselves saw.

#![forbid(unsafe_code)]

mod attach;
mod call_paths;
mod calls;
mod code_objects;
mod current;
mod dependencies;
mod events;
mod hardware;
mod kernels;
mod kokkos;
mod launch_paths;
mod lives;
mod machines;
mod markers;
mod queues;
mod register;
mod settings;
mod stacks;
mod symbols;
