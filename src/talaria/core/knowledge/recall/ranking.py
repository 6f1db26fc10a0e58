"""Which messages answer a query best: a weighted sum of plain signals.

An answer in a chat often lacks the question's words ("Where shall we meet?" "The old mill"), so
much of a message's score comes from the messages around it.
"""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from operator import mul
from typing import NamedTuple

from talaria.core.clock import DAY
from talaria.core.knowledge.recall.entries import STRIDE, Trait, is_automatic
from talaria.core.knowledge.recall.query import Query
from talaria.core.store.recall_search import Entry

USUAL_LENGTH = 60  # terms; a longer message matches more by chance
TOLD_WITHIN = 8 * DAY  # people tell of a thing for about a week after it happened
LIKE_ENOUGH = 2.5  # standard deviations, for a message that shares no word with the query


class Signals(NamedTuple):
    own: float  # the query's words in the message; 1 for the best match
    partial: float  # words that start alike, or that hold the query's
    pairs: float  # words side by side as in the query
    near: float  # the query's words within two messages
    around: float  # and within five
    answers: float  # those that it lacks, in a question just before it
    episode: float
    by_named: float
    by_first_named: float
    in_span: float  # sent in the time that the query names
    soon_after: float
    soon_after_day: float
    tells_when_asked: float
    tells_when_dated: float
    of_oneself: float
    names: float
    ends_asking: float
    replies: float  # it follows a question
    early: float  # in its episode, where news is told
    automatic: float
    like: float  # in meaning, in standard deviations above the usual
    like_next: float
    like_question: float
    like_episode: float


# Fitted by softmax regression, except `automatic`; docs/recall.md says on what.
BY_WORDS = Signals(
    2.5,
    2.3,
    0.5,
    1.3,
    2,
    2.2,
    1.5,
    1.6,
    1.3,
    2.6,
    2.1,
    1.6,
    2.2,
    1,
    0.5,
    0.2,
    -0.3,
    0.6,
    0.7,
    -6,
    0,
    0,
    0,
    0,
)
BY_MEANING = Signals(
    1.5,
    1.6,
    0.4,
    0.9,
    2,
    1.4,
    0.4,
    1.6,
    1.3,
    2.4,
    2.1,
    1.7,
    2.1,
    0.8,
    0.5,
    0.2,
    -0.4,
    0.3,
    1,
    -6,
    0.35,
    0.1,
    0.23,
    0.6,
)


@dataclass(frozen=True, slots=True)
class Found:
    """The keys of the entries that hold one of the query's clues."""

    whole: Collection[int]
    partly: Collection[int]
    weight: float


@dataclass(frozen=True, slots=True)
class Likeness:
    """How near in meaning entries are to the query, in standard deviations above the usual."""

    nearest: Sequence[int]
    of: Callable[[Sequence[int]], tuple[Mapping[int, float], Mapping[int, float]]]
    """For these keys: each entry's likeness, and the greatest in each one's episode."""


@dataclass(frozen=True, slots=True)
class Ranked:
    key: int
    message_id: int
    sent_at: float
    share: float  # of the query's words, by their rarity, that the message holds
    likeness: float


class Matches:
    """Where a query's clues occur. Each clue is a bit, so a set of them is a number."""

    def __init__(self, found: Sequence[Found], size: int) -> None:
        self._whole = _bits(clue.whole for clue in found)
        self._partly = _bits(clue.partly for clue in found)
        rarity = [clue.weight * _rarity(len(clue.whole), size) for clue in found]
        looser = [c.weight * _rarity(len(c.whole) + len(c.partly), size) for c in found]
        self._worth, self._partial_worth = _summer(rarity), _summer(looser)
        self._best = max(map(self._worth, set(self._whole.values())), default=0) or 1
        self._partial_scale = max(self._best, 4)
        self._all = sum(looser) or 1
        self._every = (1 << len(found)) - 1
        self._episodes = _episode_scores(found, size)

    def seeds(self, count: int, favoured: Collection[int]) -> list[int]:
        """The most promising keys, by a rough score. `favoured` are episodes."""

        def promise(key: int) -> tuple[float, int]:
            episode = key // STRIDE
            score = 2 * self._worth(whole(key, 0)) + self._partial_worth(partly(key, 0))
            score = score / self._best + self._episodes.get(episode, 0) + 2 * (episode in favoured)
            return score - 2 * (episode % 2), key

        whole, partly = self._whole.get, self._partly.get
        return heapq.nlargest(count, self._whole.keys() | self._partly.keys(), key=promise)

    def strong(self) -> list[int]:
        """The keys that match nearly as well as the best, for a search that sorts by time."""
        whole = [key for key, bits in self._whole.items() if self._worth(bits) >= self._best * 0.6]
        return whole or list(self._partly)

    def holds_all(self, key: int) -> bool:
        return self._whole.get(key) == self._every

    def share(self, key: int) -> float:
        return self._partial_worth(self._whole.get(key, 0) | self._partly.get(key, 0)) / self._all

    def signals(self, entry: Entry) -> tuple[float, float, float, float, float, float]:
        """own, partial, near, around, what the message before adds, and episode."""
        key, worth = entry.key, self._worth
        a, b, c, d, before, own, e, f, g = (self._whole.get(key + n, 0) for n in range(-5, 4))
        near = d | before | own | e | f
        scale = self._best * (1 + math.log(max(entry.length / USUAL_LENGTH, 1)) / 4)
        partial = self._partial_worth(self._partly.get(key, 0) & ~own) / self._partial_scale
        return (
            worth(own) / scale,
            min(partial, 1),
            worth(near) / scale,
            worth(near | a | b | c | g) / scale,
            worth(before & ~own) / scale,
            self._episodes.get(key // STRIDE, 0),
        )


def with_neighbours(keys: Iterable[int]) -> set[int]:
    return {key + offset for key in keys for offset in (-1, 0, 1, 2)}


def rank(
    query: Query, matches: Matches, entries: Mapping[int, Entry], likeness: Likeness | None
) -> list[Ranked]:
    """Best first. Keywords find only what holds them or means them, and what holds all leads."""
    weights = BY_MEANING if likeness else BY_WORDS
    ranked = []
    for key, signals in signals_of(query, matches, entries, likeness).items():
        share = matches.share(key)
        beside = signals.near and not query.keywords
        named = signals.by_named and query.only_names
        if share or beside or named or signals.in_span or signals.like >= LIKE_ENOUGH:
            tier = (share > 0, not signals.automatic, matches.holds_all(key))
            score = sum(map(mul, weights, signals))
            order = (tier if query.plain else (), score, key)
            entry = entries[key]
            ranked.append(
                (order, Ranked(key, entry.message_id, entry.sent_at, share, signals.like))
            )
    return [hit for _, hit in sorted(ranked, key=lambda pair: pair[0], reverse=True)]


def signals_of(
    query: Query, matches: Matches, entries: Mapping[int, Entry], likeness: Likeness | None
) -> dict[int, Signals]:
    alike, episodes = likeness.of(sorted(with_neighbours(entries))) if likeness else ({}, {})
    names_day = any(span.end - span.start < 2 * DAY for span in query.spans)
    signals = {}
    for key, entry in entries.items():
        own, partial, near, around, before, episode = matches.signals(entry)
        at, traits = entry.sent_at, Trait(entry.traits)
        soon_after = any(span.start - DAY <= at < span.end + TOLD_WITHIN for span in query.spans)
        signals[key] = Signals(
            own=own,
            partial=partial,
            pairs=min(sum(pair in f" {entry.terms} " for pair in query.pairs), 2),
            near=near,
            around=around,
            answers=before * entry.replies,
            episode=episode,
            by_named=entry.author in query.authors,
            by_first_named=entry.author in query.authors[:1],
            in_span=any(span.start <= at < span.end for span in query.spans),
            soon_after=soon_after,
            soon_after_day=soon_after and names_day,
            tells_when_asked=query.asks_when and Trait.TELLS_WHEN in traits,
            tells_when_dated=bool(query.spans) and Trait.TELLS_WHEN in traits,
            of_oneself=Trait.OF_ONESELF in traits,
            names=Trait.NAMES in traits,
            ends_asking=Trait.ENDS_ASKING in traits,
            replies=entry.replies,
            early=3 / (3 + key % STRIDE),
            automatic=is_automatic(key),
            like=alike.get(key, 0),
            like_next=alike.get(key + 1, 0),
            like_question=alike.get(key - 1, 0) * entry.replies,
            like_episode=episodes.get(key, 0),
        )
    return signals


def _rarity(holders: int, size: int) -> float:
    return math.log(1 + (max(size - holders, 0) + 0.5) / (holders + 0.5))


def _bits(holders: Iterable[Collection[int]]) -> dict[int, int]:
    bits: dict[int, int] = {}
    for place, keys in enumerate(holders):
        bits.update({key: bits.get(key, 0) | 1 << place for key in keys})
    return bits


def _summer(weights: Sequence[float]) -> Callable[[int], float]:
    @cache
    def total(bits: int) -> float:
        return sum(weight for place, weight in enumerate(weights) if bits >> place & 1)

    return total


def _episode_scores(found: Sequence[Found], size: int) -> dict[int, float]:
    """BM25 over whole episodes, with 1 for the best."""
    counts = [Counter([key // STRIDE for key in clue.whole]) for clue in found]
    episodes = max([size // 20, *map(len, counts)])  # near enough, and it saves counting them
    scores: dict[int, float] = {}
    for clue, count in zip(found, counts, strict=True):
        rarity = clue.weight * _rarity(len(count), episodes)
        for episode, times in count.items():
            scores[episode] = scores.get(episode, 0) + rarity * times / (times + 1.2)
    best = max(scores.values(), default=1)
    return {episode: score / best for episode, score in scores.items()}
