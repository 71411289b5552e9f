use serde_json::{Map, Value};

use crate::{Brief, Call, Conversation, Failure, Message, Outcome, call_batch};

const SUBMIT: &str = "submit";
const GROUND_RULES: &str = include_str!("ground-rules.md");
const NO_CALL: &str = "Your reply called no tool, and nobody reads prose here. \
    Carry on with a tool call, or call `submit` if you have finished.";
const CUT_OFF: &str = "Your reply hit the output limit, so nothing in it was carried out. \
    Do less in one reply: write a long file in several parts.";
const SUBMIT_ALONE: &str = "Not submitted: read the results of your other calls first, \
    then call `submit` in a reply of its own.";

/// Gives `prompt` and the brief to the model, and makes its calls until the host accepts one to
/// `submit`. The host ends the loop when turns or repairs run out.
pub fn converse(prompt: &str, brief: Brief) -> Result<String, Failure> {
    let instructions = [prompt, GROUND_RULES, &brief.instructions].join("\n");
    let conversation = Conversation::new(instructions.trim_end());
    let mut messages = vec![Message::Text(present(&brief.input)?)];
    loop {
        let reply = conversation.send(&messages);
        if reply.calls.is_empty() {
            let nudge = if reply.truncated { CUT_OFF } else { NO_CALL };
            messages = vec![Message::Text(nudge.into())];
            continue;
        }
        let mut outcomes = match reply.truncated {
            true => reply.calls.iter().map(|call| declined(call, CUT_OFF)).collect(),
            false => call_batch(&reply.calls),
        };
        let submitted = (reply.calls.iter().zip(&outcomes))
            .rposition(|(call, outcome)| call.name == SUBMIT && outcome.ok);
        if let Some(index) = submitted {
            // An artifact written beside a call that then failed describes work that was not done.
            if outcomes.iter().all(|outcome| outcome.ok) {
                return Ok(reply.calls[index].arguments.clone());
            }
            outcomes[index] = declined(&reply.calls[index], SUBMIT_ALONE);
        }
        messages = outcomes.into_iter().map(Message::Outcome).collect();
    }
}

fn declined(call: &Call, why: &str) -> Outcome {
    Outcome { id: call.id.clone(), ok: false, text: why.into() }
}

/// One tagged section for each input. Text stays unescaped, since models read that best.
fn present(input: &str) -> Result<String, Failure> {
    let input: Map<String, Value> =
        serde_json::from_str(input).map_err(|error| Failure::BadBrief(error.to_string()))?;
    let sections: Vec<String> = (input.iter())
        .map(|(name, value)| {
            let body = value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned);
            // A value must not be able to close its section and pose as another.
            let body = body.trim_end().replace(&format!("</{name}>"), &format!("<\\/{name}>"));
            format!("<{name}>\n{body}\n</{name}>")
        })
        .collect();
    Ok(if sections.is_empty() { "Begin.".into() } else { sections.join("\n\n") })
}
