//! Doc comments, from the WIT source that a component carries. Compilers drop them from its types.

use std::collections::HashMap;

use wit_parser::{Function, TypeDef, TypeDefKind, UnresolvedPackageGroup, WorldItem};

use crate::text::visible;

#[derive(Default)]
pub struct Docs {
    /// By interface, which is empty for a world's own functions, and name.
    functions: HashMap<(String, String), String>,
    /// By type and name.
    members: HashMap<(String, String), String>,
}

impl Docs {
    pub fn add_source(&mut self, wit: &str) -> Result<(), String> {
        // Only one file of a package need name it.
        let parse = |wit: &str| {
            UnresolvedPackageGroup::parse("embedded.wit", wit)
                .map_err(|(map, error)| error.render(&map))
        };
        let group =
            parse(wit).or_else(|why| parse(&format!("package a:b;\n{wit}")).map_err(|_| why))?;
        for package in group.nested.iter().chain([&group.main]) {
            package.types.iter().for_each(|(_, definition)| self.add_type(definition));
            for (_, interface) in &package.interfaces {
                let name = interface.name.as_deref().unwrap_or_default();
                interface.functions.values().for_each(|function| self.add_function(name, function));
            }
            for item in package.worlds.iter().flat_map(|(_, world)| world.exports.values()) {
                if let WorldItem::Function(function) = item {
                    self.add_function("", function);
                }
            }
        }
        Ok(())
    }

    pub fn add_function(&mut self, interface: &str, function: &Function) {
        if let Some(docs) = &function.docs.contents {
            self.functions.insert((interface.into(), function.name.clone()), visible(docs));
        }
    }

    pub fn add_type(&mut self, definition: &TypeDef) {
        let members: Vec<_> = match &definition.kind {
            TypeDefKind::Record(it) => it.fields.iter().map(|it| (&it.name, &it.docs)).collect(),
            TypeDefKind::Enum(it) => it.cases.iter().map(|it| (&it.name, &it.docs)).collect(),
            TypeDefKind::Variant(it) => it.cases.iter().map(|it| (&it.name, &it.docs)).collect(),
            TypeDefKind::Flags(it) => it.flags.iter().map(|it| (&it.name, &it.docs)).collect(),
            _ => return,
        };
        for (member, docs) in members {
            if let (Some(name), Some(docs)) = (&definition.name, &docs.contents) {
                self.members.insert((name.clone(), member.clone()), visible(docs));
            }
        }
    }

    pub fn member(&self, of_type: &str, name: &str) -> String {
        self.members.get(&(of_type.into(), name.into())).cloned().unwrap_or_default()
    }

    /// The function's own description, and one for each of `parameters`. WIT keeps no comments
    /// on parameters, so those come from list items that start with the name in backticks.
    pub fn function(
        &self,
        interface: &str,
        name: &str,
        parameters: &[&str],
    ) -> (String, Vec<String>) {
        let find = |interface: &str| self.functions.get(&(interface.into(), name.into()));
        let docs = find(interface).or_else(|| find("")).map_or("", String::as_str);
        let (mut own, mut each) = (String::new(), vec![String::new(); parameters.len()]);
        let mut current = None;
        for line in docs.lines().map(str::trim) {
            let item = line.strip_prefix("- `").and_then(|rest| rest.split_once("`:"));
            let item = item.and_then(|(name, text)| {
                Some((parameters.iter().position(|it| *it == name)?, text))
            });
            match (item, current) {
                (Some((index, text)), _) => {
                    (each[index], current) = (text.trim().into(), Some(index))
                }
                (None, Some(index)) if !line.is_empty() => each[index] += &format!(" {line}"),
                _ => (own, current) = (own + line + "\n", None),
            }
        }
        (own.trim().into(), each)
    }
}
