"""Commands that steer the conversation in which they are typed."""

from dataclasses import replace
from datetime import datetime

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.commands.registry import Ask, Call, Command, Reply
from talaria.core.commands.waiting import drop_private, overtaken
from talaria.core.conversation.sessions import Sessions
from talaria.core.errors import Invalid, WrongUsage
from talaria.core.hooks import Hooks
from talaria.core.learning.scans import mask_secrets
from talaria.core.markup import counted, literal, shortened
from talaria.core.parts import Context, Image, Message, Outside
from talaria.core.ports import Database, Transaction
from talaria.core.store import conversations, inbox, messages, turns
from talaria.core.store.conversations import Conversation
from talaria.core.types import Role

LISTED_SESSIONS = 15
RESUMABLE_SESSIONS = 5000
SCANNED_CHARACTERS = 4000  # of a message that is quoted; a secret is known only when it is whole


@serviceclass
class ConversationCommands:
    db: Database
    config: Config
    sessions: Sessions
    hooks: Hooks

    def all(self) -> list[Command]:
        return [
            Command("new", "Start a fresh conversation", self.new),
            Command("stop", "Stop what I am working on", self.stop),
            Command("retry", "Answer your last message again", self.retry),
            Command("undo", "Take back the last exchange", self.undo),
            Command("steer", "Add to what I am working on", self.steer, "TEXT", read_only=True),
            Command("sessions", "List earlier conversations", self.list_sessions, read_only=True),
            Command("resume", "Go on with an earlier conversation", self.resume, "ID"),
            Command("private", "Talk without anything being kept or learned", self.private),
        ]

    async def new(self, call: Call) -> Reply:
        async with self.db.transaction() as tx:
            conversation = await self._controlled(tx, call)
            erased = await drop_private(tx, conversation)
            await self.sessions.begin(tx, conversation, private=False)
        return Reply(f"{erased}Started a new conversation.")

    async def private(self, call: Call) -> Reply:
        if call.session.private:
            return Reply("This conversation is private already. /new ends and erases it.")
        if call.scope.room and not call.scope.person.role.covers(Role.MEMBER):
            raise Invalid("That would erase what others say here, so only a member can do it.")
        async with self.db.transaction() as tx:
            await self.sessions.begin(tx, await self._controlled(tx, call), private=True)
        return Reply(
            "This conversation is now private: I learn nothing from it, and it cannot be searched."
            " /new ends and erases it."
        )

    async def stop(self, call: Call) -> Reply:
        async with self.db.transaction() as tx:
            conversation = await self._controlled(tx, call)
            if conversation.running_turn:
                return Reply("Stopped.", replaces=await self.sessions.stop(tx, conversation))
            waiting = await overtaken(tx, conversation)
            own = [entry for entry in waiting if entry.person_id == call.scope.person.id]
            inbox.finish(tx, own)
        if own:
            return Reply(f"Stopped. I will not answer your last {counted(len(own), 'message')}.")
        return Reply("Nothing is running.")

    async def undo(self, call: Call) -> Reply:
        asked = await self._take_back(call, retrying=False)
        opening = shortened(mask_secrets(asked[0].text[:SCANNED_CHARACTERS]), 60)
        return Reply(f"Undid the exchange that began “{literal(opening)}”.")

    async def retry(self, call: Call) -> Reply:
        asked = await self._take_back(call, retrying=True)
        carried = tuple(
            part
            for message in asked
            for part in message.parts
            if isinstance(part, Outside | Image)
            or (isinstance(part, Context) and not part.passing and part.label != "message")
        )
        return Reply(ask=Ask("\n\n".join(message.text for message in asked), carried))

    async def steer(self, call: Call) -> Reply:
        if not call.text:
            raise WrongUsage("Say what to change, as in `/steer use last year's figures`.")
        conversation = await conversations.get(self.db, call.place.key)
        busy = conversation and conversation.running_turn
        return Reply(
            "I will take that in at my next step." if busy else "", ask=Ask(call.text, steer=True)
        )

    async def list_sessions(self, call: Call) -> Reply:
        recent = await conversations.recent_sessions(self.db, call.scope, LISTED_SESSIONS)
        # A title is the start of a message, which keeps a pasted secret until its epoch ends.
        recent = [replace(session, title=mask_secrets(session.title)) for session in recent]
        zone = self.config.zone(call.scope.profile, call.scope.person.timezone)
        lines = [
            f"- `{session.id[:8]}` {datetime.fromtimestamp(session.active_at, zone):%d %b %H:%M}"
            f" {literal(session.title)}{' (this one)' if session.id == call.session.id else ''}"
            for session in recent
        ]
        data = [{"id": s.id, "title": s.title, "active_at": s.active_at} for s in recent]
        if not lines:
            return Reply("There are no earlier conversations here.", data=data)
        return Reply("\n".join([*lines, "", "Go on with one by `/resume ID`."]), data=data)

    async def resume(self, call: Call) -> Reply:
        if not (wanted := call.text.strip("`").lower()):
            raise WrongUsage("Say which, as in `/resume ID`. /sessions lists them.")
        async with self.db.transaction() as tx:
            known = await conversations.recent_sessions(tx, call.scope, RESUMABLE_SESSIONS)
            found = [session for session in known if session.id.startswith(wanted)]
            if len(found) != 1:
                raise Invalid("There is no such conversation here. /sessions lists them.")
            session = found[0]
            if session.id == call.session.id:
                return Reply("That is this conversation.")
            holder = await conversations.get(tx, session.conversation)
            if holder and holder.session.id == session.id:  # a session has one runner, so it moves
                if holder.running_turn:
                    raise Invalid("I am working in that conversation just now.")
                await self.sessions.begin(tx, holder)
            conversation = await self._controlled(tx, call)
            erased = await drop_private(tx, conversation)
            await self.sessions.leave(tx, conversation)
            conversations.make_current(tx, call.place, session, self.sessions.clock.now())
        return Reply(f"{erased}Resumed “{literal(mask_secrets(session.title))}”.")

    async def _controlled(self, tx: Transaction, call: Call) -> Conversation:
        """The conversation, if the caller may interrupt what is running in it."""
        conversation = await conversations.get(tx, call.place.key)
        assert conversation
        if conversation.running_turn:
            _check_asker(call, (await turns.get(tx, conversation.running_turn)).person_id)
        return conversation

    async def _take_back(self, call: Call, *, retrying: bool) -> list[Message]:
        """Undo the last turn, and return what the person said in it."""
        async with self.db.transaction() as tx:
            conversation = await self._controlled(tx, call)
            await self.sessions.stop(tx, conversation)
            live = await messages.live(tx, conversation.session.id)
            asked = [m for m in live if m.role == "user" and m.person_id and m.turn_id]
            if not asked or (turn_id := asked[-1].turn_id) is None:
                raise Invalid("There is no exchange to take back.")
            _check_asker(call, asked[-1].person_id)
            ids = [message.id for message in live if message.turn_id == turn_id]
            messages.set_state(tx, ids, "undone")
            await self.sessions.changed(tx, conversation.session.id, ids)
            for hook in self.hooks.turn_undone:
                await hook(tx, turn_id, retrying)
        return [message for message in asked if message.turn_id == turn_id]


def _check_asker(call: Call, asker: str | None) -> None:
    person = call.scope.person
    if person.id != asker and person.role is not Role.OWNER:
        raise Invalid("Only the person who asked, or an owner, can do that.")
