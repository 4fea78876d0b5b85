//! `rocscope symbolize`: keeps the names of a trace's call stacks in the trace.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Args;
use rocscope_core::catalog::Catalog;
use rocscope_export_kit::WholeFile;
use rocscope_plugin::abi::PAYLOAD;
use rocscope_plugin::{Domain, RecordIter, StackOp};
use rocscope_store::Reader;

use crate::replay::open::newest_run;
use crate::replay::stacks;
use crate::terminal::print_result;

/// Keep the functions, files and lines of a trace's call stacks in the trace
///
/// They are otherwise read from the program's binaries each time. Do this before you move the trace to
/// another machine, or build the program again.
#[derive(Args)]
#[command(after_help = "Example:\n  rocscope symbolize rocscope-out")]
pub(crate) struct Symbolize {
    /// The trace's folder
    #[arg(value_name = "DIR")]
    trace: PathBuf,
}

impl Symbolize {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let run = newest_run(&self.trace)?;
        stacks::load_names(&run);
        let mut stack_count = 0;
        for folder in run.processes()? {
            let mut catalog = Catalog::default();
            Reader::new(&folder).read_definitions(|words| {
                for definition in RecordIter::new(words).filter(|it| it.domain() == Domain::Stack) {
                    catalog.insert(definition);
                }
            })?;
            let definition =
                |operation: StackOp, id| catalog.get((operation.operation().code(), id));
            for stack in catalog.all(StackOp::Stack.operation().code()) {
                stacks::look_up(stack.field(PAYLOAD) as u32, false, &definition);
                stack_count += 1;
            }
        }
        let path = stacks::names_file(&run);
        WholeFile::write(path.clone(), &stacks::saved_names())
            .map_err(|error| anyhow!("{error}"))?;
        print_result(format_args!("The names of {stack_count} call stacks are in {path:?}.\n"))
    }
}
