// Where tokens and money went.

import { get } from "./api.js";
import { attempt, card, count, empty, fill, h, heading, money, stats } from "./dom.js";
import { runTable } from "./runs.js";

/** @typedef {import("./api.js").Json} Json */
/** @typedef {{of: (row: Json) => [number, number], show: (amount: number) => string}} Measure all of a row, and its failed part */

/** @type {Record<string, Measure>} */
const MEASURES = {
  money: { of: (row) => [row.usd, row.failed_usd], show: money },
  tokens: { of: (row) => [row.input + row.output, row.failed_tokens], show: count },
};

/** @param {number} daysAgo */
const day = (daysAgo) => new Date(Date.now() - daysAgo * 86_400_000).toLocaleDateString("sv");

/** @param {[number, number]} amounts @param {number} most */
function bar([all, failed], most) {
  const element = h("span", "amount", h("span", "lost"));
  element.style.setProperty("--share", `${(100 * all) / (most || 1)}%`);
  element.style.setProperty("--lost", `${(100 * failed) / (all || 1)}%`);
  return element;
}

/** @param {Json[]} rows @param {number} days @param {Measure} measure */
function overTime(rows, days, { of, show }) {
  const most = Math.max(...rows.map((row) => of(row)[0]));
  const names = Array.from({ length: days }, (_, index) => day(days - 1 - index));
  const columns = names.map((name) => {
    const row = rows.find((it) => it.name === name);
    const label = `${name}: ${row ? show(of(row)[0]) : "nothing"}`;
    return h("div", { title: label, role: "img", "aria-label": label }, bar(row ? of(row) : [0, 0], most));
  });
  const legend = h("span", "legend", h("i"), "kept ", h("i", "lost"), "failed attempts");
  return [h("span", "muted", show(most)), h("div", "columns", columns), h("div", "row axis muted", h("span", "", names[0]), legend, h("span", "", names.at(-1)))];
}

/** @param {Json[]} rows @param {Measure} measure */
function ranking(rows, { of, show }) {
  const dearest = rows.filter((row) => of(row)[0] > 0).toSorted((a, b) => of(b)[0] - of(a)[0]).slice(0, 8);
  return h("div", "ranking", dearest.map((row) => [h("span", { class: "line", title: row.name }, row.name || "no agent"), h("span", "", bar(of(row), of(dearest[0])[0])), h("span", "number", show(of(row)[0]))]));
}

export async function costsPage() {
  const content = h("div", "stack");
  const refresh = async () => {
    const days = Number(period.value);
    const [daily, ...others] = await Promise.all(["day", "agent", "model", "phase", "skill"].map((by) => get("costs", { by, since: day(days - 1) })));
    const [{ total }, { runs }] = [daily, await get("runs", { status: "failed", dearest: true, limit: 5 })];
    if (!daily.rows.length) return fill(content, empty("Nothing was spent in this time", "Costs appear as soon as a run calls a model."));
    const measure = total.usd ? MEASURES.money : MEASURES.tokens;
    return fill(content,
      stats([["Spent", money(total.usd)], ["Tokens", count(total.input + total.output)], ["Saved by caching", money(total.saved_usd)], ["On failed attempts", measure.show(measure.of(total)[1])]]),
      card("By day", overTime(daily.rows, days, measure)),
      h("div", "pair", others.map(({ by, rows }) => card(`By ${by}`, ranking(rows, measure)))),
      runs.length > 0 && h("section", "card flush", h("h2", "", "The costliest failures of all time"), runTable(runs)));
  };
  const options = [7, 30, 90].map((days) => h("option", { value: days, selected: days === 30 }, `Last ${days} days`));
  const period = h("select", { "aria-label": "Period", input: () => attempt(refresh) }, options);
  await refresh();
  return [heading("Costs", "From the journal, as providers reported them", period), content];
}
