// Builds the page from nodes. No text is ever parsed as markup.

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => void)>} Attributes */

// These could hide text from someone who approves it, or reorder it.
const INVISIBLE = /[^\P{C}\n\r\t\u200c\u200d]|[\u2028\u2029]/gu;

/** @param {Children} children @returns {(Node | string)[]} */
function nodes(children) {
  return children.flatMap((child) => {
    if (Array.isArray(child)) return nodes(child);
    if (child instanceof Node) return [child];
    if (child === false || child === null || child === undefined) return [];
    return [String(child).replace(INVISIBLE, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`)];
  });
}

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Children} children */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, children);
}

/** @template {Element} E @param {E} element @param {Children} children */
export function fill(element, ...children) {
  element.replaceChildren(...nodes(children));
  return element;
}

/** @template {keyof HTMLElementTagNameMap} K @param {K} tag @param {Attributes | string} attributes a string is the class @param {Children} children */
export const h = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), typeof attributes === "string" ? { class: attributes || undefined } : attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {Children} children */
export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} state @param {Child} [label] */
export const badge = (state, label = state) => h("span", `badge ${state}`, label);

/** @param {string} title @param {Children} children */
export const card = (title, ...children) => h("section", "card", title && h("h2", "", title), children);

/** @param {string} title @param {Children} hint */
export const empty = (title, ...hint) => h("div", "empty", h("strong", "", title), h("p", "", hint));

/** @param {Child} title @param {Child} subtitle @param {Children} actions */
export const heading = (title, subtitle, ...actions) =>
  h("header", "heading", h("div", "", h("h1", { tabindex: -1 }, title), h("p", "muted", subtitle)), h("div", "row", actions));

/** @param {string} label @param {Child} control */
export const field = (label, control) => h("label", "field", h("span", "", label), control);

/** @param {[string, Child][]} figures */
export const stats = (figures) =>
  h("dl", "stats", figures.map(([name, figure]) => h("div", "", h("dt", "", name), h("dd", "", figure))));

/** @param {unknown} value */
export const code = (value) => h("pre", { tabindex: 0 }, typeof value === "string" ? value : JSON.stringify(value, null, 2));

/** JSON as nested lists, without what is empty. @param {any} value @returns {Child} */
export function outline(value) {
  if (Array.isArray(value)) return h("ul", "outline", value.map((item) => h("li", "", outline(item))));
  if (value === null || typeof value !== "object") return h("span", "prose", String(value));
  const shown = Object.entries(value).filter(([, it]) => it !== null && !(Array.isArray(it) && !it.length));
  return h("dl", "outline", shown.map(([key, it]) => [h("dt", "", key.replaceAll("_", " ")), h("dd", "", outline(it))]));
}

/** @param {string} text */
export function patch(text) {
  /** @param {string} line */
  const kind = (line) => (/^(diff|index|new|deleted|---|\+\+\+|@@)/.test(line) ? "meta" : { "+": "added", "-": "removed" }[line[0]]);
  return h("pre", { class: "patch", tabindex: 0 }, text.trimEnd().split("\n").map((line) => h("span", kind(line) ?? "", `${line}\n`)));
}

/** Its content is made when it is first opened. @param {Child} summary @param {() => Child | Promise<Child>} content */
export function fold(summary, content) {
  const body = h("div", "folded");
  const toggle = () => body.hasChildNodes() || attempt(async () => fill(body, await content()));
  return h("details", { toggle }, h("summary", "", summary), body);
}

/** Shows why, if the work fails. @param {() => Promise<unknown>} work */
export async function attempt(work) {
  try {
    await work();
  } catch (error) {
    if (error instanceof Error && error.name !== "AbortError") toast(error.message, "failed");
  }
}

/** @param {string} text @param {string} [state] */
export function toast(text, state = "done") {
  const note = h("div", `toast ${state}`, text);
  document.querySelector(".toasts")?.append(note);
  setTimeout(() => note.remove(), state === "done" ? 3000 : 8000);
}

/** It cannot be pressed twice while it works. @param {string} label @param {string} style @param {() => unknown} work */
export function button(label, style, work) {
  const click = async () => {
    if (element.ariaDisabled) return;
    element.ariaDisabled = "true";
    await attempt(async () => work());
    element.ariaDisabled = null;
  };
  const element = h("button", { type: "button", class: style, click }, label);
  return element;
}

/** Resolves to whether it was confirmed and `work` succeeded. @param {string} title @param {Child} content @param {string} action @param {() => Promise<unknown>} work @returns {Promise<boolean>} */
export function dialog(title, content, action, work) {
  return new Promise((resolve) => {
    const [problem, go] = [h("p", { class: "problem", role: "alert" }), h("button", "primary", action)];
    /** @param {Event} event */
    const submit = async (event) => {
      event.preventDefault();
      go.disabled = true;
      await work().then(() => box.close("yes"), (error) => fill(problem, error.message));
      go.disabled = false;
    };
    const close = () => {
      box.remove();
      resolve(box.returnValue === "yes");
    };
    const actions = h("div", "row end", button("Cancel", "", () => box.close()), go);
    /** @type {HTMLDialogElement} */
    const box = h("dialog", { close, "aria-label": title }, h("form", { submit }, h("h2", "", title), content, problem, actions));
    document.body.append(box);
    box.showModal();
  });
}

/** A heading that starts with `#` is a number's, and one with `~` is dropped on a phone. @param {string[]} headings @param {Children[]} rows */
export function table(headings, rows) {
  const style = headings.map((it) => `${it.includes("#") ? "number" : ""} ${it.includes("~") ? "wide" : ""}`);
  const head = h("tr", "", headings.map((it, i) => h("th", style[i], it.replace(/^[#~]+/, ""))));
  return h("table", "", h("thead", "", head), h("tbody", "", rows.map((row) => h("tr", "", row.map((it, i) => h("td", style[i], it))))));
}

/** @param {number} number */
export const count = (number) => new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format(number);

/** @param {number} usd */
export const money = (usd) => (usd ? `$${usd.toFixed(Math.abs(usd) < 1 ? (Math.abs(usd) < 0.001 ? 5 : 3) : 2)}` : "–");

/** @param {number} ms */
export const duration = (ms) => (ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : ms < 120_000 ? `${(ms / 1000).toFixed(1)} s` : `${Math.round(ms / 60_000)} min`);

/** @param {string} time */
export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  const text = minutes < 1 ? "just now" : minutes < 60 ? `${minutes} min ago` : minutes < 1440 ? `${Math.floor(minutes / 60)} h ago` : time.slice(0, 10);
  return h("time", { datetime: time, title: new Date(time).toLocaleString() }, text);
}
