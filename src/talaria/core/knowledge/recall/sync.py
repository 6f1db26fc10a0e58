"""Sending finished turns to a memory provider, and taking back what was erased here.

A provider draws its own conclusions from a turn, and none can say which came from which. So when
words that it holds are erased or changed, its whole space is erased, and the turns that remain are
sent to a new one.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import field, replace

import structlog

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.clock import MINUTE, Clock
from talaria.core.errors import NeedsOperator, Refused, TalariaError, TryLater
from talaria.core.knowledge.recall.ports import Exchange
from talaria.core.knowledge.recall.providers import Providers
from talaria.core.learning.scans import masked_start
from talaria.core.ports import Database, Dispatcher, Queue, Transaction
from talaria.core.store import providers as store
from talaria.core.store.providers import Owed
from talaria.core.turn import Outcome, Turn
from talaria.core.types import person_audience

log = structlog.get_logger()

QUEUE = "memory-provider"
SENT_CHARACTERS = 12_000  # of each side of a turn
FIRST_WAIT = 2
LONGEST_WAIT = 15 * MINUTE


@serviceclass
class ProviderSync:
    db: Database
    config: Config
    clock: Clock
    dispatcher: Dispatcher
    providers: Providers
    _setbacks: dict[str, tuple[int, float]] = field(default_factory=dict)  # count, and next try

    @property
    def queue(self) -> Queue:
        return Queue(QUEUE, self._drain, self._due, MINUTE)

    async def turn_ended(self, tx: Transaction, turn: Turn, outcome: Outcome) -> None:
        profile = turn.scope.profile
        name = self.config(profile).memory.provider
        kept = outcome == "finished" and turn.origin == "chat" and not turn.session.private
        if name and name != "local" and kept and turn.asked.strip():
            store.queue(tx, name, turn)
            self.dispatcher.wake(tx, QUEUE, f"{profile} {name}")

    async def messages_changed(self, tx: Transaction, ids: Sequence[int]) -> None:
        if ids:
            store.note_changes(tx, ids)
            await self._wake(tx)

    async def audience_moved(self, tx: Transaction, old: str, new: str) -> None:
        await store.move(tx, old, new)
        await self._wake(tx)

    async def person_forgotten(self, tx: Transaction, person_id: str) -> None:
        await store.forget(tx, person_id, person_audience(person_id))
        await self._wake(tx)

    async def _wake(self, tx: Transaction) -> None:
        for backlog in await store.backlogs(tx):
            self.dispatcher.wake(tx, QUEUE, " ".join(backlog))

    async def _due(self) -> list[str]:
        return [" ".join(backlog) for backlog in await store.backlogs(self.db)]

    async def _drain(self, key: str) -> float | None:
        failures, next_try = self._setbacks.get(key, (0, 0.0))
        if (wait := next_try - self.clock.now()) > 0:
            return wait
        try:
            while await self._step(*key.split(maxsplit=1)):
                failures = 0
        except TalariaError as error:
            asked = error.wait if isinstance(error, TryLater) else None
            wait = min(asked or FIRST_WAIT * 2 ** min(failures, 16), LONGEST_WAIT)
            self._setbacks[key] = (failures + 1, self.clock.now() + wait)
            log.warning("The memory provider is behind", reason=str(error), retry_in=wait)
            return wait
        self._setbacks.pop(key, None)
        return None

    async def _step(self, profile: str, name: str) -> bool:
        if space := await store.next_retired(self.db, profile, name):
            await self.providers(profile, name).erase(space)
            async with self.db.transaction() as tx:
                store.drop_space(tx, space)
            return True
        # Reading and noting share a transaction, so that no change can fall between them.
        async with self.db.transaction() as tx:
            owed = await store.next_owed(tx, profile, name)
            exchange = owed and self._decide(tx, owed, profile, name)
        if owed and exchange:
            await self._send(owed, exchange, profile, name)
        return owed is not None

    def _decide(self, tx: Transaction, owed: Owed, profile: str, name: str) -> Exchange | None:
        """What has to be sent for this turn, if anything."""
        exchange = owed.exchange and _cleaned(owed.exchange)
        wanted = not owed.undone and self.config(profile).memory.provider == name
        if owed.digest and owed.digest != _digest(exchange):
            store.replace_space(tx, owed.space, profile, name, owed.audience)
        elif owed.digest and (owed.changed or not wanted):
            store.settle(tx, owed, "sent")
        elif exchange and wanted:
            store.note_digest(tx, owed, _digest(exchange))
            return exchange
        else:
            store.drop(tx, owed)
        return None

    async def _send(self, owed: Owed, exchange: Exchange, profile: str, name: str) -> None:
        provider = self.providers(profile, name)
        try:
            if provider.stores:
                await provider.store(owed.space, exchange)
        except NeedsOperator:
            raise
        except Refused as error:  # it must not hold up the turns behind it
            log.warning("The memory provider refused a turn", reason=str(error))
        async with self.db.transaction() as tx:
            store.settle(tx, owed, "changed")  # the next step sees any change made meanwhile


def _cleaned(exchange: Exchange) -> Exchange:
    asked, answer = (masked_start(t, SENT_CHARACTERS) for t in (exchange.asked, exchange.answer))
    return replace(exchange, asked=asked, answer=answer)


def _digest(exchange: Exchange | None) -> str:
    words = f"{exchange.asked}\0{exchange.answer}" if exchange else ""
    return hashlib.sha256(words.encode()).hexdigest()
