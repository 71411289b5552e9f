// What each skill may do, who signed it, and how it has behaved.

import { get, send } from "./api.js";
import { badge, button, code, count, dialog, field, fill, fold, h, heading, outline } from "./dom.js";

/** @typedef {import("./api.js").Json} Json */

/** @param {Json} skill */
function provenance({ built_in, origin }) {
  if (built_in) return badge("", "built in");
  return origin?.signer ? badge("done", "signed") : badge("waiting", "unsigned");
}

/** All that a model will read of it is here. @param {Json} skill */
const details = (skill) => [
  h("p", "prose", skill.description || "It has no description."),
  outline({
    may: skill.may.length ? skill.may : "nothing: no files, network or secrets",
    source: skill.origin?.source ?? null,
    signed_by: skill.origin?.signer ?? null,
    triggers: skill.guide?.triggers ?? null,
  }),
  h("div", "", skill.tools.map((/** @type {Json} */ tool) => fold(h("code", "", tool.name), () => [h("p", "prose", tool.description), code(tool.parameters)]))),
];

/** @param {Json} cost */
function behaviour(cost) {
  if (!cost) return "Not used in a run yet";
  const calls = cost.calls ? `${count(cost.calls)} calls, ${Math.round((100 * cost.successes) / cost.calls)}% worked` : `${count(cost.requests)} requests`;
  return `${calls} · ${count(cost.input + cost.output)} tokens`;
}

/** @param {File} file @returns {Promise<string>} */
const base64 = (file) =>
  new Promise((resolve) => {
    const reader = new FileReader();
    reader.addEventListener("load", () => resolve(String(reader.result).split(",")[1]));
    reader.readAsDataURL(file);
  });

async function addSkill() {
  const [source, upload] = [h("input", { placeholder: "https://… or oci://…" }), h("input", { type: "file", accept: ".wasm" })];
  /** @type {Json} */
  let [given, offer] = [{}, {}];
  const looked = await dialog("Add a skill", [field("From an address", source), field("Or from a component", upload)], "Look at it", async () => {
    const file = upload.files?.[0];
    given = file ? { component: await base64(file), file_name: file.name } : { source: source.value.trim() };
    offer = await send("POST", "skills", given);
  });
  if (!looked) return;
  const warnings = [...offer.warnings, ...(offer.replaces ? ["It replaces the skill of this name."] : [])].map((it) => h("p", "notice waiting", it));
  const shown = [h("p", "muted", provenance(offer.skill), ` ${offer.skill.digest.slice(0, 23)}`), warnings, details(offer.skill)];
  await dialog(`Install ${offer.skill.name}?`, shown, "Install", () => send("POST", "skills", { ...given, digest: offer.skill.digest }));
}

/** @param {import("./api.js").Visit} visit */
export async function skillsPage({ me }) {
  const [list, manages] = [h("div", "grid"), me.may.includes("manage")];
  /** @param {string} name @param {string} label @param {string} effect @param {string} method @param {string} path */
  const act = (name, label, effect, method, path) =>
    button(label, "danger", () => dialog(`${label} ${name}?`, h("p", "", effect), label, () => send(method, `skills/${encodeURIComponent(name)}${path}`)).then(refresh));
  /** @returns {Promise<void>} */
  const refresh = async () => {
    /** @type {[Json[], Json]} */
    const [skills, costs] = await Promise.all([get("skills"), get("costs", { by: "skill" })]);
    fill(list, skills.toSorted((a, b) => a.built_in - b.built_in || a.phase - b.phase).map((skill) =>
      h("section", "card skill",
        h("div", "row", h("h2", "", skill.name), skill.version && h("span", "muted", skill.version), provenance(skill), skill.phase && badge("running", "phase")),
        details(skill),
        h("footer", "row", h("span", "muted", behaviour(costs.rows.find((/** @type {Json} */ it) => it.name === skill.name))),
          manages && skill.may.length > 0 && act(skill.name, "Revoke", "It loses all that was granted by command, in runs under way too. What the settings declare stays.", "POST", "/revoke"),
          manages && !skill.built_in && act(skill.name, "Remove", "New runs will not have it.", "DELETE", "")))));
  };
  await refresh();
  return [heading("Skills", "Each runs in a sandbox, with only what it is granted", manages && button("Add a skill", "primary", () => addSkill().then(refresh))), list];
}
