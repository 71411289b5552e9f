"""The module that componentize-py is pointed at.

A component holds only the modules that were imported while it was built. Codecs, and imports
inside functions, would otherwise fail on their first use, long after a clean build.
"""

import ast
import contextlib
import gc
import importlib
import pkgutil
import sys
import warnings
from pathlib import Path

# These act when imported, or are large and of no use in a sandbox.
UNWANTED = {"__main__", "antigravity", "ensurepip", "idlelib", "pydoc_data", "test", "tests"}
UNWANTED |= {
    "this",
    "tkinter",
    "turtle",
    "turtledemo",
    "venv",
    "__hello__",
    "__phello__",
    "_ios_support",
}


def preload(name: str, *, with_submodules: bool) -> None:
    if UNWANTED.intersection(name.split(".")):
        return
    # Much of the standard library cannot be imported under WASI, each part in its own way.
    with contextlib.suppress(Exception):
        module = importlib.import_module(name)
        for inner in pkgutil.iter_modules(getattr(module, "__path__", [])):
            if with_submodules:
                preload(f"{name}.{inner.name}", with_submodules=True)


def imports_in(source: Path) -> list[str]:
    names: list[str] = []
    for node in ast.walk(ast.parse(source.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and node.level == 0:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names


with warnings.catch_warnings(action="ignore"):
    for standard in sorted(sys.stdlib_module_names):
        preload(standard, with_submodules=True)

main = importlib.import_module("main")
project = Path(main.__file__ or "").parent
scanned: set[str | None] = set()
while unscanned := {getattr(it, "__file__", None) for it in sys.modules.values()} - scanned:
    scanned |= unscanned
    for source in (Path(file) for file in unscanned if file and file.endswith(".py")):
        for imported in imports_in(source) if source.is_relative_to(project) else []:
            preload(imported, with_submodules=False)

globals().update({name: it for name, it in vars(main).items() if not name.startswith("_")})
# Collecting would write to every preloaded object, and so copy its page in each instance.
gc.freeze()
