"""The tools that wit/skill.wit declares. Raising Err fails a call with that message."""

import os
from pathlib import Path

from componentize_py_types import Err
from fetch import fetch
from wit_world import exports


class Tools(exports.Tools):
    def count_lines(self, path: str) -> int:
        try:
            return len(Path("/workspace", path).read_text("utf-8-sig").splitlines())
        except (OSError, UnicodeError) as error:
            raise Err(f"{path}: {error}") from error

    def whoami(self) -> str:
        # Read the environment inside a tool: code at the top level runs at build time.
        token = os.environ.get("API_TOKEN")
        if token is None:
            raise Err("the secret API_TOKEN is not set")
        headers = {"authorization": f"Bearer {token}"}
        status, body = fetch("GET", "https://api.example.com/me", headers)
        if status != 200:
            raise Err(f"the API answered {status}")
        return body.decode()
