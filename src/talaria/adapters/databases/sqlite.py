"""SQLite: one writer, with the transactions that wait together sharing one commit."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeVar

import aiosqlite
import structlog

from talaria.adapters.databases.mounts import is_shared_mount
from talaria.core.errors import StoreUnavailable
from talaria.core.ports import Database, Reader, Row, Transaction

log = structlog.get_logger()

Statement = tuple[str, Sequence[object]]
T = TypeVar("T")

BUSY_SECONDS = 10  # another process, such as the command line, holds the lock for milliseconds
GROUP_LIMIT = 32  # transactions in one commit; it bounds the wait of the first
SOON_SECONDS = 1
_FAULTS = {
    sqlite3.SQLITE_FULL: "the disk is full; free some space",
    sqlite3.SQLITE_IOERR: "the disk failed or is full; check it",
    sqlite3.SQLITE_READONLY: "it is read-only; let this user write to the home",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened; check the home's permissions",
    sqlite3.SQLITE_BUSY: "another program keeps it locked",
    sqlite3.SQLITE_CORRUPT: "it is damaged; stop Talaria and run `talaria restore`",
    sqlite3.SQLITE_NOTADB: "it is damaged; stop Talaria and run `talaria restore`",
}


class _Connection(aiosqlite.Connection, Reader):
    """Runs several statements in one trip to the connection's thread."""

    def __init__(self, path: Path, *pragmas: str) -> None:
        def connect() -> sqlite3.Connection:
            connection = sqlite3.connect(
                path, timeout=BUSY_SECONDS, isolation_level=None, cached_statements=512
            )
            try:
                for pragma in pragmas:
                    connection.execute(f"PRAGMA {pragma}")
            except sqlite3.Error:
                connection.close()
                raise
            return connection

        super().__init__(connect, iter_chunk_size=64)
        self._path = path

    async def open(self) -> None:
        try:
            await self
        except sqlite3.Error as error:
            raise self._translated(error) from error

    async def all(self, sql: str, *params: object) -> Sequence[Row]:
        return await self.call(_rows, [(sql, params)])

    async def call(self, function: Callable[..., T], *args: object) -> T:
        """The thread keeps to its queue's order, even for a caller that was cancelled."""
        try:
            result: T = await self._execute(function, self._conn, *args)  # type: ignore[no-untyped-call]
        except sqlite3.Error as error:
            raise self._translated(error) from error
        return result

    def _translated(self, error: sqlite3.Error) -> Exception:
        if fault := _FAULTS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF):
            return StoreUnavailable(f"The database {self._path} cannot be used: {fault} ({error}).")
        return type(error)(*error.args)


def _rows(connection: sqlite3.Connection, statements: list[Statement]) -> list[Row]:
    """Run them all, and return the last one's rows."""
    cursor = connection.cursor()
    for sql, params in statements:
        rows = cursor.execute(sql, params).fetchall()
    names = [column[0] for column in cursor.description or ()]
    return [dict(zip(names, row, strict=True)) for row in rows]


class _Group:
    """Transactions, each a savepoint, that commit together. Its methods run on the thread."""

    def __init__(self) -> None:
        self.size = 0
        self.callbacks: list[Callable[[], object]] = []
        self.committed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._holds_work = False
        self._in_savepoint = False

    def step(self, connection: sqlite3.Connection, statements: list[Statement]) -> list[Row]:
        self._check_alive(connection)
        if not connection.in_transaction:
            connection.execute("BEGIN IMMEDIATE")
        if not self._in_savepoint:
            connection.execute("SAVEPOINT member")
            self._in_savepoint = True
        return _rows(connection, statements)

    def keep(self, connection: sqlite3.Connection, statements: list[Statement]) -> None:
        self.step(connection, [*statements, ("RELEASE member", ())])
        self._in_savepoint, self._holds_work = False, True

    def discard(self, connection: sqlite3.Connection) -> None:
        if self._in_savepoint and connection.in_transaction:
            _rows(connection, [("ROLLBACK TO member", ()), ("RELEASE member", ())])
        self._in_savepoint = False

    def commit(self, connection: sqlite3.Connection) -> None:
        self._check_alive(connection)
        connection.commit()

    def _check_alive(self, connection: sqlite3.Connection) -> None:
        """On a full disk SQLite rolls back everything, the other members' work included."""
        if (self._holds_work or self._in_savepoint) and not connection.in_transaction:
            raise StoreUnavailable("The database rolled back a write; its disk may be full.")


@dataclass
class _Transaction(Transaction):
    writer: _Connection
    group: _Group
    queued: list[Statement] = field(default_factory=list)
    callbacks: list[Callable[[], object]] = field(default_factory=list)

    def run(self, sql: str, *params: object) -> None:
        self.queued.append((sql, params))

    async def all(self, sql: str, *params: object) -> Sequence[Row]:
        statements, self.queued = [*self.queued, (sql, params)], []
        return await self.writer.call(self.group.step, statements)

    def after_commit(self, callback: Callable[[], object]) -> None:
        self.callbacks.append(callback)


class Sqlite(Database):
    dialect: Literal["sqlite", "postgres"] = "sqlite"

    def __init__(self, path: Path, journal: str) -> None:
        self._writer = _Connection(
            path,
            f"journal_mode={journal}",
            "synchronous=FULL",
            "foreign_keys=ON",
            "secure_delete=ON",
        )
        self._reader = _Connection(path, "query_only=ON")
        self._bulk = _Connection(path, "query_only=ON", "cache_size=-32000")
        self._lock = asyncio.Lock()
        self._holder: asyncio.Task[object] | None = None
        self._waiting = 0
        self._group: _Group | None = None
        self._soon: list[Statement] = []
        self._timer: asyncio.TimerHandle | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    @classmethod
    async def open(cls, path: Path) -> "Sqlite":
        shared = await asyncio.to_thread(is_shared_mount, path.parent)
        if shared:
            log.warning("The home is on a network or shared mount, so writes will be slower")
        database = cls(path, "DELETE" if shared else "WAL")  # WAL needs shared memory
        try:
            for connection in (database._writer, database._reader, database._bulk):
                await connection.open()
        except BaseException:
            await database.aclose()
            raise
        return database

    async def all(self, sql: str, *params: object) -> Sequence[Row]:
        return await self._reader.all(sql, *params)

    @property
    def bulk(self) -> Reader:
        return self._bulk

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        async with self._writing():
            group = self._group = self._group or _Group()
            tx = _Transaction(self._writer, group)
            try:
                yield tx
            except BaseException:
                await self._through(self._discard(group))
                raise
            await self._through(self._keep(tx))
        await asyncio.shield(group.committed)

    def run_soon(self, sql: str, *params: object) -> None:
        self._soon.append((sql, params))
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(SOON_SECONDS, self._flush_soon)

    async def scrub(self) -> None:
        async with self._writing():
            await self._through(self._commit())
            await self._writer.all("PRAGMA wal_checkpoint(TRUNCATE)")

    async def aclose(self) -> None:
        await self._through(self._close())  # a thread left running would keep the process alive

    async def _close(self) -> None:
        await self._flush()
        await asyncio.gather(*self._tasks)
        for connection in (self._bulk, self._reader, self._writer):
            await connection.close()

    @asynccontextmanager
    async def _writing(self) -> AsyncIterator[None]:
        if self._holder is not None and self._holder is asyncio.current_task():
            raise RuntimeError("transactions do not nest; pass the open one")
        self._waiting += 1
        try:
            await self._lock.acquire()
        except asyncio.CancelledError:
            self._flush_soon()  # the commit may have been left to this waiter
            raise
        finally:
            self._waiting -= 1
        self._holder = asyncio.current_task()
        try:
            yield
        finally:
            self._holder = None
            self._lock.release()

    @staticmethod
    async def _through(work: Coroutine[None, None, None]) -> None:
        """Finish the work even if cancelled, since others depend on it."""
        task = asyncio.create_task(work)
        cancelled = None
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancelled = error
        if cancelled:
            task.exception()
            raise cancelled
        task.result()

    async def _keep(self, tx: _Transaction) -> None:
        group = tx.group
        if not self._waiting and not group.size:  # alone, so one trip will do
            group.callbacks += tx.callbacks
            await self._commit(tx.queued)
            return
        try:
            await self._writer.call(group.keep, tx.queued)
        except Exception:
            await self._discard(group)
            raise
        group.size += 1
        group.callbacks += tx.callbacks
        await self._commit_unless_joined(group)

    async def _discard(self, group: _Group) -> None:
        with suppress(StoreUnavailable):  # the commit reports it to the other members
            await self._writer.call(group.discard)
        await self._commit_unless_joined(group)

    async def _commit_unless_joined(self, group: _Group) -> None:
        if not self._waiting or group.size >= GROUP_LIMIT:
            await self._commit()

    async def _commit(self, last: list[Statement] | None = None) -> None:
        group, self._group = self._group, None
        if group is None:
            return
        soon, self._soon = self._soon, []
        try:
            await self._writer.call(_commit_with, group, last, soon)
        except Exception as error:  # noqa: BLE001 - every member raises it
            group.committed.set_exception(error)
            group.committed.exception()  # there may be no member left to read it
        else:
            group.committed.set_result(None)
            for callback in group.callbacks:
                asyncio.get_running_loop().call_soon(callback)

    def _flush_soon(self) -> None:
        task = asyncio.create_task(self._flush(), name="sqlite flush")
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._soon or self._group:
            with suppress(StoreUnavailable):
                async with self.transaction():
                    pass


def _commit_with(
    connection: sqlite3.Connection,
    group: _Group,
    last: list[Statement] | None,
    soon: list[Statement],
) -> None:
    try:
        if last is not None:
            group.keep(connection, last)
        for statement in soon:
            try:
                group.keep(connection, [statement])
            except sqlite3.Error as error:
                group.discard(connection)
                log.warning("Bookkeeping was not saved", error=str(error))
        group.commit(connection)
    finally:
        connection.rollback()
