//! Cuts a document into passages that are small enough to embed.

/// Small embedding models read about 256 tokens.
const MOST_BYTES: usize = 1000;

/// Each passage with its first line's number. One that continues a Markdown section repeats its heading.
pub fn passages(text: &str) -> Vec<(u32, String)> {
    let mut passages: Vec<(u32, String)> = Vec::new();
    let (mut heading, mut in_code, mut is_open) = ("", false, false);
    for (number, line) in (1..).zip(text.lines()) {
        in_code ^= line.starts_with("```");
        let is_heading = !in_code
            && line.starts_with('#')
            && line.trim_start_matches('#').starts_with(' ')
            && line.len() < 200;
        let size = passages.last().map_or(0, |(_, text)| text.len());
        let has_body = size > heading.len() + 2;
        if (is_heading && has_body) || (line.trim().is_empty() && size > MOST_BYTES / 2) {
            is_open = false;
        }
        if is_heading {
            heading = line;
        }
        for piece in pieces(line.trim_end()) {
            match passages
                .last_mut()
                .filter(|(_, text)| is_open && text.len() + piece.len() < MOST_BYTES)
            {
                Some((_, text)) => *text += &format!("\n{piece}"),
                None if is_heading || heading.is_empty() => passages.push((number, piece.into())),
                None => passages.push((number, format!("{heading}\n{piece}"))),
            }
            is_open = true;
        }
    }
    passages
}

/// A long line, cut at spaces where it has any.
fn pieces(mut line: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let most = line.floor_char_boundary(MOST_BYTES * 3 / 4);
        let end = line[..most].rfind(' ').filter(|_| most < line.len()).map_or(most, |at| at + 1);
        let piece;
        (piece, line) = line.split_at(end);
        (!piece.is_empty()).then_some(piece)
    })
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    use super::*;

    #[test]
    fn no_word_is_lost_and_no_passage_is_too_long() {
        let config = Config {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            cases: 64,
            ..Config::default()
        };
        let check = |text: String| {
            let cut = passages(&text);
            assert!(cut.iter().all(|(_, passage)| passage.len() <= MOST_BYTES));
            let mut kept = cut.iter().flat_map(|(_, passage)| passage.chars());
            assert!(text.chars().filter(|c| !c.is_whitespace()).all(|c| kept.any(|it| it == c)));
            Ok(())
        };
        TestRunner::new(config).run(&"((# |```)?[a-c 馬]{0,900}\n{1,2}){0,8}", check).unwrap();
    }
}
