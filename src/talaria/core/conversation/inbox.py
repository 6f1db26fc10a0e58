"""The one way in. When `accept` returns, the events are committed and may be acknowledged."""

from dataclasses import field, replace
from typing import assert_never

import structlog

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.clock import Clock
from talaria.core.commands.registry import parse
from talaria.core.conversation.errands import Errands
from talaria.core.conversation.outbox import Outbox
from talaria.core.conversation.queues import COMMANDS, SIGNS, TURNS
from talaria.core.conversation.revisions import Revisions
from talaria.core.conversation.sessions import Sessions
from talaria.core.markup import shortened, storable
from talaria.core.parts import Message, Text
from talaria.core.people.directory import People
from talaria.core.people.flood import FloodGuard
from talaria.core.people.strangers import Doorway
from talaria.core.ports import Database, Dispatcher, Transaction
from talaria.core.store import approvals, conversations, marks, messages, people
from talaria.core.store import inbox as store
from talaria.core.store.inbox import Received
from talaria.core.store.people import BLOCKED, Record
from talaria.core.types import (
    ChatMoved,
    Cursor,
    Edit,
    Event,
    Inbound,
    Outgoing,
    Person,
    Reaction,
    Role,
    Said,
    Scope,
)

log = structlog.get_logger()

NAME_LENGTH = 80
STILL_ASKING = "My question above needs `/approve` or `/deny` first. Then I will read this."
TOO_FAST = (
    "You are writing faster than I take messages ({} a minute), so I am skipping some."
    " Wait a minute, then send again what matters."
)


@serviceclass
class Inbox:
    db: Database
    config: Config
    people: People
    doorway: Doorway
    sessions: Sessions
    revisions: Revisions
    errands: Errands
    outbox: Outbox
    dispatcher: Dispatcher
    clock: Clock
    _flood: FloodGuard = field(default_factory=FloodGuard)

    async def accept(self, platform: str, *events: Event) -> None:
        async with self.db.transaction() as tx:
            for event in events:
                match event:
                    case Inbound():
                        await self._receive(tx, _tidied(event))
                    case Edit():
                        await self.revisions.edit(tx, self._safe_to_store(event))
                    case Reaction():
                        await self.revisions.react(tx, event)
                    case ChatMoved():
                        await self.revisions.move(tx, event)
                    case Cursor():
                        store.save_cursor(tx, platform, event)
                    case _:
                        assert_never(event)

    async def _receive(self, tx: Transaction, inbound: Inbound) -> None:
        key, platform = store.key_of(inbound), inbound.place.platform
        if self._listed(inbound, "ignored_channels") or await store.has_seen(tx, key):
            return
        if inbound.filed:
            await self._file(tx, inbound)
            return
        record, stored = await self.people.identify(tx, platform, inbound.sender)
        person = self.people.admitted(record, inbound.room)
        addressed = inbound.addressed or self._listed(inbound, "free_response_channels")
        if person and not stored:
            self.people.save(tx, record)
        if inbound.room and not (addressed and person):
            await self._overhear(tx, inbound, record, person)
        elif await self._gets_in(tx, inbound, record, person):
            assert person
            await self._queue(tx, inbound, person)
            return
        store.remember(tx, key, self.clock.now())

    async def _gets_in(
        self, tx: Transaction, inbound: Inbound, record: Record, person: Person | None
    ) -> bool:
        """A flood, the code that makes an owner and a stranger's words end at the door."""
        if self._floods(tx, inbound, tell=person is not None):
            return False
        if not inbound.room and await self.doorway.crown(tx, inbound, record):
            return False
        if person is None:
            pair = self.outbox.platforms.traits(inbound.place.platform).pairs_strangers
            await self.doorway.answer(tx, inbound, record, pair=pair)
        return person is not None

    async def _file(self, tx: Transaction, inbound: Inbound) -> None:
        record = await people.by_id(tx, inbound.sender.id)
        person = record and self.people.admitted(record, None)
        if person and not self._floods(tx, inbound, tell=False):
            await self.errands.summarise(tx, inbound, person)
        store.remember(tx, store.key_of(inbound), self.clock.now())

    async def _queue(self, tx: Transaction, inbound: Inbound, person: Person) -> None:
        audience = Scope("", person, inbound.room).audience
        if inbound.pressed and not inbound.room:
            chat = await conversations.get(tx, inbound.place.key)
            if chat and chat.session.audience != audience:
                return  # a press must not take somebody else's chat from them
        conversation = await self.sessions.open(tx, inbound.place, audience, inbound.room)
        now = self.clock.now()
        if parse(inbound.text):
            store.add(tx, inbound.place, Received(inbound), person.id, "command", now)
            self.dispatcher.wake(tx, COMMANDS, conversation.id)
            return
        store.add(
            tx, inbound.place, Received(inbound), person.id, "message", now + inbound.wait_for_more
        )
        self.dispatcher.wake(tx, TURNS, conversation.id)
        if conversation.running_turn:
            self.dispatcher.wake(tx, SIGNS, conversation.id)
            await self._point_to_question(tx, inbound, conversation.running_turn)

    async def _point_to_question(self, tx: Transaction, inbound: Inbound, turn_id: int) -> None:
        """People answer "May I?" with "yes", which would wait behind the turn that asked."""
        now = self.clock.now()
        for asked in await approvals.waiting(tx, now):
            here = (asked.turn_id, asked.approver) == (turn_id, Role.MEMBER)
            if here and await marks.first_time(tx, f"pointed:{asked.id}", now):
                self.outbox.answer(tx, inbound, Outgoing(STILL_ASKING, kind="command"))

    async def _overhear(
        self, tx: Transaction, inbound: Inbound, record: Record, person: Person | None
    ) -> None:
        """Keep room talk as history, in rooms where somebody admitted has spoken."""
        assert inbound.room
        if not inbound.text or inbound.pressed or record.granted == BLOCKED:
            return
        if person is None and not await conversations.knows_room(tx, inbound.room):
            return
        place = inbound.place
        conversation = await self.sessions.open(tx, place, inbound.room.audience, inbound.room)
        heard = Message(
            "heard",
            (Text(self.outbox.mask(inbound.text)),),
            person_id=person.id if person else None,
            author=inbound.sender.name,
            sent_at=inbound.sent_at,
        )
        external = messages.external_id(place, inbound.message_id)
        await messages.add(tx, conversation.session.id, heard, external)
        conversations.mark_unread(tx, conversation.id)

    def _floods(self, tx: Transaction, inbound: Inbound, *, tell: bool) -> bool:
        """Commands are counted apart, so that `/stop` still works in a flood."""
        sender = f"{inbound.place.platform}:{inbound.sender.id}:{bool(parse(inbound.text))}"
        limit = self.config().limits.messages_per_minute
        verdict = self._flood.check(sender, min(inbound.sent_at, self.clock.now()), limit)
        if verdict == "tell":
            log.warning("A sender is over the limit", platform=inbound.place.platform)
            if tell:
                self.outbox.answer(tx, inbound, Outgoing(TOO_FAST.format(limit), kind="command"))
        return verdict != "pass"

    def _safe_to_store(self, edit: Edit) -> Edit:
        return replace(edit, text=edit.text and self.outbox.mask(storable(edit.text)))

    def _listed(self, inbound: Inbound, setting: str) -> bool:
        section = self.config().platform(inbound.place.platform)
        if inbound.room is None or section is None:
            return False
        return not {"*", inbound.room.id, inbound.place.chat}.isdisjoint(getattr(section, setting))


def _tidied(inbound: Inbound) -> Inbound:
    """One odd character must not make a message unstorable, and so block those behind it."""

    def said(words: Said) -> Said:
        return replace(words, author=storable(words.author), text=storable(words.text))

    name = shortened(storable(inbound.sender.name), NAME_LENGTH) or inbound.sender.id
    return replace(
        inbound,
        text=storable(inbound.text),
        sender=replace(inbound.sender, name=name),
        room=inbound.room and replace(inbound.room, name=storable(inbound.room.name)),
        quoted=inbound.quoted and said(inbound.quoted),
        forwarded=tuple(map(said, inbound.forwarded)),
        files=tuple(replace(file, name=storable(file.name)) for file in inbound.files),
    )
