"""mcp_client.py URL TOKEN: uses `tackroom serve` through the official Python SDK."""

import asyncio
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def main(url, token):
    http = httpx2.AsyncClient(headers={"authorization": f"Bearer {token}"})
    async with Client(streamable_http_client(f"{url}mcp", http_client=http)) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert {"workflow_quick", "run_status", "mirror_echo"} <= names, names
        run = (await client.call_tool("workflow_quick", {"goal": "go"})).structured_content
        print(
            (await client.call_tool("run_status", {"id": run["id"]})).structured_content["output"]
        )
        print((await client.call_tool("mirror_echo", {"input": "echoed"})).content[0].text)


asyncio.run(main(*sys.argv[1:]))
