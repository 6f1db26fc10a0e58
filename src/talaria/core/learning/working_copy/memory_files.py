"""MEMORY.md, and each person's USER.md and room's ROOM.md."""

import asyncio
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from urllib.parse import quote, unquote

from talaria.config.home import read_text, write_atomically
from talaria.core.classes import valueclass
from talaria.core.ids import new_id
from talaria.core.knowledge.lessons import Entry, Fact, digest_of
from talaria.core.knowledge.memory_format import DELIMITER, is_room, parse_entries
from talaria.core.knowledge.skill_format import MAX_FILE_BYTES
from talaria.core.learning.proposal import Change
from talaria.core.learning.screening import screen
from talaria.core.learning.working_copy.mirror import Mirror, Site
from talaria.core.ports import Transaction
from talaria.core.store import lessons
from talaria.core.store.copies import Copy, Items
from talaria.core.types import SHARED, person_audience

MOST_PAIRS = 1000  # of a new entry and a removed one, compared to find which was reworded

_PERSON = re.compile(r"people/([^/]+)/USER\.md")
_ROOM = re.compile(r"rooms/([^/_]+)_([^/]+)/ROOM\.md")


@valueclass
class _File:
    path: str
    audience: str
    entries: list[str]
    refused: list[str]  # they hold a secret, so they stay in the file and out of the database


class MemoryFiles(Mirror):
    kind = "memory"

    def __init__(self, site: Site) -> None:
        super().__init__(site, site.folder / "memories")

    async def reconcile(self, touched: set[str], known: Mapping[str, Copy], since: int) -> bool:
        site = self.site
        paths = {Path(path).relative_to(self.root).as_posix() for path in touched}
        paths |= set(map(path_of, await site.library.changed_after(site.profile, "memory", since)))
        paths |= {path for path, copy in known.items() if since < 0 or copy.written != copy.writing}
        if not paths or not (files := await asyncio.to_thread(self._read, paths)):
            return False
        async with site.db.transaction() as tx:
            wanted = [await self._merge(tx, file, known.get(file.path)) for file in files]
        due = [
            pair for pair in zip(files, wanted, strict=True) if set(pair[0].entries) != set(pair[1])
        ]
        if due:
            await asyncio.to_thread(self._write, due)
        return bool(due)

    async def _merge(self, tx: Transaction, file: _File, copy: Copy | None) -> list[str]:
        """Take in the file's edits, and return what it should then hold."""
        profile, found = self.site.profile, _items(file.entries)
        base = (copy or Copy()).base(found)
        entries = await lessons.entries(tx, profile, file.audience)
        if changes := await asyncio.to_thread(_edits, file, base, entries):
            await self.site.ledger.record(tx, [self.hand_edit(changes, file.audience)])
            entries = await lessons.entries(tx, profile, file.audience)
        listed = [entry for entry in entries if not entry.content.overflow]
        if found == _items([*(entry.text for entry in listed), *file.refused]):
            self._follow_order(tx, file, listed)
        wanted = [*(entry.text for entry in listed), *file.refused]
        self.remember(tx, file.path, copy, Copy(found, _items(wanted)))
        return wanted

    def _follow_order(self, tx: Transaction, file: _File, entries: Sequence[Entry]) -> None:
        """The order says nothing, so changing it is no revision."""
        places = {text: place for place, text in enumerate(file.entries, 1)}
        if list(entries) == sorted(entries, key=lambda entry: places[entry.text]):
            return
        for entry in entries:
            fact = replace(entry.content, position=places[entry.text])
            where = self.site.profile, entry.audience, entry.id
            lessons.put(tx, *where, fact, entry.revision, entry.created_at)
        self.site.library.changed(tx, self.site.profile, file.audience, "memory")

    def _read(self, paths: Iterable[str]) -> list[_File]:
        files = []
        for path in sorted(paths):
            if (audience := audience_of(path)) is None:
                continue
            file = self.root / path
            try:
                if file.exists() and file.stat().st_size > MAX_FILE_BYTES:
                    self.complain(path, f"It is larger than {MAX_FILE_BYTES >> 20} MiB.")
                    continue
                entries = parse_entries(read_text(file))
            except OSError as error:
                self.complain(path, f"It cannot be read: {error.strerror}.")
                continue
            refused = [entry for entry in entries if screen([entry], self.site.mask).secret]
            self.complain(path, "An entry holds a secret, and is not used." if refused else "")
            files.append(_File(path, audience, entries, refused))
        return files

    def _write(self, due: Iterable[tuple[_File, list[str]]]) -> None:
        for file, entries in due:
            path = self.root / file.path
            if parse_entries(read_text(path)) != file.entries:
                continue  # edited this instant; the next pass merges it
            if entries or file.audience == SHARED:
                write_atomically(path.resolve(), DELIMITER.join(entries).encode())
            else:
                path.unlink()
                if not any(path.parent.iterdir()):
                    path.parent.rmdir()


def path_of(audience: str) -> str:
    if audience == SHARED:
        return "MEMORY.md"
    name = audience.partition(":")[2]
    if is_room(audience):
        return f"rooms/{quote(name.replace(':', '_', 1), safe='')}/ROOM.md"
    return f"people/{quote(name, safe='')}/USER.md"


def audience_of(path: str) -> str | None:
    audience = SHARED
    if person := _PERSON.fullmatch(path):
        audience = person_audience(unquote(person[1]))
    elif room := _ROOM.fullmatch(path):
        audience = f"room:{unquote(room[1])}:{unquote(room[2])}"
    return audience if path_of(audience) == path else None


def _items(entries: Iterable[str]) -> Items:
    return frozenset(map(digest_of, entries))


def _edits(file: _File, base: Items, entries: Sequence[Entry]) -> list[Change]:
    """An entry that was reworded keeps its id, and so its history."""
    gone = base - _items(file.entries)
    removed = {e.text: e for e in entries if digest_of(e.text) in gone and not e.content.overflow}
    kept = {entry.text: entry for entry in entries}
    position = max((entry.content.position for entry in entries), default=0)
    written = [t for t in file.entries if digest_of(t) not in base and t not in file.refused]
    few = len(written) * len(removed) <= MOST_PAIRS
    changes = []
    for text in written:
        old = kept.get(text)
        if old and not old.content.overflow:
            continue
        if old is None and few and (near := get_close_matches(text, removed, 1)):
            old = removed.pop(near[0])
        position += 1
        if old:
            fact = Fact(text, position=old.content.position)
            changes.append(Change(old.id, old.content, fact, old.revision))
        else:
            changes.append(Change(new_id(), None, Fact(text, position=position)))
    return changes + [Change(e.id, e.content, None, e.revision) for e in removed.values()]
