"""Reorders the best hits with cross-encoders, which read the query and a message together.

A quick model reads many hits, each after the message that it answers. A slower one then reads the
best of those, each with the reply to it. They err on different hits, so the mean score counts.
Where a model is missing, the other reads in its place. When time runs out, the order so far stands.
"""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import structlog

from talaria.core.errors import TalariaError
from talaria.core.ports import Database, Reranker
from talaria.core.search.excerpts import excerpt
from talaria.core.search.query import Query
from talaria.core.search.ranking import Ranked, reranked
from talaria.core.search.rerankers import Rerankers
from talaria.core.search.store import history
from talaria.core.text.english import STOP_WORDS
from talaria.core.types import Scope

log = structlog.get_logger()

DEPTH = 40  # hits that are reordered at most
QUERY_CHARACTERS = 300
HIT_CHARACTERS = 400
SHORT = 300  # characters; "Yes, the blue one" means little without the messages beside it
CONTEXT_CHARACTERS = 140  # of such a message

_WORD = re.compile(r"[^\W\d_]+")
_ALSO_FOREIGN = "also am an as at be do for had her in is me most no of on or so to under was will"
_ONLY_ENGLISH = {word for word in STOP_WORDS if len(word) > 2} - set(_ALSO_FOREIGN.split()) | {"my"}


class _Line(NamedTuple):
    author: str  # a query often names the author, and a message seldom does
    text: str


class _Exchange(NamedTuple):
    """What the models may read of a hit."""

    before: _Line | None
    own: _Line
    after: _Line | None


class _Pass(NamedTuple):
    depth: int
    budget: int  # bytes of queries and hits
    with_reply: bool  # or else with the message before

    def text(self, exchange: _Exchange) -> str:
        before, own, after = exchange
        lines = (own, after) if self.with_reply else (before, own)
        return " ".join(f"{line.author}: {line.text}" for line in lines if line)


_PASSES = (_Pass(DEPTH, 16_000, with_reply=False), _Pass(16, 8_000, with_reply=True))


@dataclass(eq=False)
class Reranking:
    db: Database
    rerankers: Rerankers

    async def reordered(
        self, scope: Scope, query: Query, ranked: list[Ranked], seconds: float | None
    ) -> list[Ranked]:
        if query.keywords or not query.terms or len(ranked) < 2:
            return ranked
        if not (models := await self.rerankers.prepare(seconds)):
            return ranked
        asked = query.text[:QUERY_CHARACTERS]
        exchanges = await self._exchanges(scope, query, ranked[:DEPTH])
        if any(model.english_only for model in models):
            exchanges = _english(query.semantic_text[:QUERY_CHARACTERS], exchanges)
        scores: dict[int, list[float]] = {key: [] for key in exchanges}
        try:
            async with asyncio.timeout(seconds):
                for step, model in zip(_PASSES, (models[0], models[-1]), strict=True):
                    keys = [hit.key for hit in ranked if hit.key in scores][: step.depth]
                    texts = {key: step.text(exchanges[key]) for key in keys}
                    read = await self._score(model, asked, _within(step.budget, asked, texts))
                    scores = {key: [*scores[key], score] for key, score in read.items()}
                    ranked = reranked(ranked, {key: fmean(each) for key, each in scores.items()})
        except TimeoutError:
            log.info("A reranker was too slow for this search")
        return ranked

    async def _score(
        self, model: Reranker, query: str, texts: Mapping[int, str]
    ) -> dict[int, float]:
        if len(texts) < 2:
            return {}
        try:
            return dict(zip(texts, await model.score(query, list(texts.values())), strict=True))
        except TalariaError as error:
            self.rerankers.failed(model, error)
            return {}

    async def _exchanges(
        self, scope: Scope, query: Query, hits: Sequence[Ranked]
    ) -> dict[int, _Exchange]:
        """By key. It is all read under the scope."""
        db, words = self.db.bulk, [term.text for term in query.terms]
        messages = await history.by_ids(db, scope, [hit.message_id for hit in hits])
        hits = [hit for hit in hits if hit.message_id in messages]
        short = [hit for hit in hits if len(messages[hit.message_id].text) < SHORT]
        beside = {other for hit in short for other in (hit.previous_id, hit.next_id)}
        if unread := beside - messages.keys() - {0}:
            messages |= await history.by_ids(db, scope, list(unread))

        def exchange(hit: Ranked) -> _Exchange:
            message = messages[hit.message_id]
            own = _Line(
                message.author, excerpt(message.text, words, HIT_CHARACTERS, hit.passage.start)
            )
            if len(message.text) >= SHORT:
                return _Exchange(None, own, None)
            before, after = messages.get(hit.previous_id), messages.get(hit.next_id)
            return _Exchange(
                _Line(before.author, _ending(before.text)) if before else None,
                own,
                _Line(after.author, after.text[:CONTEXT_CHARACTERS]) if after else None,
            )

        return await asyncio.to_thread(lambda: {hit.key: exchange(hit) for hit in hits})


def _ending(text: str) -> str:
    if len(text) <= CONTEXT_CHARACTERS:
        return text
    return text[-CONTEXT_CHARACTERS:].split(" ", 1)[-1]


def _within(budget: int, query: str, texts: Mapping[int, str]) -> dict[int, str]:
    """A budget of text, not of time, so that the same search always gives the same order."""
    kept, left = {}, budget
    for key, text in texts.items():
        if (left := left - len(f"{query}{text}".encode())) < 0:
            break
        kept[key] = text
    return kept


def _english(query: str, exchanges: Mapping[int, _Exchange]) -> dict[int, _Exchange]:
    """The hits that an English model can judge: none, if the query is in another language."""
    worded = {
        key: [word for line in exchange if line for word in _WORD.findall(line.text.lower())]
        for key, exchange in exchanges.items()
    }
    english = {key: exchanges[key] for key, words in worded.items() if _is_english(words)}
    asked = _WORD.findall(query.lower())
    known = {word for key in english for word in worded[key]}
    # A list of nouns shows its language only by the texts that it matches.
    is_english = _is_english(asked) or sum(word in known for word in asked) > len(asked) * 2 / 3
    return english if is_english else {}


def _is_english(words: Sequence[str]) -> bool:
    """About a third of English words are such function words; a quoted title brings a few."""
    letters = "".join(words)
    is_latin = len(letters.encode()) < len(letters) * 1.1
    return is_latin and sum(word in _ONLY_ENGLISH for word in words) >= len(words) / 10
