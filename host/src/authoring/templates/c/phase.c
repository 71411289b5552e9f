// A phase: it gives a prompt to the model, and makes the model's calls until one submits.
// Every attempt has an instance of its own, so nothing needs to be freed.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "skill.h"

static const char PROMPT[] = "Do the job that your input describes, then call `submit`.";
static const char NUDGE[] = "That reply was cut off, or called no tool. Finish with `submit`.";

bool exports_tackroom_skill_phase_run(exports_tackroom_skill_phase_brief_t *brief,
                                      exports_tackroom_skill_phase_json_t *artifact,
                                      exports_tackroom_skill_phase_failure_t *failure) {
  (void)failure;
  char *prompt = NULL;
  int extra = (int)brief->instructions.len;
  if (asprintf(&prompt, "%s\n\n%.*s", PROMPT, extra, brief->instructions.ptr) < 0) abort();
  skill_string_t instructions, nudge;
  skill_string_set(&instructions, prompt);
  skill_string_set(&nudge, NUDGE);
  tackroom_skill_model_borrow_conversation_t conversation =
      tackroom_skill_model_borrow_conversation(
          tackroom_skill_model_constructor_conversation(&instructions));

  tackroom_skill_model_message_t text = {TACKROOM_SKILL_MODEL_MESSAGE_TEXT, {.text = brief->input}};
  tackroom_skill_model_list_message_t messages = {&text, 1};
  // The host ends this loop when the agent's turns run out.
  for (;;) {
    tackroom_skill_model_reply_t reply;
    tackroom_skill_model_method_conversation_send(conversation, &messages, &reply);
    tackroom_skill_tools_list_call_t calls = {reply.calls.ptr, reply.calls.len};
    if (calls.len == 0) {
      text.val.text = nudge;
      messages = (tackroom_skill_model_list_message_t){&text, 1};
      continue;
    }

    tackroom_skill_tools_list_outcome_t outcomes = {NULL, 0};
    if (!reply.truncated) tackroom_skill_tools_call_batch(&calls, &outcomes);
    messages = (tackroom_skill_model_list_message_t){calloc(calls.len, sizeof text), calls.len};
    bool submitted = false, all_ok = true;
    for (size_t i = 0; i < calls.len; i++) {
      tackroom_skill_types_outcome_t outcome = {calls.ptr[i].id, false, nudge};
      if (i < outcomes.len) outcome = outcomes.ptr[i];
      messages.ptr[i].tag = TACKROOM_SKILL_MODEL_MESSAGE_OUTCOME;
      messages.ptr[i].val.outcome = outcome;
      all_ok &= outcome.ok;
      if (calls.ptr[i].name.len == 6 && memcmp(calls.ptr[i].name.ptr, "submit", 6) == 0) {
        *artifact = calls.ptr[i].arguments;
        submitted = true;
      }
    }
    if (submitted && all_ok) {
      free(messages.ptr);
      return true;
    }
  }
}
