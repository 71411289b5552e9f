//! CEL expressions over JSON values.

mod functions;
mod references;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use cel::objects::{Key, Map};
use cel::{Context, Env, Program};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::excerpt;

/// The parser recurses, so length is what bounds its stack.
const MOST_BYTES: usize = 4000;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib().with_optional_support(true);
    environment.add_extension(cel::extensions::lists).expect("a standard extension");
    environment.add_extension(cel::extensions::strings).expect("a standard extension");
    environment.into()
});

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unevaluable(String);

/// An expression in CEL.
// Parsed when it is read, so that a mistake is reported with its line.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Expression {
    source: String,
    program: Arc<Program>,
    paths: Vec<Vec<String>>,
}

impl Expression {
    /// `lookup` is asked only for the variables that are used, as some are costly.
    pub fn evaluate(&self, lookup: impl Fn(&str) -> Result<Option<Value>>) -> Result<Value> {
        let mut context = Context::with_env(ENVIRONMENT.clone());
        functions::add_to(&mut context);
        for name in self.variables() {
            if let Some(value) = lookup(name)? {
                context.add_variable_from_value(name, to_cel(value));
            }
        }
        let failed = |why: &dyn fmt::Display| {
            let why = why.to_string();
            let advice = match why.split(' ').next() {
                Some("No") if why.contains("key") => {
                    ". For a field that may be missing, write a.?field.orValue(...)"
                }
                Some("Unsupported") if why.contains("Float") => {
                    ". To mix whole numbers and fractions, write double(n)"
                }
                _ => "",
            };
            Unevaluable(format!("cannot evaluate `{self}`: {}{advice}", excerpt(&why, 300)))
        };
        let value = self.program.execute(&context).map_err(|why| failed(&why))?;
        Ok(to_json(&value).map_err(|why| failed(&why))?)
    }

    pub fn holds(&self, lookup: impl Fn(&str) -> Result<Option<Value>>) -> Result<bool> {
        let value = self.evaluate(lookup)?;
        Ok(value.as_bool().ok_or_else(|| {
            Unevaluable(format!("`{self}` must be true or false, and is {value}"))
        })?)
    }

    /// The variables that it needs from outside, each once.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.paths.chunk_by(|a, b| a[0] == b[0]).map(|paths| paths[0][0].as_str())
    }

    /// Each use of such a variable, with the fields that are selected from it, in order.
    pub fn paths(&self) -> &[Vec<String>] {
        &self.paths
    }
}

/// Whole numbers become `int`, as literals are. Serde would make them `uint`, which cannot be
/// added to a literal.
fn to_cel(json: Value) -> cel::Value {
    match json {
        Value::Null => cel::Value::Null,
        Value::Bool(it) => it.into(),
        Value::String(it) => it.into(),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(it), _) => it.into(),
            (_, Some(it)) => it.into(),
            _ => number.as_f64().unwrap_or(f64::NAN).into(),
        },
        Value::Array(items) => cel::Value::List(Arc::new(items.into_iter().map(to_cel).collect())),
        Value::Object(entries) => {
            let map: HashMap<Key, _> =
                entries.into_iter().map(|(key, it)| (key.into(), to_cel(it))).collect();
            cel::Value::Map(Map { map: map.into() })
        }
    }
}

fn to_json(value: &cel::Value) -> Result<Value, String> {
    let mut json = value.json().map_err(|why| why.to_string())?;
    // CEL's maps have no order, and a prompt must not change from run to run.
    json.sort_all_objects();
    Ok(json)
}

impl TryFrom<String> for Expression {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        if source.len() > MOST_BYTES {
            return Err(format!("an expression may be at most {MOST_BYTES} bytes long"));
        }
        let invalid = |why: String| format!("`{}` is not valid CEL: {why}", source.trim());
        let program = ENVIRONMENT.compile(&source).map_err(|errors| {
            let first = errors.errors.first().map_or("", |it| &it.msg);
            let is_prose = !source.contains(['=', '(', '\'']);
            invalid(format!(
                "{first}{}",
                if is_prose { ". Text needs quotes of its own, as in \"'text'\"" } else { "" }
            ))
        })?;
        let paths = references::paths(program.expression()).map_err(invalid)?;
        Ok(Self { source, program: program.into(), paths })
    }
}

impl From<Expression> for String {
    fn from(expression: Expression) -> String {
        expression.source
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.source.trim().fmt(out)
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(&self.source, out)
    }
}
