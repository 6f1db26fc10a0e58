"""One run of the curator. Models are asked first, and then one transaction writes everything."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from talaria.config.loading import Config
from talaria.config.sections.curator import CuratorSettings
from talaria.core.classes import serviceclass, valueclass
from talaria.core.clock import Clock
from talaria.core.conversation.models import Models
from talaria.core.errors import ContextOverflow, Invalid, OverBudget, Refused
from talaria.core.knowledge.lessons import Skill
from talaria.core.learning.curator import references
from talaria.core.learning.curator.ageing import Claims, protection, verdict
from talaria.core.learning.curator.asking import Asker, Overlap, by_curator
from talaria.core.learning.curator.backups import all_skills, backup_of
from talaria.core.learning.curator.consolidation import SkillOverlap, overlapping
from talaria.core.learning.curator.crowding import MemoryOverlap, is_crowded
from talaria.core.learning.curator.report import Finding
from talaria.core.learning.knowledge import Knowledge
from talaria.core.learning.proposal import Change, Proposal
from talaria.core.markup import counted, literal, shortened
from talaria.core.ports import Database, Reader, Transaction
from talaria.core.store import curator, lessons, proposals
from talaria.core.types import Button, Outgoing

MOST_QUESTIONS = 10  # merges that a model is asked for in one run

Reports = dict[str, list[Finding]]
"""By audience."""


@valueclass
class Orders:
    profile: str
    as_of: float | None = None
    dry_run: bool = False
    consolidate: bool = False  # whatever the setting, and even where a model has been asked before
    watched: Collection[str] = ()  # audiences that get the report in a reply, and need no notice


@valueclass
class _Shelf:
    """One audience's skills that are not archived, and what time has in store for each."""

    audience: str
    verdicts: Sequence[tuple[Skill, Finding]]
    waiting: set[str]

    def due(self, *actions: str) -> list[Skill]:
        return [skill for skill, finding in self.verdicts if finding.action in actions]


@valueclass
class _Answer:
    overlap: Overlap
    outcome: Proposal | str  # or why there is none
    final: bool = True  # False if the model could not be reached


@serviceclass
class Curator:
    db: Database
    config: Config
    knowledge: Knowledge
    models: Models
    clock: Clock

    async def run(self, orders: Orders) -> Reports:
        profile, settings = orders.profile, self.config(orders.profile).curator
        await self.knowledge.files.sync(profile)
        named = await references.named_by_skills(self.db, await all_skills(self.db, profile))
        shelves = await self._shelves(self.db, orders, settings, named)
        overlaps = await self._overlaps(orders, settings, shelves)
        if orders.dry_run:
            reports = _verdicts(shelves)
            for each in overlaps:
                finding = Finding(each.name, "overlap", each.reason)
                reports.setdefault(each.audience, []).append(finding)
            return reports
        answers = [await self._ask(profile, overlap) for overlap in overlaps]
        async with self.knowledge.files.transaction(profile) as tx:
            shelves = await self._shelves(tx, orders, settings, named)
            reports = await self._age(tx, orders, settings, shelves, merging=bool(answers))
            for answer in answers:
                finding = await self._propose(tx, answer)
                reports.setdefault(answer.overlap.audience, []).append(finding)
            curator.save_reports(tx, profile, reports)
            curator.set_last_run(tx, profile, self.clock.now())
        return reports

    async def prune(self, orders: Orders, days: float | None) -> Reports:
        """Archive by age alone, and only in the audiences that are watching."""
        profile, settings = orders.profile, self.config(orders.profile).curator
        if days is not None:
            settings = settings.model_copy(update={"archive_after_days": days})
        named = await references.named_by_skills(self.db, await all_skills(self.db, profile))
        async with self.knowledge.files.transaction(profile) as tx:
            shelves = await self._shelves(tx, orders, settings, named)
            shelves = [shelf for shelf in shelves if shelf.audience in orders.watched]
            if orders.dry_run:
                return _verdicts(shelves)
            return await self._age(tx, orders, settings, shelves)

    async def _shelves(
        self, db: Reader, orders: Orders, settings: CuratorSettings, named: Mapping[str, set[str]]
    ) -> list[_Shelf]:
        profile, now = orders.profile, orders.as_of or self.clock.now()
        live: dict[str, list[Skill]] = {}
        for skill in await all_skills(db, profile):
            if skill.state != "archived":
                live.setdefault(skill.audience, []).append(skill)
        names = {skill.name for skills in live.values() for skill in skills}
        by_jobs = await references.named_by_jobs(db, profile, names)
        shelves = []
        for audience, skills in live.items():
            claims = Claims(
                references.reaching(audience, by_jobs),
                references.reaching(audience, named),
                await _waiting(db, profile, audience),
            )
            verdicts = [(skill, verdict(skill, claims, settings, now)) for skill in skills]
            shelves.append(_Shelf(audience, verdicts, claims.waiting))
        return shelves

    async def _overlaps(
        self, orders: Orders, settings: CuratorSettings, shelves: Sequence[_Shelf]
    ) -> list[Overlap]:
        found: list[Overlap] = []
        for shelf in shelves if settings.consolidate or orders.consolidate else ():
            staying = [skill for skill, finding in shelf.verdicts if finding.action != "archive"]
            free = [
                skill
                for skill in staying
                if not (protection(skill, settings) or skill.content.source)
                and skill.id not in shelf.waiting
            ]
            for group in await asyncio.to_thread(overlapping, free):
                found.append(SkillOverlap(self.db, group, [s for s in staying if s not in group]))
        for audience in await lessons.audiences(self.db, orders.profile, "memory"):
            book = await self.knowledge.library.book(orders.profile, audience)
            if is_crowded(book):
                waiting = await _waiting(self.db, orders.profile, audience)
                if waiting.isdisjoint(entry.id for entry in book.entries):
                    found.append(MemoryOverlap(book))
        if not orders.consolidate:
            found = [each for each in found if not await curator.was_asked(self.db, each.digest)]
        return found[:MOST_QUESTIONS]

    async def _ask(self, profile: str, overlap: Overlap) -> _Answer:
        try:
            return _Answer(overlap, await overlap.merged(Asker(self.models, profile)))
        except (Invalid, ContextOverflow) as error:
            return _Answer(overlap, str(error))
        except (Refused, OverBudget) as error:
            return _Answer(overlap, str(error), final=False)

    async def _propose(self, tx: Transaction, answer: _Answer) -> Finding:
        overlap, outcome = answer.overlap, answer.outcome
        if answer.final:
            curator.note_asked(tx, overlap.digest, self.clock.now())
        if isinstance(outcome, Proposal):
            try:
                proposal = await self.knowledge.ledger.propose(tx, outcome)
            except Invalid as error:
                outcome = str(error)
            else:
                if proposal.open:
                    await self.knowledge.announcer.announce(tx, proposal)
                    return Finding(overlap.name, "merge", overlap.reason, proposal.id)
                outcome = proposal.remark
        return Finding(overlap.name, "unmerged", shortened(outcome, 200).rstrip("."))

    async def _age(
        self,
        tx: Transaction,
        orders: Orders,
        settings: CuratorSettings,
        shelves: Sequence[_Shelf],
        *,
        merging: bool = False,
    ) -> Reports:
        profile, reports = orders.profile, _verdicts(shelves)
        if settings.backup.enabled and (merging or any(s.due("archive", "stale") for s in shelves)):
            backup = backup_of(await all_skills(tx, profile), self.clock.now(), automatic=True)
            curator.add_backup(tx, profile, backup, settings.backup.keep)
        for shelf in shelves:
            for skill in shelf.due("stale", "reactivate"):
                self.knowledge.library.mark(tx, profile, replace(skill, stale=not skill.stale))
            if shelf.due("archive"):
                id_ = await self._archive(tx, orders, shelf)
                reports[shelf.audience] = [
                    replace(finding, proposal=id_) if finding.action == "archive" else finding
                    for finding in reports[shelf.audience]
                ]
        return reports

    async def _archive(self, tx: Transaction, orders: Orders, shelf: _Shelf) -> str:
        skills = shelf.due("archive")
        changes = (
            Change(
                s.id, s.content, replace(s.content, standing="archived", dormant=True), s.revision
            )
            for s in skills
        )
        reason = next(f.reason for _, f in shelf.verdicts if f.action == "archive")
        proposal = by_curator(orders.profile, shelf.audience, "skill", changes, reason.capitalize())
        proposal = await self.knowledge.ledger.propose(tx, proposal)
        if shelf.audience not in orders.watched:
            names = literal(shortened(", ".join(skill.name for skill in skills), 400))
            text = (
                f"I archived {counted(len(skills), 'learned skill')}, {reason}: {names}."
                f" Using one brings it back, and so does `/skills undo {proposal.id}`."
            )
            notice = Outgoing(text, ((Button("Undo", f"/skills undo {proposal.id}"),),))
            await self.knowledge.announcer.tell(tx, orders.profile, shelf.audience, notice)
        return proposal.id


def _verdicts(shelves: Sequence[_Shelf]) -> Reports:
    return {shelf.audience: [finding for _, finding in shelf.verdicts] for shelf in shelves}


async def _waiting(db: Reader, profile: str, audience: str) -> set[str]:
    found = await proposals.open_in(db, profile, audience)
    return {change.lesson for proposal in found for change in proposal.changes}
