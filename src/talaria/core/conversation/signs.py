"""One light sign to somebody whose message waits behind a long turn."""

from collections.abc import Sequence
from contextlib import suppress

from talaria.core.classes import serviceclass
from talaria.core.clock import Clock
from talaria.core.conversation.platforms import Platforms
from talaria.core.conversation.queues import SIGNS
from talaria.core.errors import TalariaError
from talaria.core.ports import Database, Queue
from talaria.core.store import inbox

PATIENCE = 1.5  # seconds; a shorter wait needs no sign


@serviceclass
class Signs:
    db: Database
    platforms: Platforms
    clock: Clock

    @property
    def queue(self) -> Queue:
        return Queue(SIGNS, self.drain, _never_due, sweep_seconds=3600)

    async def drain(self, conversation_id: str) -> float | None:
        entries = await inbox.unanswered(self.db, conversation_id)
        waiting = [e for e in entries if e.kind == "message" and not e.started]
        told = {entry.person_id for entry in waiting if entry.signed}
        if (first := next((e for e in waiting if e.person_id not in told), None)) is None:
            return None
        if (wait := first.ready_at + PATIENCE - self.clock.now()) > 0:
            return wait
        async with self.db.transaction() as tx:
            inbox.sign(tx, [first])
        inbound = first.received.inbound
        if adapter := self.platforms.get(inbound.place.platform):
            with suppress(TalariaError):  # a courtesy: the answer itself is not at stake
                await adapter.mark_received(inbound.place, inbound.message_id)
        return 0


async def _never_due() -> Sequence[str]:
    return ()
