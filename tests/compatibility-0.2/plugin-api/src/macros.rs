//! The macros that turn lists of operations, functions and C enums into types.
//!
//! None of what they make crosses the plugin boundary: ids and plain words do. So a release may
//! add any number of operations without changing the ABI.

/// Declares [`Domain`](crate::Domain) from the rows of the table. A row is an id, a variant, a name
/// and the fields of a [`Description`](crate::description::Description).
macro_rules! domains {
    ($( $(#[$doc:meta])* $id:literal $variant:ident $name:literal { $($fields:tt)* } )*) => {
        /// One source of events.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        #[non_exhaustive]
        pub enum Domain {
            $( $(#[$doc])* $variant = $id, )*
            /// A domain that is newer than this library.
            Unknown = 15,
        }

        impl Domain {
            /// Every domain, in the order of their ids.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The domain with this number, or [`Domain::Unknown`].
            #[inline]
            pub fn from_id(id: u8) -> Self {
                match id {
                    $( $id => Self::$variant, )*
                    _ => Self::Unknown,
                }
            }

            /// The domain's name, such as `hip-api`.
            pub fn name(self) -> &'static str {
                match self {
                    $( Self::$variant => $name, )*
                    Self::Unknown => "unknown",
                }
            }

            /// The domain's row of the table.
            #[doc(hidden)]
            #[inline]
            #[allow(clippy::needless_update)]
            pub fn description(self) -> &'static Description {
                match self {
                    $( Self::$variant => {
                        static ROW: Description = Description { $($fields)* ..Description::EMPTY };
                        const _: () = assert!($id < $crate::abi::MAX_DOMAINS, "raise MAX_DOMAINS");
                        // A domain's highest possible id is kept for the trace's own records.
                        const _: () = assert!(
                            ROW.names.len() < $crate::abi::MAX_OPERATIONS,
                            "the domain has too many operations"
                        );
                        &ROW
                    } )*
                    Self::Unknown => &Description::EMPTY,
                }
            }
        }
    };
}

/// Declares a domain's operation enums and its `NAMES`. Ids are dense across the enums, from 0.
macro_rules! operations {
    ($domain:ident; $(
        $(#[$enum_doc:meta])* enum $enum:ident {
            $( $(#[$doc:meta])* $id:literal $variant:ident $name:literal; )*
        }
    )*) => {
        pub(crate) static NAMES: &[&str] = &[$($($name,)*)*];

        const _: () = {
            let ids = [$($($id,)*)*];
            let mut index = 0;
            while index < ids.len() {
                assert!(ids[index] == index, "a domain's ids must count from 0 without a gap");
                index += 1;
            }
        };

        $(
            $(#[$enum_doc])*
            #[derive(Clone, Copy, PartialEq, Eq, Hash)]
            #[repr(u16)]
            #[non_exhaustive]
            pub enum $enum {
                $( $(#[$doc])* $variant = $id, )*
            }

            impl $enum {
                /// Every operation, in the order of their ids.
                pub const ALL: &[Self] = &[$(Self::$variant,)*];

                /// The operation's number in its domain, the same in every release.
                pub const fn id(self) -> u16 {
                    self as u16
                }

                /// The operation with this number.
                pub fn from_id(id: u16) -> Option<Self> {
                    let index = id.checked_sub(Self::ALL[0].id())?;
                    Self::ALL.get(usize::from(index)).copied()
                }

                /// The operation's name: for a function, its name in C.
                pub fn name(self) -> &'static str {
                    NAMES[usize::from(self.id())]
                }

                /// The operation with this name.
                pub fn from_name(name: &str) -> Option<Self> {
                    Self::ALL.iter().copied().find(|operation| operation.name() == name)
                }

                /// The same operation, as the type that covers every domain.
                pub const fn operation(self) -> $crate::Operation {
                    $crate::Operation::new($crate::Domain::$domain, self.id())
                }
            }

            impl From<$enum> for $crate::Operation {
                fn from(operation: $enum) -> Self {
                    operation.operation()
                }
            }

            impl TryFrom<$crate::Operation> for $enum {
                type Error = $crate::Operation;

                fn try_from(operation: $crate::Operation) -> Result<Self, Self::Error> {
                    Self::from_id(operation.id()).filter(|ours| operation == *ours).ok_or(operation)
                }
            }

            impl From<$enum> for $crate::OperationSet {
                fn from(operation: $enum) -> Self {
                    operation.operation().into()
                }
            }

            impl PartialEq<$enum> for $crate::Operation {
                fn eq(&self, other: &$enum) -> bool {
                    *self == other.operation()
                }
            }

            impl std::fmt::Debug for $enum {
                fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    formatter.pad(self.name())
                }
            }

            impl std::fmt::Display for $enum {
                fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    formatter.pad(self.name())
                }
            }
        )*
    };
}

/// Declares a domain of C functions: its operations, a struct of arguments for each function,
/// and its `SIGNATURES`.
///
/// ```text
/// functions! { Hip;
///     /// The enum's documentation.
///     enum HipOp {
///         0 ApiName "hipApiName" HipRuntime (id: u32 = "uint32_t") -> Text = "const char*";
///         1 Free "hipFree" HipRuntime (ptr: Address = "void*") -> Status = "hipError_t";
///     }
/// }
/// ```
///
/// An entry is the id, the variant, the C name, a variant of [`Table`](crate::Table), and the
/// parameters and result, each as one of the types of `value.rs` or of `c_enums!`, with its C type.
macro_rules! functions {
    ($domain:ident; $(
        $(#[$enum_doc:meta])* enum $enum:ident {
            $(
                $id:literal $variant:ident $name:literal $table:ident
                ($($parameter:ident: $type:ty = $c_type:literal),*) -> $result:ty = $c_result:literal;
            )*
        }
    )*) => {
        operations! { $domain; $(
            $(#[$enum_doc])* enum $enum {
                $( #[doc = concat!("`", $name, "`")] $id $variant $name; )*
            }
        )* }

        pub(crate) static TABLES: &[$crate::Table] = &[$($($crate::Table::$table,)*)*];

        pub(crate) static SIGNATURES: &[$crate::arguments::Signature] = &[$($(
            $crate::arguments::Signature {
                parameters: &[$(
                    $crate::arguments::Parameter::of::<$type>(stringify!($parameter), $c_type),
                )*],
                result: $crate::arguments::Parameter::of::<$result>("result", $c_result),
            },
        )*)*];

        $($(
            #[doc = concat!("The arguments of `", $name, "`.")]
            #[derive(Clone, Debug, Default)]
            pub struct $variant {
                $( #[doc = concat!("`", $c_type, "`")] pub $parameter: $type, )*
            }

            impl $crate::Function for $variant {
                const OPERATION: $crate::Operation = $enum::$variant.operation();
                type Result = $result;

                #[inline]
                fn read(_from: &mut $crate::arguments::Reader<'_>) -> Self {
                    Self { $( $parameter: $crate::arguments::CType::read(_from), )* }
                }

                #[inline]
                fn write(&self, _to: &mut $crate::arguments::Writer) {
                    $( $crate::arguments::CType::write(&self.$parameter, _to); )*
                }
            }
        )*)*
    };
}

/// Declares a newtype for each C enum. Where two constants share a value, the first names it.
///
/// ```text
/// c_enums! {
///     MemcpyKind "hipMemcpyKind" {
///         HOST_TO_HOST "hipMemcpyHostToHost" = 0,
///         HOST_TO_DEVICE "hipMemcpyHostToDevice" = 1,
///     }
/// }
/// ```
///
/// Values are `i32` literals, and may be negative.
macro_rules! c_enums {
    ($( $type:ident $c_type:literal { $( $constant:ident $name:literal = $value:literal, )* } )*) => {$(
        #[doc = concat!("`", $c_type, "`. It prints by name, and holds any value that a program passes.")]
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        pub struct $type(pub i32);

        impl $type {
            $( #[doc = concat!("`", $name, "`")] pub const $constant: Self = Self($value); )*

            /// The value's name in C.
            pub fn name(self) -> Option<&'static str> {
                const NAMES: &[(i32, &str)] = &[$(($value, $name),)*];
                NAMES.iter().find(|(value, _)| *value == self.0).map(|(_, name)| *name)
            }
        }

        impl $crate::arguments::CType for $type {
            fn read(from: &mut $crate::arguments::Reader<'_>) -> Self {
                Self(from.word() as i32)
            }

            fn write(&self, to: &mut $crate::arguments::Writer) {
                to.words.push(u64::from(self.0 as u32));
            }

            fn into_value(self) -> $crate::Value {
                $crate::Value::Enum { number: self.0, name: self.name() }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(&$crate::arguments::CType::into_value(*self), formatter)
            }
        }

        impl std::fmt::Debug for $type {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, formatter)
            }
        }
    )*};
}

/// Declares a number that has names, and may gain more. It prints by name.
macro_rules! named_numbers {
    ($(#[$doc:meta])* $type:ident { $( $(#[$each:meta])* $number:literal $constant:ident $name:literal; )* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(transparent)]
        pub struct $type(u32);

        impl $type {
            $( $(#[$each])* pub const $constant: Self = Self($number); )*
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(match self.0 { $( $number => $name, )* _ => "unknown" })
            }
        }
    };
}
