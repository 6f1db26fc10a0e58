"""A connection on a thread of its own, which does what it is given strictly in order."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from talaria.core.errors import StoreUnavailable
from talaria.core.ports import Reader, Row

Statement = tuple[str, Sequence[object]]
T = TypeVar("T")
_Job = tuple[asyncio.Future[Any], Callable[..., object], tuple[object, ...]]

BUSY_SECONDS = 10  # another process, such as the command line, holds the lock for milliseconds
READERS_MILLISECONDS = 20  # that emptying the log waits for readers, while no one can write
_FAULTS = {
    sqlite3.SQLITE_FULL: "the disk is full; free some space",
    sqlite3.SQLITE_IOERR: "the disk failed or is full; check it",
    sqlite3.SQLITE_READONLY: "it is read-only; let this user write to the home",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened; check the home's permissions",
    sqlite3.SQLITE_BUSY: "another program keeps it locked",
    sqlite3.SQLITE_CORRUPT: "it is damaged; stop Talaria and run `talaria restore`",
    sqlite3.SQLITE_NOTADB: "it is damaged; stop Talaria and run `talaria restore`",
}


class Connection(Reader):
    raw: sqlite3.Connection  # for the thread alone

    def __init__(self, path: Path, *pragmas: str) -> None:
        self._path, self._pragmas = path, pragmas
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._serving = False

    async def open(self) -> None:
        threading.Thread(target=self._serve, name="sqlite", daemon=True).start()
        self._serving = True
        await self.call(self._connect)

    async def all(self, sql: str, *params: object) -> Sequence[Row]:
        return await self.call(self.rows, [(sql, params)])

    def call(self, function: Callable[..., T], *args: object) -> asyncio.Future[T]:
        """Unlike an executor's, the work is done even if its future is cancelled."""
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        if self._serving:
            self._jobs.put((done, function, args))
        else:
            done.set_exception(StoreUnavailable(f"The database {self._path} has been closed."))
        return done

    async def aclose(self) -> None:
        if self._serving:
            closed = self.call(self._disconnect)
            self._serving = False
            self._jobs.put(None)
            await closed

    def rows(self, statements: Sequence[Statement]) -> list[Row]:
        """On the thread: run them all, and return the last one's rows."""
        cursor, found = self.raw.cursor(), []
        for sql, params in statements:
            found = cursor.execute(sql, params).fetchall()
        if not found:
            return []
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in found]

    def empty_log(self) -> bool:
        """On the thread. False if a reader still needs the log."""
        (usual,) = self.raw.execute("PRAGMA busy_timeout").fetchone()
        self.raw.execute(f"PRAGMA busy_timeout={READERS_MILLISECONDS}")
        try:
            busy, _, _ = self.raw.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        finally:
            self.raw.execute(f"PRAGMA busy_timeout={usual}")
        return not busy

    def translated(self, error: Exception) -> Exception:
        if fault := _FAULTS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF):
            return StoreUnavailable(f"The database {self._path} cannot be used: {fault} ({error}).")
        return error

    def _connect(self) -> None:
        self.raw = sqlite3.connect(
            self._path, timeout=BUSY_SECONDS, isolation_level=None, cached_statements=512
        )
        for pragma in self._pragmas:
            self.raw.execute(f"PRAGMA {pragma}")

    def _disconnect(self) -> None:
        with suppress(AttributeError):  # it never opened
            self.raw.close()

    def _serve(self) -> None:
        while job := self._jobs.get():
            self._do(*job)
            del job  # or its rows would stay in memory until the next

    def _do(self, done: asyncio.Future[T], function: Callable[..., T], args: Any) -> None:
        result, failure = None, None
        try:
            result = function(*args)
        except Exception as error:  # noqa: BLE001 - whoever asked raises it
            failure = self.translated(error)
        with suppress(RuntimeError):  # the loop has closed, so nobody is waiting
            done.get_loop().call_soon_threadsafe(_settle, done, result, failure)


def _settle(done: asyncio.Future[Any], result: object, failure: Exception | None) -> None:
    if done.cancelled():
        return
    if failure:
        done.set_exception(failure)
    else:
        done.set_result(result)
