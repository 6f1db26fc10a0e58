"""One review: a short exchange with a model that can reach memory and skills, and nothing else."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

import structlog

from talaria.core.classes import serviceclass
from talaria.core.conversation.models import Models
from talaria.core.conversation.request import build_request
from talaria.core.conversation.sizes import answer_limit
from talaria.core.errors import Invalid
from talaria.core.knowledge.lessons import Skill
from talaria.core.knowledge.library import Library
from talaria.core.learning.review.briefs import Brief
from talaria.core.learning.review.framing import Frame, Framing
from talaria.core.learning.review.objections import objection
from talaria.core.learning.review.written_calls import calls_in
from talaria.core.markup import fenced
from talaria.core.parts import Context, Message, Text, ToolCall, ToolResult
from talaria.core.ports import Reader
from talaria.core.store import reviews
from talaria.core.store.usage import Payer
from talaria.core.tools.executor import Executor
from talaria.core.turn import Turn

log = structlog.get_logger()

MOST_STEPS = 8
MOST_CALLS = 24
WRITERS = ("memory", "skill_manage")

Invitation = Callable[[Turn], Awaitable[Collection[str]]]


class Outdated(Invalid):
    """A message under review was erased or undone, so the review has to begin again."""


@dataclass
class Verdict:
    covered: int  # how many messages of the stretch were read
    results: list[ToolResult] = field(default_factory=list)

    @property
    def writes(self) -> list[ToolResult]:
        return [result for result in self.results if result.name in WRITERS]


@serviceclass
class Reviewer:
    db: Reader
    models: Models
    executor: Executor
    framing: Framing
    library: Library
    invitations: list[Invitation] = field(default_factory=list)
    """Names skills that a review may change although its messages are not about them."""

    async def examine(
        self, live: Turn, brief: Brief, stretch: Sequence[Message], shrink: int = 0
    ) -> Verdict:
        """Review as much of the stretch as fits. It leaves no trace in the chat's history."""
        profile = live.scope.profile
        model = await self.models.describe(profile, auxiliary=True)
        frame = await self.framing.frame(live, brief, stretch, model, shrink)
        turn = Turn(live.scope, live.session, live.place, brief.origin, tools=brief.tools)
        turn.messages = list(frame.evidence)
        if live.holds_outside:  # it may be out of the frame, and repeated by an answer within it
            turn.messages.append(Message("user", (Context("", outside=True),)))
        verdict = Verdict(frame.covered)
        await self._converse(turn, brief, frame, stretch, verdict)
        # A client learns that its model takes no tools only from the first refusal.
        if frame.tools and not (await self.models.describe(profile, auxiliary=True)).calls_tools:
            return await self.examine(live, brief, stretch, shrink)
        log.info("A review ended", kind=brief.origin, writes=len(verdict.writes))
        return verdict

    async def _converse(
        self, turn: Turn, brief: Brief, frame: Frame, stretch: Sequence[Message], verdict: Verdict
    ) -> None:
        exchange, made = list(frame.messages), set[tuple[str, str]]()
        model = await self.models.describe(turn.scope.profile, auxiliary=True)
        longest = answer_limit(model.context_tokens, model.context_tokens // 4)
        for step in range(MOST_STEPS):
            request = build_request(frame.system, exchange, frame.tools, images=model.sees_images)
            request = replace(request, max_tokens=longest)
            completion = await self.models.complete(Payer.of(turn), request, auxiliary=True)
            answer = replace(completion.message, turn_id=-1 - step)  # call ids may repeat
            written = [] if answer.calls else calls_in(answer.text)
            calls = (answer.calls or written)[: MOST_CALLS - len(verdict.results)]
            if all((call.name, call.arguments) in made for call in calls):
                return
            results = [await self._run(call, turn, brief, stretch) for call in calls]
            verdict.results += results
            if any(result.name == "skill_view" and not result.failed for result in results):
                made.clear()  # a change may have been refused for want of this
            made |= {(call.name, call.arguments) for call in calls}
            if not written:
                exchange += [answer, Message("tool", tuple(results), turn_id=answer.turn_id)]
            elif all(result.name in WRITERS and not result.failed for result in results):
                return
            else:
                exchange += [answer, _reported(results, brief)]

    async def _run(
        self, call: ToolCall, turn: Turn, brief: Brief, stretch: Sequence[Message]
    ) -> ToolResult:
        if call.name in WRITERS:
            skills = await self._uninvited(turn, stretch) if call.name == "skill_manage" else []
            if reason := await asyncio.to_thread(objection, call, brief, stretch, skills):
                return ToolResult(call.id, call.name, f"Not saved. {reason}", failed=True)
            if not await reviews.all_stand(self.db, [message.id for message in stretch]):
                raise Outdated("The conversation changed while I was reading it.")
        requested = brief.requested and call.name in WRITERS
        result = await self.executor.run(call, replace(turn, origin="chat") if requested else turn)
        turn.messages.append(Message("tool", (result,)))
        return result

    async def _uninvited(self, turn: Turn, stretch: Sequence[Message]) -> list[Skill]:
        reviewed = replace(turn, messages=[message.without_riders() for message in stretch])
        invited = {name for invite in self.invitations for name in await invite(reviewed)}
        return [s for s in (await self.library.view(turn.scope)).skills if s.name not in invited]


def _reported(results: Sequence[ToolResult], brief: Brief) -> Message:
    outcomes = [fenced("result", result.text, of=result.name) for result in results]
    lines = [f"[{brief.origin}] Results:", *outcomes, "Reply with any further calls, or with []."]
    return Message("user", (Text("\n".join(lines)),))
