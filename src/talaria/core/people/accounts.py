"""Linking, unlinking and forgetting people."""

from dataclasses import replace

from talaria.core.classes import serviceclass
from talaria.core.conversation.queues import TURNS
from talaria.core.conversation.revisions import Revisions
from talaria.core.conversation.sessions import Sessions
from talaria.core.errors import Invalid
from talaria.core.hooks import Hooks
from talaria.core.people.directory import People, new_person
from talaria.core.ports import Transaction
from talaria.core.store import conversations, marks, messages, outbox
from talaria.core.store import people as store
from talaria.core.store.conversations import Conversation
from talaria.core.store.people import BLOCKED, Identity, Record
from talaria.core.types import LOCAL_OWNER, Role, person_audience


@serviceclass
class Accounts:
    people: People
    sessions: Sessions
    revisions: Revisions
    hooks: Hooks

    async def link(self, tx: Transaction, joining: Record, person_id: str) -> Record:
        """Make two people one, with the notes and history of both."""
        kept = await store.by_id(tx, person_id)
        if kept is None or BLOCKED in (kept.granted, joining.granted):
            raise Invalid("That account cannot be linked.")
        if kept.id == joining.id:
            return kept
        if joining.id == LOCAL_OWNER:
            kept, joining = joining, kept
        grants = {kept.granted, joining.granted}
        for record in (kept, joining):
            await self._note_chats(tx, record)
        store.merge(tx, joining.id, kept.id)
        await self.sessions.move_audience(tx, person_audience(joining.id), person_audience(kept.id))
        merged = replace(
            kept,
            name=kept.name if kept.identities else joining.name,
            granted=next((role.value for role in reversed(Role) if role.value in grants), None),
            timezone=kept.timezone or joining.timezone,
            identities=kept.identities + joining.identities,
        )
        return self.people.save(tx, merged)

    async def adopt_only_owner(self, tx: Transaction) -> None:
        """Somebody already known who becomes the only owner is the person at the terminal too."""
        owners = self.people.config().owners
        record = await store.by_identity(tx, owners[0]) if len(owners) == 1 else None
        if record is None or await marks.get(tx, f"unlinked:{owners[0]}") is not None:
            return
        if (local := await store.by_id(tx, LOCAL_OWNER)) and not local.identities:
            await self.link(tx, replace(record, granted=None), LOCAL_OWNER)

    async def unlink(self, tx: Transaction, record: Record, identity: Identity) -> None:
        """The account becomes a new person. Notes and history stay with the others."""
        rest = tuple(other for other in record.identities if other != identity)
        if not rest and record.id != LOCAL_OWNER:
            raise Invalid("This account is not linked to another.")
        self.people.save(tx, replace(record, identities=rest))
        marks.put(tx, f"unlinked:{identity.id}", "", self.people.clock.now())
        alone = self.people.save(tx, await new_person(tx, identity))
        if record.granted == Role.GUEST and alone.role is Role.MEMBER:  # a demotion goes with it
            self.people.save(tx, replace(alone, granted=record.granted))
        # A chat that may be the leaving account's goes with it, or others' notices would reach it.
        staying = {other.id for other in rest}
        for chat in await _chats_of(tx, record.id):
            account = await marks.get(tx, _account_mark(chat)) or chat.place.chat_key
            if chat.place.platform == identity.platform and account not in staying:
                await self.sessions.begin(tx, chat, audience=person_audience(alone.id))

    async def forget(self, tx: Transaction, person_id: str, asked_in: str = "") -> None:
        """Erase their notes, their chats and what they said in rooms.

        Their access stays, and so does what they sent after the command that runs in `asked_in`.
        """
        for hook in self.hooks.person_forgotten:
            await hook(tx, person_id)
        for key in await store.drop_waiting(tx, person_id, asked_in):
            self.sessions.dispatcher.wake(tx, TURNS, key)  # a dropped command held others back
        erased = await conversations.of_audience(tx, person_audience(person_id))
        for chat in await _chats_of(tx, person_id):
            outbox.drop_unsent(tx, chat.place)
            await self.sessions.begin(tx, chat)
        for session in erased:
            await self.sessions.erase(tx, session)
        for chat in await conversations.busy_for(tx, person_id):
            await self.sessions.stop(tx, chat)
        for session_id, message in await messages.said_by(tx, person_id):
            await self.revisions.change(tx, session_id, message, None)
        if record := await store.by_id(tx, person_id):
            self.people.save(tx, replace(record, timezone=None))

    async def _note_chats(self, tx: Transaction, record: Record) -> None:
        """Whose each chat is, while that is plain: on Slack and Discord its id does not say."""
        for chat in await _chats_of(tx, record.id):
            there = [each for each in record.identities if each.platform == chat.place.platform]
            if len(there) == 1:
                marks.put(tx, _account_mark(chat), there[0].id, self.people.clock.now())


async def _chats_of(tx: Transaction, person_id: str) -> list[Conversation]:
    keys = await conversations.ids_of_audience(tx, person_audience(person_id))
    return [chat for key in keys if (chat := await conversations.get(tx, key))]


def _account_mark(chat: Conversation) -> str:
    return f"account:{chat.place.chat_key}"
