// conformance.mjs URL FLAG...: runs the official suite through a relay that adds the token, which
// the suite cannot send.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, request } from "node:http";

const [url, ...flags] = process.argv.slice(2);
const relay = createServer((incoming, outgoing) => {
  const ours = `127.0.0.1:${relay.address().port}`;
  const headers = { ...incoming.headers, authorization: `Bearer ${process.env.TOKEN}` };
  for (const name of ["host", "origin"]) {
    if (headers[name]) headers[name] = headers[name].replace(ours, new URL(url).host);
  }
  const onward = request(url, { method: incoming.method, headers }, (answer) => {
    outgoing.writeHead(answer.statusCode, answer.headers).flushHeaders();
    answer.pipe(outgoing);
  });
  outgoing.on("close", () => onward.destroy());
  incoming.pipe(onward).on("error", () => outgoing.destroy());
});
await once(relay.listen(0, "127.0.0.1"), "listening");

const relayed = `http://127.0.0.1:${relay.address().port}/mcp`;
const suite = spawn("conformance", ["server", "--url", relayed, ...flags], { stdio: "inherit" });
const [status] = await once(suite, "exit");
process.exit(status ?? 1);
