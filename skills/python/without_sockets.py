"""Makes asyncio work with no sockets. Its own loop wakes itself through a socket pair."""

import asyncio
import time
from typing import Any


class Sleeper:
    """Stands in for a selector: with no I/O to wait for, waiting is sleeping."""

    def select(self, timeout: float | None) -> list[Any]:
        if timeout is None:
            raise RuntimeError("every task is waiting, and nothing can wake them")
        time.sleep(timeout)
        return []


class Loop(asyncio.BaseEventLoop):
    _selector = Sleeper()

    def _process_events(self, events: list[Any]) -> None:
        pass

    def _write_to_self(self) -> None:
        pass


asyncio.events.new_event_loop = asyncio.new_event_loop = Loop
