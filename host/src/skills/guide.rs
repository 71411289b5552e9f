//! `SKILL.md` files, as they are found in the wild: loaded wherever the meaning is clear.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::manifest::check_name;
use crate::text::visible;
use crate::text::{excerpt, plain};

pub const GUIDE_FILE: &str = "SKILL.md";
const DESCRIPTION_BYTES: usize = 1500;
const FRONT_MATTER_BYTES: usize = 64 << 10;

/// The front matter of a `SKILL.md`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Guide {
    /// Its own name, made fit to be a skill's.
    pub name: Option<String>,
    /// What it is for, and when to use it.
    pub description: String,
    /// Words and phrases that bring its text into a context unasked.
    pub triggers: Vec<String>,
    /// Models are not told of it. It comes in only when the user names it as `/NAME`.
    pub user_only: bool,
    /// What was odd about it.
    pub warnings: Vec<String>,
}

impl Guide {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let (text, _, damaged) = encoding_rs::UTF_8.decode(bytes);
        let mut guide = Self::default();
        guide
            .warnings
            .extend(damaged.then(|| "it is not UTF-8, so some characters are lost".into()));
        let (front, body) = split(&text);
        let fields = front.map(|front| guide.read_fields(front)).transpose()?.unwrap_or_default();
        // Collections put their own keys at either level.
        let field = |key: &str| {
            fields.get(key).or_else(|| fields.get("metadata")?.get(key)).filter(|it| !it.is_null())
        };

        let stated = field("description")
            .map(|it| plain(it).into_owned())
            .filter(|it| !it.trim().is_empty());
        let description = stated.or_else(|| {
            guide.warnings.push("it has no description, so its first line of text is used".into());
            let mut lines = body.lines().map(str::trim).filter(|line| !line.is_empty());
            let prose = lines.clone().find(|line| !line.starts_with('#')).or_else(|| lines.next());
            prose.map(|line| line.trim_start_matches(['#', ' ']).into())
        });
        let description = visible(&description.ok_or("it has neither a description nor any text")?);
        guide.description = excerpt(
            &description.split_whitespace().collect::<Vec<_>>().join(" "),
            DESCRIPTION_BYTES,
        )
        .into();

        if let Some(name) = field("name").map(plain) {
            guide.name = slug(&name);
            if guide.name.as_deref() != Some(&name) {
                guide
                    .warnings
                    .push(format!("its name `{}` is not a valid one", excerpt(&name, 80)));
            }
        }
        let triggers: Vec<String> = match field("triggers").or_else(|| field("keywords")) {
            Some(Value::Array(items)) => items.iter().map(|it| plain(it).into()).collect(),
            Some(Value::String(list)) => list.split(',').map(String::from).collect(),
            _ => Vec::new(),
        };
        guide.triggers = triggers
            .iter()
            .map(|it| visible(it).to_lowercase())
            .filter(|it| !it.is_empty())
            .take(100)
            .collect();
        guide.user_only = field("disable-model-invocation").is_some_and(|it| plain(it) == "true");
        guide
            .warnings
            .extend(field("allowed-tools").map(|_| "`allowed-tools` grants nothing here".into()));
        Ok(guide)
    }

    fn read_fields(&mut self, yaml: &str) -> Result<Map<String, Value>, String> {
        if yaml.len() > FRONT_MATTER_BYTES {
            return Err(format!(
                "its front matter is larger than {} KiB",
                FRONT_MATTER_BYTES >> 10
            ));
        }
        let parse = |yaml: &str| {
            serde_saphyr::from_str::<Option<Map<String, Value>>>(yaml)
                .map(Option::unwrap_or_default)
        };
        parse(yaml).or_else(|error| {
            self.warnings.push(
                "its front matter is not valid YAML, so its values are read as plain text".into(),
            );
            let first_line = error.to_string().lines().next().unwrap_or_default().to_owned();
            parse(&quote_values(&yaml.replace('\u{a0}', " ")))
                .map_err(|_| format!("its front matter is not YAML: {first_line}"))
        })
    }
}

/// The front matter, if there is any, and the text after it.
pub fn split(text: &str) -> (Option<&str>, &str) {
    let is_fence = |line: &str| line.trim_end() == "---";
    let text = text.trim_start();
    let Some((_, rest)) = text.split_once(['\r', '\n']).filter(|(first, _)| is_fence(first)) else {
        return (None, text);
    };
    let mut at = 0;
    for line in rest.split_inclusive(['\r', '\n']) {
        if is_fence(line) {
            return (Some(&rest[..at]), rest[at + line.len()..].trim_start_matches(['\r', '\n']));
        }
        at += line.len();
    }
    (None, text)
}

/// People write `description: Use when: ...` and `hint: [a] [b]`, and mean them as text.
fn quote_values(yaml: &str) -> String {
    let quote = |line: &str| match line.split_once(": ") {
        Some((key, value)) if serde_saphyr::from_str::<Value>(line.trim_start()).is_err() => {
            format!("{key}: {}", Value::from(value.trim()))
        }
        _ => line.into(),
    };
    yaml.lines().map(quote).collect::<Vec<_>>().join("\n")
}

/// `name` as a valid name for a skill, if anything is left of it.
pub fn slug(name: &str) -> Option<String> {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let slug = words.collect::<Vec<_>>().join("-").to_lowercase();
    [name, &slug[..slug.len().min(64)]]
        .into_iter()
        .find(|it| check_name(it).is_ok())
        .map(String::from)
}
