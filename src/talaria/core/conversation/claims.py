"""Taking a conversation's next turn, or the one that a crash left unfinished."""

from itertools import takewhile

from talaria.core.classes import serviceclass, valueclass
from talaria.core.clock import Clock
from talaria.core.conversation.sessions import Sessions
from talaria.core.conversation.titles import title_of
from talaria.core.conversation.transcripts import Transcripts
from talaria.core.masking import Masker
from talaria.core.parts import Message, Text
from talaria.core.people.directory import People
from talaria.core.ports import Database, Transaction
from talaria.core.store import conversations, inbox, messages, turns
from talaria.core.store.conversations import Conversation
from talaria.core.store.inbox import Entry
from talaria.core.store.turns import TurnRow
from talaria.core.turn import Turn
from talaria.core.types import Scope

MOST_JOINED = 50  # messages in one turn; the rest follow in the next


@valueclass
class Claim:
    turn: Turn
    row: TurnRow
    conversation: Conversation
    entries: list[Entry]
    more: bool  # other messages are waiting

    @property
    def plain(self) -> bool:
        """Whether it is nothing but a person's words in a private chat."""
        received = [entry.received for entry in self.entries]
        extras = (
            r.context or r.inbound.files or r.inbound.quoted or r.inbound.forwarded
            for r in received
        )
        return not (self.conversation.room or self.conversation.unread or any(extras))


@serviceclass
class Claims:
    db: Database
    people: People
    sessions: Sessions
    transcripts: Transcripts
    mask: Masker
    clock: Clock

    async def next(self, conversation_id: str) -> Claim | float | None:
        """A turn to run; or the seconds until there is one; or None, if there is no work."""
        async with self.db.transaction() as tx:
            conversation = await conversations.get(tx, conversation_id)
            entries = await inbox.unanswered(tx, conversation_id)
            if conversation is None:
                inbox.finish(tx, entries)
                return None
            if conversation.running_turn:
                return await self._resume(tx, conversation, entries)
            return await self._begin(tx, conversation, entries)

    async def _resume(
        self, tx: Transaction, conversation: Conversation, entries: list[Entry]
    ) -> Claim | float:
        assert conversation.running_turn
        row = await turns.take_over(tx, conversation.running_turn)
        own = [entry for entry in entries if entry.started and entry.kind != "command"]
        scope = await self.people.scope(tx, row.person_id, conversation)
        if scope is None or not own:
            await self.sessions.stop(tx, conversation)
            return 0
        turn = self._turn(scope, conversation, row, own)
        turn.messages = await messages.live(tx, turn.session.id)
        return Claim(turn, row, conversation, own, more=True)

    async def _begin(
        self, tx: Transaction, conversation: Conversation, entries: list[Entry]
    ) -> Claim | float | None:
        # A command such as /new goes first. It wakes this queue when it is done.
        if not entries or any(entry.kind == "command" for entry in entries):
            return None
        first, now = entries[0], self.clock.now()
        # One speaker a turn, since a turn has its speaker's rights.
        joined = list(takewhile(lambda entry: entry.person_id == first.person_id, entries))
        joined = joined[: 1 if first.received.errand else MOST_JOINED]
        last = joined[-1]
        if 0 < (wait := last.ready_at - now) <= last.received.inbound.wait_for_more:
            return wait
        if (scope := await self.people.scope(tx, first.person_id, conversation)) is None:
            inbox.finish(tx, joined)
            return 0
        session = conversation.session
        row = await turns.begin(tx, conversation.id, session.id, first.person_id, now)
        turn = self._turn(scope, conversation, row, joined)
        turn.messages = await self.transcripts.live(tx, session)
        for entry in joined:
            turn.messages.append(await self._transcribe(tx, turn, entry))
        inbox.start(tx, joined, row.id)
        title = session.title or title_of(turn.messages[-len(joined)].text) or "(attachment)"
        conversations.touch(tx, session, title, now)
        return Claim(turn, row, conversation, joined, more=len(entries) > len(joined))

    async def _transcribe(self, tx: Transaction, turn: Turn, entry: Entry) -> Message:
        inbound, person = entry.received.inbound, turn.scope.person
        parts = (Text(self.mask(inbound.text)),) if inbound.text else ()
        message = Message("user", parts, 0, turn.id, person.id, person.name, inbound.sent_at)
        external = messages.external_id(inbound.place, inbound.message_id)
        return await messages.add(tx, turn.session.id, message, external)

    def _turn(self, scope: Scope, where: Conversation, row: TurnRow, entries: list[Entry]) -> Turn:
        errand = entries[0].received.errand
        return Turn(
            scope,
            where.session,
            where.place,
            origin="job" if errand else "chat",
            id=row.id,
            lease=row.lease,
            errand=errand,
            tools=frozenset() if errand and not errand.uses_tools else None,
            started_at=row.started_at,
        )
