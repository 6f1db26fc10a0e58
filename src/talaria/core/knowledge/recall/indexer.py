"""Keeps the index level with the messages, in transactions small enough to delay no reply.

A step reads and analyses with no lock held. It then commits only if the index is still as it found
it, so the command line and any number of gateways can index side by side.
"""

import asyncio
from collections.abc import Sequence

from talaria.core.knowledge.recall.entries import Analysis, Position, analysed, key_after
from talaria.core.ports import Database
from talaria.core.store import recall_index as store
from talaria.core.store.full_text import FullText
from talaria.core.store.recall_index import Source, State

STEP_MESSAGES = 100
STEP_CHARACTERS = 50_000


class Indexer:
    def __init__(self, db: Database, full_text: FullText) -> None:
        self._db = db
        self._full_text = full_text
        self._lock = asyncio.Lock()

    async def step(self) -> bool:
        """Do one transaction's work, and say whether there was any."""
        async with self._lock:
            seen = await store.state(self._db)
            if seen.changes:
                await self._follow_changes(seen)
            elif seen.behind:
                await self._extend(seen)
            return seen.behind

    async def purge(self) -> None:
        """Drive the words of removed entries out of the database's files."""
        seen = await store.state(self._db)
        if not seen.erasures:
            return
        begin = more = True
        while more:
            async with self._lock, self._db.transaction() as tx:
                more, begin = await self._full_text.purge(tx, begin=begin), False
        async with self._db.transaction() as tx:
            store.purged(tx, seen)
        await self._db.scrub()

    async def clear(self) -> None:
        """Throw the index away. The next steps make it again from the messages."""
        async with self._lock, self._db.transaction() as tx:
            store.clear(tx, self._full_text)

    async def _extend(self, seen: State) -> None:
        found = await store.sources_after(self._db.bulk, seen, STEP_MESSAGES)
        analyses = await asyncio.to_thread(_analyse, found, STEP_CHARACTERS)
        sources = found[: len(analyses)]
        last = await store.last_positions(self._db.bulk, list({s.session_id for s in sources}))
        entries = []
        for source, analysis in zip(sources, analyses, strict=True):
            key = _key(source, last.get(source.session_id))
            last[source.session_id] = Position(key, source.sent_at)
            entries.append((key, source, analysis))
        level = len(sources) == len(found) < STEP_MESSAGES
        async with self._db.transaction() as tx:
            if await store.advance(tx, seen, seen.newest if level else sources[-1].id):
                await store.add(tx, self._full_text, entries)

    async def _follow_changes(self, seen: State) -> None:
        changes = await store.changes(self._db.bulk, STEP_MESSAGES)
        ids = [message_id for message_id in changes.values() if message_id <= seen.watermark]
        before = await store.indexed(self._db.bulk, ids)
        sources = await store.sources_among(self._db.bulk, ids)
        entries = []
        for source, analysis in zip(
            sources, await asyncio.to_thread(_analyse, sources), strict=True
        ):
            key, text = before.get(source.id) or (_key(source, None), None)
            if text == analysis.text:
                del before[source.id]
            else:
                entries.append((key, source, analysis))
        async with self._db.transaction() as tx:
            if await store.advance(tx, seen, seen.watermark, len(before)):
                for key, _ in sorted(before.values()):
                    store.remove(tx, self._full_text, key)
                await store.add(tx, self._full_text, entries)
                store.drop_changes(tx, list(changes))


def _key(source: Source, last: Position | None) -> int:
    return key_after(last, source.id, source.sent_at, automatic=source.automatic)


def _analyse(sources: Sequence[Source], characters: float = float("inf")) -> list[Analysis]:
    """As many of the first as make up about this many characters."""
    analyses = []
    for source in sources:
        analyses.append(analysed(source.text))
        characters -= len(source.text)
        if characters <= 0:
            break
    return analyses
