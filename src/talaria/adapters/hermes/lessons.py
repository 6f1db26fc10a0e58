"""Brings memory, skills and waiting writes through the gate, each as a proposal of its own."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from talaria.adapters.hermes.destination import Destination
from talaria.adapters.hermes.pending import memory_changes, skill_change
from talaria.adapters.hermes.records import CuratorState, Pending, Usage
from talaria.adapters.hermes.report import Thing
from talaria.adapters.hermes.source import Profile, SkillFolder
from talaria.core.classes import serviceclass
from talaria.core.errors import Invalid
from talaria.core.ids import new_id
from talaria.core.knowledge.lessons import Fact, Kind, Package, Skill
from talaria.core.learning.knowledge import Knowledge
from talaria.core.learning.packages import blobs_of
from talaria.core.learning.proposal import Change, Proposal
from talaria.core.markup import counted
from talaria.core.ports import Transaction
from talaria.core.store import curator, imports, lessons, proposals
from talaria.core.types import LOCAL_OWNER, SHARED, person_audience

AUTHOR = "Hermes Agent"
_OWNER = person_audience(LOCAL_OWNER)

Propose = Callable[[Transaction], Awaitable[Proposal | None]]
"""Gives None if the same is here already."""


@serviceclass
class LessonImport:
    to: Destination
    knowledge: Knowledge

    async def run(self, profile: Profile) -> None:
        await self.knowledge.files.sync(profile.name)
        await self._entries("shared fact", "MEMORY.md", SHARED, profile.memory)
        await self._entries("owner's note", "USER.md", _OWNER, profile.user)
        for folder in profile.skills:
            thing: Thing = "archived skill" if folder.archived else "skill"
            name, files = folder.package.name, repr(sorted(folder.package.files.items()))
            await self._once(thing, f"{thing} {name}", name + files, partial(self._skill, folder))
        for pending in profile.pending:
            propose = partial(self._pending, pending, await self._evidence(pending))
            await self._once("waiting proposal", f"pending write {pending.id}", pending.id, propose)
        if profile.curator:
            await self._curator(profile.curator)
        await self.knowledge.files.sync(profile.name)

    async def _curator(self, theirs: CuratorState) -> None:
        key, profile = self.to.key("curator"), self.to.profile
        async with self.to.step() as tx:
            ours = await curator.state(tx, profile)
            if await self.to.receipt(tx, key) is None and not (ours.last_run or ours.paused):
                curator.set_paused(tx, profile, theirs.paused, self.to.clock.now())
                if theirs.last_run_at:
                    curator.set_last_run(tx, profile, theirs.last_run_at.timestamp())
                self.to.give_receipt(tx, key)
                if theirs.run_count:
                    runs = counted(theirs.run_count, "run")
                    why = f"it had made {runs}; Talaria keeps no count, only the time of the last"
                    self.to.tally.note("the curator", why)

    async def _entries(self, thing: Thing, file: str, audience: str, texts: Sequence[str]) -> None:
        for number, text in enumerate(texts, 1):
            propose = partial(self._entry, file, audience, text)
            await self._once(thing, f"entry {number} of {file}", text, propose)

    async def _once(self, thing: Thing, what: str, identity: str, propose: Propose) -> None:
        """A refusal has a receipt too, so that repeating the import adds no audit rows."""
        key, tally = self.to.key(thing, identity), self.to.tally
        proposal = None
        try:
            async with self.to.step() as tx:
                if (refusal := await self.to.receipt(tx, key)) is None:
                    proposal = await propose(tx)
                    refusal = proposal.remark if proposal and proposal.state == "refused" else ""
                    self.to.give_receipt(tx, key, refusal)
        except Invalid as error:
            refusal = str(error)
        if refusal:
            tally.leave(what, refusal)
            return
        tally.count(thing, new=proposal is not None)
        if proposal and (difference := _difference(proposal)):
            tally.note(what, difference)

    async def _entry(self, file: str, audience: str, text: str, tx: Transaction) -> Proposal | None:
        if any(
            entry.text == text for entry in await lessons.entries(tx, self.to.profile, audience)
        ):
            return None
        change = Change(new_id(), None, Fact(text, origin="importer"))
        proposal = self._proposal(audience, (change,), f"Imported from Hermes's {file}")
        return await self.knowledge.ledger.propose(tx, proposal)

    async def _skill(self, folder: SkillFolder, tx: Transaction) -> Proposal | None:
        usage, profile = folder.usage, self.to.profile
        package = replace(
            folder.package,
            standing="archived" if folder.archived else "active",
            dormant=folder.archived,
            # What Hermes's review wrote is a model's, and so the curator's to look after.
            origin="review" if usage.created_by == "agent" else "importer",
        )
        rivals = [s for s in await lessons.skills(tx, profile, SHARED) if s.name == package.name]
        if any(rival.content.files == package.files for rival in rivals):
            return None
        if not folder.archived and any(rival.state != "archived" for rival in rivals):
            raise Invalid("Talaria has a different skill of that name, which stays")
        patches = f", where it was patched {counted(usage.patch_count, 'time')}"
        reason = "Imported from Hermes" + (patches if usage.patch_count else "")
        change = Change(new_id(), None, package)
        proposal = replace(self._proposal(SHARED, (change,), reason), blobs=blobs_of(folder.files))
        proposal = await self.knowledge.ledger.propose(tx, proposal)
        if proposal.state == "applied":
            id_ = proposal.changes[0].lesson
            skill = Skill(id_, SHARED, package, proposal.id, proposal.created_at)
            self.knowledge.library.mark(tx, profile, _used(skill, usage))
        return proposal

    async def _pending(
        self, pending: Pending, evidence: tuple[int, ...], tx: Transaction
    ) -> Proposal:
        profile, payload, reason = self.to.profile, pending.payload, "It was waiting in Hermes"
        if pending.subsystem == "memory":
            audience = _OWNER if payload.target == "user" else SHARED
            changes = await memory_changes(tx, profile, audience, payload)
            proposal = self._proposal(audience, changes, reason)
        else:
            change, blobs = await skill_change(tx, profile, payload)
            proposal = replace(self._proposal(SHARED, (change,), reason), blobs=blobs)
        if _is_id(pending.id) and not await proposals.exists(tx, pending.id):
            proposal = replace(proposal, id=pending.id)
        if pending.created_at:
            day = datetime.fromtimestamp(pending.created_at, UTC).date().isoformat()
            proposal = replace(proposal, created_at=pending.created_at, version_scope=day)
        proposal = replace(proposal, doubts=("asked",), evidence=evidence)
        return await self.knowledge.ledger.propose(tx, proposal)

    async def _evidence(self, pending: Pending) -> tuple[int, ...]:
        """Hermes keeps none, but its tool answered with the write's id."""
        if not _is_id(pending.id):
            return ()
        said = await imports.request_behind(self.to.db.bulk, self.to.profile, pending.id)
        return (said,) if said else ()

    def _proposal(self, audience: str, changes: tuple[Change, ...], reason: str) -> Proposal:
        kind: Kind = "memory" if isinstance(changes[0].content, Fact) else "skill"
        return Proposal(
            self.to.profile,
            audience,
            kind,
            changes,
            "importer",
            AUTHOR,
            reason=reason,
            taught_in=audience,
        )


def _is_id(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{8}", text) is not None


def _used(skill: Skill, usage: Usage) -> Skill:
    """A view or a patch counts as a use in Hermes's reckoning of a skill's age."""
    touched = filter(None, (usage.last_used_at, usage.last_viewed_at, usage.last_patched_at))
    return replace(
        skill,
        created_at=usage.created_at.timestamp() if usage.created_at else skill.created_at,
        pinned=usage.pinned,
        stale=usage.state == "stale",
        uses=usage.use_count,
        used_at=max((moment.timestamp() for moment in touched), default=None),
    )


def _difference(proposal: Proposal) -> str:
    """How it stands here, where that is not as it stood in Hermes."""
    if proposal.signs:
        return f"it waits as {proposal.id}, since {proposal.remark}"
    match proposal.changes[0].after:
        case Fact(overflow=True):
            return "the prompt is full, so it is a note that is recalled when it matches"
        case Package(standing="quarantined", name=name):
            return f"it looks suspicious, so it is quarantined; see `talaria skills why {name}`"
    return ""
