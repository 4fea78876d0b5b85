//! `rocscope run --simulate` on the real runtimes, judged by the simulator's journal and by what
//! the programs themselves saw.

#![forbid(unsafe_code)]

mod calls;
mod code_objects;
mod command;
mod current;
mod endings;
mod events;
mod exports;
mod hardware;
mod kernels;
mod launching;
mod lives;
mod machines;
mod markers;
mod queue_method;
mod queues;
mod register;
mod rows;
mod storage;
mod survival;
mod trace;
mod traced;
mod ways_in;
