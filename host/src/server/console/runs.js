// The list of runs, and starting one.

import { get, keepFresh, send } from "./api.js";
import { ago, badge, button, count, dialog, empty, field, fill, h, heading, money, table } from "./dom.js";
import { pager } from "./pager.js";

/** @typedef {import("./api.js").Json} Json */

/** @param {Json[]} runs */
export const runTable = (runs) =>
  table(["Status", "Goal", "~Workflow", "~Principal", "~#Tokens", "#Cost", "~#Started"], runs.map((run) => [
    badge(run.status, run.interrupted ? "interrupted" : run.status),
    h("a", { href: `#/runs/${run.id}`, class: "goal" }, run.goal),
    run.workflow.split("/").slice(-2).join("/"), run.principal ?? "local", count(run.tokens), money(run.cost_usd), ago(run.created),
  ]));

/** @param {string[]} names */
export const choice = (names, label = "") =>
  h("select", { "aria-label": label || undefined }, names.map((name) => h("option", { value: name, selected: name === "default" }, name)));

/** @param {Json} me */
function startRun(me) {
  const [goal, input] = [h("textarea", { required: true, rows: 3 }), h("textarea", { rows: 3, class: "mono", placeholder: "{}" })];
  const [workflow, workspace] = [choice(me.workflows.map((/** @type {Json} */ it) => it.name)), choice(me.workspaces)];
  const about = h("p", "muted");
  const describe = () => {
    const { description, accepts } = me.workflows[workflow.selectedIndex];
    fill(about, description, accepts?.required && ` Its input needs: ${accepts.required.join(", ")}.`);
  };
  workflow.addEventListener("change", describe);
  describe();
  const form = [field("Goal", goal), h("div", "pair", field("Workflow", workflow), field("Workspace", workspace)), about, field("Input, as JSON", input)];
  return dialog("Start a run", form, "Start", async () => {
    const run = await send("POST", "runs", { goal: goal.value, workflow: workflow.value, workspace: workspace.value, input: JSON.parse(input.value || "{}") });
    location.hash = `#/runs/${run.id}`;
  });
}

/** @param {import("./api.js").Visit} visit */
export async function runsPage({ me, signal }) {
  let [shown, asked] = ["", 0];
  const [list, pages] = [h("section", "card flush"), pager(() => refresh())];
  const refresh = async () => {
    const mine = ++asked;
    const page = await get("runs", { search: search.value, status: status.value, before: pages.before() });
    const now = JSON.stringify([page, search.value, status.value]);
    if (mine !== asked || shown === now) return;
    shown = now;
    const none = search.value || status.value ? empty("No run matches", "Try fewer words, or another status.") : empty("No runs yet", "Start one here, or with ", h("code", "", "tackroom run GOAL"), ".");
    fill(list, page.runs.length ? runTable(page.runs) : none);
    pages.show(page.next);
  };
  const input = () => (pages.reset(), refresh());
  const search = h("input", { type: "search", placeholder: "Search goals", "aria-label": "Search goals", input });
  const statuses = ["running", "waiting", "done", "failed"].map((it) => h("option", {}, it));
  const status = h("select", { "aria-label": "Status", input }, h("option", { value: "" }, "Any status"), statuses);
  await keepFresh(signal, refresh);
  const start = me.may.includes("start") && button("Start a run", "primary", () => startRun(me));
  return [heading("Runs", me.may.includes("see-all") ? "Everyone's, newest first" : "Yours, newest first", start), h("div", "row filters", search, status), list, pages.buttons];
}
