"""`make bench`: Tackroom beside its peers, and then on large inputs. docs/performance.md has the method."""

import argparse
from pathlib import Path

import harness
import peers
import serving
import wide

parts = {name: part for it in (peers, wide, serving) for name, part in it.PARTS.items()}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("target", type=Path)
parser.add_argument(
    "--peers", type=Path, help="holds `wassette`, and `venv` with LangGraph and Extism"
)
parser.add_argument("only", nargs="*", help=", ".join(parts))
arguments = parser.parse_intermixed_args()
harness.TARGET, harness.PEERS = (
    arguments.target.resolve(),
    arguments.peers and arguments.peers.resolve(),
)
for name in arguments.only or parts:
    print(f"\n## {name}", flush=True)
    with harness.World() as world:
        parts[name](world)
