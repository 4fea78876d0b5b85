//! What the compiler says of a kernel: its parameters, and the registers that it uses.
//!
//! The host reads this from the code object's metadata note, and hands it over as a record whose
//! text has a line for each parameter. A later release may add columns:
//!
//! ```text
//! OFFSET <tab> BYTES <tab> VALUE_KIND <tab> NAME <tab> TYPE_NAME
//! ```

use std::fmt::Write;

use crate::{Address, CodeObjectOp, Kernel, KernelMetadata, OwnedRecord, Record, Result, Value};

/// One parameter of a kernel, and where its argument lies among a dispatch's bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelParameter {
    /// Where its argument begins.
    pub offset: usize,
    /// Its size.
    pub bytes: usize,
    /// LLVM's name for what it holds, such as `global_buffer`, `by_value` or `hidden_block_count_x`.
    pub kind: String,
    /// Its name in the source, if the compiler kept that.
    pub name: Option<String>,
    /// Its type in the source, if the compiler kept that.
    pub type_name: Option<String>,
}

impl KernelParameter {
    /// A pointer to global memory.
    pub fn pointer(offset: usize) -> Self {
        Self { offset, bytes: 8, kind: "global_buffer".to_owned(), ..Self::default() }
    }

    /// A number or a struct that is passed by value.
    pub fn by_value(offset: usize, bytes: usize) -> Self {
        Self { offset, bytes, kind: "by_value".to_owned(), ..Self::default() }
    }

    /// Whether it is a pointer to global memory. A struct that is passed by value may hold some too.
    pub fn is_pointer(&self) -> bool {
        self.kind == "global_buffer"
    }

    /// Whether the compiler added it, for the runtime to fill in.
    pub fn is_hidden(&self) -> bool {
        self.kind.starts_with("hidden_")
    }

    /// Its part of a dispatch's [argument bytes](Record::argument_bytes).
    pub fn bytes_in<'a>(&self, arguments: &'a [u8]) -> Option<&'a [u8]> {
        arguments.get(self.offset..)?.get(..self.bytes)
    }

    /// Its argument. The metadata does not tell a `float` from an `int`, so all but a pointer is
    /// given as bytes.
    pub fn value_in(&self, arguments: &[u8]) -> Option<Value> {
        let bytes = self.bytes_in(arguments)?;
        Some(match bytes.try_into() {
            Ok(word) if self.is_pointer() => Value::Address(Address(u64::from_le_bytes(word))),
            _ => Value::Bytes(bytes.to_vec()),
        })
    }

    fn parse(line: &str) -> Option<Self> {
        let mut columns = line.split('\t');
        let offset = columns.next()?.parse().ok()?;
        let bytes = columns.next()?.parse().ok()?;
        let kind = columns.next()?.to_owned();
        let mut optional = || columns.next().filter(|text| !text.is_empty()).map(str::to_owned);
        let name = optional();
        Some(Self { offset, bytes, kind, name, type_name: optional() })
    }
}

/// The record that describes a kernel.
pub fn metadata_record(metadata: &KernelMetadata, parameters: &[KernelParameter]) -> OwnedRecord {
    let column = |text: &str| text.replace(['\t', '\n'], " ");
    let mut lines = String::new();
    for KernelParameter { offset, bytes, kind, name, type_name } in parameters {
        let kind = column(kind);
        let name = column(name.as_deref().unwrap_or_default());
        let type_name = column(type_name.as_deref().unwrap_or_default());
        // Writing to a string cannot fail.
        let _ = writeln!(lines, "{offset}\t{bytes}\t{kind}\t{name}\t{type_name}");
    }
    OwnedRecord::new(CodeObjectOp::KernelMetadata).with_payload(metadata).with_text(lines)
}

impl Kernel {
    /// Its parameters in order, hidden ones too, on the same terms as [`metadata`](Self::metadata).
    pub fn parameters(&self) -> Result<Vec<KernelParameter>> {
        self.with_metadata(|record| {
            record.text().lines().map_while(KernelParameter::parse).collect()
        })
    }

    /// The registers and memory that the compiler says it uses. This is there for a kernel whose
    /// arguments have been captured. Otherwise the host reads it from the code object now, which
    /// fails where [`CodeObject::bytes`](crate::CodeObject::bytes) does.
    pub fn metadata(&self) -> Result<KernelMetadata> {
        self.with_metadata(|record| record.payload().unwrap_or_default())
    }

    fn with_metadata<R>(&self, read: impl FnOnce(Record<'_>) -> R) -> Result<R> {
        let process = self.process;
        if let Some(kept) = process.find::<KernelMetadata>(CodeObjectOp::KernelMetadata, self.id) {
            return Ok(read(kept.record));
        }
        let words = process.host.abi.kernel_metadata(process.index, self.id);
        let words = words.into_result().map_err(String::from)?;
        Ok(read(Record::parse(&words).ok_or("the host gave no record")?))
    }
}
