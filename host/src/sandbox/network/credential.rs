//! Secrets, put into requests and taken out of responses where no guest can see.

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use http::HeaderValue;
use url::form_urlencoded::byte_serialize;

use super::HostRule;

pub struct Credential {
    pub name: String,
    pub value: String,
    pub hosts: Vec<HostRule>,
    /// It may go in a query string. Servers tend to store and show those.
    pub in_query: bool,
}

impl Credential {
    /// What a guest holds in place of the secret called `name`.
    pub fn placeholder(name: &str) -> String {
        format!("tackroom-secret.{name}.placeholder")
    }

    /// The header with the value put in, or `None` if it does not hold the placeholder.
    pub(super) fn fill_header(&self, header: &HeaderValue) -> Option<HeaderValue> {
        let text = header.to_str().ok()?;
        let basic = || {
            let pair = BASE64_STANDARD.decode(text.strip_prefix("Basic ")?).ok()?;
            let pair = self.fill(std::str::from_utf8(&pair).ok()?, &self.value)?;
            Some(format!("Basic {}", BASE64_STANDARD.encode(pair)))
        };
        let mut filled =
            HeaderValue::try_from(self.fill(text, &self.value).or_else(basic)?).ok()?;
        filled.set_sensitive(true);
        Some(filled)
    }

    pub(super) fn fill_query(&self, query: &str) -> Option<String> {
        self.fill(query, &byte_serialize(self.value.as_bytes()).collect::<String>())
    }

    fn fill(&self, text: &str, value: &str) -> Option<String> {
        let placeholder = Self::placeholder(&self.name);
        text.contains(&placeholder).then(|| text.replace(&placeholder, value))
    }

    /// The ways in which servers commonly repeat a value.
    fn spellings(&self) -> Vec<String> {
        let value = &self.value;
        let quoted = serde_json::Value::from(value.as_str()).to_string();
        let json = &quoted[1..quoted.len() - 1];
        let form: String = byte_serialize(value.as_bytes()).collect();
        let html = value
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('"', "&quot;");
        let mut spellings = vec![
            value.clone(),
            json.into(),
            json.replace('/', "\\/"),
            form.replace('+', "%20"),
            form,
            html,
            hex::encode(value),
        ];
        // Base64 differs with where the value starts. Each end also depends on its neighbour.
        for before in 0..3 {
            let padded = [&[0; 2][..before], value.as_bytes()].concat();
            let whole = (before * 8).div_ceil(6)..padded.len() * 8 / 6;
            let encoded =
                [BASE64_STANDARD_NO_PAD.encode(&padded), BASE64_URL_SAFE_NO_PAD.encode(&padded)];
            spellings
                .extend(encoded.iter().filter_map(|it| it.get(whole.clone())).map(String::from));
        }
        spellings.retain(|spelling| !spelling.is_empty());
        spellings
    }
}

/// Replaces secrets by their placeholders.
pub struct Scrubber {
    finder: AhoCorasick,
    placeholders: Vec<String>,
}

impl Scrubber {
    pub fn new(credentials: &[Credential]) -> Self {
        let pairs = credentials.iter().flat_map(|credential| {
            let spellings = credential.spellings().into_iter();
            spellings.map(|spelling| (spelling, Credential::placeholder(&credential.name)))
        });
        let (spellings, placeholders): (Vec<_>, _) = pairs.unzip();
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostLongest).ascii_case_insensitive(true);
        Self { finder: builder.build(spellings).expect("secrets are short"), placeholders }
    }

    pub fn scrub(&self, bytes: &[u8]) -> Vec<u8> {
        self.finder.replace_all_bytes(bytes, &self.placeholders)
    }
}
