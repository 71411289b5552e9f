"""A phase: it gives a prompt to the model, and makes the model's calls until one submits."""

from prompt import PROMPT
from wit_world import exports
from wit_world.exports.phase import Brief
from wit_world.imports import tools
from wit_world.imports.model import Conversation, Message_Outcome, Message_Text
from wit_world.imports.types import Outcome

NUDGE = "That reply was cut off, or called no tool. Carry on, and finish with `submit`."


class Phase(exports.Phase):
    def run(self, brief: Brief) -> str:
        conversation = Conversation(f"{PROMPT}\n\n{brief.instructions}")
        reply = conversation.send([Message_Text(brief.input)])
        # The host ends this loop when the agent's turns run out.
        while True:
            if reply.truncated:
                outcomes = [Outcome(call.id, False, NUDGE) for call in reply.calls]
            else:
                outcomes = tools.call_batch(reply.calls)
            submitted = [call for call in reply.calls if call.name == "submit"]
            if submitted and all(outcome.ok for outcome in outcomes):
                return submitted[-1].arguments
            reply = conversation.send(
                [Message_Outcome(outcome) for outcome in outcomes] or [Message_Text(NUDGE)]
            )
