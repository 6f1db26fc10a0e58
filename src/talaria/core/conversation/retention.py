"""Erases history, and the contents of attachments in it, once the settings say that it is time."""

from collections.abc import Sequence
from dataclasses import field, replace

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.clock import DAY, HOUR, MINUTE, Clock
from talaria.core.conversation.sessions import Sessions
from talaria.core.parts import Context, Image, Outside, Part
from talaria.core.ports import Database, Queue, Transaction
from talaria.core.store import conversations, messages
from talaria.core.store import retention as store

EVERY = HOUR
# Rows to a transaction, few enough that no turn waits long behind one.
MESSAGES_AT_ONCE = 500
SESSIONS_AT_ONCE = 100
FILES_AT_ONCE = 10


@serviceclass
class Retention:
    db: Database
    config: Config
    sessions: Sessions
    clock: Clock
    _done_at: dict[str, float] = field(default_factory=dict)  # by profile

    @property
    def queue(self) -> Queue:
        return Queue("retention", self.drain, self._due, sweep_seconds=MINUTE, concurrency=1)

    async def _due(self) -> Sequence[str]:
        limits = {profile: self.config(profile).retention for profile in self.config.profiles}
        return [
            profile
            for profile, limit in limits.items()
            if (limit.history_days or limit.attachment_days)
            and self.clock.now() - self._done_at.get(profile, 0) > EVERY
        ]

    async def drain(self, profile: str) -> None:
        limits, now = self.config(profile).retention, self.clock.now()
        if limits.history_days:
            before = now - limits.history_days * DAY
            for session_id in await store.with_old_messages(self.db.bulk, profile, before):
                await self._erase_messages(session_id, before)
            await self._erase_sessions(profile, before)
        if limits.attachment_days:
            before = now - limits.attachment_days * DAY
            for session_id in await store.with_old_files(self.db.bulk, profile, before):
                await self._erase_files(session_id, before)
        self._done_at[profile] = now

    async def _erase_messages(self, session_id: str, before: float) -> None:
        while True:
            async with self.db.transaction() as tx:
                if not (ids := await store.old_messages(tx, session_id, before, MESSAGES_AT_ONCE)):
                    return
                messages.remove(tx, ids)
                conversations.retitle(tx, session_id, "")  # it quotes the first message
                await self.sessions.changed(tx, session_id, ids)
                await self._end_epoch(tx, session_id)

    async def _erase_sessions(self, profile: str, before: float) -> None:
        while True:
            async with self.db.transaction() as tx:
                if not (ids := await store.spent(tx, profile, before, SESSIONS_AT_ONCE)):
                    return
                for session_id in ids:
                    if session := await conversations.session(tx, session_id):
                        await self.sessions.erase(tx, session)

    async def _erase_files(self, session_id: str, before: float) -> None:
        after = 0
        while True:
            async with self.db.transaction() as tx:
                if not (old := await store.old_files(tx, session_id, before, after, FILES_AT_ONCE)):
                    return
                bare = [replace(m, parts=tuple(map(_without_file, m.parts))) for m in old]
                await self.sessions.rewrite(tx, session_id, bare)
                await self._end_epoch(tx, session_id)
                after = old[-1].id

    async def _end_epoch(self, tx: Transaction, session_id: str) -> None:
        """What rides on an epoch's turns may quote what was erased."""
        if (session := await conversations.session(tx, session_id)) and session.prompt:
            await self.sessions.end_epoch(tx, session)


def _without_file(part: Part) -> Part:
    if isinstance(part, Image):
        return _gone(part.name)
    if isinstance(part, Outside) and (
        part.source.startswith(store.FILE_SOURCES) or part.text.startswith(store.VOICE_NOTE)
    ):
        return _gone(part.source)
    return part


def _gone(name: str) -> Context:
    """It still counts as outside content, since the answers after it may repeat it."""
    return Context(f"This has expired, and was erased: {name}", "attachment", outside=True)
