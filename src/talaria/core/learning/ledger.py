"""The one ledger. Nothing else changes memory or skills, and it keeps every revision."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from talaria.core.clock import Clock
from talaria.core.errors import Invalid
from talaria.core.ids import new_id, unused_id
from talaria.core.knowledge.lessons import Content, Fact, Lesson, Package
from talaria.core.knowledge.library import Library
from talaria.core.knowledge.memory_format import size_of
from talaria.core.learning.gate import Gate
from talaria.core.learning.proposal import MODELS, Change, Proposal, decided_by
from talaria.core.ports import Database, Reader, Transaction
from talaria.core.store import lessons, proposals
from talaria.core.types import SHARED, Person, Scope

Listener = Callable[[Transaction, Proposal], Awaitable[None]]
Withdraw = Callable[[Transaction, str, str], Awaitable[None]]


class Conflict(Invalid):
    """What a proposal was based on has changed since."""


class Ledger:
    def __init__(
        self, db: Database, library: Library, gate: Gate, clock: Clock, withdraw: Withdraw
    ) -> None:
        """`withdraw` takes a profile's audience's knowledge out of the prompts that hold it."""
        self._db = db
        self._library = library
        self._gate = gate
        self._clock = clock
        self._withdraw = withdraw
        self.on_landed: list[Listener] = []
        """Told of each proposal that lands. Its id is its lessons' new revision."""

    async def propose(self, tx: Transaction, proposal: Proposal) -> Proposal:
        """Route it, record it, and apply it unless it has to wait. Its `state` says which."""
        proposal = await self._gate.judge(tx, self._dated(proposal))
        if proposal.state == "applied":
            return await self.apply(tx, proposal)
        if proposal.open:
            await self._checked(tx, proposal)
        return await _saved(tx, proposal)

    async def apply(
        self, tx: Transaction, proposal: Proposal, approver: Person | None = None
    ) -> Proposal:
        """Land what the gate has passed, or raise `Conflict` having changed nothing."""
        proposal = await self._checked(tx, self._dated(proposal))
        (landed,) = await self.record(tx, [decided_by(approver, proposal)])
        return landed

    async def record(self, tx: Transaction, batch: Sequence[Proposal]) -> list[Proposal]:
        """Land screened changes whose bases were read in this transaction."""
        now = self._clock.now()
        landed = []
        for each in batch:
            changes = await _with_free_ids(tx, each.changes)
            applied = replace(self._dated(each), changes=changes, state="applied", decided_at=now)
            landed.append(proposal := await _saved(tx, applied))
            for change in proposal.changes:
                proposals.add_revision(tx, change.lesson, proposal.id)
                if change.after is None:
                    lessons.delete(tx, change.lesson)
                    proposals.withdraw_share(tx, proposal.profile, change.lesson)
                else:
                    where = proposal.profile, proposal.audience, change.lesson
                    lessons.put(tx, *where, change.after, proposal.id, now)
            for listener in self.on_landed:
                await listener(tx, proposal)
        for profile, audience, kind in {(p.profile, p.audience, p.kind) for p in landed}:
            self._library.changed(tx, profile, audience, kind)
        for profile, audience in {(p.profile, a) for p in landed for a in _retracted_from(p)}:
            await self._withdraw(tx, profile, audience)
        return landed

    async def waiting(self, scope: Scope) -> list[Proposal]:
        """Those that wait for a person, and those that wait for more evidence."""
        return await proposals.waiting(self._db, scope)

    async def revisions(self, scope: Scope, lesson_id: str) -> list[Proposal]:
        """The newest first."""
        return await proposals.revisions(self._db, scope, lesson_id)

    def _dated(self, proposal: Proposal) -> Proposal:
        if proposal.created_at:
            return proposal
        now = self._clock.now()
        day = datetime.fromtimestamp(now, UTC).date().isoformat()
        seen_on = ", ".join(filter(None, (day, proposal.version_scope)))
        return replace(proposal, created_at=now, version_scope=seen_on)

    async def _checked(self, tx: Transaction, proposal: Proposal) -> Proposal:
        if stale := await outdated(tx, proposal):
            raise Conflict(f"{_name(stale.content)} has changed since then.")
        if proposal.kind == "skill":
            _check_places(proposal, await lessons.skills(tx, proposal.profile, proposal.audience))
            return proposal
        entries = await lessons.entries(tx, proposal.profile, proposal.audience)
        limit = self._library.limit(proposal.profile, proposal.audience)
        return replace(proposal, changes=_fitted(proposal.changes, entries, limit))


async def outdated(db: Reader, proposal: Proposal) -> Change | None:
    """The first change whose base is no longer current. Other lessons may have changed freely."""
    ids = {change.parent or change.lesson for change in proposal.changes}
    current = await lessons.by_id(db, proposal.profile, ids)
    for change in proposal.changes:
        lesson = current.get(change.parent or change.lesson)
        if (lesson and lesson.content) != change.before:
            return change
        if lesson and lesson.audience != (SHARED if change.parent else proposal.audience):
            return change
    return None


async def _saved(tx: Transaction, proposal: Proposal) -> Proposal:
    if not proposal.id:
        proposal = replace(proposal, id=await unused_id(partial(proposals.exists, tx)))
    proposals.save(tx, proposal)
    return proposal


async def _with_free_ids(db: Reader, changes: Sequence[Change]) -> tuple[Change, ...]:
    """A writer draws a new lesson's id blindly, and it must not replace another lesson."""
    taken = await lessons.taken(db, [change.lesson for change in changes if change.creates])
    free = []
    for change in changes:
        id_ = change.lesson
        while change.creates and id_ in taken:
            id_ = new_id()
            taken |= await lessons.taken(db, [id_])
        taken.add(id_)
        free.append(replace(change, lesson=id_))
    return tuple(free)


def _name(content: Content) -> str:
    return f"The skill {content.name}" if isinstance(content, Package) else "That entry"


def _check_places(proposal: Proposal, skills: Sequence[Lesson[Package]]) -> None:
    """Names are unique, and no skill's folder holds another's."""
    after: dict[str, Content | None] = {skill.id: skill.content for skill in skills}
    after |= {change.lesson: change.after for change in proposal.changes}
    live = {
        id_: p for id_, p in after.items() if isinstance(p, Package) and p.standing != "archived"
    }
    for change in proposal.changes:
        if (package := live.get(change.lesson)) is None:
            continue
        for other in (other for id_, other in live.items() if id_ != change.lesson):
            inner, outer = sorted((f"{package.folder}/", f"{other.folder}/"), reverse=True)
            if other.name == package.name or inner.startswith(outer):
                raise Conflict(f"The skill {other.name} already has that name or folder.")


def _fitted(
    changes: Sequence[Change], entries: Sequence[Lesson[Fact]], limit: int
) -> tuple[Change, ...]:
    """Nothing is evicted: a fact for which there is no room lands as a note."""
    untouched = {entry.id: entry.content for entry in entries}
    for change in changes:
        untouched.pop(change.lesson, None)
    known = {fact.text for fact in untouched.values()}
    texts = [fact.text for fact in untouched.values() if not fact.overflow]
    position = max((entry.content.position for entry in entries), default=0)
    fitted: dict[str, Change] = {}
    for change in sorted(changes, key=lambda change: change.before is None):
        if isinstance(fact := change.after, Fact):
            if fact.text in known:
                raise Conflict("That is already in memory.")
            known.add(fact.text)
            position += 1
            overflow = fact.overflow or (_grows(change) and size_of([*texts, fact.text]) > limit)
            texts += [] if overflow else [fact.text]
            fact = replace(fact, overflow=overflow, position=fact.position or position)
        fitted[change.lesson] = replace(change, after=fact)
    return tuple(fitted[change.lesson] for change in changes)


def _grows(change: Change) -> bool:
    before, after = change.before, change.after
    if not isinstance(before, Fact) or before.overflow:
        return True
    return isinstance(after, Fact) and len(after.text) > len(before.text)


def _retracted_from(proposal: Proposal) -> set[str]:
    """The audiences whose prompts hold something that must go. A model's rewording can wait."""
    audiences = set()
    for change in proposal.changes:
        before, after = change.before, change.after
        if isinstance(before, Package):
            gone = not isinstance(after, Package) or after.standing != "active"
            if before.standing == "active" and (gone or proposal.undoes):
                audiences.add(proposal.audience)
        elif isinstance(before, Fact) and before != after:
            if before.everywhere:
                audiences.add(SHARED)  # it may have ridden into any room
            elif after is None or (change.rewrites and proposal.origin not in MODELS):
                audiences.add(proposal.audience)
    return audiences
