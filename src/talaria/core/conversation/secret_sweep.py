"""A pasted secret serves its epoch. Then this erases it from the history."""

import asyncio
from collections.abc import Sequence
from functools import partial

from talaria.core.classes import serviceclass
from talaria.core.clock import MINUTE
from talaria.core.conversation import titles
from talaria.core.conversation.redaction import echoes_removed, redacted, secrets_in
from talaria.core.conversation.sessions import Sessions
from talaria.core.masking import Masker
from talaria.core.parts import Message
from talaria.core.ports import Database, Dispatcher, Queue, Reader, Transaction
from talaria.core.store import conversations, secret_sweeps
from talaria.core.turn import Session, Turn

QUEUE = "secrets"
BUSY_WAIT = 3  # seconds


@serviceclass
class SecretSweep:
    db: Database
    sessions: Sessions
    dispatcher: Dispatcher

    @property
    def queue(self) -> Queue:
        due = partial(secret_sweeps.waiting, self.db)
        return Queue(QUEUE, self.drain, due, sweep_seconds=MINUTE, concurrency=1)

    async def epoch_ended(self, tx: Transaction, session: Session) -> None:
        secret_sweeps.request(tx, session.id)
        self.dispatcher.wake(tx, QUEUE, session.id)

    async def drain(self, session_id: str) -> float | None:
        if await secret_sweeps.due(self.db, session_id) is None:
            return None
        return 0 if await self._sweep(session_id) else BUSY_WAIT

    async def before_call(self, turn: Turn, overflowed: bool) -> bool:
        """A turn that opens an epoch may be ahead of the queue, so it sweeps for itself."""
        opens_epoch = turn.session.epoch_at >= turn.started_at and turn.parent is None
        if not opens_epoch or turn.messages[0].turn_id == turn.id:
            return False
        if any(message.role == "assistant" for message in turn.own):
            return False
        return await self._sweep(turn.session.id, turn.id)

    async def _sweep(self, session_id: str, own_turn: int | None = None) -> bool:
        """False if it has to wait. A task that is under way keeps what it was given."""
        if (last := await secret_sweeps.due(self.db, session_id)) is None:
            return False
        if (session := await conversations.session(self.db, session_id)) is None:
            async with self.db.transaction() as tx:
                secret_sweeps.remove(tx, session_id)
            return True
        if await _is_busy(self.db, session, own_turn):
            return False
        stored = await secret_sweeps.unswept(self.db.bulk, session_id)
        changes = await asyncio.to_thread(_changes, stored, last)
        async with self.db.transaction() as tx:
            now = await conversations.session(tx, session_id)
            if not now or now.revision != session.revision or await _is_busy(tx, now, own_turn):
                return False
            for old, new in changes:
                titles.follow(tx, now, old.text, new.text)
            if changes:
                await self.sessions.rewrite(tx, session_id, [new for _, new in changes])
            secret_sweeps.advance(tx, session_id, last)
        return True


async def _is_busy(reader: Reader, session: Session, own_turn: int | None) -> bool:
    conversation = await conversations.get(reader, session.conversation)
    if conversation is None or conversation.session.id != session.id:
        return False
    return conversation.running_turn not in (None, own_turn)


def _changes(stored: Sequence[Message], last: int) -> list[tuple[Message, Message]]:
    """Messages after `last` lose only their echoes, and keep what a person has pasted anew."""
    ended = [message for message in stored if message.id <= last]
    later = stored[len(ended) :]
    pasted = "\n".join(message.text for message in later if message.role == "user")
    echoes = Masker(secret for secret in secrets_in(ended) if secret not in pasted)
    cleared = [*redacted(ended), *(echoes_removed(message, echoes) for message in later)]
    return [(old, new) for old, new in zip(stored, cleared, strict=True) if old != new]
