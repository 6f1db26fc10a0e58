"""A turn's writes. Each one checks the lease, so a runner that was replaced changes nothing."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

from talaria.core.classes import serviceclass
from talaria.core.clock import Clock
from talaria.core.errors import LeaseLost
from talaria.core.parts import Context, Message, Text
from talaria.core.ports import Database, Transaction
from talaria.core.store import conversations, inbox, messages, turns
from talaria.core.turn import Turn


@serviceclass
class Journal:
    db: Database
    clock: Clock
    turn: Turn
    stale: bool = False  # the transcript was changed by somebody else, and has to be read again

    _postponed: Callable[[Transaction], None] | None = None

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        async with self.db.transaction() as tx:
            self.stale |= await turns.hold(tx, self.turn) != self.turn.session.revision
            if write := self._postponed:
                self._postponed = None
                write(tx)
            yield tx

    def postpone(self, write: Callable[[Transaction], None]) -> None:
        """Have it ride with the next commit. It is for what a restart would work out again."""
        self._postponed = write

    async def append(self, message: Message) -> None:
        async with self.transaction() as tx:
            await self.add(tx, message)

    async def add(self, tx: Transaction, message: Message) -> None:
        stamped = replace(message, turn_id=self.turn.id, sent_at=self.clock.now())
        self.turn.messages.append(await messages.add(tx, self.turn.session.id, stamped))

    async def start_call(self, call_id: str) -> None:
        async with self.transaction() as tx:
            turns.start_call(tx, self.turn, call_id)

    async def has_started(self, call_id: str) -> bool:
        return await turns.has_started(self.db, self.turn, call_id)

    async def take_steering(self) -> None:
        """Bring in what the asker has added with `/steer`."""
        if self.turn.origin != "chat":
            return
        person = self.turn.scope.person
        entries = await inbox.unanswered(self.db, self.turn.place.key)
        steering = [e for e in entries if e.kind == "steer" and e.person_id == person.id]
        if not steering:
            return
        note = Context("The person added this while you were working.", "steer")
        async with self.transaction() as tx:
            inbox.finish(tx, steering)
            for entry in steering:
                parts = (note, Text(entry.received.inbound.text))
                await self.add(tx, Message("user", parts, person_id=person.id, author=person.name))

    async def reload(self) -> None:
        if self._postponed:
            async with self.transaction():
                pass  # which carries it
        session = await conversations.session(self.db, self.turn.session.id)
        if session is None:
            raise LeaseLost("The session was erased.")
        self.turn.session = session
        self.turn.messages = await messages.live(self.db, session.id)
        self.stale = False
