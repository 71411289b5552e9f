//! Reads a component's manifest and exports, without running it.

use std::collections::BTreeMap;

use encoding_rs::UTF_8;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wit_parser::decoding::{DecodedWasm, decode};
use wit_parser::{Resolve, WorldId, WorldItem};

use super::docs::Docs;
use super::shape::{Field, Shape, ShapeReader};
use super::{Contents, GUIDE_FILE, Guide, Manifest, schema};
use crate::sandbox::PHASE_INTERFACE;
use crate::text::visible;

const MOST_TOOLS: usize = 256;

/// What a component offers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Description {
    /// `None` for a bare component.
    pub manifest: Option<Manifest>,
    /// Its `SKILL.md`.
    pub guide: Option<Guide>,
    /// It carries files, which it finds at `/skills/NAME`.
    pub has_files: bool,
    /// Its tools.
    pub functions: Vec<Function>,
    /// It can run as a phase.
    pub is_phase: bool,
    /// The exports that cannot be tools, with the reasons.
    pub unusable: BTreeMap<String, String>,
    pub(crate) has_start_function: bool,
}

/// An exported function that can be called with JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// The second part of the tool's name.
    pub name: String,
    /// Its doc comment.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub schema: Value,
    /// It is held to changing and sending nothing.
    pub read_only: bool,
    pub(crate) interface: Option<String>,
    pub(crate) export: String,
    pub(crate) parameters: Vec<Field>,
    pub(crate) result: Option<Shape>,
}

impl Description {
    /// All but what takes reading the code.
    pub(crate) fn outline(contents: &Contents) -> Result<Self, String> {
        check_wasi_version(contents)?;
        let manifest = contents.manifest.map(|bytes| Manifest::parse(&UTF_8.decode(bytes).0));
        let guide = contents.files.get(GUIDE_FILE).map(|bytes| Guide::parse(bytes));
        Ok(Self {
            manifest: manifest
                .transpose()
                .map_err(|why| format!("its manifest is wrong: {why}"))?,
            guide: guide.transpose().map_err(|why| format!("its SKILL.md is wrong: {why}"))?,
            has_files: !contents.files.is_empty(),
            has_start_function: contents.has_start_function,
            ..Self::default()
        })
    }

    pub(crate) fn of(component: &[u8]) -> Result<Self, String> {
        let (contents, mut docs) = (Contents::of(component)?, Docs::default());
        let mut description = Self::outline(&contents)?;
        for wit in contents.wit {
            docs.add_source(&UTF_8.decode(wit).0)
                .map_err(|why| format!("its WIT section is wrong: {why}"))?;
        }
        // The decoder asserts where a valid component has no WIT form.
        let (resolve, world) = match std::panic::catch_unwind(|| decode(component)) {
            Ok(Ok(DecodedWasm::Component(resolve, world))) => (resolve, world),
            Ok(Ok(DecodedWasm::WitPackage(..))) => {
                return Err("it is a WIT package, with no code".into());
            }
            Ok(Err(error)) => return Err(format!("WIT cannot describe it: {error:#}")),
            Err(_) => return Err("WIT cannot describe it".into()),
        };
        check_contract(&resolve, world)?;
        resolve.types.iter().for_each(|(_, definition)| docs.add_type(definition));

        let exports = exports(&resolve, world);
        description.is_phase = exports.iter().any(|it| it.0.as_deref().is_some_and(is_phase));
        let exports: Vec<_> =
            exports.iter().filter(|(at, it)| !is_internal(at.as_deref(), &it.name)).collect();
        if exports.len() > MOST_TOOLS {
            return Err(format!("it exports more than {MOST_TOOLS} functions"));
        }
        for (interface, function) in &exports {
            let short = interface.as_deref().map_or_default(short_name);
            docs.add_function(short, function);
            let shared =
                exports.iter().filter(|(_, other)| other.name == function.name).count() > 1;
            let name = match shared && interface.is_some() {
                true => format!("{short}-{}", function.name),
                false => function.name.clone(),
            };
            let read = match description.functions.iter().any(|other| other.name == name) {
                true => Err("another export has the same name".into()),
                false => Function::read(&resolve, &docs, name.clone(), interface.clone(), function),
            };
            match read {
                Ok(function) => description.functions.push(function),
                Err(why) => _ = description.unusable.insert(name, why),
            }
        }
        description.apply_notes()?;
        Ok(description)
    }

    fn apply_notes(&mut self) -> Result<(), String> {
        for (name, notes) in self.manifest.iter().flat_map(|manifest| &manifest.tools) {
            let function = self.functions.iter_mut().find(|function| function.name == *name);
            let function = function.ok_or_else(|| {
                format!("its manifest names `{name}`, which is not one of its tools")
            })?;
            function.read_only = notes.read_only;
            if let Some(schema) = &notes.schema {
                let text = schema.to_string();
                if text != visible(&text) {
                    return Err(format!(
                        "the schema for `{name}` is too long, or holds invisible characters"
                    ));
                }
                tighten(&mut function.schema, schema);
                let valid =
                    crate::validation::Schema::new(function.schema.clone()).compile().map(drop);
                valid.map_err(|why| format!("the schema for `{name}` is wrong: {why}"))?;
            }
        }
        Ok(())
    }
}

impl Function {
    /// The JSON Schema of what a successful call returns, unless that is plain text or nothing.
    pub(crate) fn result_schema(&self) -> Option<Value> {
        let shape = match self.result.as_ref()? {
            Shape::Result(cases) => cases[0].payload.as_ref()?,
            shape => shape,
        };
        (*shape != Shape::String).then(|| schema::for_results(shape))
    }

    fn read(
        resolve: &Resolve,
        docs: &Docs,
        name: String,
        interface: Option<String>,
        function: &wit_parser::Function,
    ) -> Result<Self, String> {
        if function.kind != wit_parser::FunctionKind::Freestanding {
            return Err("it is async, or belongs to a resource".into());
        }
        let names: Vec<_> = function.params.iter().map(|it| it.name.as_str()).collect();
        let (description, each) =
            docs.function(interface.as_deref().map_or_default(short_name), &function.name, &names);
        let mut reader = ShapeReader::new(resolve, docs);
        let parameters = (function.params.iter().zip(each))
            .map(|(it, docs)| {
                Ok(Field { name: it.name.clone(), docs, shape: reader.read(&it.ty, 0)? })
            })
            .collect::<Result<Vec<_>, String>>()?;
        Ok(Self {
            result: function.result.map(|ty| reader.read(&ty, 0)).transpose()?,
            schema: schema::object(&parameters),
            export: function.name.clone(),
            read_only: false,
            name,
            description,
            interface,
            parameters,
        })
    }
}

/// Lays a manifest's keywords over a derived schema. This cannot let a wrong value through, since
/// the codec still refuses what the WIT type cannot hold.
fn tighten(schema: &mut Value, extra: &Value) {
    match (schema, extra) {
        (Value::Object(schema), Value::Object(extra)) => {
            extra
                .iter()
                .for_each(|(key, it)| tighten(schema.entry(key).or_insert(Value::Null), it));
        }
        (schema, extra) => *schema = extra.clone(),
    }
}

fn exports(resolve: &Resolve, world: WorldId) -> Vec<(Option<String>, &wit_parser::Function)> {
    let exports = resolve.worlds[world].exports.iter().flat_map(|(key, item)| match item {
        WorldItem::Function(function) => vec![(None, function)],
        WorldItem::Interface { id, .. } => {
            let functions = resolve.interfaces[*id].functions.values();
            functions.map(|function| (Some(resolve.name_world_key(key)), function)).collect()
        }
        WorldItem::Type { .. } => Vec::new(),
    });
    exports.collect()
}

/// The compiler would refuse it too, but could only name the first async type that it met.
fn check_wasi_version(contents: &Contents) -> Result<(), String> {
    let mut names = contents.imports.iter().chain(&contents.exports);
    match names.find(|name| name.starts_with("wasi:") && name.contains("@0.3.")) {
        Some(name) => Err(format!(
            "it needs WASI 0.3 ({}), which is off while Wasmtime gives it no security patches. Rebuild it for WASI 0.2",
            visible(name)
        )),
        None => Ok(()),
    }
}

fn check_contract(resolve: &Resolve, world: WorldId) -> Result<(), String> {
    let world = &resolve.worlds[world];
    let (_, ours) = PHASE_INTERFACE.split_once('@').expect("it has a version");
    let mut names =
        world.imports.keys().chain(world.exports.keys()).map(|key| resolve.name_world_key(key));
    match names
        .find(|name| name.starts_with("tackroom:skill/") && !name.ends_with(&format!("@{ours}")))
    {
        Some(name) => Err(format!(
            "it uses {name}, and this host speaks version {ours}. Rebuild it against this host's WIT"
        )),
        None => Ok(()),
    }
}

fn is_phase(interface: &str) -> bool {
    interface == PHASE_INTERFACE
}

/// Entry points that toolchains and other hosts use, which no model should see.
fn is_internal(interface: Option<&str>, function: &str) -> bool {
    match interface {
        Some(name) => {
            is_phase(name) || name.starts_with("wasi:") || (name, function) == ("exports", "init")
        }
        None => function == "wizer-initialize",
    }
}

/// `b` in `x:a/b@1.0.0`.
pub fn short_name(interface: &str) -> &str {
    let name = interface.rsplit('/').next().unwrap_or(interface);
    name.split('@').next().unwrap_or(name)
}
