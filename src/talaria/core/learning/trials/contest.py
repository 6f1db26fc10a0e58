"""The two sides of a trial, from the words that ask for it."""

from collections.abc import Sequence

from talaria.core.classes import valueclass
from talaria.core.errors import Invalid, WrongUsage
from talaria.core.knowledge.lessons import Package, Skill
from talaria.core.learning.knowledge import Knowledge
from talaria.core.learning.proposal import Change, Proposal
from talaria.core.types import Scope

USAGE = "NAME|ID [REVISION|without]"
WITHOUT = "without"


@valueclass
class Side:
    label: str
    skill: Skill | None


@valueclass
class Contest:
    skill: Skill  # as the new side has it
    old: Side
    new: Side
    record: str  # the id of the skill whose cases are replayed
    proposal: Proposal | None = None  # if the new side waits for approval


_BARE = Side("Without the skill", None)


async def contest_of(knowledge: Knowledge, scope: Scope, words: Sequence[str]) -> Contest:
    """A name alone means the change that waits, if one does, since that is what is undecided."""
    if not 1 <= len(words) <= 2:
        raise WrongUsage(f"Say what to try, as in `/skills trial {USAGE}`.")
    name = words[0].strip("`").lower()
    rival = words[1].strip("`").lower() if len(words) == 2 else ""
    waiting = [] if rival else await knowledge.ledger.waiting(scope)
    for proposal in reversed(waiting):
        for change in proposal.changes:
            if (skill := proposed(proposal, change)) and name in (proposal.id, skill.name):
                return _of_change(proposal, change, skill)
    skill = await knowledge.skills.get(scope, name)
    if rival in ("", WITHOUT):
        return Contest(skill, _BARE, Side("With the skill", skill), skill.id)
    for proposal in await knowledge.ledger.revisions(scope, skill.id):
        if proposal.id == rival and isinstance(package := proposal.changes[0].after, Package):
            old = Side(f"Revision `{rival}`", Skill(skill.id, skill.audience, package, rival))
            return Contest(skill, old, Side("As it is now", skill), skill.id)
    raise Invalid(f"{skill.name} has no such revision; see `/skills history {skill.name}`.")


def proposed(proposal: Proposal, change: Change) -> Skill | None:
    """The skill as a change would leave it, if the change is one that can be tried."""
    package = change.after
    if isinstance(package, Package) and package.standing == "active" and change.rewrites:
        return Skill(change.lesson, proposal.audience, package, proposal.id)
    return None


def _of_change(proposal: Proposal, change: Change, skill: Skill) -> Contest:
    record = change.parent or proposal.shares or change.lesson
    if not isinstance(change.before, Package):
        return Contest(skill, _BARE, Side("With the skill", skill), record, proposal)
    old = Side("Before the change", Skill(record, skill.audience, change.before, change.base))
    return Contest(skill, old, Side("With the change", skill), record, proposal)
