// A phase: it gives a prompt to the model, and makes the model's calls until one submits.

import { Conversation } from "tackroom:skill/model@0.1.0";
import { callBatch } from "tackroom:skill/tools@0.1.0";
import { PROMPT } from "./prompt.js";

const NUDGE = "That reply was cut off, or called no tool. Carry on, and finish with `submit`.";

export const phase = {
  /** @param {{ instructions: string, input: string }} brief */
  run(brief) {
    const conversation = new Conversation(`${PROMPT}\n\n${brief.instructions}`);
    let reply = conversation.send([{ tag: "text", val: brief.input }]);
    // The host ends this loop when the agent's turns run out.
    for (;;) {
      const { calls, truncated } = reply;
      const outcomes = truncated
        ? calls.map(({ id }) => ({ id, ok: false, text: NUDGE }))
        : callBatch(calls);
      const submitted = calls.find(({ name }) => name === "submit");
      if (submitted && outcomes.every(({ ok }) => ok)) return submitted.arguments;
      reply = conversation.send(
        calls.length > 0
          ? outcomes.map((val) => ({ tag: "outcome", val }))
          : [{ tag: "text", val: NUDGE }],
      );
    }
  },
};
