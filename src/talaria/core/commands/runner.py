"""Runs commands. They have a queue of their own, so none waits behind a turn."""

import difflib
from collections.abc import Sequence
from dataclasses import replace

import structlog

from talaria.core.classes import serviceclass
from talaria.core.commands.registry import (
    NO_CHAT,
    Ask,
    Call,
    Command,
    CommandRegistry,
    Reply,
    parse,
)
from talaria.core.conversation.notices import Notices
from talaria.core.conversation.outbox import Outbox, answering
from talaria.core.conversation.queues import COMMANDS, TURNS
from talaria.core.conversation.sessions import Sessions
from talaria.core.errors import Invalid, StoreUnavailable, TalariaError, WrongUsage
from talaria.core.hooks import Hooks
from talaria.core.markup import literal, literal_outside_code
from talaria.core.people.directory import People
from talaria.core.ports import Database, Dispatcher, Queue
from talaria.core.store import conversations, inbox
from talaria.core.store.inbox import Entry, Received, Refusal
from talaria.core.types import LOCAL_OWNER, Inbound, Outgoing, Place, Role, person_audience

log = structlog.get_logger()

LONG_FOR_A_ROOM = 3000  # characters; more than this goes to the asker alone
_INTERRUPTED = (
    "I was restarted while running `/{}`. Check whether it took effect before you repeat it."
)


@serviceclass
class CommandRunner:
    db: Database
    registry: CommandRegistry
    people: People
    sessions: Sessions
    outbox: Outbox
    notices: Notices
    hooks: Hooks
    dispatcher: Dispatcher

    @property
    def queue(self) -> Queue:
        return Queue(COMMANDS, self.drain, self._due)

    async def _due(self) -> Sequence[str]:
        return await inbox.conversations_with(self.db, "command")

    async def local_call(self, profile: str, platform: str = "terminal") -> Call:
        """The local owner's standing, for the command line and the API."""
        place = Place(platform, profile, NO_CHAT)
        async with self.db.transaction() as tx:
            conversation = await self.sessions.open(tx, place, person_audience(LOCAL_OWNER))
            scope = await self.people.scope(tx, LOCAL_OWNER, conversation)
        assert scope
        return Call(scope, place, conversation.session)

    async def run_local(self, profile: str, line: str, platform: str = "terminal") -> Reply:
        """Run a line such as `/memory pending` as the local owner. Raises `TalariaError`."""
        call = await self.local_call(profile, platform)
        name, rest = parse(line) or (line, "")
        if (found := await self._find(call, name, rest)) is None:
            raise WrongUsage(self._unknown(name))
        return await self._run(*found)

    async def drain(self, conversation_id: str) -> float | None:
        entries = await inbox.unanswered(self.db, conversation_id)
        if (entry := next((e for e in entries if e.kind == "command"), None)) is None:
            return None
        inbound = entry.received.inbound
        reply, refusal = await self._attempt(entry)
        place = await self._destination(entry, reply)
        async with self.db.transaction() as tx:
            if not await inbox.is_open(tx, entry):
                return 0
            if ask := reply.ask:
                asked = Received(replace(inbound, text=self.outbox.mask(ask.text)), ask.context)
                inbox.rewrite(tx, entry, asked, "steer" if ask.steer else "message")
            else:
                inbox.finish(tx, [entry])
            if refusal:
                inbox.note_refusal(tx, entry, refusal)
            message = Outgoing(reply.text, reply.buttons, reply.files, "command")
            if place != inbound.place:
                if place:
                    self.outbox.put(tx, place, message)
                message = Outgoing(_redirected(inbound, place), kind="command")
            if message.text or message.files:
                self.outbox.put(
                    tx, inbound.place, answering(inbound, message), replaces=reply.replaces
                )
            self.dispatcher.wake(tx, TURNS, conversation_id)
        return 0

    async def _attempt(self, entry: Entry) -> tuple[Reply, Refusal | None]:
        try:
            return await self._answer(entry), None
        except StoreUnavailable:
            raise
        except TalariaError as error:
            reply = Reply(literal_outside_code(str(error)))
            return reply, "misused" if isinstance(error, WrongUsage) else "refused"
        except Exception:
            name, _ = parse(entry.received.inbound.text) or ("", "")
            log.exception("A command failed", command=name)
            return Reply("That command failed on my side. The log has the details."), "refused"

    async def _answer(self, entry: Entry) -> Reply:
        inbound = entry.received.inbound
        name, rest = parse(inbound.text) or ("", "")
        conversation = await conversations.get(self.db, inbound.place.key)
        scope = conversation and await self.people.scope(self.db, entry.person_id, conversation)
        if not conversation or not scope:
            return Reply()
        call = Call(scope, inbound.place, conversation.session)
        if (found := await self._find(call, name, rest)) is None:
            if inbound.text.lstrip().startswith("!"):  # such as "!great job"
                return Reply(ask=Ask(inbound.text))
            raise WrongUsage(self._unknown(name))
        command, call = found
        if not command.read_only:
            if entry.started:
                raise Invalid(_INTERRUPTED.format(command.name))
            async with self.db.transaction() as tx:
                inbox.start(tx, [entry])
        return await self._run(command, call)

    async def _find(self, call: Call, name: str, rest: str) -> tuple[Command, Call] | None:
        for hook in self.hooks.before_turn:
            await hook(call.scope.profile)
        found = await self.registry.find(name, rest, call.scope)
        return (found[0], replace(call, text=found[1].strip())) if found else None

    @staticmethod
    async def _run(command: Command, call: Call) -> Reply:
        if not call.scope.person.role.covers(command.role):
            who = "an owner" if command.role is Role.OWNER else "a member"
            raise Invalid(f"Only {who} can use /{command.name}.")
        return await command.run(call)

    async def _destination(self, entry: Entry, reply: Reply) -> Place | None:
        inbound = entry.received.inbound
        if inbound.room is None or not (reply.personal or len(reply.text) > LONG_FOR_A_ROOM):
            return inbound.place
        try:
            if adapter := self.outbox.platforms.get(inbound.place.platform):
                return await adapter.private_place(inbound.sender.id)
        except TalariaError as error:
            log.warning("No private chat could be opened", reason=str(error))
        return await self.notices.home_of(self.db, entry.person_id)

    def _unknown(self, name: str) -> str:
        near = difflib.get_close_matches(name, [line.name for line in self.registry.menu()], 1)
        advice = f"Did you mean /{near[0]}?" if near else "See /help."
        return f"There is no command /{name}. {advice}"


def _redirected(inbound: Inbound, place: Place | None) -> str:
    name = literal(inbound.sender.name)
    if place is None:
        return f"{name}, that answer is for you alone. Ask me in a private chat."
    return f"{name}, I sent that to you privately. If it has not come, write to me there first."
