"""Chores that no message causes: ending idle epochs, and dropping old bookkeeping."""

from collections.abc import Sequence

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.clock import DAY, MINUTE, Clock
from talaria.core.conversation.sessions import Sessions
from talaria.core.ports import Database, Queue, Reader
from talaria.core.store import conversations, inbox, marks, outbox, people
from talaria.core.turn import Session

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
        return ["all"] if old or await self._idle(self.db) else []

    async def drain(self, key: str) -> float | None:
        now = self.clock.now()
        async with self.db.transaction() as tx:
            idle = await self._idle(tx)
            for session in idle:
                await self.sessions.end_epoch(tx, session)
            if now - self._pruned_at > DAY:
                inbox.prune(tx, now - REMEMBER_REPEATS)
                outbox.prune(tx, now - REMEMBER_REPEATS)
                marks.forget_times(tx, now - REMEMBER_REPEATS)
                people.drop_codes(tx, "", now)
                self._pruned_at = now
        return 0 if idle else None

    async def _idle(self, reader: Reader) -> list[Session]:
        """A profile that has been removed goes by the default one's setting."""
        now, idle = self.clock.now(), []
        for profile in await conversations.profiles_in_epoch(reader):
            before = now - self.config(profile).agent.epoch_idle_seconds
            idle += await conversations.idle_epochs(reader, profile, before)
        return idle
