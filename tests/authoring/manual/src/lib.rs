//! The examples of the plugin manual, as documentation tests.

#![forbid(unsafe_code)]

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/plugins.md")]
struct PluginManual;
