// The frame, signing in, and which page an address means.

import { get, hasToken, keepFresh, signIn } from "./api.js";
import { costsPage } from "./costs.js";
import { button, empty, field, fill, h, svg } from "./dom.js";
import { inboxPage } from "./inbox.js";
import { memoryPage } from "./memory.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";
import { skillsPage } from "./skills.js";

const PAGES = [
  { path: "inbox", title: "Inbox", page: inboxPage, icon: "M3 13h5l1.5 3h5l1.5-3h5M3 13l2.5-8h13l2.5 8v6H3z" },
  { path: "runs", title: "Runs", page: runsPage, icon: "M7 4.5v15l12-7.5z" },
  { path: "skills", title: "Skills", page: skillsPage, icon: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9" },
  { path: "costs", title: "Costs", page: costsPage, icon: "M5 20v-8M12 20V4M19 20V9" },
  { path: "memory", title: "Memory", page: memoryPage, icon: "M6 3h12v18l-6-4.5L6 21z" },
];

const frame = h("div", "frame");
document.body.append(frame, h("div", { class: "toasts", role: "status" }));
document.documentElement.dataset.theme = localStorage.getItem("tackroom-theme") ?? "";
let visit = new AbortController();

const brand = () => h("div", "brand", h("img", { src: "icon.svg", alt: "" }), "Tackroom");

function switchTheme() {
  const theme = document.documentElement.dataset.theme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme === "dark" ? "light" : "dark";
  localStorage.setItem("tackroom-theme", document.documentElement.dataset.theme);
}

/** @param {string | null} token */
function enter(token) {
  signIn(token);
  return route();
}

function signInPage() {
  const token = h("input", { type: "password", required: true, autocomplete: "off", pattern: "\\s*\\w+\\s*" });
  /** @param {Event} event */
  const submit = (event) => (event.preventDefault(), enter(token.value.trim()));
  const hint = h("p", "muted", "Make one on the server with ", h("code", "", "tackroom token create NAME"), ".");
  fill(frame, h("main", "sign-in", h("form", { class: "card", submit }, brand(), field("Token", token), hint, h("button", "primary", "Sign in"))));
  token.focus();
}

/** @param {import("./api.js").Json} me @param {string} current @param {HTMLElement} waiting */
function navigation(me, current, waiting) {
  const links = PAGES.map(({ path, title, icon }) =>
    h("a", { href: `#/${path}`, "aria-current": path === current && "page" },
      svg("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: icon })), title, path === "inbox" && waiting));
  const who = h("div", "who", h("strong", "", me.principal), h("span", "muted", me.role));
  const controls = h("div", "row", button("Theme", "quiet", switchTheme), button("Sign out", "quiet", () => enter(null)));
  return h("aside", "", brand(), h("nav", "", links), h("footer", "", who, controls));
}

async function route() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  if (location.hash.startsWith("#token=")) {
    signIn(location.hash.slice("#token=".length));
    history.replaceState(null, "", "#/inbox");
  }
  if (!hasToken()) return signInPage();
  const [, path, id = ""] = location.hash.split("/");
  const chosen = PAGES.find((it) => it.path === path) ?? PAGES[0];
  const [main, waiting] = [h("main"), h("span", "count")];
  try {
    const me = await get("me");
    const content = await (chosen.path === "runs" && id ? runPage : chosen.page)({ me, signal, id: encodeURIComponent(id) }).catch(
      (error) => empty("This page cannot be shown", error.message),
    );
    if (signal.aborted) return;
    fill(frame, navigation(me, chosen.path, waiting), fill(main, content));
    document.title = `${chosen.title} · Tackroom`;
    main.querySelector("h1")?.focus();
    await keepFresh(signal, async () => {
      const { runs, next } = await get("runs", { status: "waiting" });
      fill(waiting, runs.length > 0 && `${runs.length}${next ? "+" : ""}`);
    });
  } catch (error) {
    if (!signal.aborted) fill(frame, h("main", "sign-in", empty("The server cannot be reached", String(error))));
    else if (!hasToken()) frame.querySelector("form")?.append(h("p", { class: "problem", role: "alert" }, "That token is not valid."));
  }
}

addEventListener("hashchange", route);
await route();
