//! The workspace as others get it: installed, unpacked, packaged or read.

mod commands;
mod embedding;
mod imports;
mod installing;
mod layers;
mod links;

use commands::{cargo, checkout};
