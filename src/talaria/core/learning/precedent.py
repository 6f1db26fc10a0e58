"""What earlier proposals say about a new one: turned down, waiting already, or seen before."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from talaria.core.errors import Invalid
from talaria.core.knowledge.lessons import Fact
from talaria.core.learning.diffs import differences
from talaria.core.learning.likeness import alike, coverage, gist
from talaria.core.learning.proposal import UNATTENDED, Proposal
from talaria.core.ports import Reader, Transaction
from talaria.core.store import proposals

UNWANTED_REMEMBERED = 200
MAX_WAITING = 200  # in one audience
MAX_HELD = 50  # likewise; the oldest gives way
SUPPORTS = 0.5  # the share of words by which a second sighting matches the first


@dataclass(frozen=True, slots=True)
class Precedent:
    """The other open proposals of one audience."""

    tx: Transaction
    pending: Sequence[Proposal]
    held: Sequence[Proposal]

    @classmethod
    async def of(cls, tx: Transaction, proposal: Proposal, added: str) -> "Precedent":
        """Raises `Invalid` for what has been asked already."""
        if proposal.origin in UNATTENDED and await _turned_down(tx, proposal, added):
            raise Invalid("A person has turned this down before. Do not propose it again.")
        others = await proposals.open_in(tx, proposal.profile, proposal.audience)
        pending = [p for p in others if p.state == "pending" and p.id != proposal.id]
        held = [p for p in others if p.state == "held" and p.id != proposal.id]
        _check_new(proposal, pending)
        return cls(tx, pending, held)

    async def supported(self, proposal: Proposal, added: str) -> Proposal | None:
        """The proposal with both sightings as evidence, if another conversation saw it too."""
        claim = gist(added)
        for first in (each for each in self.held if each.session_id != proposal.session_id):
            seen = gist(await _added(self.tx, first))
            if alike(claim, seen, SUPPORTS) or coverage(claim, seen) == 1:
                proposals.set_state(self.tx, first.id, "superseded")
                return replace(proposal, evidence=(*first.evidence, *proposal.evidence))
        return None

    def hold(self, proposal: Proposal) -> Proposal:
        _check_new(proposal, self.held)
        if len(self.held) >= MAX_HELD:
            proposals.set_state(self.tx, self.held[0].id, "superseded")
        remark = "it rests on one observation"
        return replace(proposal, route="needs-more-evidence", state="held", remark=remark)

    def check_room(self) -> None:
        if len(self.pending) >= MAX_WAITING:
            raise Invalid(f"{MAX_WAITING} proposals are waiting already, so no more are taken.")


async def unwanted(db: Reader, profile: str, audience: str) -> list[str]:
    """The texts that people rejected, undid or had forgotten."""
    found = await proposals.unwanted_in(db, profile, audience, UNWANTED_REMEMBERED)
    return [text for proposal in found for text in await _texts(db, proposal)]


async def _turned_down(db: Reader, proposal: Proposal, added: str) -> bool:
    facts = [c.after.text for c in proposal.changes if isinstance(c.after, Fact) and c.rewrites]
    claims = [gist(text) for text in facts or [added]]
    for audience in {proposal.audience, proposal.taught_in}:
        found = await proposals.unwanted_in(db, proposal.profile, audience, UNWANTED_REMEMBERED)
        for earlier in found:
            if earlier.state != "applied" and _same(earlier, proposal):
                return True
            texts = await _texts(db, earlier)
            if any(alike(claim, gist(text)) for claim in claims for text in texts):
                return True
    return False


async def _texts(db: Reader, unwanted: Proposal) -> list[str]:
    if unwanted.state == "applied":
        gone = (change.before for change in unwanted.changes if change.after is None)
        return [fact.text for fact in gone if isinstance(fact, Fact)]
    return [each.added for each in await differences(db, unwanted) if each.added]


async def _added(db: Reader, proposal: Proposal) -> str:
    return "\n".join(each.added for each in await differences(db, proposal))


def _same(one: Proposal, other: Proposal) -> bool:
    sides = [[(change.before, change.after) for change in each.changes] for each in (one, other)]
    return sides[0] == sides[1]


def _check_new(proposal: Proposal, others: Sequence[Proposal]) -> None:
    if same := next((other for other in others if _same(other, proposal)), None):
        raise Invalid(f"The same change is already waiting, as {same.id}.")
