//! A user's working folder, and what they do in it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{CommandExt, Finished, program, rocscope};
use rocscope_gpu_sim_interface::KERNEL_TIMES_VARIABLE;
use rocscope_store::Run;
use tempfile::TempDir;

pub type Row = BTreeMap<String, String>;

pub struct User(TempDir);

/// `script.c` with these words.
pub fn script(words: &str) -> Command {
    let mut command = Command::new(program("cli/script.c"));
    command.args(words.split_whitespace());
    command.env("KERNELS", program("simulator/kernels.cl"));
    command.env(KERNEL_TIMES_VARIABLE, "endless=forever,slow=400ms,*=2us");
    command
}

impl User {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A command in this folder, outside any job that the tests themselves may run in.
    pub fn command(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.0).args(arguments.split_whitespace());
        for (name, _) in std::env::vars() {
            if ["SLURM_", "PMI", "OMPI_", "FLUX_", "RANK", "ROCPROF_"]
                .iter()
                .any(|start| name.starts_with(start))
            {
                command.env_remove(name);
            }
        }
        command
    }

    pub fn rocscope(&self, arguments: &str) -> Command {
        self.command(rocscope(), arguments)
    }

    /// `rocscope run` of the script, after these `NAME=VALUE`s.
    pub fn launch(&self, variables: &str, flags: &str, words: &str) -> Command {
        let mut command = self.rocscope(&format!("run {flags}"));
        command.envs(variables.split_whitespace().map(|pair| pair.split_once('=').unwrap()));
        command.launching(&script(words));
        command
    }

    #[track_caller]
    pub fn run(&self, flags: &str, words: &str) -> Finished {
        self.launch("", flags, words).run().success()
    }

    /// Every file below a folder, hidden ones too, but for traces.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let (root, mut files) = (self.path(folder), Vec::new());
        let mut unread = vec![root.clone()];
        while let Some(folder) = unread.pop() {
            for path in folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()) {
                if !path.is_dir() {
                    files.push(path.strip_prefix(&root).unwrap().display().to_string());
                } else if path.extension().is_none_or(|ending| ending != "rocscope") {
                    unread.push(path);
                }
            }
        }
        files.sort();
        files
    }

    /// How many processes each run in a folder has, oldest first.
    pub fn runs(&self, folder: &str) -> Vec<usize> {
        let runs = Run::find(&self.path(folder)).unwrap();
        runs.iter().rev().map(|run| run.processes().unwrap().len()).collect()
    }

    pub fn text(&self, file: &str) -> String {
        let read = std::fs::read_to_string(self.path(file));
        read.unwrap_or_else(|error| panic!("{file}: {error}; there are {:#?}", self.files("")))
    }

    pub fn rows(&self, file: &str) -> Vec<Row> {
        let text = self.text(file);
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
    }

    pub fn column(&self, file: &str, name: &str) -> Vec<String> {
        self.rows(file).into_iter().map(|mut row| row.remove(name).unwrap()).collect()
    }

    /// The texts of the marks and ranges of the files with this prefix, in the order of their ends.
    pub fn marks(&self, prefix: &str) -> Vec<String> {
        self.column(&format!("{prefix}_marker_api_trace.csv"), "Function")
    }
}

pub fn host_name() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim().to_owned()
}
