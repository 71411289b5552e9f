//! Text as the keyword index sees it.

use std::collections::BTreeSet;

use unicode_normalization::UnicodeNormalization;

use crate::text::is_invisible;

/// They would make unrelated goals look alike, and cost the most to search for.
const COMMON: &str = "a about all an and any are as at be by can do does for from has have how i if in into is it \
    its me my of on or our please should so that the their them then there this to was we what when where which who why will with you your";

/// Chinese, Japanese and Korean put no spaces between words, or put endings on them.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3005}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ff9f}' | '\u{20000}'..='\u{323af}')
}

/// One spelling for text that looks the same, however it was typed or saved.
fn normal(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| !is_invisible(*c)).nfc()
}

/// Words, and in unspaced scripts each pair of characters. `singles` adds each character too.
fn split(text: &str, singles: bool) -> Vec<String> {
    let letters: Vec<char> = normal(text).collect();
    let is_part = |c: &char| c.is_alphanumeric() || ('\u{300}'..='\u{36f}').contains(c);
    let runs = letters
        .split(|c| !is_part(c))
        .flat_map(|word| word.chunk_by(|a, b| is_unspaced(*a) == is_unspaced(*b)));
    let pieces = runs.flat_map(|run| match is_unspaced(run[0]) && run.len() > 1 {
        true => run.windows(2).chain(run.windows(1).filter(|_| singles)).collect(),
        false => vec![run],
    });
    pieces.map(String::from_iter).collect()
}

pub fn indexed(text: &str) -> String {
    if text.is_ascii() { text.into() } else { split(text, true).join(" ") }
}

/// The words that are worth searching for.
pub fn keywords(text: &str) -> BTreeSet<String> {
    let all = BTreeSet::from_iter(split(&text.to_lowercase(), false));
    let telling: BTreeSet<_> =
        all.iter().filter(|word| !COMMON.split(' ').any(|it| it == *word)).cloned().collect();
    if telling.is_empty() { all } else { telling }
}

/// Keywords, cut short enough that most endings do not tell them apart.
pub fn stems(text: &str) -> BTreeSet<String> {
    keywords(text).iter().map(|word| word.trim_end_matches('s').chars().take(5).collect()).collect()
}

/// From 0 for nothing in common, to 1 for the same stems.
pub fn likeness(a: &BTreeSet<String>, b: &BTreeSet<String>) -> f64 {
    2.0 * a.intersection(b).count() as f64 / (a.len() + b.len()).max(1) as f64
}
