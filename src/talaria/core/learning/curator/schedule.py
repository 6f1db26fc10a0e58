"""Runs the curator when its interval has passed and the profile is idle."""

from collections.abc import Sequence

import structlog

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.clock import HOUR, MINUTE, Clock
from talaria.core.learning.curator.run import Curator, Orders
from talaria.core.ports import Database, Queue
from talaria.core.store import curator

log = structlog.get_logger()

SWEEP_SECONDS = 10 * MINUTE


@serviceclass
class Schedule:
    db: Database
    config: Config
    curator: Curator
    clock: Clock

    @property
    def queue(self) -> Queue:
        return Queue("curator", self._drain, self._enabled, SWEEP_SECONDS, concurrency=1)

    async def next_run(self, profile: str) -> float | None:
        """The earliest that it can be; None while it is paused or off."""
        settings, state = self.config(profile).curator, await curator.state(self.db, profile)
        if state.paused or not settings.enabled:
            return None
        since = state.last_run or state.first_seen or self.clock.now()
        return since + settings.interval_hours * HOUR

    async def _enabled(self) -> Sequence[str]:
        return [name for name in self.config.profiles if self.config(name).curator.enabled]

    async def _drain(self, profile: str) -> None:
        """The first look only starts the interval, so that nothing happens on moving in."""
        now = self.clock.now()
        if (await curator.state(self.db, profile)).first_seen is None:
            async with self.db.transaction() as tx:
                curator.set_first_seen(tx, profile, now)
            return
        if (due := await self.next_run(profile)) is None or due > now:
            return
        idle = now - await curator.last_talk(self.db, profile)
        if idle >= self.config(profile).curator.min_idle_hours * HOUR:
            await self.curator.run(Orders(profile))
            log.info("The curator has run", profile=profile)
