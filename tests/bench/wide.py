"""Commands and built-in tools, on usual inputs and on large ones."""

import itertools
import json
import random
import re
import shutil
from collections import Counter
from pydoc_data.topics import topics

from harness import Model, median, report, seconds, smooth, submit, timed
from peers import component

WORDS, COUNTS = zip(
    *Counter(re.findall(r"[a-z]+", " ".join(topics.values()).lower())).items(), strict=True
)
WEIGHTS = list(itertools.accumulate(COUNTS))


def prose(words, chance):
    """Words as frequent as in Python's reference, in no order."""
    return " ".join(chance.choices(WORDS, cum_weights=WEIGHTS, k=words))


def commands(world):
    model = Model(smooth)
    run = ["run", "go", "--approve-plan", *model.flags]
    world.move_home("new", shares_code=False)
    report(
        "The first run after installation",
        timed(lambda: world.run(*run)),
        "it compiles three phases",
    )
    report("The first shell_run", timed(lambda: world.call("shell_run", command="true")))
    world.run("skill", "add", component(world, "Rust"), "--yes")
    (world.workspace / "a.txt").write_text("one\n" * 100)
    report(
        "call of the echo tool",
        median(lambda: world.call("echo_echo", input="x"), 40),
        "target 10 ms",
    )
    numbers = itertools.count()
    for tool, arguments in [
        ("files_read", lambda: {"path": "a.txt"}),
        ("files_list", dict),
        ("files_search", lambda: {"pattern": "one"}),
        ("files_write", lambda: {"path": "b.txt", "content": str(next(numbers))}),
        ("shell_run", lambda: {"command": "sort a.txt | uniq -c"}),
    ]:
        report(
            f"call {tool}",
            median(lambda tool=tool, arguments=arguments: world.call(tool, **arguments()), 10),
        )
    report("run, in five requests", median(lambda: world.run(*run)))
    for command in [
        "runs",
        "show last",
        "diff last",
        "replay last",
        "cost",
        "skill list",
        "workflow list",
        "workflow check default",
        "memory list",
        "experience patterns",
        "rules",
        "gc",
    ]:
        report(command, median(lambda command=command: world.run(*command.split())))
    for megabytes in (1, 10):
        (world.root / "large.json").write_text(json.dumps({"input": "x" * 1_000_000 * megabytes}))
        report(
            f"call with an argument of {megabytes} MB",
            median(lambda: world.run("call", "echo_echo", f"@{world.root}/large.json")),
        )


def files(world):
    model, chance = Model(smooth), random.Random(1)
    run = lambda: world.run("run", "go", "--approve-plan", *model.flags)
    run()
    empty = median(run)
    texts = [
        "\n".join(prose(10, chance) for _ in range(chance.randint(5, 150))) for _ in range(500)
    ]
    for number in range(100_000):
        file = world.workspace / f"package{number // 2000}/module{number // 20}/file{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(texts[number % 500])
    report("run among 100,000 files", median(run), f"in an empty folder {seconds(empty)}")
    ours = median(lambda: world.call("files_search", pattern=r"needle\w+"), 3)
    theirs = shutil.which("rg") and median(
        lambda: world.program("rg", "-j1", r"needle\w+", ".", expect=1), 3
    )
    report(
        "files_search through them",
        ours,
        f"ripgrep on one thread {seconds(theirs)}, {ours / theirs:.1f} times as long, target 3"
        if theirs
        else "",
    )
    report("files_list of them", median(lambda: world.call("files_list")))
    with (world.workspace / "large.txt").open("w") as large:
        large.writelines(
            f"{number:09} {texts[number % 500][:89]:<89}".replace("\n", " ") + "\n"
            for number in range(1_000_000)
        )
    for offset in (1, 999_000):
        report(
            f"files_read of a 100 MB file, from line {offset:,}",
            median(
                lambda offset=offset: world.call(
                    "files_read", path="large.txt", offset=offset, limit=100
                )
            ),
        )
    report(
        "files_edit in it",
        timed(lambda: world.call("files_edit", path="large.txt", old="000500000", new="edited")),
    )


def workflows(world):
    def branch(name):
        return f'branches.{name} = {{ kind = "agent", agent = "a" }}\n'

    step = 'kind = "agent"\nagent = "a"\nnext = [{{ to = "{}" }}]\n'
    fan = 'kind = "parallel"\nat_once = 8\nnext = [{ to = "last" }]\n' + "".join(
        map(branch, "abcdefgh")
    )
    (world.root / "fan.toml").write_text(
        f'start = "first"\nagents.a = {{}}\n[steps.first]\n{step.format("fan")}[steps.fan]\n{fan}[steps.last]\n{step.format("done")}'
    )
    for delay in (0, 0.5):
        model = Model(smooth, delay)
        wall = median(
            lambda model=model: world.run(
                "run", "go", "--workflow", world.root / "fan.toml", *model.flags
            ),
            3,
        )
    report(
        "1, 8 and 1 agents, with a model that takes 0.5 s",
        wall,
        f"{wall / 1.5 - 1:.1%} over the critical path, target 5%",
    )

    for count in (100, 1000):
        model = Model(lambda body, count=count: smooth(body, count))
        world.settings("budget.run.turns = 10000\ncontext_tokens = 1000000")
        report(
            f"A plan of {count:,} tasks, each reviewed",
            timed(lambda model=model: world.run("run", "go", "--approve-plan", *model.flags)),
        )
    (world.root / "rows.csv").write_text("row\n" + "\n".join(map(str, range(1000))))
    report(
        "A batch of 1,000 rows",
        timed(
            lambda: world.run(
                "run", "go", "--workflow", "quick", "--batch", world.root / "rows.csv", *model.flags
            )
        ),
    )

    def labour(body):
        if b"You write the summary" in body[:200]:
            return submit(facts=["so far, so good"])
        turn = next(turns)
        return (
            ("echo_echo", {"input": f"{turn:04}" + "x" * 996})
            if turn < 2000
            else ("ask_user", {"question": "?"})
            if turn == 2000
            else submit(summary="done")
        )

    turns, model = itertools.count(), Model(labour)
    world.run("skill", "add", component(world, "Rust"), "--yes")
    world.settings("budget.run.turns = 10000\nagents.assistant.max_turns = 3000")
    report(
        "A run of 2,000 turns",
        timed(lambda: world.run("run", "go", "--workflow", "quick", *model.flags, expect=3)),
    )
    report("Resuming it", timed(lambda: world.run("answer", "last", "yes")), "target 1 s")
    for command in ("show", "replay"):
        report(f"{command} of it", median(lambda command=command: world.run(command, "last"), 3))


def skills(world):
    model, chance = Model(smooth), random.Random(1)
    for number in range(1000):
        (world.root / f"skills/s{number}").mkdir(parents=True)
        (world.root / f"skills/s{number}/SKILL.md").write_text(
            f"---\nname: s{number}\ndescription: {prose(30, chance)}\n---\n{prose(500, chance)}"
        )
    report(
        "skill add of 1,000 skills",
        timed(lambda: world.run("skill", "add", world.root / "skills", "--yes")),
    )
    report("skill list", median(lambda: world.run("skill", "list")))
    report("call files_list beside them", median(lambda: world.call("files_list")))
    report(
        "run beside them", median(lambda: world.run("run", "go", "--approve-plan", *model.flags))
    )


def memory(world):
    chance = random.Random(1)
    for number in range(1000):
        (world.workspace / f"{number}.md").write_text(
            "\n\n".join(prose(120, chance)[:740] for _ in range(100))
        )
    report("memory add of 100,000 passages", timed(lambda: world.run("memory", "add", ".")))
    report("The same again", timed(lambda: world.run("memory", "add", ".")))

    def search(what, target):
        times = sorted(
            timed(lambda: world.run("memory", "search", prose(chance.randint(2, 10), chance)))
            for _ in range(60)
        )
        report(what, times[30], f"95th percentile {seconds(times[56])}, target {target} ms")

    search("memory search by keywords", 20)
    parts = [",".join(f"{chance.gauss():.2f}" for _ in range(96)) for _ in range(1000)]
    vectors = lambda count: ",".join(
        '{{"embedding":[{}]}}'.format(",".join(chance.sample(parts, 4))) for _ in range(count)
    )
    model = Model(lambda body: b'{"data":[%s]}' % vectors(len(json.loads(body)["input"])).encode())
    world.settings(
        f"memory.embeddings = {{ model = 'compatible/random', base_url = '{model.url}' }}"
    )
    world.run("memory", "add", ".")
    search("memory search with embeddings of 384 dimensions", 50)


PARTS = {
    "commands": commands,
    "files": files,
    "workflows": workflows,
    "skills": skills,
    "memory": memory,
}
