//! The names of a trace's call stacks. All of the command's replays share one symbolizer, so each
//! binary is read once.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use rocscope_core::os::lock;
use rocscope_plugin::printable;
use rocscope_store::Run;
use rocscope_symbols::{DEBUG_PATH_VARIABLE, Definitions, Symbolizer};

use crate::terminal::print_line;

static SYMBOLIZER: LazyLock<Mutex<Symbolizer>> = LazyLock::new(Mutex::default);

/// Where `rocscope symbolize` keeps a run's names.
pub(crate) fn names_file(run: &Run) -> PathBuf {
    run.folder().join("symbols")
}

/// Takes the names that were saved with a run, if any were.
pub(crate) fn load_names(run: &Run) {
    let path = names_file(run);
    // Reading a pipe would wait for ever.
    let is_odd = path.metadata().is_ok_and(|metadata| !metadata.is_file());
    let saved = if is_odd { Ok(Vec::new()) } else { std::fs::read(&path) };
    let fault = match saved {
        Ok(saved) if lock(&SYMBOLIZER).load(&saved).is_some() => return,
        Ok(_) => "is damaged".to_owned(),
        Err(error) if error.kind() == ErrorKind::NotFound => return,
        Err(error) => format!("cannot be read: {error}"),
    };
    print_line(format_args!(
        "rocscope: {path:?} {fault}; call stacks get their names from this machine's binaries"
    ));
}

/// All the names that have been loaded or found, as the contents of a [`names_file`].
pub(crate) fn saved_names() -> Vec<u8> {
    lock(&SYMBOLIZER).save()
}

/// A stack's frames or its site, as a plugin is given them.
pub(crate) fn look_up(stack: u32, only_site: bool, definitions: Definitions<'_>) -> Vec<u64> {
    let mut symbolizer = lock(&SYMBOLIZER);
    let frames = symbolizer.look_up(stack, only_site, definitions);
    for (path, cause) in symbolizer.take_unusable() {
        print_line(format_args!(
            "rocscope: {} {cause}, so its frames have no names; set {DEBUG_PATH_VARIABLE} to a folder \
             that has the traced one, or run `rocscope symbolize` on a trace while its binaries are there",
            printable(&path)
        ));
    }
    frames
}
