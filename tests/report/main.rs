//! `rocscope report` and `rocscope diff`, on programs whose faults are known.

mod causes;
mod commands;
mod diff;
mod kernels;
mod page;
mod planted;
mod sites;
mod steps;
mod tutorial;
mod untraced;
mod waits;
