// Files through wasi:filesystem, since this is not Node.

import { getDirectories } from "wasi:filesystem/preopens@0.2.12";

/**
 * @param {string} path relative to the workspace
 * @returns {string}
 */
export function readText(path) {
  const [workspace] = getDirectories().find(([, name]) => name === "/workspace") ?? [];
  if (!workspace) throw "there is no workspace";
  const decoder = new TextDecoder();
  try {
    const relative = path.replace(/^\/workspace\//, "");
    const file = workspace.openAt({ symlinkFollow: true }, relative, {}, { read: true });
    for (let text = "", offset = 0n; ; ) {
      const [bytes, ended] = file.read(65536n, offset);
      text += decoder.decode(bytes, { stream: !ended });
      if (ended) return text;
      offset += BigInt(bytes.length);
    }
  } catch (error) {
    throw `${path}: ${error instanceof Error ? error.message : error}`;
  }
}
