//! The types of arguments and results.
//!
//! | In C | Here |
//! |---|---|
//! | integers, `size_t`, `float`, `double`, `bool`, `void` | `u8` to `u64`, `i8` to `i64`, `usize`, `f32`, `f64`, `bool`, `()` |
//! | an input or returned `const char*` | [`Text`] |
//! | any other pointer: streams, events and functions too | [`Address`] |
//! | a struct of one 64-bit handle, such as `hsa_agent_t` | [`Handle`] |
//! | `dim3`, `hsa_dim3_t` | [`Dim3`] |
//! | `hipExtent` | [`Extent`] |
//! | any other struct passed by value, of `N` bytes | [`Bytes<N>`] |
//! | an enum | a newtype in [`hip`](crate::hip) or [`hsa`](crate::hsa) |

use std::fmt::{self, Display, Formatter};

use bytemuck::{Pod, Zeroable};

use crate::arguments::{CType, Reader, Writer};

/// A pointer of the program's. [`Host::read`](crate::Host::read) follows one safely.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Address(pub u64);

/// An HSA object: an agent, a signal, an executable and so on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Handle(pub u64);

/// A C string, or `None` for a null pointer. Bytes that are not UTF-8 become U+FFFD.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Text(pub Option<String>);

/// A size in three dimensions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Dim3 {
    /// The first dimension.
    pub x: u32,
    /// The second dimension.
    pub y: u32,
    /// The third dimension.
    pub z: u32,
}

/// The size of a three-dimensional array.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Extent {
    /// In elements for an array, in bytes for linear memory.
    pub width: u64,
    /// In elements.
    pub height: u64,
    /// In elements.
    pub depth: u64,
}

/// The bytes of a struct that is passed by value and has no type of its own here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bytes<const N: usize>(pub [u8; N]);

/// Any argument or result. It prints as a C programmer would write it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// The result of a function that has none.
    Void,
    /// A `bool`.
    Bool(bool),
    /// A signed integer of any width.
    Signed(i64),
    /// An unsigned integer of any width.
    Unsigned(u64),
    /// A `float` or a `double`.
    Float(f64),
    /// A pointer.
    Address(Address),
    /// An HSA object.
    Handle(Handle),
    /// A C string.
    Text(Text),
    /// A `dim3`.
    Dim3(Dim3),
    /// A `hipExtent`.
    Extent(Extent),
    /// Any other struct.
    Bytes(Vec<u8>),
    /// A value of an enum, status codes included.
    #[non_exhaustive]
    Enum {
        /// The value.
        number: i32,
        /// Its name in C, if it has one.
        name: Option<&'static str>,
    },
}

impl Dim3 {
    /// The product of the three dimensions, or `u64::MAX` if that overflows.
    pub fn volume(self) -> u64 {
        (u64::from(self.x) * u64::from(self.y)).saturating_mul(u64::from(self.z))
    }
}

impl<const N: usize> Default for Bytes<N> {
    fn default() -> Self {
        Self([0; N])
    }
}

impl Text {
    /// The string, which is empty for a null pointer.
    pub fn as_str(&self) -> &str {
        self.0.as_deref().unwrap_or_default()
    }
}

impl Display for Text {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(Some(text.to_owned()))
    }
}

/// Types that cross the boundary as their own bytes.
macro_rules! plain_types {
    ($( $type:ty => $into_value:expr, )*) => {$(
        impl CType for $type {
            #[inline]
            fn read(from: &mut Reader<'_>) -> Self {
                from.plain()
            }

            fn write(&self, to: &mut Writer) {
                to.plain(self);
            }

            fn into_value(self) -> Value {
                $into_value(self)
            }
        }
    )*};
}

plain_types! {
    () => |()| Value::Void,
    u8 => |number| Value::Unsigned(u64::from(number)),
    u16 => |number| Value::Unsigned(u64::from(number)),
    u32 => |number| Value::Unsigned(u64::from(number)),
    u64 => Value::Unsigned,
    usize => |number| Value::Unsigned(number as u64),
    i8 => |number| Value::Signed(i64::from(number)),
    i16 => |number| Value::Signed(i64::from(number)),
    i32 => |number| Value::Signed(i64::from(number)),
    i64 => Value::Signed,
    f32 => |number| Value::Float(f64::from(number)),
    f64 => Value::Float,
    Address => Value::Address,
    Handle => Value::Handle,
    Dim3 => Value::Dim3,
    Extent => Value::Extent,
}

impl CType for bool {
    fn read(from: &mut Reader<'_>) -> Self {
        from.plain::<u8>() != 0
    }

    fn write(&self, to: &mut Writer) {
        to.words.push(u64::from(*self));
    }

    fn into_value(self) -> Value {
        Value::Bool(self)
    }
}

impl CType for Text {
    fn read(from: &mut Reader<'_>) -> Self {
        Self(from.text().map(|bytes| String::from_utf8_lossy(bytes).into_owned()))
    }

    fn write(&self, to: &mut Writer) {
        to.words.push(u64::from(self.0.is_some()));
        to.texts.extend(self.0.clone());
    }

    fn into_value(self) -> Value {
        Value::Text(self)
    }
}

impl<const N: usize> CType for Bytes<N> {
    fn read(from: &mut Reader<'_>) -> Self {
        Self(from.plain())
    }

    fn write(&self, to: &mut Writer) {
        to.plain(&self.0);
    }

    fn into_value(self) -> Value {
        Value::Bytes(self.0.to_vec())
    }
}

impl Display for Address {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => formatter.write_str("NULL"),
            address => write!(formatter, "{address:#x}"),
        }
    }
}

impl Display for Handle {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:#x}", self.0)
    }
}

impl Display for Dim3 {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "{{{}, {}, {}}}", self.x, self.y, self.z)
    }
}

impl Display for Value {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => formatter.write_str("void"),
            Self::Bool(value) => value.fmt(formatter),
            Self::Signed(value) => value.fmt(formatter),
            Self::Unsigned(value) => value.fmt(formatter),
            Self::Float(value) => value.fmt(formatter),
            Self::Address(value) => value.fmt(formatter),
            Self::Handle(value) => value.fmt(formatter),
            Self::Dim3(value) => value.fmt(formatter),
            Self::Text(Text(None)) => formatter.write_str("NULL"),
            Self::Text(Text(Some(text))) => write!(formatter, "{text:?}"),
            Self::Extent(Extent { width, height, depth }) => {
                write!(formatter, "{{{width}, {height}, {depth}}}")
            }
            Self::Bytes(bytes) => {
                formatter.write_str("{")?;
                bytes.iter().try_for_each(|byte| write!(formatter, "{byte:02x}"))?;
                formatter.write_str("}")
            }
            Self::Enum { name: Some(name), .. } => formatter.pad(name),
            Self::Enum { number, name: None } => number.fmt(formatter),
        }
    }
}
