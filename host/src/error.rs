//! The one distinction that callers need among errors.

/// The request or the configuration is wrong, so trying again unchanged cannot help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// An [`anyhow::Error`] that holds a [`UsageError`], from format arguments.
macro_rules! usage {
    ($($message:tt)*) => {
        anyhow::Error::new($crate::error::UsageError(format!($($message)*)))
    };
}
pub(crate) use usage;

/// A sentence that offers the nearest of `known`, with a space before it, or nothing.
pub(crate) fn suggest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let scored = known.into_iter().map(|name| (strsim::jaro(given, name), name));
    let nearest = scored.filter(|(score, _)| *score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0));
    nearest.map_or_default(|(_, name)| format!(" Did you mean `{name}`?"))
}
