//! A traced program runs as it does untraced, whatever it does to its threads, stacks and libraries.

#![forbid(unsafe_code)]
