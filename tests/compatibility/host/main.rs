//! A host of a later release: the real loader and the test harness, over a plugin API that has
//! grown. It runs each plugin that it is given, in order, on a few made-up events.
//!
//! `tests/plugins/compatibility` builds it, with a copy of `core/src/plugins/load.rs` beside it.

mod load;

use std::path::PathBuf;

use rocscope_plugin::abi::ModuleRef;
use rocscope_plugin::prelude::*;
use rocscope_plugin::{OwnedRecord, testing::Harness};

// What the loader takes from the rest of core.
pub struct PluginSpec {
    path: PathBuf,
    options: String,
}

pub struct LoadedPlugin {
    module: ModuleRef,
    options: Options,
}

pub struct Options;

impl Options {
    fn parse(_text: &str) -> Self {
        Self
    }
}

/// The harness wants a type, though here it starts a loaded module.
struct Loaded;

impl Plugin for Loaded {
    fn start(_host: &Host) -> Result<Self> {
        Err("it is only a name".into())
    }
}

fn run(module: ModuleRef) -> Result<()> {
    let harness = Harness::<Loaded>::start(module, &[])?;
    harness.range("outer", || harness.kernel("first", 100));
    let mut dispatch = Dispatch::default();
    (dispatch.kernel_id, dispatch.added) = (1, u64::MAX);
    harness.event(OwnedRecord::new(KernelDispatchOp::Complete).with_payload(&dispatch));
    harness.event(OwnedRecord::new(CorrelationOp::Added));
    let name = module.name();
    println!("{name}: field {:?}, method {}", module.added(), harness.plugin.added());
    print!("{}", harness.finish()?);
    Ok(())
}

fn main() -> Result<()> {
    for path in std::env::args_os().skip(1) {
        match load::load(&PluginSpec { path: path.into(), options: String::new() }) {
            Ok(plugin) => run(plugin.module)?,
            Err(error) => println!("refused: {error}"),
        }
    }
    Ok(())
}
