//! The functions of HSA, HIP, ROCTx and RCCL: the SDK's numbers for them, and the C structs of their
//! arguments.

use std::ffi::{CStr, CString};
use std::sync::LazyLock;

use rocscope_plugin::{Domain, Operation, Table};

use crate::kinds::{Kind, Operations};

/// Each table is a string with a line for each function, in the order of the SDK's numbers:
/// `NUMBER OPERATION NAME:OFFSET:BYTES[:text|:stream] ...`.
#[rustfmt::skip]
#[path = "generated"]
mod generated {
    pub(super) mod hip;
    pub(super) mod hsa;
    pub(super) mod rccl;
}

const ROCTX_CORE: &str = "\
0 0 message:0:8:text
1 1 message:0:8:text
2 2
3 3 message:0:8:text
4 4 id:0:8
5 5 tid:0:8";
const ROCTX_CONTROL: &str = "\
0 6 tid:0:8
1 7 tid:0:8";
const ROCTX_NAME: &str = "\
0 8 name:0:8:text
1 9 name:0:8:text agent:8:8
2 10 name:0:8:text device_id:8:4
3 11 name:0:8:text stream:8:8";

/// The most words that a call's data has: its size, HSA's union of arguments, and the result.
pub(crate) const MAX_DATA_WORDS: usize = 26;

/// Each table's kind, domain and lines, and the words of its unions of arguments and of results.
const TABLES: [(Kind, Domain, &str, [usize; 2]); 10] = [
    (Kind::HsaCore, Domain::Hsa, generated::hsa::CORE, [24, 1]),
    (Kind::HsaAmd, Domain::Hsa, generated::hsa::AMD, [24, 1]),
    (Kind::HsaImage, Domain::Hsa, generated::hsa::IMAGE, [24, 1]),
    (Kind::HsaFinalizer, Domain::Hsa, generated::hsa::FINALIZER, [24, 1]),
    (Kind::HipRuntime, Domain::Hip, generated::hip::RUNTIME, [11, 3]),
    (Kind::HipCompiler, Domain::Hip, generated::hip::COMPILER, [11, 3]),
    (Kind::MarkerCore, Domain::Marker, ROCTX_CORE, [2, 1]),
    (Kind::MarkerControl, Domain::Marker, ROCTX_CONTROL, [2, 1]),
    (Kind::MarkerName, Domain::Marker, ROCTX_NAME, [2, 1]),
    (Kind::Rccl, Domain::Rccl, generated::rccl::API, [19, 1]),
];

pub(crate) struct Function {
    pub(crate) kind: Kind,
    /// Its number among the operations of its kind.
    pub(crate) number: i32,
    pub(crate) operation: Operation,
    pub(crate) name: CString,
    pub(crate) parameters: Vec<Parameter>,
    /// For each word that the tracer gives, its offset in the struct.
    offsets: Vec<u8>,
    /// The size of its table's union of arguments.
    pub(crate) argument_words: usize,
    result_words: usize,
}

pub(crate) struct Parameter {
    pub(crate) name: CString,
    pub(crate) offset: usize,
    pub(crate) bytes: usize,
    /// The index of its first word among those that the tracer gives.
    pub(crate) word: usize,
    pub(crate) is_text: bool,
    is_stream: bool,
}

/// What a callback is told of a call: a size, the union of arguments, and that of results.
pub(crate) type CallData = [u64; MAX_DATA_WORDS];

struct Functions {
    all: Vec<Function>,
    /// By a domain's id and an operation's, the index in `all`.
    places: Vec<Vec<u16>>,
}

static FUNCTIONS: LazyLock<Functions> = LazyLock::new(|| {
    let mut all = Vec::new();
    for (kind, domain, lines, words) in TABLES {
        all.extend(lines.lines().filter_map(|line| Function::parse(kind, domain, line, words)));
    }
    let mut places = vec![Vec::new(); Domain::ALL.last().map_or(0, |last| last.id() + 1).into()];
    for (place, Function { operation, .. }) in (0..).zip(&all) {
        let places: &mut Vec<u16> = &mut places[usize::from(operation.domain().id())];
        let id = usize::from(operation.id());
        places.resize(places.len().max(id + 1), u16::MAX);
        places[id] = place;
    }
    Functions { all, places }
});

impl Function {
    /// Leaves out a function whose arguments would not fit their union.
    fn parse(kind: Kind, domain: Domain, line: &str, words: [usize; 2]) -> Option<Self> {
        let mut parts = line.split(' ');
        let number = parts.next()?.parse().ok()?;
        let operation = Operation::new(domain, parts.next()?.parse().ok()?);
        let mut parameters = Vec::new();
        let mut offsets = Vec::new();
        for part in parts {
            let mut fields = part.split(':');
            let name = CString::new(fields.next()?).ok()?;
            let offset: usize = fields.next()?.parse().ok()?;
            let bytes: usize = fields.next()?.parse().ok()?;
            if offset + bytes > 8 * words[0] {
                return None;
            }
            let role = fields.next();
            let (is_text, is_stream) = (role == Some("text"), role == Some("stream"));
            parameters.push(Parameter {
                name,
                offset,
                bytes,
                word: offsets.len(),
                is_text,
                is_stream,
            });
            offsets.extend((offset..offset + bytes).step_by(8).map(|offset| offset as u8));
        }
        let name = CString::new(operation.name()).ok()?;
        let [argument_words, result_words] = words;
        Some(Self {
            kind,
            number,
            operation,
            name,
            parameters,
            offsets,
            argument_words,
            result_words,
        })
    }

    pub(crate) fn all() -> &'static [Self] {
        &FUNCTIONS.all
    }

    #[inline]
    pub(crate) fn of(operation: Operation) -> Option<&'static Self> {
        let Functions { all, places } = &*FUNCTIONS;
        let places = places.get(usize::from(operation.domain().id()))?;
        all.get(usize::from(*places.get(usize::from(operation.id()))?))
    }

    pub(crate) fn in_table(table: Table) -> impl Iterator<Item = &'static Self> {
        Self::all().iter().filter(move |function| function.operation.table() == Some(table))
    }

    /// The function that has this number among a kind's operations.
    pub(crate) fn numbered(kind: Kind, number: i32) -> Option<&'static Self> {
        let Operations::Functions(table) = kind.operations() else { return None };
        let first = Self::all().iter().position(|it| it.operation.table() == Some(table))?;
        let later = &Self::all()[first..];
        let own = &later[..later.partition_point(|function| function.kind == later[0].kind)];
        own.get(own.binary_search_by_key(&number, |function| function.number).ok()?)
    }

    /// Lays a call out as C packs it, in data that is all zeros.
    #[inline(always)]
    pub(crate) fn pack(&self, arguments: &[u64], result: [u64; 3], data: &mut CallData) {
        data[0] = 8 * (1 + self.argument_words + self.result_words) as u64;
        let bytes: &mut [u8] = rocscope_plugin::bytemuck::cast_slice_mut(&mut data[1..]);
        // A short argument's word ends in zeros, which the next argument or the result overwrites.
        for (offset, word) in self.offsets.iter().zip(arguments) {
            bytes[usize::from(*offset)..][..8].copy_from_slice(&word.to_le_bytes());
        }
        let place = &mut data[1 + self.argument_words..];
        for (index, word) in result.into_iter().enumerate() {
            if let Some(slot) = place.get_mut(index) {
                *slot = word;
            }
        }
    }

    /// The stream among a call's arguments, if the function has one.
    pub(crate) fn stream(&self, arguments: &[u64]) -> Option<u64> {
        let parameter = self.parameters.iter().find(|parameter| parameter.is_stream)?;
        arguments.get(parameter.word).copied()
    }

    pub(crate) fn has_stream(&self) -> bool {
        self.parameters.iter().any(|parameter| parameter.is_stream)
    }
}

/// The number and the name of each of a kind's operations, in rising order.
pub(crate) fn operations_of(kind: Kind) -> Vec<(i32, &'static CStr)> {
    match kind.operations() {
        Operations::Named(names) => (0..).zip(names.iter().copied()).collect(),
        Operations::Functions(table) => {
            Function::in_table(table).map(|function| (function.number, &*function.name)).collect()
        }
    }
}

pub(crate) fn operation_name(kind: Kind, number: i32) -> Option<&'static CStr> {
    match kind.operations() {
        Operations::Named(names) => names.get(usize::try_from(number).ok()?).copied(),
        Operations::Functions(_) => Some(&Function::numbered(kind, number)?.name),
    }
}
