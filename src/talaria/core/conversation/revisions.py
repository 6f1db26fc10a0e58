"""What happens on a platform after the fact: edits, deletions, reactions and renamed chats."""

from dataclasses import replace

from talaria.core.classes import serviceclass
from talaria.core.conversation import outbox as outgoing
from talaria.core.conversation import titles
from talaria.core.conversation.queues import TURNS
from talaria.core.conversation.sessions import Sessions
from talaria.core.hooks import Hooks
from talaria.core.parts import Message, Outside, Part, Text
from talaria.core.people.directory import People
from talaria.core.ports import Dispatcher, Transaction
from talaria.core.store import conversations, inbox, messages, outbox
from talaria.core.types import ChatMoved, Edit, Place, Reaction, Room

DELETED = "(deleted)"


@serviceclass
class Revisions:
    sessions: Sessions
    people: People
    hooks: Hooks
    dispatcher: Dispatcher

    async def edit(self, tx: Transaction, edit: Edit) -> None:
        text = edit.text
        # A mention at the top of a channel waits in the thread that it begins.
        places = {edit.place, replace(edit.place, thread=edit.message_id)}
        for entry in [entry for place in places for entry in await inbox.unanswered(tx, place.key)]:
            inbound = entry.received.inbound
            if inbound.message_id != edit.message_id or entry.started or entry.kind == "command":
                continue
            if text is None:
                inbox.finish(tx, [entry])
            else:
                received = replace(entry.received, inbound=replace(inbound, text=text))
                inbox.rewrite(tx, entry, received, entry.kind)
        external = messages.external_id(edit.place, edit.message_id)
        for session_id, message in await messages.by_external_id(tx, external):
            if message.text != text:
                await self.change(tx, session_id, message, text)

    async def change(
        self, tx: Transaction, session_id: str, old: Message, text: str | None
    ) -> None:
        """Change or erase a stored message, with the copies that later messages carry."""
        if text is None:
            messages.remove(tx, [old.id])
            await self.sessions.changed(tx, session_id, [old.id])
        else:
            others = tuple(part for part in old.parts if not isinstance(part, Text))
            await self.sessions.rewrite(tx, session_id, [replace(old, parts=(*others, Text(text)))])
        if not old.text:
            return
        if session := await conversations.session(tx, session_id):
            titles.follow(tx, session, old.text, text or DELETED)
        for other_session, later in await messages.quoting(tx, session_id, old.id):
            parts = tuple(_requoted(part, old.text, text or DELETED) for part in later.parts)
            if parts != later.parts:
                await self.sessions.rewrite(tx, other_session, [replace(later, parts=parts)])

    async def react(self, tx: Transaction, reaction: Reaction) -> None:
        answered = await outbox.turn_of(tx, reaction.place, reaction.message_id)
        conversation = answered and await conversations.get(tx, answered[1])
        if not answered or not conversation:
            return
        record, _ = await self.people.identify(tx, reaction.place.platform, reaction.sender)
        if scope := await self.people.scope(tx, record.id, conversation):
            for hook in self.hooks.reacted:
                await hook(tx, scope, answered[0], reaction)

    async def move(self, tx: Transaction, moved: ChatMoved) -> None:
        old, new = Place(moved.platform, moved.old), Place(moved.platform, moved.new)
        conversation = await conversations.get(tx, old.key)
        if conversation is None or conversation.room is None:
            return
        if begun := await conversations.get(tx, new.key):
            await self.sessions.leave(tx, begun)
        room: Room = replace(conversation.room, id=moved.new)
        conversations.save_room(tx, room)
        conversations.move_chat(tx, old, new)
        outbox.move_chat(tx, old, new)
        await self.sessions.move_audience(tx, conversation.room.audience, room.audience)
        self.dispatcher.interrupt(tx, TURNS, old.key)
        self.dispatcher.wake(tx, TURNS, new.key)
        self.dispatcher.wake(tx, outgoing.QUEUE, new.chat_key)


def _requoted(part: Part, old: str, new: str) -> Part:
    """Somebody's words stand in a quote as a whole line, after their name."""
    if not isinstance(part, Outside):
        return part
    return replace(part, text=f"{part.text}\n".replace(f": {old}\n", f": {new}\n")[:-1])
