//! The C types that occur in signatures and fields, read back from bindgen's Rust.

use anyhow::{Result, bail};
use quote::ToTokens;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum CType {
    /// The result of a function that returns nothing.
    Unit,
    Primitive(Primitive),
    /// A typedef, enum, struct or union of the headers.
    Named(String),
    Pointer {
        is_const: bool,
        to: Box<CType>,
    },
    Array {
        of: Box<CType>,
        length: usize,
    },
    /// A function pointer, which may be null.
    Function(Box<Signature>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Signature {
    pub(crate) arguments: Vec<(String, CType)>,
    pub(crate) result: CType,
}

/// A type that both languages have, as it is on x86-64 Linux.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Primitive {
    in_bindings: &'static str,
    in_c: &'static str,
    /// What `in_bindings` is an alias of, if anything.
    pub(crate) rust: &'static str,
    pub(crate) size: usize,
}

impl Primitive {
    fn named(name: &str) -> Option<Self> {
        let mut all = PRIMITIVES.iter();
        let &(in_bindings, in_c, rust, size) = all.find(|primitive| primitive.0 == name)?;
        Some(Self { in_bindings, in_c, rust, size })
    }
}

const PRIMITIVES: &[(&str, &str, &str, usize)] = &[
    ("c_void", "void", "c_void", 0),
    ("bool", "bool", "bool", 1),
    ("c_char", "char", "i8", 1),
    ("c_schar", "signed char", "i8", 1),
    ("c_uchar", "unsigned char", "u8", 1),
    ("c_short", "short", "i16", 2),
    ("c_ushort", "unsigned short", "u16", 2),
    ("c_int", "int", "i32", 4),
    ("c_uint", "unsigned int", "u32", 4),
    ("c_long", "long", "i64", 8),
    ("c_ulong", "unsigned long", "u64", 8),
    ("c_longlong", "long long", "i64", 8),
    ("c_ulonglong", "unsigned long long", "u64", 8),
    ("i8", "int8_t", "i8", 1),
    ("u8", "uint8_t", "u8", 1),
    ("i16", "int16_t", "i16", 2),
    ("u16", "uint16_t", "u16", 2),
    ("i32", "int32_t", "i32", 4),
    ("u32", "uint32_t", "u32", 4),
    ("i64", "int64_t", "i64", 8),
    ("u64", "uint64_t", "u64", 8),
    ("usize", "size_t", "usize", 8),
    ("f32", "float", "f32", 4),
    ("f64", "double", "f64", 8),
];

impl CType {
    pub(crate) fn read(rust: &syn::Type) -> Result<Self> {
        match rust {
            syn::Type::Ptr(pointer) => {
                let to = Box::new(Self::read(&pointer.elem)?);
                return Ok(Self::Pointer { is_const: pointer.const_token.is_some(), to });
            }
            syn::Type::Array(array) => {
                let of = Box::new(Self::read(&array.elem)?);
                return Ok(Self::Array { of, length: integer(&array.len)? });
            }
            syn::Type::BareFn(function) if function.variadic.is_none() => {
                let mut arguments = Vec::new();
                for argument in &function.inputs {
                    let name = argument.name.as_ref().map(|(name, _)| name.to_string());
                    arguments.push((name.unwrap_or_default(), Self::read(&argument.ty)?));
                }
                let result = Self::read_result(&function.output)?;
                return Ok(Self::Function(Box::new(Signature { arguments, result })));
            }
            syn::Type::Path(syn::TypePath { path, .. }) => {
                let last = path.segments.last().expect("a path has a segment");
                let name = last.ident.to_string();
                let syn::PathArguments::AngleBracketed(generics) = &last.arguments else {
                    return Ok(Primitive::named(&name).map_or(Self::Named(name), Self::Primitive));
                };
                use syn::GenericArgument::{Const, Type};
                match (name.as_str(), &generics.args.iter().collect::<Vec<_>>()[..]) {
                    ("Option", [Type(function @ syn::Type::BareFn(_))]) => {
                        return Self::read(function);
                    }
                    ("__BindgenOpaqueArray", [Type(of), Const(length)]) => {
                        let of = Box::new(Self::read(of)?);
                        return Ok(Self::Array { of, length: integer(length)? });
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        bail!("the generator does not know the type `{}`", rust.to_token_stream())
    }

    pub(crate) fn read_result(rust: &syn::ReturnType) -> Result<Self> {
        match rust {
            syn::ReturnType::Default => Ok(Self::Unit),
            syn::ReturnType::Type(_, result) => Self::read(result),
        }
    }

    /// Whether this is `const char*`. In these runtimes' tables that is always a C string, or null.
    pub(crate) fn is_text(&self) -> bool {
        matches!(self, Self::Pointer { is_const: true, to }
            if matches!(&**to, Self::Primitive(Primitive { in_c: "char", .. })))
    }

    /// The type as a C programmer would write it.
    pub(crate) fn spell_in_c(&self) -> String {
        match self {
            Self::Unit => "void".to_owned(),
            Self::Primitive(primitive) => primitive.in_c.to_owned(),
            Self::Named(name) => name.clone(),
            Self::Pointer { is_const: false, to } => format!("{}*", to.spell_in_c()),
            Self::Pointer { is_const: true, to } => match **to {
                Self::Pointer { .. } => format!("{} const*", to.spell_in_c()),
                _ => format!("const {}*", to.spell_in_c()),
            },
            Self::Array { of, length } => format!("{}[{length}]", of.spell_in_c()),
            Self::Function(signature) => {
                let arguments: Vec<_> =
                    signature.arguments.iter().map(|(_, ty)| ty.spell_in_c()).collect();
                format!("{} (*)({})", signature.result.spell_in_c(), arguments.join(", "))
            }
        }
    }

    /// The type in Rust, with `home` before each of the headers' names.
    pub(crate) fn spell(&self, home: &str) -> String {
        match self {
            Self::Unit => "()".to_owned(),
            Self::Primitive(Primitive { in_bindings: name, .. }) => {
                if name.starts_with("c_") {
                    format!("::core::ffi::{name}")
                } else {
                    (*name).to_owned()
                }
            }
            Self::Named(name) => format!("{home}{name}"),
            Self::Pointer { is_const: true, to } => format!("*const {}", to.spell(home)),
            Self::Pointer { is_const: false, to } => format!("*mut {}", to.spell(home)),
            Self::Array { of, length } => format!("[{}; {length}]", of.spell(home)),
            Self::Function(signature) => {
                let arguments: Vec<_> =
                    signature.arguments.iter().map(|(_, ty)| ty.spell(home)).collect();
                let result = match &signature.result {
                    CType::Unit => String::new(),
                    result => format!(" -> {}", result.spell(home)),
                };
                format!(
                    "::core::option::Option<unsafe extern \"C-unwind\" fn({}){result}>",
                    arguments.join(", ")
                )
            }
        }
    }
}

/// The value of an integer literal, which may be negated.
pub(crate) fn integer<T: TryFrom<i128>>(expression: &syn::Expr) -> Result<T> {
    let value = match expression {
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(literal), .. }) => {
            literal.base10_parse::<i128>().ok()
        }
        syn::Expr::Unary(syn::ExprUnary { op: syn::UnOp::Neg(_), expr, .. }) => {
            Some(-integer::<i128>(expr)?)
        }
        _ => None,
    };
    match value.map(T::try_from) {
        Some(Ok(value)) => Ok(value),
        _ => bail!("`{}` is not an integer in range", expression.to_token_stream()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(rust: &str) -> CType {
        CType::read(&syn::parse_str(rust).unwrap()).unwrap()
    }

    #[test]
    fn const_stays_with_what_it_qualifies() {
        assert_eq!(read("*mut *const c_char").spell_in_c(), "const char**");
        assert_eq!(read("*const *mut c_void").spell_in_c(), "void* const*");
    }

    #[test]
    fn only_a_string_that_is_read_is_text() {
        assert!(read("*const ::core::ffi::c_char").is_text());
        for other in ["*mut c_char", "*mut *const c_char", "*const c_void", "*const i8"] {
            assert!(!read(other).is_text(), "{other}");
        }
    }

    #[test]
    fn a_callback_is_spelled_in_both_languages() {
        let callback = read("Option<unsafe extern \"C\" fn(a: agent_t, b: *mut c_void) -> u32>");
        assert_eq!(callback.spell_in_c(), "uint32_t (*)(agent_t, void*)");
        assert_eq!(
            callback.spell("sys::"),
            "::core::option::Option<unsafe extern \"C-unwind\" \
             fn(sys::agent_t, *mut ::core::ffi::c_void) -> u32>"
        );
    }
}
