"""Puts a stretch of conversation before a reviewing model, in the cheaper of two ways."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import field, replace

from talaria.config.loading import Config
from talaria.core.classes import serviceclass, valueclass
from talaria.core.clock import MINUTE, Clock
from talaria.core.conversation import digest
from talaria.core.conversation.prompt import Prompts
from talaria.core.conversation.redaction import redacted, secrets_in
from talaria.core.conversation.sizes import fixed_tokens, message_tokens, text_tokens
from talaria.core.learning.review import briefs
from talaria.core.learning.review.briefs import Brief
from talaria.core.markup import counted, fenced
from talaria.core.parts import Context, Message, ModelInfo, Text, ToolResult, ToolSpec
from talaria.core.ports import Reader
from talaria.core.store import reviews
from talaria.core.tools.registry import ToolRegistry
from talaria.core.turn import Turn

CACHE_LIFE = 5 * MINUTE  # after that, providers charge for the whole prefix again
WINDOW_SHARE = 0.7  # the rest is for the skills that it reads and writes
SMALLEST_DIGEST, LARGEST_DIGEST = 300, 24_000  # tokens
LONGEST_LINE = 2000  # characters
LEAD_IN = 2  # earlier messages, since a correction is about what came before it

Guide = Callable[[Turn], Awaitable[str]]


@valueclass
class Frame:
    """The start of a review's exchange with its model."""

    system: Sequence[str]
    messages: list[Message]
    tools: Sequence[ToolSpec]
    evidence: list[Message]  # the stored messages that it rests on
    covered: int  # how many messages of the stretch it shows


@serviceclass
class Framing:
    db: Reader
    config: Config
    prompts: Prompts
    registry: ToolRegistry
    clock: Clock
    guides: list[Guide] = field(default_factory=list)
    """Advice for a review that may change skills. The turn holds the messages under review."""

    async def frame(
        self, turn: Turn, brief: Brief, stretch: Sequence[Message], model: ModelInfo, shrink: int
    ) -> Frame:
        """`turn` holds the live messages. Each step of `shrink` halves what is shown."""
        reviewed = replace(turn, messages=[message.without_riders() for message in stretch])
        task = await self._task(reviewed, brief)
        stopped = await reviews.stopped_turns(self.db, turn.session.id)
        earlier = [m for m in turn.messages if m.id < stretch[0].id and m.turn_id not in stopped]
        unstopped = all(message.turn_id not in stopped for message in turn.messages)
        if unstopped and not shrink and self._has_warm_prefix(turn, brief, stretch, model):
            frame = await asyncio.to_thread(self._on_prefix, turn, task, stretch, earlier)
            size = fixed_tokens(frame.system, frame.tools) + message_tokens(frame.messages)
            if size < model.context_tokens * 0.9:
                return frame
        system = await self.prompts.write(briefs.REVIEWER, turn.scope, turn.place)
        names = brief.tools if model.calls_tools else frozenset()
        tools = self.registry.offered(turn.scope.person.role, names)
        closing = briefs.CLOSING if model.calls_tools else _closing_in_json(brief)
        free = model.context_tokens * WINDOW_SHARE - fixed_tokens((*system, task, closing), tools)
        tokens = max(SMALLEST_DIGEST, int(min(free, LARGEST_DIGEST)) >> shrink)
        reading = await asyncio.to_thread(_read, turn, earlier, stretch, tokens, brief.requested)
        text = "\n\n".join([task, f"{digest.LEGEND}\n{reading.text}", closing])
        evidence = [_unread(message) for message in reading.messages]
        return Frame(system, [Message("user", (Text(text),))], tools, evidence, reading.covered)

    async def _task(self, turn: Turn, brief: Brief) -> str:
        guides = self.guides if brief.tools >= briefs.SKILL_TOOLS else ()
        advice = [await guide(turn) for guide in guides]
        room = briefs.IN_A_ROOM if turn.scope.room else ""
        return "\n\n".join(filter(None, [brief.text, room, *advice]))

    def _has_warm_prefix(
        self, turn: Turn, brief: Brief, stretch: Sequence[Message], model: ModelInfo
    ) -> bool:
        session = turn.session
        return (
            brief.origin == "review"
            and model.calls_tools
            and self.config(session.profile).auxiliary_model is None
            and session.prompt is not None
            and self.clock.now() - session.active_at < CACHE_LIFE
            and {message.id for message in stretch} <= {message.id for message in turn.messages}
        )

    def _on_prefix(
        self, turn: Turn, task: str, stretch: Sequence[Message], earlier: Sequence[Message]
    ) -> Frame:
        """The chat's own last request with the task added, so that a provider's cache serves it."""
        shown = redacted([message for message in turn.messages if message.id <= stretch[-1].id])
        asked = sum(message.role == "user" and bool(message.text) for message in stretch)
        scope = (
            f"All but the last {counted(asked, 'exchange')} was reviewed before." if earlier else ""
        )
        text = "\n\n".join(filter(None, [task, scope, briefs.CLOSING]))
        tools = self.registry.offered(turn.scope.person.role)
        messages = [*shown, Message("user", (Text(text),))]
        return Frame(turn.session.prompt or (), messages, tools, shown, len(stretch))


@valueclass
class _Reading:
    text: str
    messages: list[Message]
    covered: int


def _read(
    turn: Turn, earlier: Sequence[Message], stretch: Sequence[Message], tokens: int, newest: bool
) -> _Reading:
    """As much of the stretch as fits: its start, or its end if `newest`."""
    lead_in = [message for message in earlier if message.text][-LEAD_IN:]
    clean = redacted([m.without_riders() for m in (*lead_in, *stretch)], secrets_in(turn.messages))
    longest = min(LONGEST_LINE, tokens // 2)
    lines = {message.id: _within(digest.lines_of(message, longest), tokens) for message in clean}
    costs = {message_id: sum(map(text_tokens, own)) for message_id, own in lines.items()}
    lead_in, taken = clean[: len(lead_in)], clean[len(lead_in) :]
    if (lead_cost := sum(costs[message.id] for message in lead_in)) > tokens // 4:
        lead_in, lead_cost = [], 0
    step = -1 if newest else 1
    taken = _fitting(taken[::step], costs, tokens - lead_cost)[::step]
    sections = {"reviewed-before": lead_in, "conversation": taken}
    text = "\n".join(
        fenced(tag, "\n".join(line for message in shown for line in lines[message.id]))
        for tag, shown in sections.items()
        if shown
    )
    return _Reading(text, [*lead_in, *taken], len(taken))


def _fitting(messages: list[Message], costs: dict[int, int], tokens: int) -> list[Message]:
    """At least one message, and whole turns where a turn fits."""
    whole = 0
    for index, message in enumerate(messages):
        if index and message.turn_id != messages[index - 1].turn_id:
            whole = index
        if (tokens := tokens - costs[message.id]) < 0 and index:
            return messages[: whole or index]
    return messages


def _within(lines: list[str], tokens: int) -> list[str]:
    """A message that is too large by itself loses its middle."""
    while len(lines) > 1 and sum(map(text_tokens, lines)) > tokens:
        keep = len(lines) * 3 // 8
        lines = lines[: max(keep, 1)] + lines[len(lines) - keep :]
    return lines


def _unread(message: Message) -> Message:
    """A digest clips results, so a skill that one held must be read again before it is changed."""
    parts = (
        replace(p, text="") if isinstance(p, ToolResult | Context) else p for p in message.parts
    )
    return replace(message, parts=tuple(parts))


def _closing_in_json(brief: Brief) -> str:
    forms = (form for tool, form in briefs.JSON_FORMS.items() if tool in brief.tools)
    return "\n".join([briefs.CLOSING_IN_JSON, *forms])
