"""When the index is worked on: in the background, before a search, and after damage."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import structlog

from talaria.core.clock import MINUTE, Clock
from talaria.core.knowledge.recall.indexer import Indexer
from talaria.core.ports import Database, Dispatcher, Queue, Transaction
from talaria.core.store import recall_index as store

log = structlog.get_logger()

T = TypeVar("T")

QUEUE = "recall"
KEY = "index"
SWEEP_SECONDS = MINUTE  # a turn wakes nothing, so new messages are indexed in batches
PURGE_SECONDS = MINUTE  # between purges, each of which rewrites the index
_DAMAGE = re.compile(r"damaged|malformed|vtable|fts5|no such table: (main\.)?recall_")


class Upkeep:
    def __init__(
        self, db: Database, indexer: Indexer, dispatcher: Dispatcher, clock: Clock
    ) -> None:
        self._db = db
        self._indexer = indexer
        self._dispatcher = dispatcher
        self._clock = clock
        self._purged_at = float("-inf")

    @property
    def queue(self) -> Queue:
        return Queue(QUEUE, self._drain, self._due, SWEEP_SECONDS)

    async def messages_changed(self, tx: Transaction, ids: Sequence[int]) -> None:
        """Only noted here: a damaged index must never stop an erasure."""
        store.note_changes(tx, ids)
        self._dispatcher.wake(tx, QUEUE, KEY)

    async def audience_moved(self, tx: Transaction, old: str, new: str) -> None:
        store.move(tx, old, new)

    async def catch_up(self, seconds: float | None = None) -> bool:
        """Index what is new for about this long, and say whether that was all."""
        started = self._clock.now()
        while await self._indexer.step():
            if seconds is not None and self._clock.now() - started > seconds:
                return not (await store.state(self._db)).behind
        return True

    async def rebuild(self) -> None:
        await self._indexer.clear()
        await self.catch_up()

    async def mending(self, work: Callable[[], Awaitable[T]]) -> T:
        """Do work on the index. If the index proves damaged, make it afresh and try once more."""
        try:
            return await work()
        except Exception as error:
            if not _DAMAGE.search(str(error)):
                raise
            log.warning("The search index is damaged, and is being rebuilt", error=str(error))
        await self._indexer.clear()
        return await work()

    async def _due(self) -> list[str]:
        state = await store.state(self._db)
        return [KEY] if state.behind or state.erasures else []

    async def _drain(self, _: str) -> float | None:
        await self.mending(self.catch_up)
        if not (await store.state(self._db)).erasures:
            return None
        if (wait := self._purged_at + PURGE_SECONDS - self._clock.now()) > 0:
            return wait
        self._purged_at = self._clock.now()
        await self.mending(self._indexer.purge)
        return None
