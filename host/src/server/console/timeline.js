// A run's contexts as a waterfall, each opening into its events.

import { get } from "./api.js";
import { badge, code, count, duration, fill, fold, h, outline } from "./dom.js";

/** @typedef {import("./api.js").Json} Json */
/** @typedef {import("./dom.js").Child} Child */
/** @typedef {{element: HTMLElement, bar: HTMLElement, figures: HTMLElement, events: HTMLElement, start: number, end: number, tokens: number, agent: string, state: string}} Row */

/** @param {string} title @param {unknown} value */
const part = (title, value) => [h("h3", "", title), code(value)];

/** @param {Json} request */
const prompt = ({ system, tools, messages, reply, makeup, model }) => [
  h("p", "muted", `${model} · tokens: ${Object.entries(makeup).map(([name, tokens]) => `${name} ${tokens}`).join(", ")}`),
  fold("System prompt", () => code(system)), fold(`${tools.length} tools`, () => code(tools)),
  messages.map((/** @type {Json} */ it) => part(it.role, it.text ?? it.parts)), part("reply", reply.parts),
];

/** A badge, a line, and what opening it shows. @type {Record<string, (event: Json, request: () => Promise<Json>) => [Child, string, (() => Child | Promise<Child>)?] | false>} */
const EVENTS = {
  started: (it) => Object.keys(it.input).length > 0 && [badge("", "input"), Object.keys(it.input).filter((name) => it.input[name] !== null).join(", "), () => outline(it.input)],
  replied: ({ turn, spent }, request) => {
    const calls = turn.parts.flatMap((/** @type {Json} */ it) => it.call?.name ?? []).join(", ") || "no call";
    return [badge("running", "model"), `${calls} · ${turn.usage.input} in, ${turn.usage.output} out · ${duration((spent.seconds ?? 0) * 1000)}`, async () => prompt(await request())];
  },
  called: ({ tool, arguments: given, outcome, decision, micros }) => [
    badge(outcome.ok ? "done" : "failed", decision?.verdict === "deny" ? "denied" : "tool"), `${tool} ${JSON.stringify(given).slice(0, 90)} · ${duration(micros / 1000)}`,
    () => [
      h("p", "muted", decision ? `Gate: ${decision.verdict}, by ${decision.rule}. ${decision.warnings?.join(" ") ?? ""}` : "It was invalid, and reached no gate."),
      part("arguments", given), part(outcome.ok ? "result" : "error", outcome.value), outcome.notes && outline(outcome.notes),
    ],
  ],
  posted: ({ entry }) => [badge("", entry.value?.from ? "message" : "board"), entry.value?.from ? `${entry.value.kind} from ${entry.value.from} to ${entry.value.to}` : entry.key, () => outline(entry.value)],
  asked: ({ question }) => [badge("waiting", "asked"), question.kind, () => outline(question)],
  answered: ({ answer, by }) => [badge("waiting", "decided"), `${by ?? "local"}: ${answer === "approve" ? "approved" : answer.edit ? "edited" : answer.text ?? `rejected: ${answer.reject}`}`, () => outline(answer)],
  retried: (it) => [badge("failed", "retry"), it.reason],
  tried: (it) => [badge("failed", "retry"), it.error],
  compacted: (it) => [badge("", "summary"), "The conversation started anew", () => code(it.summary)],
  flagged: (it) => [badge("waiting", "review"), it.reason],
  joined: ({ branch, outcome }) => [badge(outcome.error ? "failed" : "done", "branch"), branch, () => outline(outcome)],
  finished: ({ then, outcome }) => [badge("", "next"), `${then.to.step ?? (then.to === "failed" ? "failed" : "done")}${then.reason ? `: ${then.reason}` : ""}`, () => outline({ ...outcome, reason: then.reason })],
  applying: (it) => [badge("done", "files"), `${it.undo ? "Undoing" : "Applying"} ${Object.keys(it.changes).length}`],
};

export class Timeline {
  element = h("div", "timeline");
  /** @type {Map<string, Row>} */
  rows = new Map();
  requests = 0;
  /** The time on the axis, which leaves out waiting for people. */
  clock = 0;
  /** @type {Json} */
  last;

  /** @param {string} run */
  constructor(run) {
    this.run = run;
  }

  /** @param {Json} event */
  add(event) {
    if (this.last && this.last.event !== "stopped") this.clock += Date.parse(event.at) - Date.parse(this.last.at);
    this.last = event;
    if (event.stream === "run") return;
    const row = this.rows.get(event.stream) ?? this.open(event.stream);
    row.end = this.clock;
    row.state = event.event === "asked" ? "waiting" : row.state === "waiting" || event.event === "started" ? "running" : row.state;
    if (event.event === "finished") row.state = event.outcome.error || event.then.discard || event.outcome.output?.approved === false ? "failed" : "done";
    const branch = event.event === "joined" && this.rows.get(`${event.stream}/${event.branch}`);
    if (branch) Object.assign(branch, { state: event.outcome.error ? "failed" : "done", end: this.clock });
    const number = event.event === "replied" ? ++this.requests : 0;
    if (number) Object.assign(row, { agent: event.agent, tokens: row.tokens + event.turn.usage.input + event.turn.usage.output });
    const shown = EVENTS[event.event]?.(event, () => get(`runs/${this.run}/requests/${number}`));
    if (!shown) return;
    const line = [shown[0], h("span", "line", shown[1])];
    row.events.append(shown[2] ? fold(line, shown[2]) : h("div", "plain", line));
  }

  /** A context goes after the others in the one that holds it. @param {string} stream @returns {Row} */
  open(stream) {
    const [path, bar, figures, events] = [stream.split("/"), h("span"), h("span", "figures muted"), h("div", "events")];
    const name = h("span", "name", path.at(-1)?.replace(/#1$/, "").replace("#", " #"));
    name.style.setProperty("--depth", String(path.length - 1));
    const element = h("details", "context", h("summary", "", name, h("span", "track", bar), figures), events);
    const parent = `${path.slice(0, -1).join("/")}/`;
    const before = Array.from(this.element.children).findLast((it) => `${it.getAttribute("data-stream")}/`.startsWith(parent));
    element.dataset.stream = stream;
    if (before) before.after(element);
    else this.element.append(element);
    const row = { element, bar, figures, events, start: this.clock, end: this.clock, tokens: 0, agent: "", state: "done" };
    this.rows.set(stream, row);
    return row;
  }

  /** @param {string} status the run's */
  draw(status) {
    for (const row of this.rows.values()) {
      const isOpen = ["running", "waiting"].includes(row.state);
      if (isOpen && ["done", "failed"].includes(status)) row.state = status;
      row.bar.className = `bar ${row.state}`;
      row.bar.style.left = `${(99 * row.start) / (this.clock || 1)}%`;
      row.bar.style.width = `${(99 * ((row.state === "running" ? this.clock : row.end) - row.start)) / (this.clock || 1)}%`;
      fill(row.figures, [row.agent, row.tokens && `${count(row.tokens)} tokens`, duration(row.end - row.start)].filter(Boolean).join(" · "));
    }
  }
}
