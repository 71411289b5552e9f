// The conformance suite imports fs.globSync, which Node 20 lacks and its server tests never call.

import { register } from "node:module";

const source = (code) => `data:text/javascript,${encodeURIComponent(code)}`;
const fs = source('export * from "node:fs"; export { default } from "node:fs"; export let globSync;');
register(
  source(`export const resolve = (name, context, next) =>
    next(name === "fs" ? ${JSON.stringify(fs)} : name, context);`),
);
