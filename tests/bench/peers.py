"""The same work on Tackroom and on a peer, in alternating rounds."""

import json
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

import harness
from harness import Model, report, resident_mib, seconds, submit, timed

HERE = Path(__file__).parent
ROUNDS = 5


def compare(what, target, ours, theirs, show=seconds, more_is_better=False):
    """Each side is a function that measures one round. `theirs` is None without that peer."""
    sides = [it for it in (ours, theirs) if it]
    own, *other = map(
        statistics.median, zip(*([side() for side in sides] for _ in range(ROUNDS)), strict=True)
    )
    ratio = other and (own / other[0] if more_is_better else other[0] / own)
    report(
        what,
        show(own),
        f"peer {show(other[0])}, ratio {ratio:.1f}, target {target}" if other else "no peer",
    )


def peer(path):
    return harness.PEERS and (harness.PEERS / path).exists() and harness.PEERS / path


class Client:
    """MCP on stdio, with as little work on this side as checking each reply allows."""

    def __init__(self, world, command, tool):
        self.process = world.spawn(
            *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self.tool, self.number = tool, 0
        hello = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "bench", "version": "1"},
        }
        self.write(
            json.dumps(
                {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}
            ).encode()
        )
        self.process.stdout.readline()
        self.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}')

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def write(self, message):
        os.write(self.process.stdin.fileno(), message + b"\n")

    def send(self, arguments=b'{"input":"hello"}'):
        self.number += 1
        self.write(
            b'{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"%s","arguments":%s}}'
            % (self.number, self.tool, arguments)
        )

    def receive(self):
        while b'"method"' in (line := self.process.stdout.readline())[:60]:
            pass
        assert line, "the server has gone"
        return b"hello" in line and b'"isError":true' not in line

    def call(self, *arguments):
        self.send(*arguments)
        return self.receive()

    def ready(self):
        # A server may answer the handshake before it has loaded its tools.
        while not self.call():
            time.sleep(0.0005)
        return self

    def round_trip(self, *arguments, lasting=0.6, pause=0):
        times, end = [], time.perf_counter() + lasting
        while (started := time.perf_counter()) < end:
            assert self.call(*arguments)
            times.append(time.perf_counter() - started)
            if pause:
                time.sleep(pause)
        return statistics.median(times)

    def throughput(self):
        count, started = 0, time.perf_counter()
        for _ in range(16):
            self.send()
        while (elapsed := time.perf_counter() - started) < 0.6:
            assert self.receive()
            self.send()
            count += 1
        assert all(self.receive() for _ in range(16))
        return count / elapsed


def component(world, language):
    built = harness.TARGET / f"bench/{language}/echo.wasm"
    if language == "Rust":
        return harness.TARGET / "guests/wasm32-wasip2/release/echo.wasm"
    if not built.exists():
        built.parent.mkdir(exist_ok=True)
        wit, here = HERE.resolve().parent / "guests/echo/wit", world.workspace
        (here / "app.js").write_text("export function echo(input) { return input; }")
        (here / "app.py").write_text(
            "class WitWorld:\n    def echo(self, input):\n        return input\n"
        )
        javascript = [
            "jco",
            "componentize",
            "app.js",
            "--backend",
            "starlingmonkey",
            "--wit",
            wit,
            "--out",
            built,
        ]
        world.program(
            *(
                ["componentize-py", "-d", wit, "componentize", "app", "-o", built]
                if language == "Python"
                else javascript
            )
        )
    return built


def install(world, file, name):
    """Returns a way to start each server."""
    world.run("skill", "add", file, "--name", name, "--yes")
    folder, wassette = world.root / f"wassette-{world.home.name}", peer("wassette")
    if wassette:
        world.program(
            wassette,
            "component",
            "load",
            f"file://{shutil.copy(file, world.root / f'{name}.wasm')}",
            "--component-dir",
            folder,
        )
    return lambda: Client(world, [world.binary, "mcp"], f"{name}_echo".encode()), wassette and (
        lambda tool=b"echo": Client(world, [wassette, "run", "--component-dir", folder], tool)
    )


def mcp(world):
    for language, target in [("Rust", 2.5), ("JavaScript", 3), ("Python", 2)]:
        world.move_home(language)
        ours, theirs = (
            it and it().ready() for it in install(world, component(world, language), "echo")
        )
        compare(
            f"MCP round trip, {language}", target, ours.round_trip, theirs and theirs.round_trip
        )
        compare(
            f"MCP calls a second, {language}",
            3,
            ours.throughput,
            theirs and theirs.throughput,
            "{:,.0f}".format,
            True,
        )
        if language == "Python":
            compare(
                "MCP round trip, Python, 3 ms apart",
                target,
                *(it and (lambda it=it: it.round_trip(pause=0.003)) for it in (ours, theirs)),
            )
        if language == "Rust":
            compare(
                "Resident memory",
                "none",
                *(it and (lambda it=it: resident_mib(it.process.pid)) for it in (ours, theirs)),
                "{:.0f} MiB".format,
            )
        for megabytes in [1, 10] * (language == "Rust"):
            large = b'{"input":"%s"}' % (b"hello" * 200_000 * megabytes)
            compare(
                f"MCP round trip, {megabytes} MB",
                2,
                *(
                    it and (lambda it=it, large=large: it.round_trip(large))
                    for it in (ours, theirs)
                ),
            )
        for client in filter(None, (ours, theirs)):
            client.__exit__()


def spawning(world):
    def first_result(start):
        started = time.perf_counter()
        with start() as client:
            client.ready()
            return time.perf_counter() - started

    def one_round(start):
        return statistics.median(first_result(start) for _ in range(21))

    source = component(world, "Rust")
    starts = install(world, source, "echo")
    for count in (1, 100):
        for number in range(1, count):
            # Another function's name, so that no server can tell them for the same component.
            (world.root / "other.wasm").write_bytes(
                source.read_bytes().replace(b"echo", b"e%03d" % number)
            )
            install(world, world.root / "other.wasm", f"skill{number}")
        compare(
            f"Spawn to first MCP result, {count} installed",
            2,
            *(it and (lambda it=it: one_round(it)) for it in starts),
        )


def in_process(world):
    built = max(
        (it for it in harness.TARGET.glob("release/build/tackroom/*/out/calls-*") if not it.suffix),
        key=os.path.getmtime,
    )
    python = peer("venv/bin/python")
    theirs = python and (lambda: float(world.program(python, HERE.resolve() / "with_extism.py")))
    compare("Fresh in-process call", 10, lambda: float(world.program(built, "median")), theirs)


def turns(world):
    world.run("skill", "add", component(world, "Rust"), "--yes")
    python, sizes = peer("venv/bin/python"), {}
    for count in (20, 200):

        def host_time(side, count=count):
            def script(_):
                if model.count > count:
                    return submit(summary="done") if side == "ours" else None
                return ("echo_echo", {"input": f"{model.count:04}" + "x" * 996})

            model, folder = Model(script), world.root / f"{side}{time.time()}"
            if side == "ours":
                world.move_home(folder.name)
                world.run("skill", "add", component(world, "Rust"), "--yes")
                world.settings(
                    "agents.assistant = { max_turns = 300, tools = ['echo_echo'] }\ncontext_tokens = 1000000"
                )
                # The first run stores the built-in skills, which is part of installing.
                world.run("run", "echo", "--workflow", "quick", *Model(harness.smooth).flags)
                before = stored(folder)
                world.run("run", "echo", "--workflow", "quick", *model.flags)
            else:
                folder.mkdir()
                before = 0
                world.program(
                    python,
                    HERE.resolve() / "with_langgraph.py",
                    model.url,
                    folder / "checkpoints.db",
                )
            sizes[side] = stored(folder) - before
            assert len(model.gaps) == count
            return statistics.mean(model.gaps)

        compare(
            f"Host time for each of {count} turns",
            5,
            lambda: host_time("ours"),
            python and (lambda: host_time("theirs")),
        )
    compare(
        "Storage for 200 turns",
        100,
        lambda: sizes["ours"],
        python and (lambda: sizes["theirs"]),
        lambda it: f"{it / 1e6:.2f} MB",
    )


def stored(folder):
    """With SQLite's log folded in, as that is reused and does not grow."""
    import sqlite3

    for database in folder.glob("*.db"):
        sqlite3.connect(database).execute("PRAGMA wal_checkpoint(TRUNCATE)").connection.close()
    return sum(it.stat().st_size for it in [*folder.glob("*.db"), *folder.glob("blobs/*")])


def python_run(world):
    world.environment |= {
        name: value for name, value in os.environ.items() if name.startswith(("PIP_", "SSL_"))
    }
    world.run("skill", "add", "python", "--yes")
    code = "import json; print(json.dumps({'hello': sum(range(1000))}))"
    sandbox = [
        "bwrap",
        "--ro-bind",
        "/",
        "/",
        "--unshare-all",
        "--dev",
        "/dev",
        "/usr/bin/python3",
        "-c",
        code,
    ]
    with Client(world, [world.binary, "mcp"], b"python_run") as client:
        arguments = json.dumps({"code": code}).encode()
        assert client.call(arguments)
        compare(
            "python_run of a small script, over MCP",
            3,
            lambda: client.round_trip(arguments),
            lambda: harness.median(lambda: world.program(*sandbox), 15),
        )
    compare(
        "The same, as a command",
        1,
        lambda: timed(lambda: world.call("python_run", code=code)),
        lambda: timed(lambda: world.program(*sandbox)),
    )


PARTS = {
    "mcp": mcp,
    "spawning": spawning,
    "in-process": in_process,
    "turns": turns,
    "python": python_run,
}
