"""One gateway to a home: the lock that says so, and how to reach the one that holds it."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict

from filelock import FileLock, Timeout

from talaria.config.home import Home, read_text, write_atomically
from talaria.core.classes import valueclass
from talaria.core.errors import Refused


@valueclass
class Instance:
    pid: int
    url: str = ""  # empty until it listens, and for a process that serves no HTTP


@contextmanager
def holding(home: Home) -> Iterator[None]:
    """The system drops the lock when its process dies, so none is ever stale."""
    home.create()
    with ExitStack() as held:
        with _turn_to_try(home):
            try:
                held.enter_context(_lock(home).acquire(blocking=False))
            except Timeout:
                pid = _announced(home).pid or "unknown"
                reason = f"Talaria is already running on {home.root}, as process {pid}."
                raise Refused(reason) from None
            announce(home)
        yield


def announce(home: Home, url: str = "") -> None:
    write_atomically(
        home.root / "gateway.json", json.dumps(asdict(Instance(os.getpid(), url))).encode()
    )


def running(home: Home) -> Instance | None:
    if not home.root.is_dir():
        return None
    with _turn_to_try(home):
        try:
            with _lock(home).acquire(blocking=False):
                return None
        except Timeout:
            return _announced(home)


def _lock(home: Home) -> FileLock:
    return FileLock(home.root / "gateway.lock", thread_local=False)


def _turn_to_try(home: Home) -> FileLock:
    """Whoever tries the lock holds it for an instant, and must not be taken for a gateway."""
    return FileLock(home.root / "gateway.json.lock")


def _announced(home: Home) -> Instance:
    try:
        return Instance(**json.loads(read_text(home.root / "gateway.json")))
    except (ValueError, TypeError):
        return Instance(0)
