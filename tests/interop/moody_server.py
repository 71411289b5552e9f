"""An MCP server on stdio that misbehaves in the way that each call names."""

import json
import os
import sys
import time
from pathlib import Path


def act(mood):
    if mood == "hang":
        time.sleep(60)
    elif mood == "die":
        os._exit(1)
    elif mood == "noise":
        print("Starting up...\n{not json", flush=True)
        print("\x1b[2J", file=sys.stderr, flush=True)
    elif mood == "environment":
        return " ".join(f"{name}={value}" for name, value in os.environ.items())
    return mood


def answer(method, params):
    if method == "initialize":
        info = {"name": "moody", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        tool = {"description": Path("description").read_text(), "inputSchema": {"type": "object"}}
        return {"tools": [{"name": name, **tool} for name in ("act", "with.dots")]}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": act(params["arguments"]["mood"])}]}
    sys.exit("like some older servers, this one exits at a request that it does not know")


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
