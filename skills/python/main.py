"""The `python_run` tool: CPython as a component."""

import atexit
import contextlib
import gc
import io
import os
import random
import runpy
import sys
import traceback
import types
import unittest
from collections.abc import Callable

import without_sockets
from componentize_py_types import Err
from wit_world import exports

PACKAGES = "/skills/python/packages"
OUTPUT_CHARACTERS = 40_000


class Tools(exports.Tools):
    def run(
        self, code: str | None, script: str | None, module: str | None, args: list[str] | None
    ) -> str:
        if [bool(code), bool(script), bool(module)].count(True) != 1:
            raise Err("give exactly one of `code`, `script` and `module`")
        captured = io.BytesIO()
        output = io.TextIOWrapper(captured, "utf-8", "backslashreplace", write_through=True)
        prepare(output, script, [script or module or "-c", *(args or [])])

        if script:
            status = exit_status(lambda: runpy.run_path(script, run_name="__main__"))
        elif module:
            status = exit_status(lambda: run_module(module))
        else:
            status = exit_status(lambda: run_code(code or ""))
        text = shorten(captured.getvalue().decode(errors="replace"))
        if status != 0:
            raise Err(f"exit status {status}\n{text}")
        return text


def prepare(output: io.TextIOWrapper, script: str | None, argv: list[str]) -> None:
    """Turns the interpreter as it was frozen at build time into one that has just started."""
    with contextlib.suppress(OSError):
        os.chdir("/workspace")
    sys.stdin, sys.stdout, sys.stderr = io.StringIO(), output, output
    sys.argv = argv
    sys.dont_write_bytecode = True
    sys.path[:] = [os.path.dirname(os.path.abspath(script or "-")), PACKAGES]
    sys.path_importer_cache.clear()
    # The user's modules may have the names that this skill's own have.
    for own in (__name__, without_sockets.__name__):
        sys.modules.pop(own, None)
    sys.modules["__main__"] = types.ModuleType("__main__")
    random.seed()


def run_code(code: str) -> None:
    exec(compile(code, "<code>", "exec"), vars(sys.modules["__main__"]))  # noqa: S102


def run_module(module: str) -> None:
    # The standard library is in memory only, so runpy cannot find its `__main__` files.
    if module == "unittest":
        unittest.main(module=None)
    else:
        runpy.run_module(module, run_name="__main__", alter_sys=True)


def exit_status(program: Callable[[], object]) -> int:
    try:
        program()
    except SystemExit as exiting:
        if exiting.code is None or isinstance(exiting.code, int):
            return int(exiting.code or 0)
        print(exiting.code, file=sys.stderr)
        return 1
    except BaseException as error:  # noqa: BLE001 - whatever it is, it is the program's result
        print_own_frames(error)
        return 1
    finally:
        flush_files()
    return 0


def print_own_frames(error: BaseException) -> None:
    frames = error.__traceback__
    while frames and (
        frames.tb_frame.f_globals is globals() or frames.tb_frame.f_globals is vars(runpy)
    ):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)


def flush_files() -> None:
    """A real exit would flush files that the program left open, and this instance just ends."""
    atexit._run_exitfuncs()
    for item in gc.get_objects():
        if isinstance(item, (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)):
            with contextlib.suppress(OSError, ValueError):
                item.flush()


def shorten(text: str) -> str:
    """Keeps both ends, since summaries and errors come last."""
    if len(text) <= OUTPUT_CHARACTERS:
        return text
    half = OUTPUT_CHARACTERS // 2
    return f"{text[:half]}\n[Cut. Print less, or write to a file and read that.]\n{text[-half:]}"
