// The tools that wit/skill.wit declares. Throwing fails a call with that message.

import { get as setting } from "wasi:config/store@0.2.0-draft";
import { readText } from "./files.js";

export const tools = {
  /** @param {string} path */
  countLines(path) {
    return readText(path).match(/[^\n]*\n|[^\n]+/g)?.length ?? 0;
  },

  async whoami() {
    // JavaScript has no environment here, so secrets and config values come through wasi:config.
    const token = setting("API_TOKEN");
    if (token === undefined) throw "the secret API_TOKEN is not set";
    const headers = { authorization: `Bearer ${token}` };
    const response = await fetch("https://api.example.com/me", { headers }).catch((error) => {
      throw `the request failed: ${error}`;
    });
    if (!response.ok) throw `the API answered ${response.status}`;
    return response.text();
  },
};
