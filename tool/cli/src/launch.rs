//! Running the program as if the launcher were not there: with its terminal, its signals and its
//! way of ending.

use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

use object::read::elf::{ElfFile64, ProgramHeader};
use rustix::process::{Resource, Rlimit, setrlimit};

/// What users and schedulers send to a job.
const FORWARDED: [i32; 7] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
];

/// The program's file, found as a shell would find it; or why it cannot run, with a shell's status
/// for that.
pub(crate) fn find(program: &OsStr) -> Result<PathBuf, (String, u8)> {
    which::which(program).map_err(|_| {
        let (path, is_path) = (Path::new(program), program.as_encoded_bytes().contains(&b'/'));
        match (is_path, path.exists()) {
            (true, true) if path.is_dir() => {
                (format!("{program:?} is a folder; name a program"), 126)
            }
            (true, true) => (format!("{program:?} is not executable; allow it with chmod +x"), 126),
            (true, false) => (format!("{program:?} does not exist; check the path"), 127),
            (false, true) => {
                (format!("{program:?} is not on the PATH; for the one here, put ./ before it"), 127)
            }
            (false, false) => (
                format!("{program:?} does not exist on the PATH; check its name, or give its path"),
                127,
            ),
        }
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
    let has_linker = elf
        .elf_program_headers()
        .iter()
        .any(|header| header.p_type(elf.endian()) == object::elf::PT_INTERP);
    (!has_linker).then_some("it is statically linked")
}

/// Runs the program to its end, passing on the signals that other processes send the launcher. Those
/// from the terminal go to the whole process group, and so reach the program by themselves.
pub(crate) fn run_to_end(command: &mut Command) -> io::Result<ExitStatus> {
    let awaited = signal_set(FORWARDED.into_iter().chain([libc::SIGCHLD]));
    let inherited = set_mask(libc::SIG_BLOCK, &awaited);
    // SAFETY: the default action needs no handler. With SIGCHLD ignored there would be no status.
    let on_child_exit = unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    // SAFETY: both calls are safe between fork and exec, and put back what the launcher was given.
    unsafe {
        command.pre_exec(move || {
            libc::signal(libc::SIGCHLD, on_child_exit);
            set_mask(libc::SIG_SETMASK, &inherited);
            Ok(())
        });
    }
    let mut child = command.spawn()?;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
        // SAFETY: both pointers are live, `info` is zeroed or filled, and the child has not been reaped.
        unsafe {
            let signal = libc::sigwaitinfo(&awaited, info.as_mut_ptr());
            let info = info.assume_init();
            let is_from_another =
                info.si_code <= libc::SI_USER && info.si_pid() as u32 != child.id();
            if FORWARDED.contains(&signal) && is_from_another {
                libc::kill(child.id() as i32, signal);
            }
        }
    };
    // What is pending was meant for the program. From here on a signal stops the launcher's own work.
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointers are live or null.
    while unsafe { libc::sigtimedwait(&awaited, std::ptr::null_mut(), &at_once) } > 0 {}
    set_mask(libc::SIG_SETMASK, &inherited);
    Ok(status)
}

/// Ends as the program ended: by its signal, or else with the returned code.
pub(crate) fn end_as(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        // A core of the launcher would take the place of the program's.
        let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        set_mask(libc::SIG_UNBLOCK, &signal_set([signal]));
        // SAFETY: the default action needs no handler.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

pub(crate) fn signal_set(signals: impl IntoIterator<Item = i32>) -> libc::sigset_t {
    // SAFETY: a zeroed set is an empty one, and the pointer is to it.
    unsafe {
        let mut set = std::mem::zeroed();
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Returns the mask as it was.
pub(crate) fn set_mask(how: i32, set: &libc::sigset_t) -> libc::sigset_t {
    let mut before = signal_set([]);
    // SAFETY: both pointers are to live sets.
    unsafe { libc::sigprocmask(how, set, &mut before) };
    before
}
