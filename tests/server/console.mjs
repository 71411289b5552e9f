// console.mjs URL TOKEN MARKUP COMPONENT: uses every page of the console.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

const [url, token, markup, component] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
});
const page = await browser.newPage();
page.setDefaultTimeout(60_000);
const problems = [];
page.on("pageerror", (error) => problems.push(error));
page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && problems.push(message.text()));
page.on("request", (request) => request.url().startsWith(url) || problems.push(request.url()));

const shown = markup.replace("\u202e", "\\u{202e}");
const see = (text) => page.getByText(text).filter({ visible: true }).first().waitFor();
const press = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
const go = (name) => page.getByRole("navigation").getByRole("link", { name }).click();
const dialog = page.getByRole("dialog");

async function submit(opener, text, action) {
  await press(opener);
  const box = dialog.getByRole("textbox").first();
  await box.fill(typeof text === "string" ? text : text(await box.inputValue()));
  await press(action, dialog);
  await dialog.waitFor({ state: "detached" });
}

async function staysText(text = shown) {
  await see(text);
  assert.equal(await page.locator("main img, main script, main b, main i:not(.legend i), aside i").count(), 0);
  assert.notEqual(await page.title(), "owned");
  await page.setViewportSize({ width: 375, height: 700 });
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${page.url()} overflows a phone`);
  await page.setViewportSize({ width: 1280, height: 800 });
}

await page.goto(url);
await page.getByLabel("Token").fill("wrong");
await page.keyboard.press("Enter");
await see("not valid");
await page.getByLabel("Token").fill(token);
await page.keyboard.press("Enter");
await see("Nothing waits for you");

await go("Runs");
await see("No runs yet");
await submit("Start a run", markup, "Start");
await see("asks");
await submit("Answer", markup, "Send");
await see("Approve this plan?");
await staysText();
await go("Inbox");
await see("What runs are waiting for");
await submit("Reject", markup, "Reject");
await page.locator("[id$='-3']").waitFor();
await staysText();
await submit("Edit", (plan) => plan.replace('"work"', '"edited"'), "Approve as edited");

// By keyboard alone.
await see("Allow this call to files_write?");
await staysText();
await page.locator("h1").focus();
while ((await page.evaluate(() => document.activeElement.textContent)) !== "Approve") await page.keyboard.press("Tab");
await page.keyboard.press("Enter");
await see("Nothing waits for you");

await go("Runs");
await page.locator("td .badge.done").waitFor();
await staysText();
await page.locator("a.goal").click();
await see("Changes, applied");
await see("Lessons");
await page.locator(".context[data-stream='verify#1']").waitFor();
await page.evaluate(() => document.querySelectorAll("details").forEach((it) => (it.open = true)));
await see("System prompt");
await see("Gate: ask, by [tools] files_write");
await staysText();

await go("Costs");
await see("By agent");
await go("Memory");
await staysText();
await page.getByLabel("Search memory").fill("onerror");
await page.locator(".entries .badge", { hasText: "case" }).waitFor({ state: "detached" });
// A fact is kept without its invisible characters.
await staysText(markup.replace("\u202e", ""));

await go("Skills");
await see("unsigned");
await staysText();
await press("Add a skill");
await dialog.getByLabel("Or from a component").setInputFiles(component);
await press("Look at it");
await press("Install");
const mirror = page.locator(".skill", { hasText: "mirror_echo" });
await press("Remove", mirror);
await press("Remove", dialog);
await mirror.waitFor({ state: "detached" });

// One more than a page of the inbox holds.
const headers = { authorization: `Bearer ${token}` };
for (let number = 0; number < 26; number++) await page.request.post(`${url}api/runs`, { headers, data: { goal: `goal ${number}.` } });
const running = async () => (await (await page.request.get(`${url}api/runs?status=running`, { headers })).json()).runs;
while ((await running()).length) await page.waitForTimeout(50);
await go("Inbox");
await press("Older");
await see("goal 0.");
await press("Newer");
await see("goal 25.");

const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
const light = await background();
await press("Theme");
assert.notEqual(await background(), light);
assert.deepEqual(problems, []);
await browser.close();
