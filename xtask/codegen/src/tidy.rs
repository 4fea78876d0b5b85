//! Turns bindgen's output into the bindings that are committed.

use anyhow::{Context, Result};
use syn::visit_mut::VisitMut;
use syn::{Item, parse_quote};

use crate::ctype::CType;
use crate::headers::Layout;
use crate::runtime::Runtime;

/// Makes every typedef a type alias, and moves anonymous enums' constants to the enums that they
/// extend.
pub(crate) fn name_types(file: &mut syn::File, runtime: &Runtime) -> Result<()> {
    let is_anonymous = |name: &str| name.starts_with("_bindgen_ty_");
    file.items.retain(
        |item| !matches!(item, Item::Type(alias) if is_anonymous(&alias.ident.to_string())),
    );
    for item in &mut file.items {
        match item {
            // bindgen writes a typedef of an enum as `pub use self::old as new;`.
            Item::Use(syn::ItemUse { tree: syn::UseTree::Path(path), .. }) => {
                if let syn::UseTree::Rename(syn::UseRename { ident, rename, .. }) = &*path.tree {
                    *item = parse_quote!(pub type #rename = #ident;);
                }
            }
            Item::Const(constant) => {
                if let Ok(CType::Named(ty)) = CType::read(&constant.ty)
                    && is_anonymous(&ty)
                {
                    let name = constant.ident.to_string();
                    let (_, owner) = (runtime.adopted.iter())
                        .find(|(prefix, _)| name.starts_with(prefix))
                        .with_context(|| format!("add the enum of {name} to `adopted`"))?;
                    *constant.ty = syn::parse_str(owner)?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// The bindings without function declarations, since nothing links to ROCm, and with each layout
/// check on one line.
pub(crate) fn render(mut file: syn::File) -> Result<String> {
    file.items.retain(|item| !matches!(item, Item::ForeignMod(_)));
    for item in &mut file.items {
        if let Item::Const(check) = item
            && let Some((name, Layout { size, alignment })) = Layout::read(check)
        {
            *item = syn::parse_str(&format!("assert_layout!({name}, {size}, {alignment});"))?;
        }
    }
    Cleaner.visit_file_mut(&mut file);
    Ok(prettyplease::unparse(&file))
}

struct Cleaner;

impl VisitMut for Cleaner {
    /// The runtimes are C++, and a program's callback may throw through them.
    fn visit_abi_mut(&mut self, abi: &mut syn::Abi) {
        *abi = parse_quote!(extern "C-unwind");
    }

    fn visit_attributes_mut(&mut self, attributes: &mut Vec<syn::Attribute>) {
        attributes.retain(|attribute| !attribute.path().is_ident("doc"));
    }
}
