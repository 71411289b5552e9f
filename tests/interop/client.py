"""client.py URL: uses `tackroom mcp` through the official Python SDK."""

import asyncio
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult


async def tackroom(*arguments):
    quiet = asyncio.subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(os.environ["TACKROOM"], *arguments, stdout=quiet)
    assert await process.wait() == 0


async def exercise(client):
    names = [tool.name for tool in (await client.list_tools()).tools]
    assert "mirror_echo" in names and "shell_run" not in names, names
    assert "tidy: Tidies." in client.instructions
    assert (await client.call_tool("mirror_echo", {"input": "hé"})).content[0].text == "hé"
    assert (await client.call_tool("mirror_repeat", {"word": "a", "times": 0})).is_error
    waiting = await client.call_tool("mirror_echo", {"input": "ask"})
    assert waiting.is_error and "tackroom approve" in waiting.content[0].text
    script = {"name": "tidy", "script": "hi.sh", "args": ["you"]}
    assert (await client.call_tool("skill_run", script)).content[0].text == "hi you\n"


async def load_a_skill(client):
    async with client.listen(tools_list_changed=True) as changes:
        await tackroom("skill", "add", os.environ["PROBE"], "--yes")
        await anext(aiter(changes))
    result = await client.call_tool("probe_act", {"steps": [["say", "hi"]]})
    assert result.structured_content == {"result": ["hi"]}
    await tackroom("skill", "remove", "probe")


async def approve_a_call(kind, mode):
    asked = []

    async def answer(context, form):
        asked.append(form.message)
        return ElicitResult(action="accept" if "yes" in form.message else "decline")

    async with Client(transport(kind), mode=mode, elicitation_callback=answer) as client:
        agreed = await client.call_tool("mirror_echo", {"input": "ask: yes"})
        assert (agreed.is_error, agreed.content[0].text) == (False, "ask: yes")
        assert (await client.call_tool("mirror_echo", {"input": "ask: no"})).is_error
    assert len(asked) == 2 and "[rules.careful]" in asked[0], asked


def transport(kind):
    if kind == "stdio":
        command, environment = os.environ["TACKROOM"], dict(os.environ)
        return StdioServerParameters(command=command, args=["mcp"], env=environment)
    http = httpx2.AsyncClient(headers={"authorization": f"Bearer {os.environ['TOKEN']}"})
    return streamable_http_client(sys.argv[1], http_client=http)


async def main():
    for kind in ("stdio", "http"):
        for mode in ("legacy", "auto"):
            async with asyncio.timeout(60), Client(transport(kind), mode=mode) as client:
                await exercise(client)
                if mode == "auto":
                    await load_a_skill(client)
                print(kind, client.protocol_version)
                await approve_a_call(kind, mode)


asyncio.run(main())
