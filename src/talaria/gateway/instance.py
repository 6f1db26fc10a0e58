"""One gateway to a home: the lock that says so, and how to reach the one that holds it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

from filelock import FileLock, Timeout

from talaria.config.home import Home, read_text, write_atomically
from talaria.core.errors import Refused


@dataclass(frozen=True, slots=True)
class Instance:
    pid: int
    url: str = ""  # empty until it listens, and for a process that serves no HTTP


@contextmanager
def holding(home: Home) -> Iterator[None]:
    """The system drops the lock when its process dies, so none is ever stale."""
    home.create()
    try:
        lock = _lock(home).acquire(timeout=0.2)  # `running` holds it for an instant
    except Timeout:
        pid = _announced(home).pid or "unknown"
        raise Refused(f"Talaria is already running on {home.root}, as process {pid}.") from None
    with lock:
        announce(home)
        yield


def announce(home: Home, url: str = "") -> None:
    write_atomically(
        home.root / "gateway.json", json.dumps(asdict(Instance(os.getpid(), url))).encode()
    )


def running(home: Home) -> Instance | None:
    if not home.root.is_dir():
        return None
    try:
        with _lock(home).acquire(blocking=False):
            return None
    except Timeout:
        return _announced(home)


def _lock(home: Home) -> FileLock:
    return FileLock(home.root / "gateway.lock", thread_local=False)


def _announced(home: Home) -> Instance:
    try:
        return Instance(**json.loads(read_text(home.root / "gateway.json")))
    except (ValueError, TypeError):
        return Instance(0)
