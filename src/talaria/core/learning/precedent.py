"""What earlier proposals say about a new one: turned down, waiting already, or seen before."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from talaria.core.classes import valueclass
from talaria.core.errors import Invalid
from talaria.core.knowledge.lessons import Fact
from talaria.core.learning.diffs import added_text, differences
from talaria.core.learning.likeness import ALIKE, alike, gist
from talaria.core.learning.proposal import UNATTENDED, Proposal
from talaria.core.ports import Reader, Transaction
from talaria.core.store import proposals

UNWANTED_REMEMBERED = 200
MAX_WAITING = 200  # in one audience
MAX_HELD = 50  # likewise; the oldest gives way

# The share of words by which a second sighting matches the first. One word can reverse a fact.
_SUPPORTS = {"memory": ALIKE, "skill": 0.5}
# Guesses have these words in common whatever they are about.
_HEDGES = """
    seems appears probably likely perhaps maybe apparently possibly may might think observed seen
    noticed once prefers likes wants
"""


@valueclass
class Precedent:
    """The other proposals of one audience that are held for evidence."""

    tx: Transaction
    held: Sequence[Proposal]

    @classmethod
    async def of(cls, tx: Transaction, proposal: Proposal, added: str) -> "Precedent":
        """Raises `Invalid` for what has been asked already."""
        if proposal.origin in UNATTENDED and await _turned_down(tx, proposal, added):
            raise Invalid("A person has turned this down before. Do not propose it again.")
        others = await proposals.open_in(tx, proposal.profile, proposal.audience)
        others = [other for other in others if other.id != proposal.id]
        _check_new(proposal, [other for other in others if other.state == "pending"])
        return cls(tx, [other for other in others if other.state == "held"])

    async def supported(self, proposal: Proposal, added: str) -> Proposal | None:
        """The proposal with both sightings as evidence, if another conversation saw it too."""
        for first in self.held:
            if first.kind != proposal.kind or first.session_id == proposal.session_id:
                continue
            seen = added_text(await differences(self.tx, first))
            if await asyncio.to_thread(_bears_out, proposal, added, seen):
                proposals.set_state(self.tx, first.id, "superseded")
                return replace(proposal, evidence=(*first.evidence, *proposal.evidence))
        return None

    def hold(self, proposal: Proposal) -> Proposal:
        _check_new(proposal, self.held)
        if len(self.held) >= MAX_HELD:
            proposals.set_state(self.tx, self.held[0].id, "superseded")
        remark = "it rests on one observation"
        return replace(proposal, route="needs-more-evidence", state="held", remark=remark)


async def check_room(db: Reader, proposal: Proposal) -> None:
    if await proposals.others_pending(db, proposal) >= MAX_WAITING:
        raise Invalid(f"{MAX_WAITING} proposals are waiting already, so no more are taken.")


def _bears_out(proposal: Proposal, added: str, seen: str) -> bool:
    idle = gist(f"{_HEDGES} {proposal.author}")
    return alike(gist(added) - idle, gist(seen) - idle, _SUPPORTS[proposal.kind])


async def _turned_down(db: Reader, proposal: Proposal, added: str) -> bool:
    unwanted: list[str] = []
    for audience in {proposal.audience, proposal.taught_in}:
        shelf = proposal.profile, audience, proposal.kind
        for earlier in await proposals.unwanted_in(db, *shelf, UNWANTED_REMEMBERED):
            if earlier.state != "applied" and _same(earlier, proposal):
                return True
            unwanted += await _unwanted_texts(db, earlier)
    facts = [c.after.text for c in proposal.changes if isinstance(c.after, Fact) and c.rewrites]
    return await asyncio.to_thread(_any_alike, facts or [added], unwanted)


def _any_alike(texts: Sequence[str], others: Sequence[str]) -> bool:
    claims = [gist(text) for text in texts]
    return any(alike(claim, other) for other in map(gist, others) for claim in claims)


async def _unwanted_texts(db: Reader, earlier: Proposal) -> list[str]:
    """What it forgot if it stands, and otherwise what it would have added."""
    if earlier.state == "applied":
        gone = (change.before for change in earlier.changes if change.after is None)
        return [fact.text for fact in gone if isinstance(fact, Fact)]
    return [each.added for each in await differences(db, earlier)]


def _same(one: Proposal, other: Proposal) -> bool:
    sides = [[(change.before, change.after) for change in each.changes] for each in (one, other)]
    return sides[0] == sides[1]


def _check_new(proposal: Proposal, others: Sequence[Proposal]) -> None:
    if same := next((other for other in others if _same(other, proposal)), None):
        raise Invalid(f"The same change is already waiting, as {same.id}.")
