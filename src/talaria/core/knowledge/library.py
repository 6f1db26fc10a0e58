"""What a scope may read, cached against the versions in the database."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from talaria.config.loading import Config
from talaria.core.classes import valueclass
from talaria.core.knowledge.lessons import Entry, Kind, Skill
from talaria.core.knowledge.memory_format import DELIMITER, limit_of, size_of
from talaria.core.learning.screening import known_objection
from talaria.core.ports import Database, Transaction
from talaria.core.store import lessons
from talaria.core.types import SHARED, Scope

CACHED_SHELVES = 4096


@valueclass
class Book:
    """One audience's memory."""

    audience: str
    limit: int
    entries: tuple[Entry, ...] = ()  # in the prompt
    notes: tuple[Entry, ...] = ()  # recalled when they match
    withheld: tuple[Entry, ...] = ()  # stopped by a scan
    version: int = 0

    @property
    def size(self) -> int:
        return size_of(entry.text for entry in self.entries)

    @property
    def kept(self) -> tuple[Entry, ...]:
        return (*self.entries, *self.notes, *self.withheld)


@valueclass
class Rack:
    """One audience's skills."""

    kept: tuple[Skill, ...] = ()  # in any state
    served: tuple[Skill, ...] = ()
    version: int = 0


@valueclass
class View:
    """All that may reach a model on behalf of one scope."""

    shared: Book
    own: Book  # the person's, or the room's
    carried: tuple[Entry, ...]  # in a room, the speaker's notes that are marked `everywhere`
    skills: tuple[Skill, ...]
    skills_version: tuple[str, int, int]

    @property
    def entries(self) -> tuple[Entry, ...]:
        return self.shared.entries + self.own.entries

    @property
    def notes(self) -> tuple[Entry, ...]:
        return self.shared.notes + self.own.notes

    @property
    def notes_version(self) -> tuple[int, int]:
        shared, own = (book.version if book.notes else 0 for book in (self.shared, self.own))
        return shared, own


@dataclass(slots=True)
class _Versions:
    shelves: dict[tuple[str, Kind], int] = field(default_factory=dict)
    latest: dict[Kind, int] = field(default_factory=dict)
    checked: bool = False


class Library:
    def __init__(self, db: Database, config: Config) -> None:
        self._db = db
        self._config = config
        self._versions: dict[str, _Versions] = {}
        self._books: dict[tuple[str, str], Book] = {}
        self._racks: dict[tuple[str, str], Rack] = {}
        self._commits = 0

    async def view(self, scope: Scope) -> View:
        profile = scope.profile
        carried: tuple[Entry, ...] = ()
        if scope.room:
            book = await self.book(profile, scope.person.audience)
            carried = tuple(e for e in book.entries + book.notes if e.content.everywhere)
        shared, own = await self.rack(profile, SHARED), await self.rack(profile, scope.audience)
        return View(
            shared=await self.book(profile, SHARED),
            own=await self.book(profile, scope.audience),
            carried=carried,
            skills=_shadowed(shared.served, own.served) if own.served else shared.served,
            skills_version=(profile, shared.version, own.version if own.served else 0),
        )

    async def skills(self, scope: Scope) -> list[Skill]:
        """In any state, with use counts that are up to date. The scope's own come last."""
        return [
            *await lessons.skills(self._db, scope.profile, SHARED),
            *await lessons.skills(self._db, scope.profile, scope.audience),
        ]

    async def book(self, profile: str, audience: str) -> Book:
        version = (await self._current(profile)).shelves.get((audience, "memory"), 0)
        limit = self.limit(profile, audience)
        if not version:
            return Book(audience, limit)
        book = self._books.get((profile, audience))
        if book is None or book.version != version:
            entries = await lessons.entries(self._db, profile, audience)
            book = await asyncio.to_thread(_bound, Book(audience, limit, version=version), entries)
            self._trim()
            self._books[profile, audience] = book
        return book

    async def rack(self, profile: str, audience: str) -> Rack:
        version = (await self._current(profile)).shelves.get((audience, "skill"), 0)
        if not version:
            return Rack()
        rack = self._racks.get((profile, audience))
        if rack is None or rack.version != version:
            skills = await lessons.skills(self._db, profile, audience)
            rack = Rack(tuple(skills), await asyncio.to_thread(_served, skills), version)
            self._trim()
            self._racks[profile, audience] = rack
        return rack

    def limit(self, profile: str, audience: str) -> int:
        return limit_of(audience, self._config(profile).memory)

    async def refresh(self, profile: str) -> None:
        """Notice what other processes have changed, in one small read."""
        versions, commits = self._versions.setdefault(profile, _Versions()), self._commits
        newest = max(versions.latest.values(), default=0)
        for audience, kind, version in await lessons.versions_after(self._db, profile, newest):
            versions.shelves[audience, kind] = max(
                version, versions.shelves.get((audience, kind), 0)
            )
            versions.latest[kind] = max(version, versions.latest.get(kind, 0))
        versions.checked = commits == self._commits

    async def version(self, profile: str, kind: Kind) -> int:
        return (await self._current(profile)).latest.get(kind, 0)

    async def changed_after(self, profile: str, kind: Kind, version: int) -> set[str]:
        """The audiences whose shelves are newer."""
        shelves = (await self._current(profile)).shelves
        return {shelf[0] for shelf, at in shelves.items() if shelf[1] == kind and at > version}

    def changed(self, tx: Transaction, profile: str, audience: str, kind: Kind) -> None:
        lessons.raise_version(tx, profile, audience, kind)
        tx.after_commit(partial(self._expire, profile))

    def mark(self, tx: Transaction, profile: str, skill: Skill) -> None:
        """Store a skill's bookkeeping: pinned, stale, its age and its uses. It is no revision."""
        lessons.mark(tx, skill)
        self.changed(tx, profile, skill.audience, "skill")

    async def count_use(self, profile: str, skill: Skill, now: float) -> None:
        """It raises no version unless the skill was stale, so a use costs no cache."""
        async with self._db.transaction() as tx:
            lessons.count_use(tx, skill.id, now)
            if skill.stale:
                self.changed(tx, profile, skill.audience, "skill")
        if rack := self._racks.get((profile, skill.audience)):
            served = (
                replace(each, uses=each.uses + 1, used_at=now) if each.id == skill.id else each
                for each in rack.served
            )
            self._racks[profile, skill.audience] = replace(rack, served=tuple(served))

    async def _current(self, profile: str) -> _Versions:
        if profile not in self._versions or not self._versions[profile].checked:
            await self.refresh(profile)
        return self._versions[profile]

    def _expire(self, profile: str) -> None:
        self._commits += 1
        if versions := self._versions.get(profile):
            versions.checked = False

    def _trim(self) -> None:
        if len(self._books) + len(self._racks) >= CACHED_SHELVES:
            self._books.clear()
            self._racks.clear()


def _bound(book: Book, kept: Iterable[Entry]) -> Book:
    """A hand edit or a lowered limit can overfill a file. What is past the limit acts as notes."""
    entries, notes, withheld = [], [], []
    room = book.limit + len(DELIMITER)
    for entry in kept:
        cost = len(entry.text) + len(DELIMITER)
        if known_objection(entry.text, entry.content.cleared):
            withheld.append(entry)
        elif entry.content.overflow or cost > room:
            notes.append(entry)
        else:
            entries.append(entry)
            room -= cost
    return replace(book, entries=tuple(entries), notes=tuple(notes), withheld=tuple(withheld))


def _served(skills: Iterable[Skill]) -> tuple[Skill, ...]:
    return tuple(
        skill
        for skill in skills
        if skill.content.standing == "active"
        and not known_objection(skill.description, skill.content.cleared)
    )


def _shadowed(shared: Iterable[Skill], own: Iterable[Skill]) -> tuple[Skill, ...]:
    named = {skill.name: skill for skill in (*shared, *own)}
    return tuple(named[name] for name in sorted(named))
