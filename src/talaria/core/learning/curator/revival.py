"""Brings archived skills back."""

from contextlib import suppress
from dataclasses import replace

from talaria.core.knowledge.lessons import Skill
from talaria.core.learning.curator.asking import by_curator
from talaria.core.learning.knowledge import Knowledge
from talaria.core.learning.ledger import Conflict
from talaria.core.learning.proposal import Change
from talaria.core.turn import Turn


def revival(skill: Skill) -> Change:
    return Change(skill.id, skill.content, skill.content.activated(), skill.revision)


async def revive_on_use(knowledge: Knowledge, turn: Turn, skill: Skill) -> None:
    """It was approved as it is, and has just passed the scan on loading."""
    if skill.state != "archived":
        return
    profile = turn.scope.profile
    proposal = by_curator(profile, skill.audience, "skill", [revival(skill)], "It was used again")
    async with knowledge.files.transaction(profile) as tx:
        with suppress(Conflict):  # another turn was quicker
            await knowledge.ledger.apply(tx, replace(proposal, route="stage-skill"))
