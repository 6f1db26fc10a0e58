"""The one gate. It gives every proposal a route, and says whether it has to wait for a person."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace

from talaria.config.loading import Config
from talaria.core import masking
from talaria.core.errors import Invalid
from talaria.core.ids import new_id
from talaria.core.knowledge.lessons import Fact, Package
from talaria.core.learning.diffs import Difference, differences
from talaria.core.learning.likeness import alike, coverage, gist
from talaria.core.learning.proposal import MODELS, UNATTENDED, Change, Proposal, Route
from talaria.core.learning.routing import is_procedure
from talaria.core.learning.scans import MASK, private_details, seen_once, transient_signs
from talaria.core.learning.screening import Screening, screen, suspicion
from talaria.core.masking import Masker
from talaria.core.ports import Reader, Transaction
from talaria.core.store import proposals

UNWANTED_REMEMBERED = 200
MAX_WAITING = 200  # in one audience
SUPPORTS = 0.5  # the share of words by which a second sighting matches the first


class Gate:
    def __init__(self, config: Config, mask: Masker) -> None:
        self._config = config
        self.mask = mask

    async def judge(self, tx: Transaction, proposal: Proposal) -> Proposal:
        """The proposal with its route and state. `Invalid` asks the writer to think again."""
        found = await differences(tx, proposal)
        proposal = await self.screened(proposal, found)
        if proposal.state == "refused":
            return proposal
        if proposal.origin in MODELS and any(change.rewrites for change in proposal.changes):
            proposal = await self._weighed(tx, proposal, found)
            if proposal.state != "pending":
                return proposal
        if (
            proposal.signs
            and proposal.kind == "skill"
            and proposal.origin not in MODELS | {"human"}
        ):
            proposal = quarantined(proposal)
        remark = self._why_wait(proposal)
        return replace(proposal, state="pending" if remark else "applied", remark=remark)

    async def screened(self, proposal: Proposal, found: Sequence[Difference]) -> Proposal:
        """The scans that every writer passes, and that approval runs again."""
        texts = [f"{each.label}\n{each.after}" for each in found if each.after is not None]
        screening = await self.screen(texts)
        remarks = await self.screen([proposal.reason, proposal.version_scope])
        if secret := screening.secret or remarks.secret:
            return _refused(proposal, "reject-sensitive", f"it holds a secret ({secret})")
        cleared = {sign for each in found for sign in each.cleared}
        return replace(
            proposal,
            route="stage-memory" if proposal.kind == "memory" else "stage-skill",
            state="pending",
            signs=tuple(sign for sign in screening.signs if sign not in cleared),
        )

    async def screen(self, texts: Sequence[str]) -> Screening:
        return await asyncio.to_thread(screen, texts, self.mask)

    async def _weighed(
        self, tx: Transaction, proposal: Proposal, found: Sequence[Difference]
    ) -> Proposal:
        """The checks on what a model wrote."""
        added = "\n".join(each.added for each in found)
        if MASK in added or masking.MASK in added:
            return _refused(proposal, "reject-sensitive", "it is about a secret")
        if passing := await asyncio.to_thread(_passing, found):
            return _refused(proposal, "reject-transient", f"it will not last ({passing})")
        if proposal.kind == "memory" and any(is_procedure(each.added) for each in found):
            raise Invalid("That is a procedure: save it with skill_manage.")
        if proposal.kind == "skill" and (
            details := await asyncio.to_thread(private_details, added)
        ):
            raise Invalid(f"The skill holds {' and '.join(details)}: make it a parameter instead.")
        if proposal.origin in UNATTENDED:
            await _check_wanted(tx, proposal, added)
        others = await proposals.open_in(tx, proposal.profile, proposal.audience)
        others = [other for other in others if other.id != proposal.id]
        if earlier := await _first_sighting(tx, proposal, others, added):
            proposals.set_state(tx, earlier.id, "superseded")
            return replace(proposal, evidence=(*earlier.evidence, *proposal.evidence))
        guess = "once" in proposal.doubts or seen_once(added) or seen_once(proposal.reason)
        _check_new(proposal, others, guess)
        if not guess:
            return proposal
        remark = "it rests on one observation"
        return replace(proposal, route="needs-more-evidence", state="held", remark=remark)

    def _why_wait(self, proposal: Proposal) -> str:
        settings = self._config(proposal.profile)
        policy = (settings.memory if proposal.kind == "memory" else settings.skills).write_approval
        by_model = proposal.origin in MODELS
        if proposal.origin == "curator":  # archiving by age writes no words
            by_model = any(change.rewrites for change in proposal.changes)
        careful = by_model and policy == "auto"
        reasons = {
            suspicion(proposal.signs): proposal.signs,
            "it follows outside content": "outside" in proposal.doubts,
            "it needs approval": "asked" in proposal.doubts or (by_model and policy == "true"),
            "skills wait for approval": careful and proposal.kind == "skill",
            "it changes what a person wrote": careful and any(map(_overrules, proposal.changes)),
            "it rests on a guest's words": careful and "guest" in proposal.doubts,
        }
        return next((reason for reason, holds in reasons.items() if holds), "")


def quarantined(proposal: Proposal) -> Proposal:
    """Somebody else's suspicious skill is kept, and not served until it is released."""
    changes = tuple(
        replace(change, after=replace(change.after, standing="quarantined"))
        if isinstance(change.after, Package) and change.after.standing == "active"
        else change
        for change in proposal.changes
    )
    return replace(proposal, changes=changes, signs=())


async def unwanted(db: Reader, profile: str, audience: str) -> list[str]:
    """The texts that people rejected, undid or had forgotten."""
    texts: list[str] = []
    for proposal in await proposals.unwanted_in(db, profile, audience, UNWANTED_REMEMBERED):
        if proposal.state == "applied":
            gone = (change.before for change in proposal.changes if change.after is None)
            texts += [fact.text for fact in gone if isinstance(fact, Fact)]
        elif added := await _added(db, proposal):
            texts.append(added)
    return texts


def _refused(proposal: Proposal, route: Route, remark: str) -> Proposal:
    """The audit row holds none of the text. Its id is new, so an amended proposal stays whole."""
    return replace(
        proposal,
        id=new_id(),
        changes=(),
        blobs={},
        quotes=(),
        reason="",
        version_scope="",
        route=route,
        state="refused",
        remark=remark,
    )


def _passing(found: Sequence[Difference]) -> str:
    """Whole texts are scanned, since a heading or a code fence changes what a line means."""
    return "; ".join(dict.fromkeys(sign for each in found for sign in _new_signs(each)))


def _new_signs(difference: Difference) -> Iterator[str]:
    if "/" in difference.label and not difference.label.endswith(".md"):
        return  # a script may well mention errors
    old = transient_signs(difference.before or "")
    yield from (sign for sign in transient_signs(difference.after or "") if sign not in old)


def _overrules(change: Change) -> bool:
    before = change.before
    return before is not None and before != change.after and before.origin not in MODELS


async def _added(db: Reader, proposal: Proposal) -> str:
    return "\n".join(each.added for each in await differences(db, proposal)).strip()


async def _check_wanted(db: Reader, proposal: Proposal, added: str) -> None:
    claims = [
        gist(added),
        *(gist(c.after.text) for c in proposal.changes if isinstance(c.after, Fact)),
    ]
    for audience in {proposal.audience, proposal.taught_in}:
        for known in map(gist, await unwanted(db, proposal.profile, audience)):
            if any(alike(claim, known) for claim in claims):
                raise Invalid("A person has turned this down before. Do not propose it again.")


async def _first_sighting(
    db: Reader, proposal: Proposal, others: Sequence[Proposal], added: str
) -> Proposal | None:
    """A held proposal that this one, from another conversation, bears out."""
    claim = gist(added)
    for other in others:
        if other.state == "held" and other.session_id != proposal.session_id:
            seen = gist(await _added(db, other))
            if alike(claim, seen, SUPPORTS) or coverage(claim, seen) == 1:
                return other
    return None


def _check_new(proposal: Proposal, others: Sequence[Proposal], guess: bool) -> None:
    if len(others) >= MAX_WAITING:
        raise Invalid(f"{MAX_WAITING} proposals are waiting already, so no more are taken.")
    wanted = [change.after for change in proposal.changes]
    for other in others:
        same = [change.after for change in other.changes] == wanted
        if same and (guess or other.state == "pending"):
            raise Invalid(f"The same change is already waiting, as {other.id}.")
