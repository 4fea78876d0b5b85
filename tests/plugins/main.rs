//! Plugins loaded into traced programs.
