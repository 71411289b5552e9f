//! Finds memories by keywords, by meaning, or by both.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::words::keywords;
use super::{Kind, Memories, Memory, Viewer};
use crate::store::Slice;

const MOST_KEYWORDS: usize = 32;
/// Scoring is what a keyword search costs, so commoner words are dropped past this many matches.
const MOST_SCORED: usize = 3000;
/// The nearest sketches, whose whole vectors are then compared.
const SHORTLIST: usize = 400;
/// What being new adds to a score, and the days in which that halves.
const RECENCY: (f64, f64) = (0.05, 30.0);

/// Memory as it was at one moment.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Snapshot {
    last_id: i64,
    at: Timestamp,
}

/// A text's embedding, with the model that made it.
pub struct Vector {
    model: String,
    unit: Vec<f32>,
}

/// What to look for.
#[derive(Default)]
pub struct Query {
    /// Words. With none, only the vector counts.
    pub text: String,
    /// With one, meaning counts as much as words.
    pub vector: Option<Vector>,
    /// Default: facts and documents.
    pub kinds: Vec<Kind>,
    /// Text that the source must hold.
    pub source: String,
    /// Nothing older than this many days.
    pub days: Option<u32>,
    /// The most to return.
    pub limit: usize,
    /// Default: now.
    pub snapshot: Option<Snapshot>,
}

/// A memory that was found.
#[derive(Serialize, JsonSchema)]
pub struct Hit {
    /// Only its order among the other hits means anything.
    pub score: f64,
    #[serde(skip)]
    pub(super) cosine: f64,
    /// What was found.
    #[serde(flatten)]
    pub memory: Memory,
}

impl Vector {
    /// Of any length.
    pub fn new(model: &str, mut values: Vec<f32>) -> Self {
        let length = values.iter().map(|it| it * it).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
        values.iter_mut().for_each(|it| *it /= length);
        Self { model: format!("{model} {}", values.len()), unit: values }
    }

    /// One bit for each dimension, in whole words. Near vectors differ in few.
    fn sketch(&self) -> Vec<u64> {
        self.unit
            .chunks(64)
            .map(|it| it.iter().fold(0, |bits, value| bits << 1 | u64::from(*value > 0.0)))
            .collect()
    }
}

impl Memories {
    /// The present, for a run to keep.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot { last_id: self.0.last_memory()?, at: Timestamp::now() })
    }

    /// The best first.
    pub fn search(&self, viewer: &Viewer, query: &Query) -> Result<Vec<Hit>> {
        let Snapshot { last_id, at } = query.snapshot.map_or_else(|| self.snapshot(), Ok)?;
        let since_ms = query
            .days
            .map_or(0, |days| (at.as_millisecond() - i64::from(days) * 86_400_000).max(0));
        let kinds =
            if query.kinds.is_empty() { &[Kind::Fact, Kind::Document][..] } else { &query.kinds };
        let slice = |shelf| Slice { shelf, last_id, source: &query.source, since_ms };
        let slices: Vec<_> = self.shelves(viewer, kinds)?.into_iter().map(slice).collect();

        let by_words = self.by_words(&slices, &query.text)?;
        let by_meaning =
            query.vector.as_ref().map_or(Ok(Vec::new()), |it| self.by_meaning(&slices, it))?;
        let mut scores = HashMap::<i64, f64>::new();
        let least_cosine = by_meaning.iter().map(|it| it.1).fold(1.0, f64::min);
        for (found, floor) in [(&by_words, 0.0), (&by_meaning, least_cosine - 1e-6)] {
            let best = found.iter().map(|it| it.1).fold(f64::MIN, f64::max);
            found.iter().for_each(|(id, score)| {
                *scores.entry(*id).or_default() += (score - floor) / (best - floor)
            });
        }
        let mut ranked = Vec::from_iter(scores);
        ranked.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));

        let (cosines, mut hits) = (HashMap::<_, _>::from_iter(by_meaning), Vec::new());
        for (id, score) in ranked {
            let Some(row) = self.0.memory(id, at)? else { continue };
            let days =
                ((at.as_millisecond() - row.at.as_millisecond()) as f64 / 86_400_000.0).max(0.0);
            let score = score * (1.0 + RECENCY.0 * 0.5f64.powf(days / RECENCY.1));
            hits.push(Hit {
                score,
                cosine: cosines.get(&id).copied().unwrap_or(0.0),
                memory: Memory::read(row)?,
            });
            if hits.len() >= query.limit.saturating_add(20) {
                break;
            }
        }
        hits.sort_by(|a, b| b.score.total_cmp(&a.score));
        hits.truncate(query.limit);
        Ok(hits)
    }

    fn by_words(&self, slices: &[Slice], text: &str) -> Result<Vec<(i64, f64)>> {
        let (keywords, mut found) = (keywords(text), Vec::new());
        for slice in slices {
            let count = |word| Ok((self.0.count_word(slice, word, MOST_SCORED)?, word));
            let mut counted = keywords
                .iter()
                .map(String::as_str)
                .take(MOST_KEYWORDS * 8)
                .map(count)
                .collect::<Result<Vec<_>>>()?;
            counted.retain(|(count, _)| *count > 0);
            counted.sort_unstable();
            let mut total = 0;
            let is_affordable = |(count, _): &(usize, &str)| {
                total += count;
                total <= MOST_SCORED
            };
            let rarest: Vec<_> = counted
                .into_iter()
                .take(MOST_KEYWORDS)
                .take_while(is_affordable)
                .map(|it| it.1)
                .collect();
            if !rarest.is_empty() {
                found.extend(self.0.match_words(slice, &rarest, MOST_SCORED)?);
            }
        }
        Ok(found)
    }

    fn by_meaning(&self, slices: &[Slice], vector: &Vector) -> Result<Vec<(i64, f64)>> {
        let (sketch, mut near) = (vector.sketch(), Vec::new());
        let distance = |bits: &[u8]| {
            bits.as_chunks()
                .0
                .iter()
                .zip(&sketch)
                .map(|(its, own)| (u64::from_le_bytes(*its) ^ own).count_ones())
                .sum()
        };
        for slice in slices {
            near.extend(self.0.scan_sketches(slice, &vector.model, distance)?);
        }
        if near.len() > SHORTLIST {
            near.select_nth_unstable(SHORTLIST);
        }
        let cosine = |(_, key): (u32, i64)| {
            let (id, bytes) = self.0.vector(key, &vector.model)?;
            let products = bytes
                .as_chunks()
                .0
                .iter()
                .zip(&vector.unit)
                .map(|(its, own)| f32::from_le_bytes(*its) * own);
            Ok((id, products.sum::<f32>().into()))
        };
        near.into_iter().take(SHORTLIST).map(cosine).collect()
    }

    /// Gives vectors to all that `viewer` sees and that has none from the model of `embed`.
    pub async fn embed_backlog(
        &self,
        viewer: &Viewer,
        embed: impl AsyncFn(Vec<String>) -> Result<Vec<Vector>>,
    ) -> Result<usize> {
        let (mut model, mut count) = (None, 0);
        for shelf in self.shelves(viewer, &[])? {
            let mut after = 0;
            // Only a reply tells the vectors' length, which is part of what identifies a model.
            let model = match &mut model {
                Some(model) => model,
                none => none.insert(embed(vec!["length".into()]).await?.remove(0).model),
            };
            while let backlog @ [.., (last, _)] = &self.0.unembedded(shelf, model, after, 64)?[..] {
                let vectors = embed(backlog.iter().map(|(_, text)| text.clone()).collect()).await?;
                self.set_vectors(backlog.iter().map(|it| it.0).zip(vectors))?;
                (after, count) = (*last, count + backlog.len());
            }
        }
        Ok(count)
    }

    /// Files each vector with the memory of that id.
    pub fn set_vectors(&self, vectors: impl IntoIterator<Item = (i64, Vector)>) -> Result<()> {
        self.0.remember(|change| {
            vectors.into_iter().try_for_each(|(id, vector)| {
                let bytes: Vec<_> = vector.unit.iter().flat_map(|it| it.to_le_bytes()).collect();
                let sketch: Vec<_> =
                    vector.sketch().into_iter().flat_map(u64::to_le_bytes).collect();
                change.set_vector(id, &vector.model, &bytes, &sketch)
            })
        })
    }
}
