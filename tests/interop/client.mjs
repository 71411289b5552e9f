// client.mjs URL: uses `tackroom mcp` through the official TypeScript SDK.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { TACKROOM, TOKEN, PROBE } = process.env;
const transports = {
  stdio: () => new StdioClientTransport({ command: TACKROOM, args: ["mcp"], env: process.env }),
  http: () =>
    new StreamableHTTPClientTransport(new URL(process.argv[2]), {
      requestInit: { headers: { authorization: `Bearer ${TOKEN}` } },
    }),
};
setTimeout(() => assert.fail("no notice came"), 90_000).unref();

for (const [kind, transport] of Object.entries(transports)) {
  for (const mode of ["legacy", "auto"]) {
    const { promise: loaded, resolve: noticed } = Promise.withResolvers();
    const onChanged = (_, tools) => tools?.some(({ name }) => name === "probe_act") && noticed();
    const options = { versionNegotiation: { mode }, listChanged: { tools: { onChanged } } };
    const client = new Client({ name: "test", version: "1" }, options);
    await client.connect(transport());
    const call = (name, values) => client.callTool({ name, arguments: values });

    assert.equal((await call("mirror_echo", { input: "hé" })).content[0].text, "hé");
    assert.equal((await call("mirror_repeat", { word: "a", times: 0 })).isError, true);
    assert.match((await call("skill_search", { query: "tidies" })).content[0].text, /tidy/);
    assert.match((await call("skill_activate", { name: "tidy" })).content[0].text, /hi\.sh/);

    execFileSync(TACKROOM, ["skill", "add", PROBE, "--yes"], { stdio: "ignore" });
    await loaded;
    const { structuredContent } = await call("probe_act", { steps: [["say", "hi"]] });
    assert.deepEqual(structuredContent, { result: ["hi"] });
    execFileSync(TACKROOM, ["skill", "remove", "probe"]);
    console.log(kind, client.getNegotiatedProtocolVersion());
    await client.close();
  }
}
