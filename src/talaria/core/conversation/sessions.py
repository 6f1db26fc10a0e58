"""The life of a session: its beginning, its epochs, and its end."""

import asyncio
from collections.abc import Sequence
from dataclasses import field, replace

from talaria.config.home import DEFAULT_PROFILE
from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.clock import Clock
from talaria.core.conversation.outbox import Outbox
from talaria.core.conversation.queues import TURNS
from talaria.core.hooks import Hooks
from talaria.core.ids import new_id
from talaria.core.markup import literal
from talaria.core.parts import Context, Message, Part
from talaria.core.ports import Dispatcher, Transaction
from talaria.core.store import conversations, messages, turns
from talaria.core.store.conversations import Conversation
from talaria.core.turn import Session, Turn
from talaria.core.types import LOCAL_PLATFORMS, SHARED, Outgoing, Person, Place, Role, Room, Scope

REROUTED = "This chat now goes to the profile {}, so I stopped what I was doing. Ask again."


@serviceclass
class Sessions:
    config: Config
    hooks: Hooks
    outbox: Outbox
    dispatcher: Dispatcher
    clock: Clock
    erased: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when rows were erased that the database's log may still hold."""
    epochs_ended: int = 0  # by this process

    async def open(
        self, tx: Transaction, place: Place, audience: str, room: Room | None = None
    ) -> Conversation:
        """The conversation at a place, begun if need be, and under the profile it is routed to."""
        found = await conversations.get(tx, place.key)
        if room and (found is None or found.room != room):
            conversations.save_room(tx, room)
        profile = self._route(place, room, found.chosen_profile if found else None)
        if found is None:
            return self.start(tx, Conversation(place, self.new(place, profile, audience), room))
        if found.room != room:
            found = replace(found, room=room)
        if (found.session.profile, found.session.audience) != (profile, audience):
            if found.running_turn and found.session.audience == audience:
                self.outbox.put(tx, place, Outgoing(REROUTED.format(literal(profile))))
            return await self.begin(tx, found, profile=profile, audience=audience)
        return found

    def new(self, place: Place, profile: str, audience: str) -> Session:
        now = self.clock.now()
        return Session(
            new_id() + new_id()[:4], profile, audience, place.key, "chat", False, "", now, now
        )

    def start(self, tx: Transaction, conversation: Conversation) -> Conversation:
        """Store the conversation's new session, and make it the current one."""
        conversations.add_session(tx, conversation.session)
        conversations.make_current(tx, conversation.place, conversation.session, self.clock.now())
        return conversation

    async def begin(
        self,
        tx: Transaction,
        conversation: Conversation,
        *,
        profile: str = "",
        audience: str = "",
        private: bool | None = None,
    ) -> Conversation:
        """End the current session and start an empty one.

        Unless `private` says otherwise, privacy carries over: a new route or account must not
        end it behind the person's back.
        """
        old = conversation.session
        private = old.private if private is None else private
        await self.leave(tx, conversation)
        session = self.new(conversation.place, profile or old.profile, audience or old.audience)
        fresh = Conversation(
            conversation.place, replace(session, private=private), conversation.room
        )
        return self.start(tx, fresh)

    async def leave(self, tx: Transaction, conversation: Conversation) -> None:
        """End the current session. A private one is erased."""
        await self.stop(tx, conversation)
        session = conversation.session
        await self.end_epoch(tx, session)
        for hook in self.hooks.session_ended:
            await hook(tx, session)
        if session.private:
            await self.erase(tx, session)

    async def stop(self, tx: Transaction, conversation: Conversation) -> str:
        """End the running turn, wherever it runs, by taking its lease. Returns its preview."""
        if conversation.running_turn is None:
            return ""
        row = await turns.get(tx, conversation.running_turn)
        session = conversation.session
        scope = Scope(session.profile, Person(row.person_id, "", Role.GUEST), conversation.room)
        turn = Turn(scope, session, conversation.place, id=row.id, started_at=row.started_at)
        turn.origin = "job" if session.kind == "job" else "chat"
        turn.messages = await messages.live(tx, session.id)
        stopped = Context(
            "The person stopped this work. Do not take it up again unasked.", "stopped"
        )
        await messages.add(
            tx, session.id, Message("user", (stopped,), 0, row.id, sent_at=self.clock.now())
        )
        turns.end(tx, turn, "stopped", self.clock.now())
        for hook in self.hooks.turn_ended:
            await hook(tx, turn, "stopped")
        self.dispatcher.interrupt(tx, TURNS, conversation.id)
        return row.preview

    async def end_epoch(self, tx: Transaction, session: Session) -> None:
        """Let the next call write a new prompt, and withdraw what rode on this epoch's turns."""
        for message in await messages.with_riders(tx, session.id):
            messages.rewrite(tx, message.without_riders())
        self.epochs_ended += 1
        conversations.thaw(tx, session.id)
        for hook in self.hooks.epoch_ended:
            await hook(tx, session)

    async def end_epochs(self, tx: Transaction, profile: str, audience: str = SHARED) -> None:
        """End an audience's epochs, or with `SHARED` all of the profile's."""
        for session in await conversations.in_epoch(tx, profile, audience):
            await self.end_epoch(tx, session)

    async def compress(
        self, tx: Transaction, session: Session, ids: Sequence[int], summary: tuple[Part, ...]
    ) -> None:
        """Put a summary in the place of these messages, which stay stored. It ends the epoch."""
        row = await messages.add(
            tx, session.id, Message("summary", summary, sent_at=self.clock.now())
        )
        messages.set_position(tx, row.id, ids[-1])
        messages.set_state(tx, ids, "compressed")
        await self.end_epoch(tx, session)

    async def rewrite(self, tx: Transaction, session_id: str, changed: Sequence[Message]) -> None:
        """Replace what these messages hold, leaving no copy of the old."""
        for message in changed:
            messages.rewrite(tx, message)
        await self.changed(tx, session_id, [message.id for message in changed])

    async def erase(self, tx: Transaction, session: Session) -> None:
        ids = await messages.ids_in(tx, session.id)
        conversations.remove_session(tx, session.id)
        await self.changed(tx, session.id, ids)

    async def changed(self, tx: Transaction, session_id: str, ids: Sequence[int]) -> None:
        conversations.revise(tx, session_id)
        for hook in self.hooks.messages_changed:
            await hook(tx, ids)
        tx.after_commit(self.erased.set)

    async def move_audience(self, tx: Transaction, old: str, new: str) -> None:
        conversations.move_audience(tx, old, new)
        for hook in self.hooks.audience_moved:
            await hook(tx, old, new)
        for profile in self.config.profiles:
            await self.end_epochs(tx, profile, new)

    def _route(self, place: Place, room: Room | None, chosen: str | None) -> str:
        routes = self.config().routes
        wishes = (
            chosen,
            place.chat if place.platform in LOCAL_PLATFORMS else None,
            routes.get(place.key),
            routes.get(place.chat_key),
            room and routes.get(f"{room.platform}:{room.id}"),
            routes.get(place.platform),
        )
        known = self.config.profiles
        return next((wish for wish in wishes if wish in known), None) or DEFAULT_PROFILE
