"""A skill's past requests, read from the transcript as it stands now."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from talaria.core.classes import valueclass
from talaria.core.errors import Invalid
from talaria.core.knowledge.skills import INVOKED
from talaria.core.learning.outcomes.record import COMPLAINT, Verdict
from talaria.core.learning.outcomes.sources import did_work, source_of
from talaria.core.learning.review.triggers import is_correction
from talaria.core.learning.trials.contest import Contest
from talaria.core.parts import Context, Message, Part, Text, ToolCall, ToolResult
from talaria.core.ports import Reader
from talaria.core.store import trials
from talaria.core.store.trials import CaseRow
from talaria.core.types import Scope

CASES_READ = 20

Recording = Mapping[tuple[str, str], Sequence[ToolResult]]
"""What each call returned, each time that it was made."""


@valueclass
class Case:
    lead_in: Sequence[Message]  # the words of the exchange before
    request: Sequence[Message]
    steps: Sequence[Message]
    verdict: Verdict | None
    objection: str  # what the person said was wrong

    @property
    def asked(self) -> str:
        return "\n\n".join(message.text for message in self.request)

    @property
    def recording(self) -> Recording:
        results = {result.call_id: result for step in self.steps for result in step.results}
        recording: dict[tuple[str, str], list[ToolResult]] = {}
        for call in (call for step in self.steps for call in step.calls if call.id in results):
            recording.setdefault(key_of(call), []).append(results[call.id])
        return recording


async def cases_for(db: Reader, scope: Scope, contest: Contest) -> list[Case]:
    """Only those that the scope may read, so no audience's cases reach another."""
    source = contest.proposal and await source_of(db, contest.proposal)
    rows = await trials.cases(db, scope, contest.record, source.id if source else 0, CASES_READ)
    found = [_case(row, await trials.around(db, scope, row)) for row in rows]
    if cases := [case for case in found if case]:
        return cases
    raise Invalid(
        f"{contest.skill.name} has no past request that can be read here. Use it once, then retry."
    )


def key_of(call: ToolCall) -> tuple[str, str]:
    """The same for the same call, however its arguments are ordered and spaced."""
    try:
        given = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return call.name, call.arguments
    if isinstance(given, dict):
        given = {name: value for name, value in given.items() if value not in (None, "", {})}
        if call.name == "http_request":
            given["method"] = str(given.get("method", "GET")).upper()
    return call.name, json.dumps(given, sort_keys=True)


def _case(row: CaseRow, messages: Sequence[Message]) -> Case | None:
    own = [message for message in messages if message.turn_id == row.turn_id]
    request = [replace(m, parts=tuple(_asked(m))) for m in own if m.role == "user" and m.text]
    steps = [message for message in own if message.role != "user"]
    edited = any(call.name == "skill_manage" for step in steps for call in step.calls)
    if not request or (edited and not did_work(steps)):
        return None
    before = [m for m in messages if m.id < own[0].id and m.text and not m.calls]
    after = [m for m in messages if m.id > own[-1].id and m.role == "user"][:1]
    objections = (m.text for m in after if COMPLAINT in m.parts or is_correction(m.text))
    return Case(
        [Message(message.role, (Text(message.text),)) for message in before],
        request,
        steps,
        row.verdict,
        next(objections, "") if row.verdict == "bad" else "",
    )


def _asked(message: Message) -> Iterator[Part]:
    """Without the skills that rode on it, since each side brings its own."""
    for part in message.without_riders().parts:
        if not (isinstance(part, Context) and part.label.startswith(INVOKED)):
            yield part
