"""Searches the history: updates the index, ranks what the scope may read, and loads the hits."""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import partial
from typing import Literal

from talaria.config.loading import Config
from talaria.core.clock import Clock
from talaria.core.errors import Invalid
from talaria.core.people.access import WorkspaceAccess
from talaria.core.people.rooms import find_rooms, name_key
from talaria.core.ports import Database
from talaria.core.search.entries import STRIDE
from talaria.core.search.excerpts import excerpt
from talaria.core.search.filters import ALL_TIME, Filters, span_between, take_filters
from talaria.core.search.indexer import IndexMaintenance
from talaria.core.search.matches import Matches, TermHits
from talaria.core.search.query import Query, QueryTerm, TimeSpan, parse
from talaria.core.search.ranking import REPORTING_DELAY, Ranked, rank, with_neighbours
from talaria.core.search.reranking import DEPTH, Reranking
from talaria.core.search.semantic import SemanticSearch
from talaria.core.search.store import history, queries
from talaria.core.search.store.full_text import FullText
from talaria.core.search.store.history import HistoryMessage, SessionSummary
from talaria.core.search.store.queries import Bounds, Partition
from talaria.core.text.markup import shortened
from talaria.core.types import LOCAL_PLATFORMS, Scope

Order = Literal["newest", "oldest"]

SEEDS = 100  # the best rough matches, which are scored in full together with their neighbours
NEAREST = 50  # and those nearest in meaning
PREFIX = 5  # letters that make two words count as alike: "injury" and "injured"
RARE = 20  # a word in fewer messages than this is looked for inside other words too
COMMON = 2_000  # and one in more needs no help from words like it
TIMEOUT_SECONDS = 5  # how long a chat waits for the index to catch up, or the encoder to load
RERANKER_SHARE = 0.3  # of that time, for the rerankers to load, and again to answer
MAX_CHECKED = 20  # rooms that are all asked about, in order to say that nothing was left out


@dataclass(frozen=True)
class SearchRequest:
    text: str
    limit: int = 10
    offset: int = 0
    live_session: str = ""  # its live messages are left out
    roles: Collection[str] = ()  # all, if empty
    sort: Order | None = None
    timeout: float | None = TIMEOUT_SECONDS  # None waits for everything, a download included
    filters: Filters | None = None  # with them, more may be typed in the text, as `in:#support`
    rerank: bool = True  # false for a search that nobody asked for, which has to be quick
    catch_up: bool = True  # false leaves out what is not indexed yet, and writes nothing


@dataclass(frozen=True)
class Hit:
    message: HistoryMessage
    share: float  # of the query's words that it holds
    similarity: float  # in standard deviations beyond chance
    cosine: float  # of its nearest passage, from the centre of everyday sentences; 0 by words alone
    passage: int | None  # where that starts

    def excerpt(self, words: Sequence[str], limit: int) -> str:
        return excerpt(self.message.text, words, limit, self.passage)


@dataclass(frozen=True)
class Results:
    hits: Sequence[Hit]
    more: bool
    words: Sequence[str]  # what was looked for, to centre an excerpt on
    notices: Sequence[str]  # warnings, such as an incomplete index


@dataclass(eq=False)
class Search:
    db: Database
    config: Config
    access: WorkspaceAccess
    clock: Clock
    full_text: FullText
    maintenance: IndexMaintenance
    semantic: SemanticSearch
    reranking: Reranking

    def zone(self, scope: Scope) -> tzinfo:
        return self.config.zone(scope.profile, scope.person.timezone)

    def when(self, scope: Scope, at: float) -> str:
        return datetime.fromtimestamp(at, self.zone(scope)).strftime("%a %Y-%m-%d %H:%M")

    async def find(self, scope: Scope, request: SearchRequest) -> Results:
        return await self.access.read(
            scope,
            lambda scope: self.maintenance.with_repair(partial(self._find, scope, request)),
            lambda found: [hit.message.audience for hit in found.hits],
        )

    async def recent(self, scope: Scope, limit: int, offset: int = 0) -> list[SessionSummary]:
        return await self.access.read(
            scope,
            lambda scope: history.recent(self.db, scope, limit, offset),
            lambda listed: [session.audience for session in listed],
        )

    async def leaves_out(self, scope: Scope) -> bool:
        """Whether the profile has history that the scope may not read.

        It takes no query, so that it cannot tell what that history is about.
        """
        scope = await self.access.confirm(scope)
        await self.maintenance.with_repair(partial(self.maintenance.catch_up, TIMEOUT_SECONDS))
        if await queries.any_unreadable(self.db.bulk, scope):
            return True
        rooms = scope.rooms & await queries.audiences(self.db.bulk, scope.profile)
        return len(rooms) > MAX_CHECKED or rooms != await self.access.without_outsiders(rooms)

    async def _find(self, scope: Scope, request: SearchRequest) -> Results:
        up_to_date = not request.catch_up or await self.maintenance.catch_up(request.timeout)
        await self.semantic.prepare(request.timeout)
        partitions = await queries.partitions(self.db.bulk, scope)
        now = datetime.fromtimestamp(self.clock.now(), self.zone(scope))
        text, filters = request.text, Filters()
        if request.filters is not None:
            text, filters = take_filters(text, request.filters)
        partitions, platform = await self._in_place(scope, partitions, filters.place.strip())
        partitions = _by_author(scope, partitions, filters.author.strip())
        bounds = Bounds(await span_between(filters.since, filters.until, now), platform)
        authors: Counter[str] = Counter()
        for partition in partitions.values():
            authors[partition.author] += partition.size
        query, ranked = parse(text, authors, now), list[Ranked]()
        if query.terms or query.spans:
            ranked = await self._ranked(query, partitions, bounds, request)
            if request.rerank and not request.sort and request.offset < DEPTH:
                patience = request.timeout and request.timeout * RERANKER_SHARE
                ranked = await self.reranking.reordered(scope, query, ranked, patience)
        elif filters:
            ranked = await self._listed(partitions, bounds, request)
        end = request.offset + request.limit
        page = {hit.message_id: hit for hit in ranked[request.offset : end]}
        # The messages themselves are read under the scope, so a stale index can show nothing.
        messages = await history.by_ids(self.db.bulk, scope, list(page))
        notices = (
            [] if up_to_date else ["The index is still being built, so some messages are missing."]
        )
        if self.semantic.notice:
            notices.append(self.semantic.notice)
        return Results(
            [
                Hit(messages[key], hit.share, hit.similarity, hit.passage.cosine, hit.passage.start)
                for key, hit in page.items()
                if key in messages
            ],
            more=len(ranked) > end,
            words=[term.text for term in query.terms],
            notices=notices,
        )

    async def _in_place(
        self, scope: Scope, partitions: dict[int, Partition], place: str
    ) -> tuple[dict[int, Partition], str]:
        """The partitions of the room that `place` names, or all with the platform that it does."""
        if not place or place.lower() in LOCAL_PLATFORMS or self.config().platform(place.lower()):
            return partitions, place.lower()
        if place.lower() == "here":
            return {key: p for key, p in partitions.items() if p.audience == scope.audience}, ""
        audiences = {room.audience for room in await find_rooms(self.access, place)}
        others = audiences & scope.rooms
        audiences -= others - await self.access.without_outsiders(others)
        if found := {key: p for key, p in partitions.items() if p.audience in audiences}:
            return found, ""
        # Worded alike for a room that is hidden and for one that does not exist.
        raise Invalid(f"Nothing from {shortened(place, 80)} can be searched from here.")

    async def _listed(
        self, partitions: dict[int, Partition], bounds: Bounds, request: SearchRequest
    ) -> list[Ranked]:
        """With filters and no words, the latest messages."""
        found = await queries.by_time(
            *(self.db.bulk, _with_roles(partitions, request), bounds),
            request.offset + request.limit + 1,
            oldest=request.sort == "oldest",
        )
        return [Ranked(*each, share=0, similarity=0) for each in found]

    async def _ranked(
        self, query: Query, partitions: dict[int, Partition], bounds: Bounds, request: SearchRequest
    ) -> list[Ranked]:
        db, partition_ids = self.db.bulk, _with_roles(partitions, request)
        live = await queries.live_keys(db, request.live_session) if request.live_session else set()
        ranges = None
        if bounds != Bounds(ALL_TIME, ""):
            ranges = await queries.key_ranges(db, partition_ids, bounds)

        def wanted(keys: Iterable[int]) -> set[int]:
            if ranges is not None:
                keys = (key for key in keys if key in ranges.get(key // STRIDE, ()))
            return set(keys) - live

        found = [await self._look_up(term, partition_ids, wanted) for term in query.terms]
        matches = await asyncio.to_thread(
            Matches, found, sum(partitions[key].size for key in partition_ids)
        )
        count = ((request.offset + request.limit) // SEEDS + 1) * SEEDS
        dialogue = _dialogue_share(partitions.values())
        if request.sort and query.terms and not query.spans:
            seeds = sorted(matches.strong(), reverse=request.sort == "newest")[:count]
            entries = await queries.entries(db, partition_ids, seeds)
            return _by_time(rank(query, matches, entries, None, dialogue), request)
        named = [
            key
            for key in partition_ids
            if query.only_names and partitions[key].author in query.authors
        ]
        similarity = (
            await self.semantic.similarity(query.semantic_text, partition_ids, NEAREST)
            if query.semantic_text
            else None
        )
        rounds = await self._candidates(query, matches, partition_ids, named, count)
        rounds |= dict.fromkeys(with_neighbours(similarity.nearest if similarity else ()), 0)
        entries = await queries.entries(db, partition_ids, wanted(rounds))
        ranked = []
        for start in range(0, count, SEEDS):  # apart, as scores are relative to the best entry
            batch = {key: entry for key, entry in entries.items() if rounds[key] == start}
            ranked += await asyncio.to_thread(rank, query, matches, batch, similarity, dialogue)
        ranked.sort(key=lambda hit: query.plain and not hit.share)
        if request.sort:
            return _by_time(ranked[: request.offset + request.limit], request)
        return ranked

    async def _candidates(
        self,
        query: Query,
        matches: Matches,
        partition_ids: Sequence[int],
        named: Sequence[int],
        count: int,
    ) -> dict[int, int]:
        """The keys to score, each with its round. A deep page adds rounds and reorders none."""
        spans = [TimeSpan(span.start, span.end + REPORTING_DELAY) for span in query.spans]
        dated = await queries.episodes_in(self.db.bulk, partition_ids, spans)
        seeds = await asyncio.to_thread(matches.seeds, count, dated)
        theirs = await queries.newest_keys(self.db.bulk, named, count) if named else []
        rounds = dict.fromkeys(_episode_starts(dated.values()), 0)
        for start in range(0, count, SEEDS):
            keys = with_neighbours(seeds[start : start + SEEDS]).union(
                theirs[start : start + SEEDS]
            )
            rounds = dict.fromkeys(keys, start) | rounds
        return rounds

    async def _look_up(
        self,
        term: QueryTerm,
        partition_ids: Sequence[int],
        wanted: Callable[[Iterable[int]], set[int]],
    ) -> TermHits:
        db, index = self.db.bulk, self.full_text
        if not term.stem:
            return TermHits(wanted(await index.containing(db, partition_ids, term.text)), set())
        whole, partly = set(await index.with_term(db, partition_ids, term.stem)), set()
        if len(term.stem) >= PREFIX - 1 and len(whole) < COMMON:
            partly.update(await index.with_prefix(db, partition_ids, term.stem, term.stem[:PREFIX]))
        if len(whole) < RARE and len(term.text) >= (4 if whole else 3):
            partly.update(await index.containing(db, partition_ids, term.text))
        return TermHits(wanted(whole), wanted(partly - whole))


def _with_roles(partitions: dict[int, Partition], request: SearchRequest) -> list[int]:
    return [key for key, p in partitions.items() if p.role in (request.roles or [p.role])]


def _dialogue_share(partitions: Collection[Partition]) -> float:
    """Each of the assistant's messages answers one of a person's."""
    answers = sum(partition.size for partition in partitions if partition.role == "assistant")
    return min(2 * answers / max(sum(partition.size for partition in partitions), 1), 1)


def _by_author(scope: Scope, partitions: dict[int, Partition], name: str) -> dict[int, Partition]:
    """Those of the people whose names have these words, under any name that they have had."""
    if not name:
        return partitions
    if name.lower() == "me":
        return {key: p for key, p in partitions.items() if p.person_id == scope.person.id}
    asked = set(name_key(name.removeprefix("@")).split())
    named = [p for p in partitions.values() if asked <= set(name_key(p.author or p.role).split())]
    people = {p.person_id for p in named} - {""}
    return {key: p for key, p in partitions.items() if p in named or p.person_id in people}


def _by_time(ranked: list[Ranked], request: SearchRequest) -> list[Ranked]:
    return sorted(ranked, key=lambda hit: hit.sent_at, reverse=request.sort == "newest")


def _episode_starts(firsts: Collection[int]) -> list[int]:
    """How the latest of these episodes begin. The fewer they are, the further each is read."""
    latest = sorted(firsts, reverse=True)[: SEEDS // 4]
    depth = min(2 * SEEDS // max(len(latest), 1), STRIDE // 2)
    return [key + step for key in latest for step in range(depth)]
