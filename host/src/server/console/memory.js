// What agents can recall, what is held for review, and the rules that have been proposed.

import { get, send } from "./api.js";
import { ago, attempt, badge, button, card, dialog, empty, fill, fold, h, heading, outline } from "./dom.js";
import { choice } from "./runs.js";

/** @typedef {import("./api.js").Json} Json */

/** @param {import("./api.js").Visit} visit */
export async function memoryPage({ me }) {
  const [held, rules, found, manages] = [h("div", "stack"), h("div", "stack"), h("div", "entries"), me.may.includes("manage")];
  const workspace = choice(me.workspaces, "Workspace");
  let asked = 0;

  /** @param {Json} it */
  const entry = (it) =>
    h("article", "",
      h("div", "", h("p", "prose", it.text),
        it.details && (it.held ? outline(it.details) : fold(it.details.succeeded ? "It succeeded" : "It failed", () => outline(it.details))),
        h("p", "muted", badge("", it.kind), ` ${it.source.split("/").slice(-2).join("/")}${it.line ? `:${it.line}` : ""} · `, it.principal === "*" ? "everyone" : it.principal || "local", " · ", ago(it.at),
          it.run && [" · ", h("a", { href: `#/runs/${it.run}` }, "its run")])),
      manages && h("div", "row", it.held && button("Accept", "primary", () => send("POST", `memory/${it.id}/accept`).then(refresh)),
        button("Forget", "quiet", () => dialog("Forget this?", h("p", "prose", it.text), "Forget", () => send("DELETE", `memory/${it.id}`)).then(refresh))));

  /** @param {Json} it */
  const rule = ({ name, rule, enforced, hits, false_alarms }) =>
    h("article", "",
      h("div", "", h("p", "", h("strong", "", `${rule.then} ${rule.tools[0]}`), rule.when && [" when ", h("code", "", rule.when)]),
        h("p", "muted", enforced ? badge("done", "enforced") : badge("waiting", "warns only"), ` ${rule.message} · ${hits} hits, ${false_alarms} false alarms`)),
      manages && button(enforced ? "Demote" : "Promote", "", () => send("PUT", `rules/${name}`, { enforced: !enforced }).then(refresh)));

  const look = async () => {
    const mine = ++asked;
    const memories = (await get("memory", { workspace: workspace.value, search: search.value })).filter((/** @type {Json} */ it) => !it.held);
    const none = search.value ? empty("Nothing matches", "Try other words.") : empty("Nothing is remembered yet", "Add documents with ", h("code", "", "tackroom memory add PATH"), ".");
    if (mine === asked) fill(found, memories.length ? memories.map(entry) : none);
  };
  /** @returns {Promise<void>} */
  const refresh = async () => {
    const [waiting, proposed] = await Promise.all([get("memory", { workspace: workspace.value, held: true }), me.may.includes("see-all") ? get("rules") : [], look()]);
    const why = h("p", "muted", "These came from runs that had read outside content. No run sees them until they are accepted.");
    fill(held, waiting.length > 0 && card("Held for review", why, h("div", "entries", waiting.map(entry))));
    const none = h("p", "muted", "None yet. Calls that keep failing or being declined lead to one.");
    fill(rules, me.may.includes("see-all") && card("Proposed rules", proposed.length ? h("div", "entries", proposed.map(rule)) : none));
  };
  const search = h("input", { type: "search", placeholder: "Search facts and documents", "aria-label": "Search memory", input: () => attempt(look) });
  workspace.addEventListener("input", () => attempt(refresh));
  await refresh();
  return [heading("Memory and rules", "What later runs will know", me.workspaces.length > 1 && workspace), held, rules, card("Memory", search, found)];
}
