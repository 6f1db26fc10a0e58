"""One gateway to a home: the lock that says so, and how to reach the one that holds it."""

import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import asdict

from talaria.config import locks
from talaria.config.home import Home, read_text, write_atomically
from talaria.core.classes import valueclass
from talaria.core.errors import Refused


@valueclass
class Instance:
    pid: int
    url: str = ""  # empty until it listens, and for a process that serves no HTTP


@contextmanager
def holding(home: Home) -> Iterator[None]:
    home.create()
    with ExitStack() as held:
        with _turn_to_try(home):
            if not held.enter_context(_try_lock(home)):
                pid = _announced(home).pid or "unknown"
                raise Refused(f"Talaria is already running on {home.root}, as process {pid}.")
            announce(home)
        yield


def announce(home: Home, url: str = "") -> None:
    write_atomically(
        home.root / "gateway.json", json.dumps(asdict(Instance(os.getpid(), url))).encode()
    )


def running(home: Home) -> Instance | None:
    if not home.root.is_dir():
        return None
    with _turn_to_try(home), _try_lock(home) as free:
        return None if free else _announced(home)


def _try_lock(home: Home) -> AbstractContextManager[bool]:
    return locks.trying(home.root / "gateway.lock")


def _turn_to_try(home: Home) -> AbstractContextManager[None]:
    """Whoever tries the lock holds it for an instant, and must not be taken for a gateway."""
    return locks.blocking(home.root / "gateway.json.lock")


def _announced(home: Home) -> Instance:
    try:
        return Instance(**json.loads(read_text(home.root / "gateway.json")))
    except (ValueError, TypeError):
        return Instance(0)
