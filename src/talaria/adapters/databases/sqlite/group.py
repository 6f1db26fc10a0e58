"""Transactions that commit together. Savepoints let one fail without the others."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress

import structlog

from talaria.adapters.databases.sqlite.connection import Connection, Statement
from talaria.core.errors import StoreUnavailable
from talaria.core.ports import Row, Transaction

log = structlog.get_logger()

_RELEASE: Statement = ("RELEASE member", ())


class Member(Transaction):
    def __init__(self, group: "Group") -> None:
        self._group = group
        self.queued: list[Statement] = []
        self.callbacks: list[Callable[[], object]] = []
        self.failure: BaseException | None = None

    def run(self, sql: str, *params: object) -> None:
        self.queued.append((sql, params))

    async def all(self, sql: str, *params: object) -> Sequence[Row]:
        statements, self.queued = [*self.queued, (sql, params)], []
        return await self._group.step(statements)

    def after_commit(self, callback: Callable[[], object]) -> None:
        self.callbacks.append(callback)


class Group:
    """A member's end costs no trip to the thread: it travels with the next read or the commit."""

    def __init__(self, writer: Connection) -> None:
        self._writer = writer
        self._savepoints = _Savepoints(writer)
        self._unsent: list[Member] = []
        self.members: list[Member] = []
        self.ended = asyncio.Event()

    def step(self, statements: list[Statement]) -> asyncio.Future[list[Row]]:
        finished, self._unsent = self._unsent, []
        return self._writer.call(self._savepoints.step, finished, statements)

    def add(self, member: Member) -> None:
        """Take one that has finished. If it has a failure, its work is undone."""
        self.members.append(member)
        self._unsent.append(member)

    def commit(self, bookkeeping: list[Statement]) -> None:
        done = self._writer.call(self._savepoints.commit, self._unsent, bookkeeping)
        done.add_done_callback(self._announce)

    def _announce(self, done: asyncio.Future[None]) -> None:
        failure = done.exception()
        for member in self.members:
            member.failure = member.failure or failure
            for callback in () if member.failure else member.callbacks:
                done.get_loop().call_soon(callback)
        self.members.clear()  # they refer to the group, and would wait for the collector
        self._unsent.clear()
        self.ended.set()


class _Savepoints:
    """The group's side on the writer's thread."""

    def __init__(self, writer: Connection) -> None:
        self._writer = writer
        self._holds_work = False
        self._in_member = False

    def step(self, finished: list[Member], statements: list[Statement]) -> list[Row]:
        for member in finished:
            self._finish(member)
        return self._run(statements)

    def commit(self, finished: list[Member], bookkeeping: list[Statement]) -> None:
        try:
            for member in finished:
                self._finish(member)
            for statement in bookkeeping:
                if failure := self._keep([statement]):
                    log.warning("Bookkeeping was not saved", error=str(failure))
            self._check_alive()
            self._writer.raw.commit()
        finally:
            self._writer.raw.rollback()

    def _finish(self, member: Member) -> None:
        if member.failure:
            self._discard()
        else:
            member.failure = self._keep(member.queued)

    def _keep(self, statements: list[Statement]) -> Exception | None:
        try:
            self._run([*statements, _RELEASE] if self._holds_work else statements)
        except Exception as error:  # noqa: BLE001 - that member's transaction ends here
            self._discard()
            return self._writer.translated(error)
        self._in_member, self._holds_work = False, True
        return None

    def _discard(self) -> None:
        begun, self._in_member = self._in_member, False
        if not begun:
            return
        if self._holds_work:
            with suppress(sqlite3.Error):  # then all goes, and the others hear of it
                self._writer.rows([("ROLLBACK TO member", ()), _RELEASE])
                return
        self._writer.raw.rollback()

    def _run(self, statements: list[Statement]) -> list[Row]:
        self._check_alive()
        raw = self._writer.raw
        if not raw.in_transaction:
            raw.execute("BEGIN IMMEDIATE")
        if self._holds_work and not self._in_member:  # the first needs none, and they copy pages
            raw.execute("SAVEPOINT member")
        self._in_member = True
        return self._writer.rows(statements)

    def _check_alive(self) -> None:
        """On a full disk SQLite rolls back everything, the other members' work included."""
        if (self._holds_work or self._in_member) and not self._writer.raw.in_transaction:
            raise StoreUnavailable("The database rolled back a write; its disk may be full.")
