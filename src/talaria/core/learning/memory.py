"""Turns requests to add, replace and remove entries into proposals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from talaria.core.classes import valueclass
from talaria.core.errors import Invalid
from talaria.core.ids import new_id
from talaria.core.knowledge.lessons import Entry, Fact, Writer
from talaria.core.knowledge.library import Library
from talaria.core.knowledge.memory_format import checked_entry, size_of
from talaria.core.learning.announcer import Announcer
from talaria.core.learning.evidence import grounds_for
from talaria.core.learning.ledger import Ledger
from talaria.core.learning.proposal import Change, Proposal, by_person
from talaria.core.learning.routing import audience_for, check_may_decide, is_personal
from talaria.core.learning.working_copy import WorkingCopy
from talaria.core.markup import shortened
from talaria.core.ports import Database, Reader
from talaria.core.store import lessons
from talaria.core.turn import Turn
from talaria.core.types import SHARED, Scope

MAX_ENTRIES = 2000  # of one audience, notes included


@valueclass
class Operation:
    action: Literal["add", "replace", "remove"]
    content: str = ""
    old_text: str = ""  # a part of one entry, or its id


class NoRoom(Invalid):
    def __init__(self, audience: str, size: int, limit: int) -> None:
        super().__init__(f"That would take {size:,} of {limit:,} characters, so nothing changed.")
        self.audience = audience


class Memory:
    def __init__(
        self,
        db: Database,
        library: Library,
        ledger: Ledger,
        files: WorkingCopy,
        announcer: Announcer,
    ) -> None:
        self._db = db
        self._library = library
        self._ledger = ledger
        self._files = files
        self._announcer = announcer

    async def write(
        self, turn: Turn, operations: Sequence[Operation], *, shared: bool, reason: str = ""
    ) -> Proposal:
        """For a model. The operations succeed or fail together."""
        scope = turn.scope
        texts = [each.content for each in operations if each.action != "remove"]
        added = [each.content for each in operations if each.action == "add"]
        only_adds = len(added) == len(operations)
        grounds = await grounds_for(self._db, turn, "\n".join(texts), is_fact=only_adds)
        personal = any(is_personal(text.strip(), grounds.author) for text in added)
        audience = grounds.widest if shared and not personal else scope.audience
        async with self._files.transaction(scope.profile) as tx:
            audience, changes = await self._plan(tx, scope, audience, operations, turn.origin)
            proposal = await self._ledger.propose(
                tx, grounds.proposal("memory", audience, changes, reason)
            )
            await self._announcer.announce(tx, proposal, turn.root.place)
        return proposal

    async def add(self, scope: Scope, text: str) -> Proposal:
        """For a person, in their own words."""
        personal = is_personal(text.strip(), scope.person.name)
        audience = scope.audience if personal else audience_for(scope)
        check_may_decide(scope, audience)
        async with self._files.transaction(scope.profile) as tx:
            _, changes = await self._plan(tx, scope, audience, [Operation("add", text)], "human")
            return await self._ledger.propose(tx, by_person(scope, audience, changes, "Typed in"))

    async def reset(self, scope: Scope, audience: str) -> Proposal | None:
        """Remove all of an audience's entries, as one change that can be undone."""
        check_may_decide(scope, audience)
        async with self._files.transaction(scope.profile) as tx:
            entries = await lessons.entries(tx, scope.profile, audience)
            changes = tuple(Change(e.id, e.content, None, e.revision) for e in entries)
            if not changes:
                return None
            return await self._ledger.propose(tx, by_person(scope, audience, changes, "Reset"))

    async def _plan(
        self, db: Reader, scope: Scope, audience: str, steps: Sequence[Operation], origin: Writer
    ) -> tuple[str, tuple[Change, ...]]:
        shared = await lessons.entries(db, scope.profile, SHARED)
        own = await lessons.entries(db, scope.profile, scope.audience)
        sought = [step.old_text for step in steps if step.action != "add"]
        if audience == SHARED and sought and not _holds(shared, sought) and _holds(own, sought):
            audience = scope.audience  # the gate had sent it there
        if audience != SHARED:
            steps = [_kept_private(step, shared, own) for step in steps]
        draft = _Draft(shared if audience == SHARED else own, origin)
        for step in steps:
            draft.do(step)
        limit = self._library.limit(scope.profile, audience)
        draft.check_fit(audience, limit, may_overflow=[step.action for step in steps] == ["add"])
        return audience, draft.changes()


def changes_from(
    entries: Sequence[Entry], steps: Sequence[Operation], origin: Writer
) -> tuple[Change, ...]:
    """What the operations would do to these entries."""
    draft = _Draft(entries, origin)
    for step in steps:
        draft.do(step)
    return draft.changes()


class _Draft:
    """An audience's entries, as the operations so far would leave them."""

    def __init__(self, entries: Sequence[Entry], origin: Writer) -> None:
        self._before = {entry.id: entry for entry in entries}
        self._after = {entry.id: entry.content for entry in entries}
        self._origin = origin

    def do(self, step: Operation) -> None:
        if step.action == "add":
            self._add(checked_entry(step.content))
        elif step.action == "remove":
            del self._after[self._find(step.old_text)]
        else:
            id_, text = self._find(step.old_text), checked_entry(step.content)
            if any(fact.text == text for fact in self._after.values()):
                raise Invalid("That is already in memory.")
            # `everywhere` was granted to the old words, not to these.
            old = self._after[id_]
            self._after[id_] = Fact(text, False, old.overflow, old.position, self._origin)

    def check_fit(self, audience: str, limit: int, *, may_overflow: bool) -> None:
        written = [change.after for change in self._changes() if isinstance(change.after, Fact)]
        if (longest := max((len(fact.text) for fact in written), default=0)) > limit:
            raise Invalid(f"An entry may have {limit:,} characters, and this has {longest:,}.")
        if len(self._after) > max(MAX_ENTRIES, len(self._before)):
            raise Invalid(f"Memory holds {MAX_ENTRIES:,} entries already; remove some first.")
        size = size_of(fact.text for fact in self._after.values() if not fact.overflow)
        was = size_of(entry.text for entry in self._before.values() if not entry.content.overflow)
        is_new = len(self._after) > len(self._before)
        if size > max(limit, was) and not (may_overflow and is_new):
            raise NoRoom(audience, size, limit)

    def changes(self) -> tuple[Change, ...]:
        if changes := self._changes():
            return changes
        raise Invalid("Those operations change nothing.")

    def _changes(self) -> tuple[Change, ...]:
        changes = []
        for id_ in {**self._before, **self._after}:
            entry, after = self._before.get(id_), self._after.get(id_)
            if after is not (before := entry.content if entry else None):
                changes.append(Change(id_, before, after, entry.revision if entry else ""))
        return tuple(changes)

    def _add(self, text: str) -> None:
        for id_, fact in self._after.items():
            if fact.text == text and not fact.overflow:
                raise Invalid("That is already in memory.")
            if fact.text == text:
                self._after[id_] = replace(fact, overflow=False)
                return
        self._after[new_id()] = Fact(text, origin=self._origin)

    def _find(self, old_text: str) -> str:
        wanted = old_text.strip()
        if not wanted:
            raise Invalid("Give old_text: a part of the entry to change.")
        exact = [id_ for id_, fact in self._after.items() if wanted in (id_, fact.text)]
        matches = exact or [id_ for id_, fact in self._after.items() if wanted in fact.text]
        if len(matches) == 1:
            return matches[0]
        count = f"{len(matches)} entries hold" if matches else "No entry holds"
        raise Invalid(f"{count} “{shortened(wanted, 60)}”; give words that only one of them has.")


def _holds(entries: Sequence[Entry], parts: Sequence[str]) -> bool:
    return all(
        any(part.strip() == entry.id or part.strip() in entry.text for entry in entries)
        for part in parts
    )


def _kept_private(step: Operation, shared: Sequence[Entry], own: Sequence[Entry]) -> Operation:
    """From here shared memory cannot be changed, so a correction to it is kept as a note."""
    if step.action == "add" and any(step.content.strip() == entry.text for entry in shared):
        raise Invalid("That is already in shared memory.")
    if step.action == "add" or _holds(own, [step.old_text]) or not _holds(shared, [step.old_text]):
        return step
    if step.action == "remove":
        raise Invalid("That entry is shared. An owner can remove it, with /memory forget.")
    return replace(step, action="add")
