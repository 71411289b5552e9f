"""The server, with many runs in flight, waiting and stored."""

import contextlib
import http.client
import json
import resource
import sqlite3
import subprocess
import time

from harness import Model, median, report, resident_mib, smooth, timed


@contextlib.contextmanager
def served(world, model):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    world.settings("serve = { requests_per_second = 100000, drain_seconds = 0 }")
    headers = {
        "authorization": f"Bearer {world.run('token', 'create', 'bench', '--role', 'admin').decode().strip()}",
        "content-type": "application/json",
    }
    server = world.spawn(
        world.binary,
        "serve",
        "--listen",
        "127.0.0.1:0",
        *model.flags,
        stderr=subprocess.PIPE,
        text=True,
    )
    connection = http.client.HTTPConnection(server.stderr.readline().split("//")[1].strip("/\n"))

    def request(path, body=None):
        connection.request(
            "POST" if body else "GET", f"/api/{path}", body and json.dumps(body), headers
        )
        response = connection.getresponse()
        assert response.status < 300, response.read()
        return json.load(response)

    try:
        yield server.pid, request
    finally:
        server.terminate()
        server.communicate()


def settle(request):
    while request("runs?status=running&limit=1")["runs"]:
        time.sleep(0.05)


def in_flight(world):
    world.run("run", "go", "--approve-plan", *Model(smooth).flags)
    model = Model(smooth, delay=20)
    with served(world, model) as (pid, request):
        report(
            "POST /api/runs, 1,000 times",
            timed(lambda: [request("runs", {"goal": f"goal {it}"}) for it in range(1000)]),
        )
        while model.open < 1000:
            assert model.count == model.open, "some were answered before all had begun"
            time.sleep(0.05)
        report(
            "1,000 runs in flight, each waiting for the model",
            f"{resident_mib(pid, 'VmHWM'):.0f} MiB",
            "target 1,024",
        )
        report("GET /api/runs meanwhile", median(lambda: request("runs")))


def stored(world):
    model = Model(smooth)
    world.run("run", "go", "--approve-plan", *model.flags)
    with served(world, model) as (pid, request):
        sizes = []
        for number in range(10_500):
            request("runs", {"goal": f"goal {number}"})
            if number % 10 == 9:
                settle(request) if number % 500 == 499 or number < 500 else None
            if number in (499, 10_499):
                sizes.append(resident_mib(pid, "RssAnon"))
        report(
            "Memory that 10,000 more waiting runs add",
            f"{sizes[1] - sizes[0]:.0f} MiB",
            f"from {sizes[0]:.0f}",
        )

    # The rest are copies of the first run's rows, over a year, without their journals.
    with sqlite3.connect(world.home / "tackroom.db") as db:
        (first,) = db.execute("SELECT id FROM runs ORDER BY rowid LIMIT 1").fetchone()
        numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 89500)"
        for table, changed in [
            (
                "runs",
                {
                    "id": "printf('c%011x', i)",
                    "goal": "'copy ' || i",
                    "status": "iif(i % 10, 'done', 'failed')",
                    "tokens": "abs(random()) % 99999",
                },
            ),
            ("costs", {"run": "printf('c%011x', i)", "day": "date('now', -(i % 365) || ' days')"}),
        ]:
            columns = [
                changed.get(it[1], it[1]) for it in db.execute(f"PRAGMA table_info({table})")
            ]
            db.execute(
                f"{numbers} INSERT INTO {table} SELECT {', '.join(columns)} FROM n, {table} WHERE {'id' if table == 'runs' else 'run'} = ?",
                [first],
            )
        columns = [it[1] for it in db.execute("PRAGMA table_info(cost_totals)")]
        sums = ", ".join(columns[:6] + [f"sum({it})" for it in columns[6:]])
        db.execute(
            f"REPLACE INTO cost_totals SELECT {sums} FROM costs GROUP BY {', '.join(columns[:6])}"
        )
    db.close()
    for command in ["runs", "cost", "cost --by agent", "cost --by task", "cost --csv", "gc"]:
        report(
            f"{command}, over 100,000 runs",
            median(lambda command=command: world.run(*command.split()), 3),
        )
    with served(world, model) as (_, request):
        pages = [
            "me",
            "runs",
            "runs?status=failed&dearest=true",
            "runs?search=nothing",
            "inbox",
            f"runs/{first}",
            f"runs/{first}/inside",
            f"runs/{first}/requests/3",
            "costs?by=day",
            "costs?by=skill",
            "costs?by=run",
            "skills",
            "memory",
            "rules",
        ]
        for page in pages:
            report(
                f"GET /api/{page.replace(first, 'ID')}",
                median(lambda page=page: request(page)),
                "target 100 ms",
            )


PARTS = {"in-flight": in_flight, "stored": stored}
