"""The one gate. It gives every proposal a route, and says whether it has to wait for a person."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace

from talaria.config.loading import Config
from talaria.core.errors import Invalid
from talaria.core.knowledge.lessons import Package
from talaria.core.learning.diffs import Difference, added_text, differences
from talaria.core.learning.precedent import Precedent, check_room
from talaria.core.learning.proposal import MODELS, Change, Proposal, Route
from talaria.core.learning.routing import is_procedure
from talaria.core.learning.scans import MASK, private_details, seen_once, transient_signs
from talaria.core.learning.screening import Screening, screen, suspicion
from talaria.core.masking import Masker
from talaria.core.ports import Transaction

_IN_BULK = ("installer", "importer")  # an owner asked for all that these bring


class Gate:
    def __init__(self, config: Config, mask: Masker) -> None:
        self._config = config
        self._mask = mask

    async def judge(self, tx: Transaction, proposal: Proposal) -> Proposal:
        """The proposal with its route and state. `Invalid` asks the writer to think again."""
        found = await differences(tx, proposal)
        proposal = await self.screened(proposal, found)
        if proposal.state == "refused":
            return proposal
        if _by_model(proposal):
            proposal = await self._weighed(tx, proposal, found)
        elif proposal.signs and proposal.kind == "skill" and proposal.origin != "human":
            proposal = self._staged(_quarantined(proposal))
        else:
            proposal = self._staged(proposal)
        if proposal.state == "pending" and proposal.origin not in _IN_BULK:
            await check_room(tx, proposal)
        return proposal

    async def screened(self, proposal: Proposal, found: Sequence[Difference]) -> Proposal:
        """The scans that every writer passes, and that approval runs again."""
        served, unserved = list[str](), [proposal.reason, proposal.version_scope]
        for each in (each for each in found if each.after is not None):
            (unserved if each.quarantined else served).append(f"{each.label}\n{each.after}")
        screening = await self.screen(served)
        if secret := screening.secret or (await self.screen(unserved)).secret:
            return _refused(proposal, "reject-sensitive", f"it holds a secret ({secret})")
        cleared = {sign for each in found for sign in each.cleared}
        return replace(
            proposal,
            route="stage-memory" if proposal.kind == "memory" else "stage-skill",
            state="pending",
            signs=tuple(sign for sign in screening.signs if sign not in cleared),
        )

    async def screen(self, texts: Sequence[str]) -> Screening:
        return await asyncio.to_thread(screen, texts, self._mask)

    async def _weighed(
        self, tx: Transaction, proposal: Proposal, found: Sequence[Difference]
    ) -> Proposal:
        """The checks on what a model wrote."""
        added = added_text(found)
        if MASK in added:
            return _refused(proposal, "reject-sensitive", "it is about a secret")
        if passing := await asyncio.to_thread(_passing, found):
            return _refused(proposal, "reject-transient", f"it will not last ({passing})")
        await asyncio.to_thread(_check_form, proposal, found, added)
        if any(each.cleared for each in found):  # a release covers the words that were read
            signs = (*proposal.signs, *(await self.screen([added])).signs)
            proposal = replace(proposal, signs=tuple(dict.fromkeys(signs)))
        precedent = await Precedent.of(tx, proposal, added)
        if supported := await precedent.supported(proposal, added):
            return self._staged(supported)
        if await asyncio.to_thread(_is_guess, proposal, added):
            return precedent.hold(proposal)
        return self._staged(proposal)

    def _staged(self, proposal: Proposal) -> Proposal:
        remark = self._why_wait(proposal)
        return replace(proposal, state="pending" if remark else "applied", remark=remark)

    def _why_wait(self, proposal: Proposal) -> str:
        settings = self._config(proposal.profile)
        policy = (settings.memory if proposal.kind == "memory" else settings.skills).write_approval
        by_model = _by_model(proposal)
        careful = by_model and policy == "auto"
        reasons = {
            suspicion(proposal.signs): proposal.signs,
            "it follows outside content": "outside" in proposal.doubts,
            "a person has to confirm it": "asked" in proposal.doubts,
            "the settings hold all that a model writes": by_model and policy == "true",
            "skills wait for approval": careful and proposal.kind == "skill",
            "it changes what a person wrote": careful and any(map(_overrules, proposal.changes)),
            "it rests on a guest's words": careful and "guest" in proposal.doubts,
        }
        return next((reason for reason, holds in reasons.items() if holds), "")


def _by_model(proposal: Proposal) -> bool:
    if proposal.origin == "curator" and proposal.kind == "skill":  # archiving by age takes none
        return any(change.rewrites for change in proposal.changes)
    return proposal.origin in MODELS


def _is_guess(proposal: Proposal, added: str) -> bool:
    if not added:
        return False
    return "once" in proposal.doubts or seen_once(added) or seen_once(proposal.reason)


def _quarantined(proposal: Proposal) -> Proposal:
    """Somebody else's suspicious skill is kept, and not served until it is released."""
    changes = tuple(
        replace(change, after=replace(change.after, standing="quarantined"))
        if isinstance(change.after, Package) and change.after.standing == "active"
        else change
        for change in proposal.changes
    )
    return replace(proposal, changes=changes, signs=())


def _check_form(proposal: Proposal, found: Sequence[Difference], added: str) -> None:
    if proposal.kind == "memory" and any(is_procedure(each.added) for each in found):
        raise Invalid("That is a procedure: save it with skill_manage.")
    if proposal.kind == "skill" and (details := private_details(added)):
        raise Invalid(f"The skill holds {' and '.join(details)}: make it a parameter instead.")


def _refused(proposal: Proposal, route: Route, remark: str) -> Proposal:
    """The audit row holds none of the text. It is a new row, so an amended proposal stays whole."""
    return replace(
        proposal,
        id="",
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
