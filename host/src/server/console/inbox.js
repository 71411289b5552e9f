// All that waits for a person.

import { get, keepFresh } from "./api.js";
import { showDecisions } from "./decision.js";
import { empty, h, heading } from "./dom.js";
import { pager } from "./pager.js";

/** @param {import("./api.js").Visit} visit */
export async function inboxPage({ signal }) {
  const [list, pages] = [h("div", "stack"), pager(() => refresh())];
  const none = empty("Nothing waits for you", "Plans, questions and high-risk calls appear here. ", h("a", { href: "#/runs" }, "Start a run"), ".");
  /** @returns {Promise<void>} */
  const refresh = async () => {
    const { items, next } = await get("inbox", { before: pages.before() });
    // The last of an older page has been settled.
    if (!items.length && pages.before()) return pages.reset(), refresh();
    showDecisions(list, items, refresh, none);
    pages.show(next);
  };
  await keepFresh(signal, refresh);
  return [heading("Inbox", "What runs are waiting for"), list, pages.buttons];
}
