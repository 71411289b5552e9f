//! The WIT types that can cross as JSON. The schema and the codec are both read off these.

use serde::{Deserialize, Serialize};
use wit_parser::{Resolve, Type, TypeDefKind};

use super::docs::Docs;

/// Named types can nest so that a few lines of WIT expand without bound.
const MOST_NODES: usize = 5_000;
const MOST_DEPTH: usize = 24;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    Bool,
    Integer(Integer),
    F32,
    F64,
    Char,
    String,
    Bytes,
    List(Box<Shape>),
    /// The key is a boolean, an integer, a character or a string.
    Map(Box<Shape>, Box<Shape>),
    Tuple(Vec<Shape>),
    Record(Vec<Field>),
    Option(Box<Shape>),
    Enum(Vec<Case>),
    Flags(Vec<Case>),
    Variant(Vec<Case>),
    /// The cases are `ok` and `err`.
    Result(Box<[Case; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Integer {
    U8,
    U16,
    U32,
    U64,
    S8,
    S16,
    S32,
    S64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub docs: String,
    pub shape: Shape,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub name: String,
    pub docs: String,
    pub payload: Option<Shape>,
}

impl Integer {
    pub fn bounds(self) -> (i64, u64) {
        match self {
            Self::U8 => (0, u8::MAX.into()),
            Self::U16 => (0, u16::MAX.into()),
            Self::U32 => (0, u32::MAX.into()),
            Self::U64 => (0, u64::MAX),
            Self::S8 => (i8::MIN.into(), i8::MAX as u64),
            Self::S16 => (i16::MIN.into(), i16::MAX as u64),
            Self::S32 => (i32::MIN.into(), i32::MAX as u64),
            Self::S64 => (i64::MIN, i64::MAX as u64),
        }
    }
}

impl Shape {
    pub fn is_option(&self) -> bool {
        matches!(self, Self::Option(_))
    }
}

/// Reads the types of one function.
pub struct ShapeReader<'a> {
    resolve: &'a Resolve,
    docs: &'a Docs,
    nodes: usize,
}

impl<'a> ShapeReader<'a> {
    pub fn new(resolve: &'a Resolve, docs: &'a Docs) -> Self {
        Self { resolve, docs, nodes: 0 }
    }

    /// The error says why the type cannot cross.
    pub fn read(&mut self, ty: &Type, depth: usize) -> Result<Shape, String> {
        self.nodes += 1;
        if self.nodes > MOST_NODES || depth > MOST_DEPTH {
            return Err("its types are too large or too deeply nested".into());
        }
        Ok(match *ty {
            Type::Bool => Shape::Bool,
            Type::U8 => Shape::Integer(Integer::U8),
            Type::U16 => Shape::Integer(Integer::U16),
            Type::U32 => Shape::Integer(Integer::U32),
            Type::U64 => Shape::Integer(Integer::U64),
            Type::S8 => Shape::Integer(Integer::S8),
            Type::S16 => Shape::Integer(Integer::S16),
            Type::S32 => Shape::Integer(Integer::S32),
            Type::S64 => Shape::Integer(Integer::S64),
            Type::F32 => Shape::F32,
            Type::F64 => Shape::F64,
            Type::Char => Shape::Char,
            Type::String => Shape::String,
            Type::ErrorContext => return Err("JSON cannot hold an error-context".into()),
            Type::Id(id) => {
                let definition = &self.resolve.types[id];
                self.read_definition(
                    definition.name.as_deref().unwrap_or_default(),
                    &definition.kind,
                    depth + 1,
                )?
            }
        })
    }

    fn read_definition(
        &mut self,
        name: &str,
        kind: &TypeDefKind,
        depth: usize,
    ) -> Result<Shape, String> {
        let docs = self.docs;
        let mut case = |case: &str, payload: Option<&Type>| {
            self.nodes += 1;
            let payload = payload.map(|ty| self.read(ty, depth)).transpose()?;
            Ok::<_, String>(Case { name: case.into(), docs: docs.member(name, case), payload })
        };
        Ok(match kind {
            TypeDefKind::Record(record) => {
                let fields = record.fields.iter().map(|field| {
                    let (docs, shape) =
                        (docs.member(name, &field.name), self.read(&field.ty, depth)?);
                    Ok(Field { name: field.name.clone(), docs, shape })
                });
                Shape::Record(fields.collect::<Result<_, String>>()?)
            }
            TypeDefKind::Enum(it) => Shape::Enum(
                it.cases.iter().map(|it| case(&it.name, None)).collect::<Result<_, _>>()?,
            ),
            TypeDefKind::Flags(it) => Shape::Flags(
                it.flags.iter().map(|it| case(&it.name, None)).collect::<Result<_, _>>()?,
            ),
            TypeDefKind::Variant(it) => Shape::Variant(
                it.cases
                    .iter()
                    .map(|it| case(&it.name, it.ty.as_ref()))
                    .collect::<Result<_, _>>()?,
            ),
            TypeDefKind::Result(it) => Shape::Result(Box::new([
                case("ok", it.ok.as_ref())?,
                case("err", it.err.as_ref())?,
            ])),
            TypeDefKind::Tuple(it) => Shape::Tuple(
                it.types.iter().map(|ty| self.read(ty, depth)).collect::<Result<_, _>>()?,
            ),
            TypeDefKind::List(item) => match self.read(item, depth)? {
                Shape::Integer(Integer::U8) => Shape::Bytes,
                item => Shape::List(item.into()),
            },
            TypeDefKind::Map(key, value) => {
                Shape::Map(self.read(key, depth)?.into(), self.read(value, depth)?.into())
            }
            TypeDefKind::Option(inner) => Shape::Option(self.read(inner, depth)?.into()),
            TypeDefKind::Type(aliased) => self.read(aliased, depth)?,
            TypeDefKind::Handle(_) => return Err("JSON cannot hold a resource".into()),
            other => return Err(format!("JSON cannot hold a {}", other.as_str())),
        })
    }
}
