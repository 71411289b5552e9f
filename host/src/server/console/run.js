// One run, live.

import { follow, get, keepFresh, send } from "./api.js";
import { showDecisions } from "./decision.js";
import { ago, badge, button, card, code, count, duration, fill, h, heading, money, outline, patch, stats } from "./dom.js";
import { areTasks, graph, taskGraph } from "./graph.js";
import { Timeline } from "./timeline.js";

/** @typedef {import("./api.js").Json} Json */

/** @param {Json} inside @param {Json[]} events @param {Timeline} timeline */
function graphs({ start, steps }, events, timeline) {
  const own = events.filter((it) => !it.stream.includes("/"));
  const taken = new Set(own.filter((it) => it.event === "finished").map((it) => `${it.stream.split("#")[0]} ${it.then.to.step}`));
  /** @type {Json[]} */
  const ordered = steps.toSorted((/** @type {Json} */ a, /** @type {Json} */ b) => Number(b.name === start) - Number(a.name === start));
  const nodes = ordered.map(({ name, kind }) => {
    const visits = own.filter((it) => it.event === "started" && it.stream.startsWith(`${name}#`) && !it.stream.includes("~"));
    return { id: name, note: visits.length > 1 ? `${kind} ×${visits.length}` : kind, state: timeline.rows.get(visits.at(-1)?.stream)?.state ?? "idle" };
  });
  const edges = ordered.flatMap(({ name, next }) => [...new Set(next)].filter((to) => nodes.some((it) => it.id === to)).map((to) => ({ from: name, to, taken: taken.has(`${name} ${to}`) })));
  const fan = events.findLast((it) => it.event === "started" && areTasks(it.controls.each));
  return [graph("The workflow's steps", nodes, edges), fan && [h("h3", "", "Tasks"), taskGraph(fan.controls.each, (id) => timeline.rows.get(`${fan.stream}/${id}`)?.state ?? "idle")]];
}

/** @param {Json} report */
const result = ({ status, output, error, review }) => [
  review.map((/** @type {string} */ why) => h("p", "notice waiting", `Marked for review: ${why}`)),
  status === "done" && card("Result", outline(output)),
  error && card("Why it failed", h("p", "notice failed", error)),
];

/** @param {import("./api.js").Visit} visit */
export async function runPage({ signal, id }) {
  /** @type {Json[]} */
  const events = [];
  const timeline = new Timeline(id);
  const [top, waiting, outcome, picture, bottom] = [1, 2, 3, 4, 5].map(() => h("div", "stack"));
  let [shown, isFollowing, report, inside] = ["", false, await get(`runs/${id}`), await get(`runs/${id}/inside`)];

  const draw = () => {
    timeline.draw(report.status);
    fill(picture, inside.steps.length > 0 && card("Workflow", graphs(inside, events, timeline)));
    top.querySelector(".worked")?.replaceChildren(duration(timeline.clock));
  };
  const describe = () => {
    const { goal, status, usage, resumable, interrupted } = report;
    /** @param {string} label @param {string} style */
    const act = (label, style) => button(label, style, () => send("POST", `runs/${id}/${label.toLowerCase()}`).then(refresh));
    const about = [badge(status, interrupted ? "interrupted" : status), ` ${report.workflow} · ${report.principal ?? "local"} · `, ago(report.created), " · ", h("code", "", id)];
    fill(top, heading(goal, about, ["running", "waiting"].includes(status) && act("Cancel", "danger"), resumable && act("Resume", "primary")),
      stats([["Tokens", count(report.tokens)], ["From cache", count(usage.cache_read)], [report.usd_is_estimate ? "Cost, estimated" : "Cost", money(report.cost_usd)], ["Working time", h("span", "worked")]]));
    fill(outcome, result(report));
    const notes = Object.entries(inside.notes).map(([file, text]) => [h("h3", "", file), code(String(text).trim())]);
    const applied = report.changes.every((/** @type {Json} */ it) => it.applied);
    const remarks = report.changes.filter((/** @type {Json} */ it) => it.note).map((/** @type {Json} */ it) => h("p", "notice waiting", `${it.path}: ${it.note}`));
    const facts = report.facts.map((/** @type {Json} */ it) => h("p", "prose", `${it.applied ? "Kept" : "Staged"}: ${it.text}`));
    fill(bottom, notes.length > 0 && card("Lessons", notes), facts.length > 0 && card("Facts for later runs", facts), remarks, inside.diff && card(applied ? "Changes, applied" : "Changes, staged", patch(inside.diff)));
  };
  /** @param {Json[]} more */
  const receive = (more) => {
    more.forEach((event) => (events.push(event), timeline.add(event)));
    draw();
    if (more.at(-1)?.event === "stopped") refresh().catch(() => {});
  };
  /** @returns {Promise<void>} */
  const refresh = async () => {
    report = await get(`runs/${id}`);
    showDecisions(waiting, (await get("inbox", { run: id })).items, refresh);
    if (!isFollowing && !document.hidden && (!events.length || shown !== JSON.stringify(report) || ["running", "waiting"].includes(report.status))) {
      isFollowing = true;
      // If it breaks, the next refresh takes it up from the last event.
      // A browser has six connections for a server, so a tab that is out of view gives up its own.
      const hidden = new AbortController();
      document.addEventListener("visibilitychange", () => hidden.abort(), { once: true, signal });
      follow(id, events.at(-1)?.seq ?? 0, AbortSignal.any([signal, hidden.signal]), receive).catch(() => {}).finally(() => (isFollowing = false));
    }
    if (shown === JSON.stringify(report)) return;
    shown = JSON.stringify(report);
    if (report.status !== "running") inside = await get(`runs/${id}/inside`);
    describe();
    draw();
  };
  await keepFresh(signal, refresh);
  return [top, waiting, outcome, picture, card("Timeline", timeline.element), bottom];
}
