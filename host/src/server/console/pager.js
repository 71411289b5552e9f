// Moving through a list that the API gives a page at a time.

import { button, fill, h } from "./dom.js";

/** @param {() => Promise<void>} turned */
export function pager(turned) {
  /** @type {string[]} */
  const trail = [];
  const buttons = h("div", "row end");
  let shown = "";
  return {
    buttons,
    before: () => trail.at(-1),
    reset: () => void trail.splice(0),
    /** Buttons that still hold stay, so that they keep the focus. @param {string | null} next */
    show(next) {
      if (shown === (shown = `${trail.length} ${next}`)) return;
      fill(buttons, trail.length > 0 && button("Newer", "", () => (trail.pop(), turned())), next && button("Older", "", () => (trail.push(next), turned())));
    },
  };
}
