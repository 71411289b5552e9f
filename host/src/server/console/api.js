// The server's API. /api/openapi.json describes what it returns.

/** @typedef {any} Json */
/** @typedef {{me: Json, signal: AbortSignal, id: string}} Visit what a page is given; the signal fires when it is left */

const KEY = "tackroom-token";

/** @param {string | null} token */
export function signIn(token) {
  if (token) sessionStorage.setItem(KEY, token);
  else sessionStorage.removeItem(KEY);
}

export const hasToken = () => sessionStorage.getItem(KEY) !== null;

/** @param {string} path @param {RequestInit} options */
async function request(path, options) {
  const headers = { authorization: `Bearer ${sessionStorage.getItem(KEY)}`, "content-type": "application/json" };
  const response = await fetch(`api/${path}`, { ...options, headers });
  if (response.status === 401) {
    signIn(null);
    dispatchEvent(new Event("hashchange"));
    throw new Error("That token is not valid.");
  }
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

/** @param {string} path @param {Record<string, unknown>} [query] @returns {Promise<Json>} */
export async function get(path, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return (await request(`${path}?${new URLSearchParams(given)}`, {})).json();
}

/** @param {string} method @param {string} path @param {Json} [body] @returns {Promise<Json>} */
export async function send(method, path, body = {}) {
  return (await request(path, { method, body: JSON.stringify(body) })).json();
}

/** Gives a run's events as they come, until the stream ends. EventSource cannot send a token.
 * @param {string} run @param {number} after @param {AbortSignal} signal @param {(events: Json[]) => void} receive */
export async function follow(run, after, signal, receive) {
  const { body } = await request(`runs/${run}/events?after=${after}`, { signal });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; (chunk = (await reader?.read())?.value); ) {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop() ?? "";
    receive(lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5))));
  }
}

/** Does `work` now, and then again and again while the page is in view. @param {AbortSignal} signal @param {() => Promise<unknown>} work */
export async function keepFresh(signal, work) {
  await work();
  if (signal.aborted) return;
  /** @param {boolean} isStale */
  const mark = (isStale) => document.body.classList.toggle("stale", isStale);
  const timer = setInterval(() => document.hidden || work().then(() => mark(false), () => mark(true)), 2000);
  signal.addEventListener("abort", () => mark(false));
  signal.addEventListener("abort", () => clearInterval(timer));
}
