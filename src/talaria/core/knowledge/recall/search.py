"""A search from end to end: catch up, gather what the scope may read, rank it, fetch the best."""

import asyncio
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime, tzinfo
from typing import Literal

from talaria.config.loading import Config
from talaria.core.classes import serviceclass, valueclass
from talaria.core.clock import Clock
from talaria.core.knowledge.recall.dates import Span
from talaria.core.knowledge.recall.entries import STRIDE
from talaria.core.knowledge.recall.matches import Found, Matches
from talaria.core.knowledge.recall.meaning import Meaning
from talaria.core.knowledge.recall.query import Clue, Query, parse
from talaria.core.knowledge.recall.ranking import (
    TOLD_WITHIN,
    Ranked,
    rank,
    with_neighbours,
)
from talaria.core.knowledge.recall.upkeep import Upkeep
from talaria.core.ports import Database
from talaria.core.store import history
from talaria.core.store import recall_search as store
from talaria.core.store.full_text import FullText
from talaria.core.store.history import Line
from talaria.core.store.recall_search import Shelf
from talaria.core.types import Scope

Order = Literal["newest", "oldest"]

SEEDS = 100  # the best rough matches, which are scored in full together with their neighbours
NEAREST = 50  # and those nearest in meaning
PREFIX = 5  # letters that make two words count as alike: "injury" and "injured"
RARE = 20  # a word in fewer messages than this is looked for inside other words too
COMMON = 2_000  # and one in more needs no help from words like it
PATIENCE = 5  # seconds that a chat waits for the index to catch up, or the encoder to load


@valueclass
class Request:
    text: str
    limit: int = 10
    offset: int = 0
    live_session: str = ""  # its live messages are left out
    roles: Collection[str] = ()  # all, if empty
    sort: Order | None = None
    patience: float | None = PATIENCE  # None waits for everything, a download included


@valueclass
class Hit:
    line: Line
    share: float  # of the query's words that it holds
    likeness: float


@valueclass
class Results:
    hits: Sequence[Hit]
    more: bool
    words: Sequence[str]  # what was looked for, to centre an excerpt on
    notices: Sequence[str]  # ways in which this search fell short


@serviceclass
class Search:
    db: Database
    config: Config
    clock: Clock
    full_text: FullText
    upkeep: Upkeep
    meaning: Meaning

    def zone(self, scope: Scope) -> tzinfo:
        return self.config.zone(scope.profile, scope.person.timezone)

    def when(self, scope: Scope, at: float) -> str:
        return datetime.fromtimestamp(at, self.zone(scope)).strftime("%a %Y-%m-%d %H:%M")

    async def find(self, scope: Scope, request: Request) -> Results:
        return await self.upkeep.mending(lambda: self._find(scope, request))

    async def _find(self, scope: Scope, request: Request) -> Results:
        level = await self.upkeep.catch_up(request.patience)
        await self.meaning.prepare(request.patience)
        shelves = await store.shelves(self.db.bulk, scope)
        now = datetime.fromtimestamp(self.clock.now(), self.zone(scope))
        authors: Counter[str] = Counter()
        for shelf in shelves.values():
            authors[shelf.author] += shelf.size
        query = parse(request.text, authors, now)
        ranked = await self._ranked(query, shelves, request) if query.clues or query.spans else []
        end = request.offset + request.limit
        page = {hit.message_id: hit for hit in ranked[request.offset : end]}
        # The messages themselves are read under the scope, so a stale index can show nothing.
        lines = await history.lines(self.db.bulk, scope, list(page))
        notices = [] if level else ["The index is still being built, so some messages are missing."]
        if self.meaning.notice:
            notices.append(self.meaning.notice)
        return Results(
            [Hit(lines[key], hit.share, hit.likeness) for key, hit in page.items() if key in lines],
            more=len(ranked) > end,
            words=[clue.text for clue in query.clues],
            notices=notices,
        )

    async def _ranked(
        self, query: Query, shelves: dict[int, Shelf], request: Request
    ) -> list[Ranked]:
        db = self.db.bulk
        on = [
            key for key, shelf in shelves.items() if shelf.role in (request.roles or [shelf.role])
        ]
        live = await store.live_keys(db, request.live_session) if request.live_session else set()
        found = [await self._look_up(clue, on, live) for clue in query.clues]
        matches = await asyncio.to_thread(Matches, found, sum(shelves[key].size for key in on))
        count = ((request.offset + request.limit) // SEEDS + 1) * SEEDS
        if request.sort and query.clues and not query.spans:
            seeds = sorted(matches.strong(), reverse=request.sort == "newest")[:count]
            entries = await store.entries(db, on, seeds)
            return _by_time(rank(query, matches, entries, None), request)
        named = [key for key in on if query.only_names and shelves[key].author in query.authors]
        likeness = await self.meaning.likeness(query.gist, on, NEAREST) if query.gist else None
        rounds = await self._candidates(query, matches, on, named, count)
        rounds |= dict.fromkeys(with_neighbours(likeness.nearest if likeness else ()), 0)
        entries = await store.entries(db, on, rounds.keys() - live)
        ranked = await asyncio.to_thread(rank, query, matches, entries, likeness)
        ranked.sort(key=lambda hit: (query.plain and not hit.share, rounds[hit.key]))
        if request.sort:
            return _by_time(ranked[: request.offset + request.limit], request)
        return ranked

    async def _candidates(
        self, query: Query, matches: Matches, on: Sequence[int], named: Sequence[int], count: int
    ) -> dict[int, int]:
        """The keys to score, each with its round. A deep page adds rounds and reorders none."""
        spans = [Span(span.start, span.end + TOLD_WITHIN) for span in query.spans]
        dated = await store.episodes_in(self.db.bulk, on, spans)
        seeds = await asyncio.to_thread(matches.seeds, count, dated)
        theirs = await store.newest_on(self.db.bulk, named, count) if named else []
        rounds = dict.fromkeys(_openings(dated.values()), 0)
        for start in range(0, count, SEEDS):
            keys = with_neighbours(seeds[start : start + SEEDS]).union(
                theirs[start : start + SEEDS]
            )
            rounds = dict.fromkeys(keys, start) | rounds
        return rounds

    async def _look_up(self, clue: Clue, on: Sequence[int], live: set[int]) -> Found:
        db, index = self.db.bulk, self.full_text
        if not clue.term:
            return Found(set(await index.containing(db, on, clue.text)) - live, set())
        whole, partly = set(await index.holding(db, on, clue.term)), set()
        if len(clue.term) >= PREFIX - 1 and len(whole) < COMMON:
            partly.update(await index.resembling(db, on, clue.term, clue.term[:PREFIX]))
        if len(whole) < RARE and len(clue.text) >= (4 if whole else 3):
            partly.update(await index.containing(db, on, clue.text))
        return Found(whole - live, partly - whole - live)


def _by_time(ranked: list[Ranked], request: Request) -> list[Ranked]:
    return sorted(ranked, key=lambda hit: hit.sent_at, reverse=request.sort == "newest")


def _openings(firsts: Collection[int]) -> list[int]:
    """How the latest of these episodes begin. The fewer they are, the further each is read."""
    latest = sorted(firsts, reverse=True)[: SEEDS // 4]
    depth = min(2 * SEEDS // max(len(latest), 1), STRIDE // 2)
    return [key + step for key in latest for step in range(depth)]
