"""Chores that no message causes: ending idle epochs, and dropping old bookkeeping."""

from collections.abc import Sequence

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.clock import DAY, MINUTE, Clock
from talaria.core.conversation.sessions import Sessions
from talaria.core.ports import Database, Queue
from talaria.core.store import conversations, inbox, marks, outbox, people

REMEMBER_REPEATS = 30 * DAY  # longer than any platform delivers a message again


@serviceclass
class Upkeep:
    db: Database
    config: Config
    sessions: Sessions
    clock: Clock
    _pruned_at: float = 0

    @property
    def queue(self) -> Queue:
        return Queue("upkeep", self.drain, self._due, sweep_seconds=MINUTE, local=True)

    async def _due(self) -> Sequence[str]:
        old = self.clock.now() - self._pruned_at > DAY
        return (
            ["all"] if old or await conversations.idle_epochs(self.db, self._idle_since()) else []
        )

    async def drain(self, key: str) -> float | None:
        now = self.clock.now()
        async with self.db.transaction() as tx:
            idle = await conversations.idle_epochs(tx, self._idle_since())
            for session in idle:
                await self.sessions.end_epoch(tx, session)
            if now - self._pruned_at > DAY:
                inbox.prune(tx, now - REMEMBER_REPEATS)
                outbox.prune(tx, now - REMEMBER_REPEATS)
                marks.forget_times(tx, now - REMEMBER_REPEATS)
                people.drop_codes(tx, "", now)
                self._pruned_at = now
        return 0 if idle else None

    def _idle_since(self) -> float:
        return self.clock.now() - self.config().agent.epoch_idle_seconds
