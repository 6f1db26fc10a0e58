"""Which messages answer a query best: a weighted sum of plain signals.

An answer in a chat often lacks the question's words ("Where shall we meet?" "The old mill"), so
much of a message's score comes from the messages around it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import repeat
from operator import mul
from typing import NamedTuple

from talaria.core.classes import valueclass
from talaria.core.clock import DAY
from talaria.core.knowledge.recall.entries import STRIDE, Trait, is_automatic
from talaria.core.knowledge.recall.matches import Matches
from talaria.core.knowledge.recall.query import Query
from talaria.core.store.recall_search import Entry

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
    like_question: float
    like_near: float  # the mean within two messages
    like_around: float  # the greatest within four


# Each signal's weight by words alone, and with meaning. All but `automatic` were fitted by softmax
# regression; docs/recall.md says on what.
_WEIGHTS = {
    "own": (2.3, 1.5),
    "partial": (2.3, 1.6),
    "pairs": (0.4, 0.4),
    "near": (1.4, 0.7),
    "around": (2.0, 1.7),
    "answers": (2.3, 1.5),
    "episode": (1.3, 0.6),
    "by_named": (1.6, 1.6),
    "by_first_named": (1.2, 1.2),
    "in_span": (2.6, 2.3),
    "soon_after": (2.1, 2.0),
    "soon_after_day": (1.6, 1.7),
    "tells_when_asked": (2.1, 2.0),
    "tells_when_dated": (1.0, 1.0),
    "of_oneself": (0.4, 0.5),
    "names": (0.2, 0.3),
    "ends_asking": (-0.3, -0.4),
    "replies": (0.5, 0.2),
    "early": (0.5, 1.0),
    "automatic": (-6, -6),
    "like": (0, 0.23),
    "like_question": (0, 0.17),
    "like_near": (0, 0.18),
    "like_around": (0, 0.79),
}
BY_WORDS, BY_MEANING = zip(*(_WEIGHTS[name] for name in Signals._fields), strict=True)


@valueclass
class Likeness:
    """How near in meaning entries are to the query, in standard deviations above the usual."""

    nearest: Sequence[int]
    chance: float  # what the nearest of this many unrelated entries would reach
    of: Callable[[Sequence[int], range], Sequence[Sequence[float]]]
    """For each key, the likeness at each of these offsets from it; 0 where there is no entry."""


@valueclass
class Ranked:
    key: int
    message_id: int
    sent_at: float
    share: float  # of the query's words, by their rarity, that the message holds
    likeness: float  # beyond what chance would give


def with_neighbours(keys: Iterable[int]) -> set[int]:
    return {key + offset for key in keys for offset in (-1, 0, 1, 2)}


def rank(
    query: Query, matches: Matches, entries: Mapping[int, Entry], likeness: Likeness | None
) -> list[Ranked]:
    """Best first. Keywords find only what holds them or means them, and what holds all leads."""
    weights = BY_MEANING if likeness else BY_WORDS
    chance = likeness.chance if likeness else LIKE_ENOUGH
    ranked = []
    for key, signals in signals_of(query, matches, entries, likeness).items():
        share = matches.share(key)
        beside = signals.near and not query.keywords
        named = signals.by_named and query.only_names
        if share or beside or named or signals.in_span or signals.like >= min(chance, LIKE_ENOUGH):
            tier = (share > 0, not signals.automatic, matches.holds_all(key))
            score = sum(map(mul, weights, signals))
            order = (tier if query.plain else (), score, key)
            entry = entries[key]
            ranked.append(
                (order, Ranked(key, entry.message_id, entry.sent_at, share, signals.like - chance))
            )
    return [hit for _, hit in sorted(ranked, key=lambda pair: pair[0], reverse=True)]


def signals_of(
    query: Query, matches: Matches, entries: Mapping[int, Entry], likeness: Likeness | None
) -> dict[int, Signals]:
    windows = likeness.of(list(entries), range(-4, 3)) if likeness else repeat([0.0] * 7)
    names_day = any(span.end - span.start < 2 * DAY for span in query.spans)
    signals = {}
    for (key, entry), alike in zip(entries.items(), windows, strict=False):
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
            like=alike[4],
            like_question=alike[3] * entry.replies,
            like_near=sum(alike[2:]) / 5,
            like_around=max(alike),
        )
    return signals
