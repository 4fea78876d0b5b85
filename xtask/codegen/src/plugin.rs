//! Writes a runtime's list for plugin-api, in the grammar of its `functions!` and `c_enums!`.
//!
//! Plugins are built without the -sys crates, so each C type becomes one of the few in plugin-api's
//! `value.rs`, or a newtype if it is an enum.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, bail, ensure};

use crate::ctype::CType;
use crate::functions::Function;
use crate::headers::Headers;
use crate::names::{self, Scope};
use crate::runtime::Runtime;

/// The types that the macros' output uses, and that a generated one would hide.
const IN_SCOPE: &[&str] =
    &["Address", "Bytes", "Dim3", "Extent", "Handle", "Option", "Result", "Text", "Value"];

pub(crate) fn list(runtime: &Runtime, headers: &Headers, functions: &[Function]) -> Result<String> {
    let mut types = Types::new(runtime, headers);
    let mut scope = Scope::default();
    for name in IN_SCOPE {
        scope.claim(name, "a type of plugin-api")?;
    }

    let domain = names::item(runtime.name, "");
    let mut text = format!(
        "\nfunctions! {{ {domain};\n    /// A function of {}.\n    enum {domain}Op {{\n",
        runtime.name.to_uppercase()
    );
    for Function { id, place, signature, .. } in functions {
        let variant = names::item(&place.name, runtime.prefix);
        scope.claim(&variant, &place.name)?;
        let mut typed = |ty| types.typed(ty).with_context(|| place.name.clone());
        let mut arguments = Vec::new();
        for (name, ty) in &signature.arguments {
            arguments.push(format!("{name}: {}", typed(ty)?));
        }
        text += &format!(
            "        {id} {variant} \"{}\" {domain}{} ({}) -> {};\n",
            place.name,
            names::item(&place.table, ""),
            arguments.join(", "),
            typed(&signature.result)?
        );
    }

    for (c_name, Enum { name, .. }) in &types.enums {
        scope.claim(name, c_name)?;
    }
    Ok(text + "    }\n}\n" + &types.enums()?)
}

fn constant_lines(constants: &[(String, i64)]) -> Result<String> {
    let c_names: Vec<_> = constants.iter().map(|(c_name, _)| c_name.as_str()).collect();
    let mut scope = Scope::default();
    let mut written = HashSet::new();
    let mut lines = String::new();
    for (name, (c_name, value)) in names::constants(&c_names).iter().zip(constants) {
        // HIP keeps a constant's old spelling, such as `PciDomainID`, beside the new one.
        if !written.insert((name.clone(), value)) {
            continue;
        }
        scope.claim(name, c_name)?;
        // An unsigned value above `i32::MAX` keeps its bits.
        lines += &format!("        {name} \"{c_name}\" = {},\n", *value as i32);
    }
    Ok(lines)
}

/// Maps C types to plugin-api's, and collects the enums that it meets, by their C names.
pub(crate) struct Types<'a> {
    runtime: &'a Runtime,
    headers: &'a Headers,
    enums: BTreeMap<String, Enum>,
}

struct Enum {
    name: String,
    constants: Vec<(String, i64)>,
}

impl<'a> Types<'a> {
    pub(crate) fn new(runtime: &'a Runtime, headers: &'a Headers) -> Self {
        Self { runtime, headers, enums: BTreeMap::new() }
    }

    /// The name of plugin-api's type for this one.
    pub(crate) fn rust(&mut self, ty: &CType) -> Result<String> {
        match self.newtype(ty)? {
            Some(name) => Ok(name),
            None => self.plain(ty),
        }
    }

    /// Declares the enums that have been met.
    pub(crate) fn enums(&self) -> Result<String> {
        let mut text = "\nc_enums! {\n".to_owned();
        for (c_name, Enum { name, constants }) in &self.enums {
            text += &format!("    {name} \"{c_name}\" {{\n{}    }}\n", constant_lines(constants)?);
        }
        Ok(text + "}\n")
    }

    /// `Address = "void*"`.
    fn typed(&mut self, ty: &CType) -> Result<String> {
        Ok(format!("{} = \"{}\"", self.rust(ty)?, ty.spell_in_c()))
    }

    fn newtype(&mut self, ty: &CType) -> Result<Option<String>> {
        let CType::Named(c_name) = ty else { return Ok(None) };
        let mut constants = self.headers.constants(ty).unwrap_or_default().to_vec();
        for (_, wider) in self.runtime.widened.iter().filter(|(narrow, _)| narrow == c_name) {
            let more = self.headers.constants(&CType::Named((*wider).to_owned()));
            constants.extend_from_slice(more.with_context(|| format!("{wider} is no enum"))?);
        }
        if constants.is_empty() {
            return Ok(None);
        }
        ensure!(self.headers.size(ty)? == 4, "{c_name} does not fit `c_enums!`: it is not 32-bit");
        let name = if c_name == self.runtime.status {
            "Status".to_owned()
        } else {
            names::item(c_name, self.runtime.prefix)
        };
        self.enums.insert(c_name.clone(), Enum { name: name.clone(), constants });
        Ok(Some(name))
    }

    fn plain(&self, ty: &CType) -> Result<String> {
        let name = match self.headers.resolve(ty) {
            _ if ty.is_text() => "Text",
            CType::Unit => "()",
            CType::Primitive(primitive) => primitive.rust,
            CType::Pointer { .. } | CType::Function(_) => "Address",
            CType::Named(name) => match (name.as_str(), self.headers.fields(name)) {
                ("dim3" | "hsa_dim3_s", _) => "Dim3",
                ("hipExtent", _) => "Extent",
                (_, Some([(field, _)])) if field == "handle" && self.headers.size(ty)? == 8 => {
                    "Handle"
                }
                _ => return Ok(format!("Bytes<{}>", self.headers.size(ty)?)),
            },
            CType::Array { .. } => bail!("{} has unknown fields", ty.spell_in_c()),
        };
        Ok(name.to_owned())
    }
}
