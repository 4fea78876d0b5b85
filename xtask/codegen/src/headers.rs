//! An index of what a runtime's headers define, built from bindgen's output.

use std::collections::HashMap;

use anyhow::{Context, Result};

use crate::ctype::{self, CType, Signature};

#[derive(Default)]
pub(crate) struct Headers {
    typedefs: HashMap<String, CType>,
    records: HashMap<String, Record>,
    /// Each enum's constants, in the headers' order.
    enums: HashMap<String, Vec<(String, i64)>>,
    layouts: HashMap<String, Layout>,
    declarations: HashMap<String, Signature>,
}

/// A struct or a union.
struct Record {
    is_union: bool,
    fields: Vec<(String, CType)>,
}

/// What the C++ compiler says of a struct or union.
pub(crate) struct Layout {
    pub(crate) size: usize,
    pub(crate) alignment: usize,
}

impl Headers {
    /// Indexes a file that has been through [`crate::tidy::name_types`].
    pub(crate) fn index(file: &syn::File) -> Result<Self> {
        let mut headers = Self::default();
        for item in &file.items {
            match item {
                syn::Item::Type(alias) => {
                    headers.typedefs.insert(alias.ident.to_string(), CType::read(&alias.ty)?);
                }
                syn::Item::Struct(item) if item.generics.params.is_empty() => {
                    headers.add_record(&item.ident, false, &item.fields)?;
                }
                syn::Item::Union(item) => {
                    headers.add_record(&item.ident, true, &item.fields.named)?;
                }
                syn::Item::Const(item) => {
                    if let Some((name, layout)) = Layout::read(item) {
                        headers.layouts.insert(name, layout);
                    } else if let Ok(CType::Named(owner)) = CType::read(&item.ty) {
                        let constant = (item.ident.to_string(), ctype::integer(&item.expr)?);
                        headers.enums.entry(owner).or_default().push(constant);
                    }
                }
                syn::Item::ForeignMod(block) => headers.add_declarations(block)?,
                _ => {}
            }
        }
        Ok(headers)
    }

    fn add_record<'a>(
        &mut self,
        name: &syn::Ident,
        is_union: bool,
        rust_fields: impl IntoIterator<Item = &'a syn::Field>,
    ) -> Result<()> {
        let mut fields = Vec::new();
        for field in rust_fields {
            let field_name = field.ident.as_ref().map(ToString::to_string).unwrap_or_default();
            let ty = CType::read(&field.ty).with_context(|| format!("in {name}"))?;
            fields.push((field_name, ty));
        }
        self.records.insert(name.to_string(), Record { is_union, fields });
        Ok(())
    }

    fn add_declarations(&mut self, block: &syn::ItemForeignMod) -> Result<()> {
        for item in &block.items {
            let syn::ForeignItem::Fn(function) = item else { continue };
            let mut arguments = Vec::new();
            for input in &function.sig.inputs {
                if let syn::FnArg::Typed(argument) = input
                    && let syn::Pat::Ident(name) = &*argument.pat
                {
                    arguments.push((name.ident.to_string(), CType::read(&argument.ty)?));
                }
            }
            let result = CType::read_result(&function.sig.output)?;
            let name = function.sig.ident.to_string();
            self.declarations.insert(name, Signature { arguments, result });
        }
        Ok(())
    }

    pub(crate) fn fields(&self, record: &str) -> Option<&[(String, CType)]> {
        self.records.get(record).map(|record| &record.fields[..])
    }

    pub(crate) fn declaration(&self, function: &str) -> Option<&Signature> {
        self.declarations.get(function)
    }

    /// `ty`, and then what each typedef on the way to its definition stands for.
    pub(crate) fn aliases<'a>(&'a self, ty: &'a CType) -> impl Iterator<Item = &'a CType> {
        std::iter::successors(Some(ty), |ty| match ty {
            CType::Named(name) => self.typedefs.get(name),
            _ => None,
        })
    }

    /// What `ty` is behind its typedefs. An enum is an integer.
    pub(crate) fn resolve<'a>(&'a self, ty: &'a CType) -> &'a CType {
        self.aliases(ty).last().unwrap_or(ty)
    }

    /// The constants of the enum that `ty` is or stands for.
    pub(crate) fn constants<'a>(&'a self, ty: &CType) -> Option<&'a [(String, i64)]> {
        self.aliases(ty).find_map(|ty| match ty {
            CType::Named(name) => self.enums.get(name).map(Vec::as_slice),
            _ => None,
        })
    }

    /// Whether two types are the same but for typedefs and the names of arguments.
    pub(crate) fn same(&self, left: &CType, right: &CType) -> bool {
        use CType::{Array, Function, Pointer, Primitive};
        match (self.resolve(left), self.resolve(right)) {
            (Primitive(left), Primitive(right)) => left.rust == right.rust,
            (Pointer { is_const, to }, Pointer { is_const: other_const, to: other }) => {
                is_const == other_const && self.same(to, other)
            }
            (Array { of, length }, Array { of: other, length: other_length }) => {
                length == other_length && self.same(of, other)
            }
            (Function(left), Function(right)) => {
                let mut pairs = left.arguments.iter().zip(&right.arguments);
                left.arguments.len() == right.arguments.len()
                    && pairs.all(|((_, left), (_, right))| self.same(left, right))
                    && self.same(&left.result, &right.result)
            }
            (left, right) => left == right,
        }
    }

    pub(crate) fn size(&self, ty: &CType) -> Result<usize> {
        Ok(match self.resolve(ty) {
            CType::Unit => 0,
            CType::Primitive(primitive) => primitive.size,
            CType::Pointer { .. } | CType::Function(_) => 8,
            CType::Array { of, length } => self.size(of)? * length,
            CType::Named(name) => {
                self.layouts.get(name).with_context(|| format!("{name} has no known size"))?.size
            }
        })
    }

    pub(crate) fn alignment(&self, ty: &CType) -> Result<usize> {
        match self.resolve(ty) {
            CType::Array { of, .. } => self.alignment(of),
            CType::Named(name) => Ok(self
                .layouts
                .get(name)
                .with_context(|| format!("{name} has no layout"))?
                .alignment),
            scalar => self.size(scalar),
        }
    }

    /// Whether a value of `ty` can hold bytes that belong to no field, and so are undefined.
    pub(crate) fn has_padding(&self, ty: &CType) -> Result<bool> {
        let record = match self.resolve(ty) {
            CType::Array { of, .. } => return self.has_padding(of),
            CType::Named(name) => {
                self.records.get(name).with_context(|| format!("{name} has no known fields"))?
            }
            _ => return Ok(false),
        };
        let mut sizes = Vec::new();
        for (name, field) in &record.fields {
            if name.starts_with("__bindgen_padding") || self.has_padding(field)? {
                return Ok(true);
            }
            sizes.push(self.size(field)?);
        }
        let defined =
            if record.is_union { sizes.into_iter().min() } else { Some(sizes.into_iter().sum()) };
        Ok(defined != Some(self.size(ty)?))
    }
}

impl Layout {
    /// Reads one of bindgen's layout checks, whose statements look like
    /// `["Size of dim3"][size_of::<dim3>() - 12usize];`, and names the type that it is about.
    pub(crate) fn read(item: &syn::ItemConst) -> Option<(String, Self)> {
        let syn::Expr::Block(block) = &*item.expr else { return None };
        let fact = |index: usize, label: &str| {
            let syn::Stmt::Expr(syn::Expr::Index(check), _) = block.block.stmts.get(index)? else {
                return None;
            };
            let (syn::Expr::Array(labels), syn::Expr::Binary(difference)) =
                (&*check.expr, &*check.index)
            else {
                return None;
            };
            let syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(text), .. }) =
                labels.elems.first()?
            else {
                return None;
            };
            let name = text.value().strip_prefix(label)?.to_owned();
            Some((name, ctype::integer(&difference.right).ok()?))
        };
        let (name, size) = fact(0, "Size of ")?;
        let (_, alignment) = fact(1, "Alignment of ")?;
        Some((name, Self { size, alignment }))
    }

    /// The body of a layout check that [`read`](Self::read) takes for this layout of `name`.
    pub(crate) fn as_check(&self, name: &str) -> syn::Expr {
        let Self { size, alignment } = self;
        let size_label = format!("Size of {name}");
        let alignment_label = format!("Alignment of {name}");
        syn::parse_quote!({
            [#size_label][actual - #size];
            [#alignment_label][actual - #alignment];
        })
    }
}
