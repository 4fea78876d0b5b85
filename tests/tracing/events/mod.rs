//! What the GPU was asked to do besides kernels, whose work each thing was, and the flags that
//! choose what is kept.

mod agents;
mod allocations;
mod arguments;
mod attribution;
mod choosing;
mod copies;
mod launches;
mod outcome;
