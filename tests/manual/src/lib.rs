//! The Rust examples of the README and the manual, as documentation tests.

#![forbid(unsafe_code)]

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../../../CONTRIBUTING.md")]
struct Contributing;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/plugins.md")]
struct PluginManual;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct TestsMap;
