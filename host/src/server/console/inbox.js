// All that waits for a person.

import { get, keepFresh } from "./api.js";
import { showDecisions } from "./decision.js";
import { empty, fill, h, heading } from "./dom.js";

/** @param {import("./api.js").Visit} visit */
export async function inboxPage({ signal }) {
  const [list, more] = [h("div", "stack"), h("p", "muted")];
  const none = empty("Nothing waits for you", "Plans, questions and high-risk calls appear here. ", h("a", { href: "#/runs" }, "Start a run"), ".");
  const refresh = async () => {
    const { items, next } = await get("inbox");
    showDecisions(list, items, refresh, none);
    fill(more, next && "These are the newest 25 runs. Older ones follow as you settle these.");
  };
  await keepFresh(signal, refresh);
  return [heading("Inbox", "What runs are waiting for"), list, more];
}
