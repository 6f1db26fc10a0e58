"""Where an import writes, and how it remembers what it has brought."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from talaria.adapters.hermes.report import Tally
from talaria.core.classes import valueclass
from talaria.core.clock import Clock
from talaria.core.knowledge.lessons import digest_of
from talaria.core.ports import Database, Reader, Transaction
from talaria.core.store import marks


@valueclass
class Destination:
    """One profile. A receipt outlives what it is for, so what is removed here stays removed."""

    profile: str
    db: Database
    clock: Clock
    tally: Tally

    @asynccontextmanager
    async def step(self) -> AsyncIterator[Transaction]:
        """A transaction, and then a pause in which a running gateway can take the lock."""
        async with self.db.transaction() as tx:
            began = self.clock.now()
            yield tx
        await self.clock.sleep((self.clock.now() - began) / 2)

    def key(self, *names: str) -> str:
        return digest_of("\n".join((self.profile, *names)))[:24]

    async def receipt(self, reader: Reader, key: str) -> str | None:
        return await marks.get(reader, f"hermes:{key}")

    def give_receipt(self, tx: Transaction, key: str, value: str = "") -> None:
        marks.put(tx, f"hermes:{key}", value, self.clock.now())
