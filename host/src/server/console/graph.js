// Draws steps or tasks from left to right, each after all that lead to it.

import { h, svg } from "./dom.js";

/** @typedef {{id: string, note: string, state?: string}} GraphNode */
/** @typedef {{from: string, to: string, taken?: boolean}} Edge */

const [WIDTH, HEIGHT, GAP_X, GAP_Y, MARGIN] = [116, 48, 30, 18, 6];

/** The column of each node. An edge that closes a cycle does not count. @param {GraphNode[]} nodes @param {Edge[]} edges */
function columns(nodes, edges) {
  /** @type {string[]} */
  const order = [];
  const [seen, leaving] = [new Set(), Map.groupBy(edges, (edge) => edge.from)];
  /** @param {string} id */
  const visit = (id) => {
    if (seen.has(id)) return;
    seen.add(id);
    leaving.get(id)?.forEach((edge) => visit(edge.to));
    order.unshift(id);
  };
  nodes.forEach((node) => visit(node.id));
  const [column, placed] = [new Map(order.map((id) => [id, 0])), new Set()];
  for (const id of order) {
    placed.add(id);
    for (const { to } of leaving.get(id) ?? []) {
      if (!placed.has(to)) column.set(to, Math.max(column.get(to) ?? 0, (column.get(id) ?? 0) + 1));
    }
  }
  return column;
}

/** @param {string} text */
const cut = (text) => (text.length > 14 ? `${text.slice(0, 12)}…` : text);

/** @param {string} label @param {GraphNode[]} nodes @param {Edge[]} edges */
export function graph(label, nodes, edges) {
  const column = columns(nodes, edges);
  const stacks = [...Map.groupBy(nodes, (node) => column.get(node.id) ?? 0)];
  const rows = Math.max(...stacks.map(([, stack]) => stack.length));
  const places = new Map(stacks.flatMap(([x, stack]) => stack.map((node, y) =>
    [node.id, { x: MARGIN + x * (WIDTH + GAP_X), y: MARGIN + (y + (rows - stack.length) / 2) * (HEIGHT + GAP_Y) }])));
  let bottom = 0;
  const lines = edges.map(({ from, to, taken }) => {
    const [a, b] = [places.get(from), places.get(to)];
    const isNext = a && b && b.x - a.x === WIDTH + GAP_X;
    // Ways round and back would bury the rest, so they appear once they are taken.
    if (!a || !b || (!isNext && taken === false)) return null;
    const [middle, below] = [a.x + WIDTH + GAP_X / 2, MARGIN + rows * (HEIGHT + GAP_Y) + 8];
    bottom = isNext ? bottom : 22;
    const d = isNext
      ? `M${a.x + WIDTH} ${a.y + HEIGHT / 2}C${middle} ${a.y + HEIGHT / 2} ${middle} ${b.y + HEIGHT / 2} ${b.x} ${b.y + HEIGHT / 2}m-6 -4l6 4l-6 4`
      : `M${a.x + WIDTH * 0.65} ${a.y + HEIGHT}C${a.x + WIDTH * 0.65} ${below} ${b.x + WIDTH * 0.35} ${below} ${b.x + WIDTH * 0.35} ${b.y + HEIGHT}m-4 6l4 -6l4 6`;
    return svg("path", { d, class: taken ? "edge taken" : "edge" });
  });
  const boxes = nodes.map(({ id, note, state }) =>
    svg("g", { class: `node ${state ?? ""}`, transform: `translate(${places.get(id)?.x} ${places.get(id)?.y})` },
      svg("title", {}, `${id}: ${note}`), svg("rect", { width: WIDTH, height: HEIGHT, rx: 9 }),
      svg("text", { x: 11, y: 20 }, cut(id)), svg("text", { x: 11, y: 37, class: "note" }, cut(note))));
  const width = (Math.max(...stacks.map(([x]) => x)) + 1) * (WIDTH + GAP_X) - GAP_X + 2 * MARGIN;
  const height = rows * (HEIGHT + GAP_Y) - GAP_Y + 2 * MARGIN + bottom;
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label }, lines, boxes);
  picture.style.setProperty("--width", `${width}px`);
  return h("div", { class: "graph", tabindex: 0 }, picture);
}

/** @param {any[]} tasks @param {(id: string) => string | undefined} [stateOf] */
export function taskGraph(tasks, stateOf) {
  const nodes = tasks.map(({ id, check }) => {
    const state = stateOf?.(String(id));
    return { id: String(id), state, note: state ?? (check ? "has a check" : "is reviewed") };
  });
  const needs = tasks.flatMap((task) => [task.depends_on ?? []].flat().map((from) => ({ from: String(from), to: String(task.id) })));
  return graph("Tasks and their dependencies", nodes, needs);
}

/** @param {any} tasks */
export const areTasks = (tasks) => Array.isArray(tasks) && tasks.length > 0 && tasks.length <= 200 && tasks.every((it) => it?.id);
