//! The ways into the runtimes: by either queue method, beside other tools, through the tables of
//! other releases, and from programs that were not written for these tests.

mod copies;
mod faults;
mod foreign;
mod later_functions;
mod libraries;
mod other_tools;
mod releases;
