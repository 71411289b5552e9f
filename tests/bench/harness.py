"""A scratch data folder, a scripted model server, and timing."""

import asyncio
import json
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from pathlib import Path

TARGET = PEERS = None


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median(work, times=5):
    return statistics.median(timed(work) for _ in range(times))


def seconds(value):
    unit, name = next(
        it for it in [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")] if value >= it[0]
    )
    return f"{value / unit:.3g} {name}"


def report(what, figure, note=""):
    print(
        f"{what:<62}{figure if isinstance(figure, str) else seconds(figure):>10}  {note}",
        flush=True,
    )


def resident_mib(pid, field="VmRSS"):
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


class World:
    def __enter__(self):
        (TARGET / "bench/cache").mkdir(parents=True, exist_ok=True)
        self.root = Path(tempfile.mkdtemp(dir=TARGET / "bench"))
        self.binary, self.workspace = str(TARGET / "release/tackroom"), self.root / "project"
        self.workspace.mkdir()
        self.move_home("home")
        return self

    def __exit__(self, *_):
        shutil.rmtree(self.root)

    def move_home(self, name, shares_code=True):
        self.home = self.root / name
        self.home.mkdir()
        if shares_code:
            (self.home / "cache").symlink_to(TARGET / "bench/cache")
        path = f"{TARGET}/tools/venv/bin:{TARGET}/tools/node_modules/.bin:{os.environ['PATH']}"
        self.environment = {"PATH": path, "HOME": str(Path.home()), "TACKROOM_HOME": str(self.home)}

    def settings(self, text):
        (self.home / "tackroom.toml").write_text(text)

    def spawn(self, *command, **options):
        return subprocess.Popen(
            [str(it) for it in command], cwd=self.workspace, env=self.environment, **options
        )

    def program(self, *command, expect=0):
        process = self.spawn(
            *command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        output, errors = process.communicate()
        assert process.returncode == expect, (command, output[-2000:], errors[-2000:])
        return output

    def run(self, *arguments, expect=0):
        return self.program(self.binary, *arguments, expect=expect)

    def call(self, tool, **arguments):
        return self.run("call", tool, json.dumps(arguments))


def submit(**artifact):
    return ("submit", artifact)


class Model:
    """Chat Completions on loopback. `script` maps a request's bytes to one call, a name and its arguments.

    `gaps` holds the time from the end of each reply to the end of the next request, which is the client's.
    """

    def __init__(self, script, delay=0):
        self.script, self.delay, self.gaps, self.replied, self.count, self.open = (
            script,
            delay,
            [],
            None,
            0,
            0,
        )
        listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        self.flags = ["--model", "compatible/scripted", "--base-url", self.url]

        async def serve():
            await (
                await asyncio.start_server(
                    self.converse, sock=listener, limit=1 << 26, backlog=2048
                )
            ).serve_forever()

        threading.Thread(target=asyncio.run, args=[serve()], daemon=True).start()

    async def converse(self, reader, writer):
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                body = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
                if self.replied:
                    self.gaps.append(time.perf_counter() - self.replied)
                self.count, self.open = self.count + 1, self.open + 1
                kind, reply = self.answer(body)
                await asyncio.sleep(self.delay)
                writer.write(
                    b"HTTP/1.1 200 OK\r\ncontent-type: %s\r\ncontent-length: %d\r\n\r\n%s"
                    % (kind, len(reply), reply)
                )
                self.replied, self.open = time.perf_counter(), self.open - 1
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    def answer(self, body):
        reply = self.script(body)
        if isinstance(reply, bytes):
            return b"application/json", reply
        function = reply and {"name": reply[0], "arguments": json.dumps(reply[1])}
        call = {"index": 0, "id": f"call_{self.count}", "type": "function", "function": function}
        message = (
            {"role": "assistant", "content": "", "tool_calls": [call]}
            if reply
            else {"role": "assistant", "content": "done"}
        )
        streams = b'"stream":true' in body
        choice = {
            "index": 0,
            "delta" if streams else "message": message,
            "finish_reason": "tool_calls" if reply else "stop",
        }
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        text = json.dumps(
            {"id": "r", "model": "scripted", "choices": [choice], "usage": usage}
        ).encode()
        return (
            (b"text/event-stream", b"data: %s\n\ndata: [DONE]\n\n" % text)
            if streams
            else (b"application/json", text)
        )


def smooth(body, tasks=1):
    """The default workflow, with tasks that do nothing."""
    task = {"goal": "do it", "depends_on": [], "expected_output": "done"}
    if b"You are the Plan" in body:
        return submit(summary="plan", tasks=[{"id": f"t{it}", **task} for it in range(tasks)])
    return submit(summary="done", facts=[], status="pass", passed=True, problems=[])
