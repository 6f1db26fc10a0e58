"""What people do about proposals and lessons: approve, reject, undo, forget."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import field, replace

from talaria.core.classes import serviceclass
from talaria.core.clock import Clock
from talaria.core.errors import Invalid
from talaria.core.knowledge.lessons import Content, Entry, Fact, Package, Skill
from talaria.core.knowledge.memory_format import checked_entry
from talaria.core.learning.diffs import differences
from talaria.core.learning.gate import Gate
from talaria.core.learning.ledger import Conflict, Ledger
from talaria.core.learning.packages import blobs_of, revised
from talaria.core.learning.proposal import (
    REWORDED,
    Change,
    Proposal,
    by_person,
    decided_by,
    inverse,
)
from talaria.core.learning.routing import check_may_decide
from talaria.core.learning.screening import text_of
from talaria.core.learning.sharing import Sharing
from talaria.core.learning.working_copy import WorkingCopy
from talaria.core.markup import storable
from talaria.core.ports import Database, Reader, Transaction
from talaria.core.store import lessons, proposals
from talaria.core.types import Scope

_FATES = {
    "applied": "has already been applied",
    "undone": "has already been undone",
    "rejected": "was rejected",
    "refused": "was never saved",
    "conflict": "no longer fitted",
    "superseded": "was withdrawn or replaced",
}


class Amended(Invalid):
    """The proposal is no longer what the person was shown."""


@serviceclass
class Decisions:
    db: Database
    gate: Gate
    ledger: Ledger
    files: WorkingCopy
    sharing: Sharing
    clock: Clock
    annotators: list[Callable[[Scope, Proposal], Awaitable[str]]] = field(default_factory=list)
    """A line of Markdown to stand beside a diff, such as a trial's result, or nothing."""

    async def approve(
        self, scope: Scope, id_: str, draft: int = 0, edits: Mapping[str, str] | None = None
    ) -> Proposal:
        """Its state then says whether it landed. `edits` replace texts, by their diff's labels."""
        async with self.files.transaction(scope.profile) as tx:
            proposal = await _open(tx, scope, id_)
            if (draft or await proposals.draft_shown(tx, proposal)) not in (0, proposal.draft):
                raise Amended("That is out of date: the proposal has been amended since.")
            proposal = _edited(proposal, edits) if edits else proposal
            screened = await self.gate.screened(proposal, await differences(tx, proposal))
            if screened.state == "refused" and edits:
                raise Invalid(f"Not saved, because {screened.remark}.")
            if screened.state == "refused":
                proposals.save(tx, refused := replace(screened, id=id_))
                return refused
            if unseen := set(screened.signs) - set(proposal.signs):
                raise Invalid(f"Not saved, because it {' and '.join(unseen)}.")
            try:
                decided = await self.ledger.apply(tx, _cleared(screened), scope.person)
            except Conflict as conflict:
                unfit = replace(proposal, state="conflict", remark=str(conflict))
                decided = self._close(tx, scope, unfit)
            await self.sharing.settle(tx, scope, decided)
        return decided

    async def reject(self, scope: Scope, id_: str) -> Proposal:
        async with self.db.transaction() as tx:
            rejected = self._close(
                tx, scope, replace(await _open(tx, scope, id_), state="rejected")
            )
            await self.sharing.settle(tx, scope, rejected)
        return rejected

    async def undo(self, scope: Scope, id_: str, lesson_id: str = "") -> Proposal:
        """Take back all of a proposal, or what it did to one lesson. That can be undone in turn."""
        async with self.files.transaction(scope.profile) as tx:
            return await self._undo(tx, scope, id_, lesson_id)

    async def _undo(self, tx: Transaction, scope: Scope, id_: str, lesson_id: str) -> Proposal:
        done = await _decidable(tx, scope, id_)
        if done.open:
            raise Invalid(f"{id_} is still waiting; `{done.command} reject {id_}` drops it.")
        if done.state != "applied":
            raise Invalid(f"That is out of date: {id_} {_FATES[done.state]}.")
        changes = tuple(inverse(c) for c in done.changes if lesson_id in ("", c.lesson))
        undoing = replace(by_person(scope, done.audience, changes, f"Undoes {id_}"), undoes=id_)
        try:
            undoing = await self.at_once(tx, scope, undoing)
        except Conflict as conflict:
            raise Conflict(f"That is out of date, so nothing was undone. {conflict}") from None
        if len(changes) < len(done.changes):
            return undoing
        proposals.set_state(tx, id_, "undone")
        if done.undoes:
            proposals.set_state(tx, done.undoes, "applied")
        await self.sharing.take_back(tx, done)
        return undoing

    async def set(
        self, scope: Scope, lesson: Entry | Skill, content: Content | None, reason: str
    ) -> Proposal:
        """A person's own change to one lesson: forget it, archive it, mark it, roll it back."""
        check_may_decide(scope, lesson.audience)
        change = Change(lesson.id, lesson.content, content, lesson.revision)
        async with self.files.transaction(scope.profile) as tx:
            return await self.at_once(
                tx, scope, by_person(scope, lesson.audience, (change,), reason)
            )

    async def roll_back(self, scope: Scope, skill: Skill, revision: str) -> Proposal:
        for proposal in await self.ledger.revisions(scope, skill.id):
            for change in proposal.changes:
                if (proposal.id, change.lesson) == (revision, skill.id) and change.after:
                    if change.after == skill.content:
                        raise Invalid(f"{skill.name} is already as {revision} left it.")
                    return await self.set(scope, skill, change.after, f"Rolled back to {revision}")
        raise Invalid(f"{skill.name} has no such revision; see `/skills history {skill.name}`.")

    async def release(self, scope: Scope, lesson: Entry | Skill) -> Proposal:
        """Accept what the injection scan saw in it."""
        content: Content = lesson.content
        if isinstance(content, Package):
            blobs = await lessons.blobs(self.db, content.files.values())
            texts = [text_of(data) or "" for data in blobs.values()]
            content = content.activated()
        else:
            texts = [content.text]
        found = await self.gate.screen(texts)
        if found.secret:
            raise Invalid(f"It holds a secret ({found.secret}), so it cannot be released.")
        if content == lesson.content and set(found.signs) <= set(content.cleared):
            raise Invalid("That is not being withheld.")
        return await self.set(scope, lesson, replace(content, cleared=found.signs), "Released")

    async def at_once(self, tx: Transaction, scope: Scope, proposal: Proposal) -> Proposal:
        """These bring back only what was stored before, which is still scanned on loading."""
        if any(c.content.origin == "external" and not _only_releases(c) for c in proposal.changes):
            raise Invalid("That skill comes from an external folder, which is read-only.")
        screened = await self.gate.screened(proposal, await differences(tx, proposal))
        if screened.state == "refused":
            raise Invalid(f"Nothing was changed, because {screened.remark}.")
        return await self.ledger.apply(tx, screened, scope.person)

    def _close(self, tx: Transaction, scope: Scope, proposal: Proposal) -> Proposal:
        proposal = replace(decided_by(scope.person, proposal), decided_at=self.clock.now())
        proposals.save(tx, proposal)
        return proposal


async def _decidable(db: Reader, scope: Scope, id_: str) -> Proposal:
    proposal = await proposals.by_id(db, scope.profile, id_)
    if proposal is None or await proposals.get(db, scope, id_) is None:
        raise Invalid(f"There is no proposal {id_[:16]} that you can decide here.")
    check_may_decide(scope, proposal.audience)
    return proposal


async def _open(db: Reader, scope: Scope, id_: str) -> Proposal:
    proposal = await _decidable(db, scope, id_)
    if not proposal.open:
        raise Invalid(f"That is out of date: {id_} {_FATES[proposal.state]}.")
    return proposal


def _only_releases(change: Change) -> bool:
    before = change.before
    return isinstance(before, Package) and replace(before, standing="active") == change.after


def _cleared(proposal: Proposal) -> Proposal:
    """The approver saw the scan's warning, so loading need not stop at it."""
    changes = tuple(
        replace(c, after=replace(c.after, cleared=(*c.after.cleared, *proposal.signs)))
        if c.after
        else c
        for c in proposal.changes
    )
    return replace(proposal, changes=changes)


def _edited(proposal: Proposal, edits: Mapping[str, str]) -> Proposal:
    changes, blobs, unused = [], dict[str, bytes](), set(edits)
    for change in proposal.changes:
        after = change.after
        if isinstance(after, Fact) and change.lesson in edits:
            after = replace(after, text=checked_entry(edits[change.lesson]), origin="human")
            unused.discard(change.lesson)
        elif isinstance(after, Package):
            labels = {f"{after.name}/{path}": path for path in after.files}
            files = {labels[k]: storable(text).encode() for k, text in edits.items() if k in labels}
            after = replace(revised(after, files), origin="human") if files else after
            blobs |= blobs_of(files)
            unused -= labels.keys()
        changes.append(replace(change, after=after))
    if unused:
        raise Invalid(f"The proposal does not write {min(unused)[:80]}.")
    draft = proposal.draft + 1
    return replace(proposal, changes=tuple(changes), blobs=blobs, draft=draft, remark=REWORDED)
