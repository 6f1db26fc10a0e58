"""The `Database` port: who writes next, and when their work commits."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Literal

import structlog

from talaria.adapters.databases.mounts import is_shared_mount
from talaria.adapters.databases.sqlite.connection import BUSY_SECONDS, Connection, Statement
from talaria.adapters.databases.sqlite.group import Group, Member
from talaria.core.ports import Database, Reader, Row, Transaction

log = structlog.get_logger()

GROUP_LIMIT = 32  # transactions in one commit; it bounds the wait of the first
SOON_SECONDS = 1
SCRUB_RETRY_SECONDS = 0.25


class Sqlite(Database):
    dialect: Literal["sqlite", "postgres"] = "sqlite"

    def __init__(self, path: Path, journal: str) -> None:
        self._writer = Connection(
            path,
            f"journal_mode={journal}",
            "synchronous=FULL",
            "foreign_keys=ON",
            "secure_delete=ON",
        )
        self._reader = Connection(path, "query_only=ON")
        self._bulk = Connection(path, "query_only=ON", "cache_size=-32000")
        self._lock = asyncio.Lock()
        self._holder: asyncio.Task[object] | None = None
        self._writers = 0  # the holder, and those who wait
        self._group: Group | None = None
        self._soon: list[Statement] = []
        self._timer: asyncio.TimerHandle | None = None
        self._scrubbing: asyncio.Task[None] | None = None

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
        await self._acquire()
        group = self._group = self._group or Group(self._writer)
        member = Member(group)
        try:
            yield member
        except BaseException as error:
            member.failure = error
            raise
        finally:
            group.add(member)
            if len(group.members) >= GROUP_LIMIT:
                self._commit()
            self._release()
        await group.ended.wait()
        if member.failure:
            raise member.failure

    def run_soon(self, sql: str, *params: object) -> None:
        self._soon.append((sql, params))
        if self._timer is None:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(SOON_SECONDS, self._commit_unless_joined)

    async def scrub(self) -> None:
        """If a reader, such as a backup, needs the log for long, it goes on in the background."""
        if self._scrubbing is None or self._scrubbing.done():
            self._scrubbing = asyncio.create_task(self._empty_log(), name="scrub the log")
        done, _ = await asyncio.wait([self._scrubbing], timeout=BUSY_SECONDS)
        for task in done:
            task.result()

    async def aclose(self) -> None:
        async with self._writer_alone():
            if self._scrubbing:
                self._scrubbing.cancel()
            for connection in (self._bulk, self._reader, self._writer):
                await connection.aclose()

    async def _empty_log(self) -> None:
        while True:
            async with self._writer_alone():
                if await self._writer.call(self._writer.empty_log):
                    return
            await asyncio.sleep(SCRUB_RETRY_SECONDS)

    @asynccontextmanager
    async def _writer_alone(self) -> AsyncIterator[None]:
        """Hold the writer outside any transaction, with all that came before committed."""
        await self._acquire()
        try:
            self._commit()
            yield
        finally:
            self._release()

    async def _acquire(self) -> None:
        task = asyncio.current_task()
        if task is self._holder:
            raise RuntimeError("transactions do not nest; pass the open one")
        self._writers += 1
        try:
            await self._lock.acquire()
        except asyncio.CancelledError:
            self._leave()
            raise
        self._holder = task

    def _release(self) -> None:
        self._holder = None
        self._lock.release()
        self._leave()

    def _leave(self) -> None:
        self._writers -= 1
        if not self._writers:  # after one round, in which a task that was just woken can join
            asyncio.get_running_loop().call_soon(self._commit_unless_joined)

    def _commit_unless_joined(self) -> None:
        if not self._writers:
            self._commit()

    def _commit(self) -> None:
        group, self._group = self._group, None
        bookkeeping, self._soon = self._soon, []
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if group or bookkeeping:
            (group or Group(self._writer)).commit(bookkeeping)
