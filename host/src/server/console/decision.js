// What runs wait for, with the means to settle it.

import { get, send } from "./api.js";
import { ago, badge, button, code, count, dialog, field, fill, fold, h, money, outline, patch, toast } from "./dom.js";
import { areTasks, taskGraph } from "./graph.js";

/** @typedef {import("./api.js").Json} Json */
/** @typedef {import("./dom.js").Child} Child */

/** @param {Json} outlook */
const prospects = ({ tools, high_risk, likely_tokens, likely_usd }) => [
  high_risk.map((/** @type {string} */ risk) => h("p", "notice failed", risk)),
  h("p", "muted", `About ${count(likely_tokens)} tokens${likely_usd ? `, ${money(likely_usd)}` : ""}. Tools: ${tools.join(", ")}`),
];

/** @param {Json} artifact */
function artifactView(artifact) {
  if (!areTasks(artifact?.tasks)) return outline(artifact);
  const { tasks, ...rest } = artifact;
  const each = tasks.map((/** @type {Json} */ { id, ...task }) => h("div", "task", h("strong", "", String(id)), outline({ ...task, depends_on: null })));
  return [outline(rest), taskGraph(tasks), h("div", "tasks", each)];
}

/** @param {string} run */
function changes(run) {
  const diff = fold("The diff", async () => patch((await get(`runs/${run}/inside`)).diff));
  diff.open = true;
  return diff;
}

/** Its badge, its title, and all that an approval covers. @type {Record<string, (it: Json, run: string) => [Child, string, Child]>} */
const KINDS = {
  approval: (it) => [badge("waiting", "approval"), `Approve this ${it.step}?`, [
    it.concern && h("p", "notice waiting", `You are asked because ${it.concern}.`),
    it.problem && h("p", "notice failed", `The edit cannot be used yet: ${it.problem}`),
    artifactView(it.artifact), it.outlook && prospects(it.outlook),
  ]],
  question: (it) => [badge("running", "question"), `${it.stream} asks`, h("p", "prose", it.question)],
  call: (it) => [badge("failed", "high risk"), `Allow this call to ${it.tool}?`, [
    code(it.arguments), h("p", "muted prose", `You are asked because ${it.reason}.`),
  ]],
  unknown: (it) => [badge("failed", "cut off"), `Call ${it.tool} again?`, [h("p", "", "It may or may not have taken effect."), code(it.arguments)]],
  apply: (it, run) => [badge("waiting", "changes"), "Apply these changes?", [outline(it.files.map((/** @type {string[]} */ file) => file.join(": "))), it.diff ? patch(it.diff) : changes(run)]],
  conflict: (it, run) => [badge("waiting", "conflict"), "These files were edited after the run changed them", [
    outline(it.files), h("p", "muted", "Put them back, then approve."), changes(run),
  ]],
  budget: (it) => [badge("waiting", "budget"), "Spend more?", h("p", "", `The ${it.scope} may use ${it.cap} ${it.measure}. Approving raises that to ${it.raise_to}.`)],
};

/** @param {Json} item @param {() => Promise<unknown>} settled @param {boolean} linked */
function decision({ run, waiting, may_approve, may_reject }, settled, linked) {
  /** @param {string} action @param {Json} [body] */
  const decide = async (action, body) => {
    await send("POST", `runs/${run.id}/${action}`, { item: waiting.item, ...body });
    toast("The run carries on.");
    await settled();
  };
  /** @param {string} title @param {string} label @param {string} action @param {(text: string) => Promise<unknown>} work */
  const write = (title, label, action, work, start = "") => {
    const text = h("textarea", { required: true, rows: start ? 18 : 4, class: start && "mono" });
    text.value = start;
    return dialog(title, field(label, text), action, () => work(text.value));
  };
  const [kind, title, body] = KINDS[waiting.kind](waiting, run.id);
  const actions = [
    may_approve && (waiting.kind === "question"
      ? button("Answer", "primary", () => write("Answer", waiting.question, "Send", (text) => decide("answer", { text })))
      : button("Approve", "primary", () => decide("approve"))),
    may_approve && waiting.kind === "approval" && button("Edit", "", () =>
      write(`Edit the ${waiting.step}`, "As JSON", "Approve as edited", async (text) => decide("approve", { edited: JSON.parse(text) }), JSON.stringify(waiting.artifact, null, 2))),
    may_reject && button("Reject", "danger", () => write("Reject", "Why? The model reads this.", "Reject", (reason) => decide("reject", { reason }))),
    !may_approve && h("span", "muted", "Your role may not approve this."),
  ];
  const about = linked && h("p", "muted", h("a", { href: `#/runs/${run.id}` }, run.goal), ` · ${run.principal ?? "local"} · `, ago(run.created));
  return h("section", "card decision", h("header", "", h("div", "row", kind, h("h2", "", title)), about), body, h("div", "row", actions));
}

/** Shows `items` in `place`. Cards that are there stay as they are, so that nothing moves under a pointer.
 * @param {HTMLElement} place @param {Json[]} items @param {() => Promise<unknown>} settled @param {Child} [ifNone] */
export function showDecisions(place, items, settled, ifNone) {
  if (!items.length && place.firstChild === ifNone) return;
  const wanted = new Map(items.map((item) => [`${item.run.id}-${item.waiting.item}`, item]));
  for (const child of Array.from(place.children)) {
    if (!wanted.delete(child.id)) child.remove();
  }
  wanted.forEach((item, id) => place.append(Object.assign(decision(item, settled, Boolean(ifNone)), { id })));
  if (!items.length) fill(place, ifNone);
}
