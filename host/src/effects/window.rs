//! One conversation within its budget of tokens: what it is made of, and how it starts anew.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Said, Transcript, Turn};
use crate::text::json_size;

/// A usual figure for prose and code.
pub const BYTES_PER_TOKEN: u64 = 4;

/// What a request was made of.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Makeup {
    /// The system prompt, without skills.
    pub instructions: u64,
    /// Skills' names, and the text of those that were activated.
    pub skills: u64,
    /// The tools' descriptions and schemas.
    pub tools: u64,
    /// What the step was given.
    pub artifacts: u64,
    /// Experience, recalled memories, and the summary of earlier turns.
    pub memory: u64,
    /// Replies and other results.
    pub history: u64,
}

impl Makeup {
    /// In the order of the fields.
    pub fn parts(self) -> [u64; 6] {
        [self.instructions, self.skills, self.tools, self.artifacts, self.memory, self.history]
    }

    /// The same shares of `total`, adding up exactly.
    pub(super) fn scaled_to(self, total: u64) -> Self {
        let whole = self.parts().iter().sum::<u64>().max(1);
        let [instructions, skills, tools, artifacts, memory, history] =
            self.parts().map(|part| part * total / whole);
        Self {
            instructions: instructions + total
                - (instructions + skills + tools + artifacts + memory + history),
            skills,
            tools,
            artifacts,
            memory,
            history,
        }
    }
}

pub struct Window {
    pub transcript: Transcript,
    /// In bytes, now and just after the opening.
    pub makeup: Makeup,
    opening_makeup: Makeup,
    /// The first message, which holds the goal, the constraints and the plan.
    pub opening: Vec<Said>,
    /// What the provider last counted, and the size in bytes then.
    counted: (u64, u64),
}

impl Window {
    /// `skills` and `memory` are the bytes of those in the instructions and in the opening.
    pub fn new(transcript: Transcript, skills: u64, memory: u64) -> Self {
        let instructions = (transcript.instructions().len() as u64).saturating_sub(skills);
        let makeup = Makeup {
            instructions,
            skills,
            tools: json_size(transcript.tools()) as u64,
            memory,
            ..Makeup::default()
        };
        Self { transcript, makeup, opening_makeup: makeup, opening: Vec::new(), counted: (0, 0) }
    }

    pub fn bytes(&self) -> u64 {
        self.makeup.parts().iter().sum()
    }

    /// The bytes that starting anew could shed.
    pub fn growth(&self) -> u64 {
        self.bytes() - self.opening_makeup.parts().iter().sum::<u64>()
    }

    /// The provider's count with an estimate for what came since, or the estimate if that is higher.
    pub fn tokens(&self) -> u64 {
        let (tokens, then) = self.counted;
        (tokens + (self.bytes() - then) / BYTES_PER_TOKEN).max(self.bytes() / BYTES_PER_TOKEN)
    }

    /// `tool_of` names the tool that a result came from.
    pub fn tell<'a>(&mut self, said: &[Said], tool_of: impl Fn(&str) -> Option<&'a str>) {
        let is_opening = self.transcript.is_empty();
        for said in said {
            let (part, text) = match said {
                Said::Text(text) if is_opening => (&mut self.makeup.artifacts, text),
                Said::Result { id, text } if tool_of(id) == Some(super::recall::RECALL) => {
                    (&mut self.makeup.memory, text)
                }
                Said::Result { id, text }
                    if tool_of(id).is_some_and(|it| super::guide_tools::NAMES.contains(&it)) =>
                {
                    (&mut self.makeup.skills, text)
                }
                Said::Text(text) | Said::Result { text, .. } => (&mut self.makeup.history, text),
            };
            *part += text.len() as u64;
        }
        if is_opening {
            self.makeup.artifacts = self.makeup.artifacts.saturating_sub(self.makeup.memory);
            (self.opening, self.opening_makeup) = (said.into(), self.makeup);
        }
        self.transcript.tell(said);
    }

    pub fn hear(&mut self, turn: &Turn) {
        self.counted = (turn.usage.input, if turn.usage.input > 0 { self.bytes() } else { 0 });
        self.makeup.history += turn.most_tokens() * 2;
        self.transcript.hear(turn);
    }

    /// A new conversation: the opening word for word, and then `summary` in the place of the rest.
    pub fn start_anew(&mut self, summary: &str) {
        self.transcript.clear();
        self.transcript.tell(&[&self.opening[..], &[Said::Text(summary.into())]].concat());
        self.makeup = Makeup {
            memory: self.opening_makeup.memory + summary.len() as u64,
            ..self.opening_makeup
        };
        self.counted = (0, 0);
    }
}
