//! A traced program runs as it does untraced, whatever it does to its threads, stacks and libraries.

#![forbid(unsafe_code)]

mod cancellation;
mod endings;
mod libraries;
mod reentry;
mod regions;
mod run;
mod sanitizers;
mod stacks;
mod stress;
