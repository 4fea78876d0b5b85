//! One frame of a stack, with its names.

use std::fmt::{self, Display, Formatter};

use crate::abi::PAYLOAD;
use crate::{OwnedRecord, Record, StackOp};

/// Whose code a frame runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum FrameOwner {
    /// The user's own.
    #[default]
    Program = 0,
    /// That of a package which pip, conda, Cargo or the system has installed.
    Package = 1,
    /// One of ROCm's libraries, such as rocBLAS.
    RocmLibrary = 2,
    /// The Python interpreter's, or its standard library's.
    Interpreter = 3,
    /// What the compiler generates to launch a kernel.
    LaunchStub = 4,
    /// HIP's or HSA's runtime, with the inline functions of their headers.
    Runtime = 5,
    /// The C or C++ library's, or code that is in no file.
    System = 6,
}

impl FrameOwner {
    const ALL: [Self; 7] = [
        Self::Program,
        Self::Package,
        Self::RocmLibrary,
        Self::Interpreter,
        Self::LaunchStub,
        Self::Runtime,
        Self::System,
    ];

    /// One that only a newer release knows counts as the system.
    #[doc(hidden)]
    pub fn from_id(id: u64) -> Self {
        Self::ALL.into_iter().find(|owner| *owner as u64 == id).unwrap_or(Self::System)
    }
}

impl Display for FrameOwner {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Program => "program",
            Self::Package => "package",
            Self::RocmLibrary => "rocm-library",
            Self::Interpreter => "interpreter",
            Self::LaunchStub => "launch-stub",
            Self::Runtime => "runtime",
            Self::System => "system",
        })
    }
}

/// A function that was running. It prints as `train (/src/main.hip:12)`, or with less if less is known.
///
/// A binary that has changed since the trace was made gives its frames no function, file or line.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Frame {
    /// Its demangled name, without parameters.
    pub function: Option<String>,
    /// The path of its source file. Native code has that only with debug information.
    pub file: Option<String>,
    /// The line of the call that it was making.
    pub line: Option<u32>,
    /// The path of the program or library that holds native code.
    pub module: Option<String>,
    /// For native code, an address within the call instruction, as `addr2line` takes it.
    pub address: u64,
    /// The compiler has inlined it into the next frame.
    pub is_inlined: bool,
    /// It is Python code.
    pub is_python: bool,
    /// Whose code it is.
    pub owner: FrameOwner,
}

impl Frame {
    /// Where it is: `/src/main.hip:12`, or without a source file `a.out+0x1234`.
    pub fn location(&self) -> String {
        match (&self.file, self.line, &self.module) {
            (Some(file), Some(line), _) => format!("{file}:{line}"),
            (Some(file), None, _) => file.clone(),
            (None, _, Some(module)) => {
                let name = module.rsplit('/').next().unwrap_or(module);
                format!("{name}+{:#x}", self.address)
            }
            (None, _, None) if self.is_python => "Python".to_owned(),
            (None, _, None) => format!("{:#x}", self.address),
        }
    }

    /// Appends the record in which it crosses from a host to a plugin.
    #[doc(hidden)]
    pub fn append_to(&self, words: &mut Vec<u64>) {
        let texts = [&self.function, &self.file, &self.module];
        let record = OwnedRecord::new(StackOp::Stack)
            .with_field(PAYLOAD, self.address)
            .with_field(PAYLOAD + 1, self.line.unwrap_or(0).into())
            .with_field(PAYLOAD + 2, self.is_inlined.into())
            .with_field(PAYLOAD + 3, self.is_python.into())
            .with_field(PAYLOAD + 4, self.owner as u64)
            .with_text(texts.map(|text| text.as_deref().unwrap_or_default()).join("\0"));
        words.extend_from_slice(record.as_record().words());
    }

    #[doc(hidden)]
    pub fn from_record(record: Record<'_>) -> Self {
        let text = record.text();
        let part =
            |index| text.split('\0').nth(index).filter(|it| !it.is_empty()).map(String::from);
        Self {
            function: part(0),
            file: part(1),
            module: part(2),
            address: record.field(PAYLOAD),
            line: Some(record.field(PAYLOAD + 1) as u32).filter(|line| *line != 0),
            is_inlined: record.field(PAYLOAD + 2) != 0,
            is_python: record.field(PAYLOAD + 3) != 0,
            owner: FrameOwner::from_id(record.field(PAYLOAD + 4)),
        }
    }
}

impl Display for Frame {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match &self.function {
            Some(function) => write!(formatter, "{function} ({})", self.location()),
            None => formatter.write_str(&self.location()),
        }
    }
}
