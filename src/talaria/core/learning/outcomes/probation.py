"""A new edition of a skill is watched, and its approvers hear once if it does clearly worse."""

from collections import Counter
from collections.abc import Sequence

from talaria.core.classes import serviceclass
from talaria.core.knowledge.lessons import Skill
from talaria.core.learning.announcer import Announcer
from talaria.core.learning.outcomes.intervals import chance_higher, mean, proportion
from talaria.core.learning.outcomes.record import Edition, Tally, Use
from talaria.core.ports import Transaction
from talaria.core.store import lessons, outcomes
from talaria.core.store.outcomes import PastTurn
from talaria.core.types import Button, Outgoing

PROBATION_USES = 20
USES_COMPARED = 100
LEAST_BAD = 3
CERTAINTY = 0.95
HARMFUL = 0.4  # with nothing to compare, at least this share of uses must be bad beyond doubt
LEAST_MEASURED = 5
DEARER = 1.5  # times as many tool calls

_SIGNALS = {
    "command": "marked bad",
    "thumb": "given a thumb down",
    "correction": "corrected",
    "retry": "retried",
    "failure": "failed",
}


@serviceclass
class Probation:
    announcer: Announcer

    async def check(self, tx: Transaction, past: PastTurn) -> None:
        used = await outcomes.used_in(tx, [past.id])
        for skill in (await lessons.by_id(tx, past.profile, used)).values():
            if isinstance(skill, Skill) and skill.content.standing == "active":
                await self._check(tx, past.profile, skill)

    async def _check(self, tx: Transaction, profile: str, skill: Skill) -> None:
        editions = (await outcomes.editions(tx, profile, skill.id)).get(skill.id, [])
        now = await outcomes.uses(tx, profile, skill.id, skill.digest, USES_COMPARED)
        if not on_probation(editions, len(now)):
            return
        last, before = await _last_used(tx, profile, skill, editions)
        if finding := worse(now, before):
            outcomes.flag(tx, editions[-1])
            tallies = await outcomes.by_digest(tx, profile, skill.id)
            notice = _notice(skill, finding, editions[-1], last, tallies)
            await self.announcer.tell(tx, profile, skill.audience, notice)


def on_probation(editions: Sequence[Edition], uses: int) -> bool:
    """A return to an earlier text is somebody's decision, and is not questioned."""
    if not editions or editions[-1].flagged or uses > PROBATION_USES:
        return False
    return all(earlier.digest != editions[-1].digest for earlier in editions[:-1])


def worse(now: Sequence[Use], before: Sequence[Use]) -> str:
    """How, or nothing.

    It compares the shares of all uses that went badly. People who are content mostly say nothing,
    so the old edition may well have no verdict at all.
    """
    bad = Counter(_SIGNALS[use.signal] for use in now if use.signal and use.verdict == "bad")
    if bad.total() >= LEAST_BAD and _more_often_bad(bad.total(), len(now), before):
        ways = ", ".join(f"{count} {way}" for way, count in bad.most_common())
        return f"{bad.total()} of its {len(now)} uses went badly ({ways})"
    new, old = ([use.calls for use in uses if use.calls is not None] for uses in (now, before))
    if min(len(new), len(old)) >= LEAST_MEASURED:
        dear, cheap = mean(new), mean(old)
        if dear.low > cheap.high and dear.value >= max(DEARER * cheap.value, cheap.value + 2):
            return f"it takes {dear.value:.1f} tool calls where it took {cheap.value:.1f}"
    return ""


def _more_often_bad(bad: int, uses: int, before: Sequence[Use]) -> bool:
    if not before:
        return proportion(bad, uses).low >= HARMFUL
    bad_before = sum(use.verdict == "bad" for use in before)
    return chance_higher(bad, uses, bad_before, len(before)) >= CERTAINTY


async def _last_used(
    tx: Transaction, profile: str, skill: Skill, editions: Sequence[Edition]
) -> tuple[Edition | None, list[Use]]:
    """The newest earlier edition that has a record, since edits often come several in a row."""
    earlier = [edition for edition in reversed(editions[:-1]) if not edition.flagged]
    for edition in earlier:
        if uses := await outcomes.uses(tx, profile, skill.id, edition.digest, USES_COMPARED):
            return edition, uses
    return next(iter(earlier), None), []


def _notice(
    skill: Skill, finding: str, current: Edition, last: Edition | None, tallies: dict[str, Tally]
) -> Outgoing:
    lines = [f"- Now (`{current.revision}`): {tallies[current.digest].described()}"]
    if last:
        head = f"The skill `{skill.name}` has done worse since it was changed: {finding}."
        lines += [f"- Before (`{last.revision}`): {tallies.get(last.digest, Tally()).described()}"]
        typed = f"`/skills rollback {skill.name} {last.revision}` brings the earlier one back."
        remedy = Button("Roll back", f"/skills rollback {skill.id} {last.revision}")
    else:
        head = f"The skill `{skill.name}` may be doing harm: {finding}."
        typed = f"`/skills undo {current.revision}` takes it back."
        remedy = Button("Undo", f"/skills undo {current.revision}")
    buttons = (remedy, Button("Diff", f"/skills diff {current.revision}"))
    return Outgoing("\n".join([head, "", *lines, "", typed]), (buttons,))
