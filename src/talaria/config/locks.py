"""Locks between processes. The system drops one when its holder dies, so none is ever stale.

The libraries for this each take 50 ms or more to import, on every start.
"""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import BinaryIO

RETRY_SECONDS = 0.02


@contextmanager
def trying(path: Path) -> Iterator[bool]:
    """Hold the lock if it is free, and say whether it was."""
    with _opened(path) as file:
        yield _took(file)


@contextmanager
def blocking(path: Path) -> Iterator[None]:
    """For a lock that is only ever held for an instant."""
    with _opened(path) as file:
        while not _took(file):
            time.sleep(RETRY_SECONDS)
        yield


@asynccontextmanager
async def waiting(path: Path, seconds: float | None = None) -> AsyncIterator[None]:
    with await asyncio.to_thread(_opened, path) as file:
        try:
            async with asyncio.timeout(seconds):
                while not _took(file):  # noqa: ASYNC110 - another process sets no event
                    await asyncio.sleep(RETRY_SECONDS)
        except TimeoutError:
            raise TimeoutError(f"another process keeps {path} locked") from None
        yield


def _opened(path: Path) -> BinaryIO:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("ab")


def _took(file: BinaryIO) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
