//! The groups of flags that several subcommands share, with their parsing and checking.

pub(crate) mod cluster;
pub(crate) mod config;
pub(crate) mod exports;
pub(crate) mod joined;
pub(crate) mod placeholders;
pub(crate) mod plugins;
pub(crate) mod recording;
pub(crate) mod run;
pub(crate) mod sdk;
pub(crate) mod simulation;
pub(crate) mod switch;
pub(crate) mod tables;
pub(crate) mod tracing;
pub(crate) mod unsupported;
pub(crate) mod variables;
pub(crate) mod window;
