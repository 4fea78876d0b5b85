//! The C types that occur in signatures and fields, read back from bindgen's Rust.

use anyhow::{Result, bail};
use quote::ToTokens;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum CType {
    /// The result of a function that returns nothing.
    Unit,
    /// A type of the language or of `core::ffi`, by the last part of its path.
    Primitive(String),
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

/// The Rust type that a primitive is on x86-64 Linux, and its size in bytes.
pub(crate) fn primitive(name: &str) -> Option<(&'static str, usize)> {
    Some(match name {
        "c_void" => ("c_void", 0),
        "bool" => ("bool", 1),
        "i8" | "c_char" | "c_schar" => ("i8", 1),
        "u8" | "c_uchar" => ("u8", 1),
        "i16" | "c_short" => ("i16", 2),
        "u16" | "c_ushort" => ("u16", 2),
        "i32" | "c_int" => ("i32", 4),
        "u32" | "c_uint" => ("u32", 4),
        "i64" | "c_long" | "c_longlong" => ("i64", 8),
        "u64" | "c_ulong" | "c_ulonglong" => ("u64", 8),
        "isize" => ("isize", 8),
        "usize" => ("usize", 8),
        "f32" => ("f32", 4),
        "f64" => ("f64", 8),
        _ => return None,
    })
}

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
                    let is_primitive = primitive(&name).is_some();
                    return Ok(if is_primitive {
                        Self::Primitive(name)
                    } else {
                        Self::Named(name)
                    });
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
            if matches!(&**to, Self::Primitive(name) if name == "c_char"))
    }

    /// The type in Rust, with `home` before each of the headers' names.
    pub(crate) fn spell(&self, home: &str) -> String {
        match self {
            Self::Unit => "()".to_owned(),
            Self::Primitive(name) if name.starts_with("c_") => format!("::core::ffi::{name}"),
            Self::Primitive(name) => name.clone(),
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
