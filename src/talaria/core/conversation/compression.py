"""Keeps a conversation within the model's window. Either a summary commits, or nothing changes."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import field, replace

import structlog

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.clock import MINUTE, Clock
from talaria.core.commands.registry import Call, Command, Reply
from talaria.core.conversation.compression_plan import Plan, limit_for, plan
from talaria.core.conversation.compression_summary import Summariser
from talaria.core.conversation.models import Models
from talaria.core.conversation.redaction import redacted, secrets_in
from talaria.core.conversation.sessions import Sessions
from talaria.core.conversation.sizes import fixed_tokens, message_tokens
from talaria.core.errors import ContextOverflow, Invalid, OverBudget, Refused
from talaria.core.learning.scans import mask_secrets
from talaria.core.markup import counted
from talaria.core.parts import Context, Message, ModelInfo, Outside, Part
from talaria.core.ports import Database, Transaction
from talaria.core.store import conversations, messages, summaries, turns
from talaria.core.store.usage import Payer
from talaria.core.tools.registry import ToolRegistry
from talaria.core.turn import Turn
from talaria.core.types import Role

log = structlog.get_logger()

PAUSE = 10 * MINUTE  # after a failure, unless the request no longer fits at all

_LABEL = "summary"
_PREFACE = Context(
    "Earlier messages were replaced by these notes. What they list as done has been answered: do"
    " not do it again. Carry on with the person's latest request. `session_search` finds the"
    " original words.",
    "compression",
)
_WITHDRAWN = Context(
    "The notes on earlier messages were erased at someone's request. `session_search` finds what"
    " is left of those messages.",
    "compression",
)

Adviser = Callable[[Turn, Sequence[Message]], Awaitable[str]]


@serviceclass
class Compression:
    db: Database
    config: Config
    models: Models
    tools: ToolRegistry
    sessions: Sessions
    clock: Clock
    advisers: list[Adviser] = field(default_factory=list)
    """Shown the messages that are about to go, without secrets. Says what the summary must keep."""
    _paused: dict[str, float] = field(default_factory=dict)

    @property
    def command(self) -> Command:
        summary = "Summarise the older part of this conversation"
        return Command("compress", summary, self._on_request, "[WHAT TO KEEP]", Role.MEMBER)

    async def make_room(self, turn: Turn, overflowed: bool) -> bool:
        settings = self.config(turn.scope.profile).compression
        if not settings.enabled:
            return False
        if not overflowed and self._is_paused(turn):
            return False
        model = await self.models.describe(turn.scope.profile)
        size, crowded = message_tokens(turn.messages), len(turn.messages) > settings.max_messages
        # The fixed part is measured only when the messages are large enough for it to matter.
        lowest_limit = limit_for(model.context_tokens, model.context_tokens, settings)
        if not (overflowed or crowded or size > lowest_limit):
            return False
        limit = self._limit(turn, model)
        if not (overflowed or crowded or size > limit):
            return False
        limit = min(limit, size) if crowded else limit
        if (chosen := plan(turn.messages, turn.id, limit, settings, forced=overflowed)) is None:
            return False
        try:
            await self._compress(turn, chosen, last_resort=overflowed)
        except Refused as error:
            log.warning("A conversation could not be compressed", reason=str(error))
            self._pause(turn)
            if overflowed:
                raise Refused(
                    "This conversation no longer fits the model's window, and it could not be"
                    f" summarised. {error} Nothing was lost: try again, or send /new."
                ) from error
            return False
        except Invalid:
            pass  # the transcript changed under it, so the turn has to read it again too
        return True

    async def person_forgotten(self, tx: Transaction, person_id: str) -> None:
        for session_id, summary in await summaries.telling_of(tx, person_id):
            await self.sessions.rewrite(tx, session_id, [replace(summary, parts=(_WITHDRAWN,))])

    async def _on_request(self, call: Call) -> Reply:
        conversation = await conversations.get(self.db, call.place.key)
        if conversation and conversation.running_turn:
            raise Invalid("I am working just now. Send /compress again when I have answered.")
        live = await messages.live(self.db, call.session.id)
        turn = Turn(call.scope, call.session, call.place, messages=live)
        limit = self._limit(turn, await self.models.describe(call.scope.profile))
        chosen = plan(live, None, limit, self.config(call.scope.profile).compression, forced=True)
        if chosen is None:
            return Reply("There is too little to compress.")
        try:
            freed = await self._compress(turn, chosen, call.text)
        except Refused as error:
            raise Refused(f"Nothing was compressed, and nothing was lost. {error}") from error
        return Reply(
            f"Compressed {counted(len(chosen.middle), 'message')} into a summary, which frees"
            f" about {counted(freed, 'token')}."
        )

    async def _compress(
        self, turn: Turn, chosen: Plan, focus: str = "", *, last_resort: bool = False
    ) -> int:
        """Returns the tokens freed. Raises `Refused` if no summary could be had."""
        middle = [message.without_riders() for message in chosen.middle]
        shown, focus = await asyncio.to_thread(
            lambda: (redacted(middle, secrets_in(turn.messages)), mask_secrets(focus))
        )
        advisers = () if turn.session.private else self.advisers
        advice = [focus, *[await adviser(turn, shown) for adviser in advisers]]
        summariser = Summariser(self.models, Payer.of(turn, "summary"), last_resort)
        try:
            text = await summariser.write(shown, chosen.summary_tokens, "\n".join(advice).strip())
        except (ContextOverflow, OverBudget) as error:
            raise Refused(str(error)) from error
        outside = any(message.holds_outside for message in middle)
        notes: Part = Outside(_LABEL, text) if outside else Context(text, _LABEL)
        freed = message_tokens(middle) - message_tokens([Message("summary", (_PREFACE, notes))])
        if freed <= 0:
            raise Refused("The summary would be no shorter than the messages.")
        async with self.db.transaction() as tx:
            if turn.id is not None:
                await turns.hold(tx, turn)
            ids = [message.id for message in middle]
            current = {m.id: m.without_riders() for m in await messages.live(tx, turn.session.id)}
            if [current.get(message_id) for message_id in ids] != middle:
                raise Invalid("The conversation changed meanwhile, so nothing was compressed.")
            await self.sessions.compress(tx, turn.session, ids, (_PREFACE, notes))
        return freed

    def _limit(self, turn: Turn, model: ModelInfo) -> int:
        tools = self.tools.offered(turn.scope.person.role, turn.tools) if model.calls_tools else ()
        fixed = fixed_tokens(turn.session.prompt or (), tools)
        return limit_for(model.context_tokens, fixed, self.config(turn.scope.profile).compression)

    def _is_paused(self, turn: Turn) -> bool:
        return self._paused.get(turn.session.id, 0) > self.clock.now()

    def _pause(self, turn: Turn) -> None:
        now = self.clock.now()
        self._paused = {session: until for session, until in self._paused.items() if until > now}
        self._paused[turn.session.id] = now + PAUSE
