//! Running the program as if the launcher were not there: with its terminal, its signals and its
//! way of ending.

pub(crate) mod cluster;
mod group_signal;
pub(crate) mod verdict;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;

use object::read::elf::{ElfFile64, ProgramHeader};
use rustix::process::{Pid, getpgid, getpgrp};

use self::group_signal::GroupSignalProbe;
use crate::signals::{self, set_mask, signal_set};
use crate::terminal::print_line;

/// How long a sender that signals a job's processes one by one is given to reach them all.
const GROUP_SIGNAL_DELAY: Duration = Duration::from_millis(50);

/// Finds the program's file as a shell would. If it cannot run, this prints why and returns the
/// status that a shell would exit with.
pub(crate) fn find(program: &OsStr) -> Result<PathBuf, ExitCode> {
    which::which(program).map_err(|_| {
        let path = Path::new(program);
        let is_path = program.as_encoded_bytes().contains(&b'/');
        let (cause, status) = match (is_path, path.exists()) {
            (true, true) if path.is_dir() => ("is a folder; name a program", 126),
            (true, true) => ("is not executable; allow it with chmod +x", 126),
            (true, false) => ("does not exist; check the path", 127),
            (false, true) => ("is not on the PATH; for the one here, put ./ before it", 127),
            (false, false) => ("does not exist on the PATH; check its name, or give its path", 127),
        };
        print_line(format_args!("rocscope: cannot run the program: {program:?} {cause}"));
        ExitCode::from(status)
    })
}

/// Why the dynamic linker will not preload anything into this program, if it will not.
pub(crate) fn why_not_injectable(program: &Path) -> Option<&'static str> {
    let file = std::fs::File::open(program).ok()?;
    let metadata = file.metadata().ok()?;
    if metadata.mode() & libc::S_ISUID != 0 && metadata.uid() != rustix::process::getuid().as_raw()
    {
        return Some("it is set-user-ID");
    }
    let data = object::ReadCache::new(file);
    let elf = ElfFile64::<object::Endianness, _>::parse(&data).ok()?;
    let mut headers = elf.elf_program_headers().iter();
    let has_linker = headers.any(|header| header.p_type(elf.endian()) == object::elf::PT_INTERP);
    (!has_linker).then_some("it is statically linked")
}

/// Runs the program to its end, passing on the signals that reach the launcher and not the program.
pub(crate) fn run_to_end(command: &mut Command) -> io::Result<ExitStatus> {
    // Users and schedulers send a job these as well as the fatal signals.
    let others =
        [libc::SIGABRT, libc::SIGPWR].into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
    let awaited = signal_set(others.chain(signals::FATAL).chain([libc::SIGCHLD]));
    let inherited = set_mask(libc::SIG_BLOCK, &awaited);
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let words: Vec<OsString> = words.map(OsStr::to_owned).collect();
    let mut child = signals::start_with(command, inherited).spawn()?;
    // The probe starts after the program. A signal that comes between the two is then delivered
    // twice, where the other order would lose it.
    let mut probe = GroupSignalProbe::start(&words, awaited);
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        let Some(first) =
            signals::take(&awaited, true).filter(|first| first.signal != libc::SIGCHLD)
        else {
            continue;
        };
        std::thread::sleep(GROUP_SIGNAL_DELAY);
        let was_sent_to_group = probe.pending_signals();
        let is_in_group = getpgid(Some(Pid::from_child(&child))) == Ok(getpgrp());
        let more = std::iter::from_fn(|| signals::take(&awaited, false));
        for received in [first].into_iter().chain(more) {
            let is_for_program =
                received.signal != libc::SIGCHLD && received.sender != Some(child.id());
            if is_for_program && !(is_in_group && was_sent_to_group(received.signal)) {
                // SAFETY: the call takes no pointers, and the child has not been reaped.
                unsafe { libc::kill(child.id() as i32, received.signal) };
            }
        }
        probe = GroupSignalProbe::start(&words, awaited);
    };
    drop(probe);
    // What is pending was meant for the program. From here on a signal stops the launcher's own work.
    while signals::take(&awaited, false).is_some() {}
    set_mask(libc::SIG_SETMASK, &inherited);
    Ok(status)
}

/// Replaces the launcher with the program. It returns only if that fails.
pub(crate) fn become_program(command: &mut Command) -> io::Error {
    let inherited = set_mask(libc::SIG_BLOCK, &signal_set([]));
    signals::start_with(command, inherited).exec()
}
