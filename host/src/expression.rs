//! CEL expressions over JSON values.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use cel::objects::{Key, Map};
use cel::{Context, Env, Program};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The parser recurses, so length is what bounds its stack.
const MOST_BYTES: usize = 4000;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib().with_optional_support(true);
    environment.add_extension(cel::extensions::lists).expect("a standard extension");
    environment.add_extension(cel::extensions::strings).expect("a standard extension");
    environment.into()
});

/// Parsed when it is read, so that a mistake is reported with its line.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Expression {
    source: String,
    program: Arc<Program>,
    /// Also holds the names that macros such as `map` bind.
    variables: Vec<String>,
}

impl Expression {
    /// `lookup` is asked only for the variables that are used, as some are costly.
    pub fn evaluate(
        &self,
        lookup: impl Fn(&str) -> anyhow::Result<Option<Value>>,
    ) -> anyhow::Result<Value> {
        let mut context = Context::with_env(ENVIRONMENT.clone());
        for name in &self.variables {
            if let Some(value) = lookup(name)? {
                context.add_variable_from_value(name, to_cel(value));
            }
        }
        let failed = |why: &dyn fmt::Display| {
            anyhow::anyhow!(
                "cannot evaluate `{}`: {}",
                self.source.trim(),
                crate::text::excerpt(&why.to_string(), 300)
            )
        };
        let mut json = self
            .program
            .execute(&context)
            .map_err(|why| failed(&why))?
            .json()
            .map_err(|why| failed(&why))?;
        // CEL's maps have no order, and a prompt must not change from run to run.
        json.sort_all_objects();
        Ok(json)
    }

    /// The variables that it needs from outside: not types, and not those that a macro binds.
    pub fn free_variables(&self) -> impl Iterator<Item = &str> {
        const TYPES: [&str; 9] =
            ["int", "uint", "double", "bool", "string", "bytes", "list", "map", "optional"];
        let packed: String = self.source.split_whitespace().collect();
        let is_bound = move |name: &str| {
            ["all", "exists", "exists_one", "map", "filter", "sortBy", "optMap", "optFlatMap"]
                .iter()
                .any(|it| packed.contains(&format!(".{it}({name},")))
        };
        let named = self.variables.iter().map(String::as_str);
        named.filter(move |name| {
            !name.starts_with(['@', '_']) && !TYPES.contains(name) && !is_bound(name)
        })
    }

    pub fn holds(
        &self,
        lookup: impl Fn(&str) -> anyhow::Result<Option<Value>>,
    ) -> anyhow::Result<bool> {
        let value = self.evaluate(lookup)?;
        value.as_bool().ok_or_else(|| {
            anyhow::anyhow!("`{}` must be true or false, and is {value}", self.source.trim())
        })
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

impl TryFrom<String> for Expression {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        if source.len() > MOST_BYTES {
            return Err(format!("an expression may be at most {MOST_BYTES} bytes long"));
        }
        let program =
            ENVIRONMENT.compile(&source).map_err(|errors| format!("not valid CEL: {errors}"))?;
        let variables = program.references().variables().into_iter().map(String::from).collect();
        Ok(Self { source, program: program.into(), variables })
    }
}

impl From<Expression> for String {
    fn from(expression: Expression) -> String {
        expression.source
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.source.fmt(out)
    }
}
