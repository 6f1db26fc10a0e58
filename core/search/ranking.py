"""Which messages answer a query best: a weighted sum of plain signals.

An answer in a chat often lacks the question's words ("Where shall we meet?" "The old mill"), so
much of a message's score comes from the messages around it. In a dialogue with the assistant
people spell out what they mean, so there a message's own words count for more.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import mul
from typing import NamedTuple

from talaria.core.clock import DAY
from talaria.core.search.entries import STRIDE, Trait, is_automatic
from talaria.core.search.matches import Matches, excess_length
from talaria.core.search.query import Query
from talaria.core.search.store.queries import IndexEntry

PAIR_CHARACTERS = 600  # of an entry's terms, in which words side by side are looked for
REPORTING_DELAY = 8 * DAY  # people mention an event for about a week after it
MIN_SIMILARITY = 2.5  # standard deviations, for a message that shares no word with the query


class Signals(NamedTuple):
    """The ranking features of one message."""

    bm25: float  # the query's words in the message; 1 for the best match
    long: float  # a long message is near many queries by chance, in words and in meaning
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
    time_when_asked: float
    time_when_dated: float
    first_person: float
    name_when_asked: float
    ends_asking: float
    replies: float  # it follows a question
    early: float  # in its episode, where news usually comes
    automatic: float
    by_assistant: float  # it mostly retells what a person said
    assistant_when_asked: float
    assistant_alone: float  # how many more of the query's words it holds than any person's message
    dialogue_bm25: float  # these two again, as far as the history is dialogue with the assistant
    dialogue_similarity: float
    similarity: float  # in meaning, in standard deviations above the usual
    similarity_question: float
    similarity_near: float  # the mean within two messages
    similarity_around: float  # the greatest within four


# Each signal's weight by words alone, with meaning, and beside the rerankers' score.
# benchmarks/recall_weights.py fits them; docs/performance.md says on what.
_WEIGHTS = {
    "bm25": (2.28, 1.51, 0.44),
    "long": (-0.31, -0.66, -0.96),
    "partial": (2.94, 2.18, 1.35),
    "pairs": (0.46, 0.47, 0.14),
    "near": (0.84, 0.43, -0.03),
    "around": (1.85, 1.47, 1.16),
    "answers": (2.09, 1.19, 0.38),
    "episode": (1.86, 0.71, 0.01),
    "by_named": (1.41, 1.4, 1.26),
    "by_first_named": (1.31, 1.25, 1.17),
    "in_span": (3.98, 3.15, 2.55),
    "soon_after": (1.3, 1.54, 1.07),
    "soon_after_day": (2.65, 2.72, 2.34),
    "time_when_asked": (2.25, 2.28, 1.85),
    "time_when_dated": (1.17, 1.15, 1.05),
    "first_person": (0.34, 0.48, 0.39),
    "name_when_asked": (1.3, 1.33, 1.22),
    "ends_asking": (-0.34, -0.48, -0.28),
    "replies": (0.24, -0.07, 0.29),
    "early": (0.46, 0.97, 0.81),
    "automatic": (-8, -8, -8),
    "by_assistant": (-1.28, -1.07, -1.12),
    "assistant_when_asked": (3.58, 3.59, 2.87),
    "assistant_alone": (4.34, 5.1, 4.33),
    "dialogue_bm25": (1.9, 0.64, -0.35),
    "dialogue_similarity": (0, 0.62, 0.39),
    "similarity": (0, 0.23, -0.01),
    "similarity_question": (0, 0.22, 0.07),
    "similarity_near": (0, 0.08, 0.01),
    "similarity_around": (0, 0.73, 0.13),
}
LEXICAL_WEIGHTS, HYBRID_WEIGHTS, RERANKED_WEIGHTS = zip(
    *(_WEIGHTS[name] for name in Signals._fields), strict=True
)
RELEVANCE_WEIGHTS = (0.26, 0.23)  # of what `with_relevance` adds
WINDOW = range(-4, 3)  # the messages around one that say what it is about


class NearestPassage(NamedTuple):
    """The passage of a message that is nearest in meaning to the query."""

    start: int | None = None  # None without a vector
    cosine: float = 0


NO_PASSAGE = NearestPassage()


@dataclass(frozen=True)
class Similarity:
    """How near in meaning entries are to the query, in standard deviations above the usual."""

    nearest: Sequence[int]
    chance: float  # what the nearest of this many unrelated entries would reach
    of: Callable[[Sequence[int], range], Sequence[Sequence[float]]]
    """For each key, the similarity at each of these offsets from it; 0 where there is no entry."""
    passage: Callable[[int], NearestPassage]


@dataclass(frozen=True)
class Ranked:
    key: int
    message_id: int
    sent_at: float
    share: float  # of the query's words, by their rarity, that the message holds
    similarity: float  # beyond what chance would give
    passage: NearestPassage = NO_PASSAGE
    previous_id: int = 0  # the message before it
    next_id: int = 0
    signals: Sequence[float] = ()
    score: float = 0
    tier: tuple[int, ...] = ()  # of keywords, how fully it holds them; it counts before the score


def with_neighbours(keys: Iterable[int]) -> set[int]:
    return {key + offset for key in keys for offset in (-1, 0, 1, 2)}


def rank(
    query: Query,
    matches: Matches,
    entries: Mapping[int, IndexEntry],
    similarity: Similarity | None,
    dialogue: float,
) -> list[Ranked]:
    """Rank entries, best first. For keywords, entries that contain all of them lead.

    `dialogue` is the share of the history that is questions to the assistant and its answers.
    """
    weights = HYBRID_WEIGHTS if similarity else LEXICAL_WEIGHTS
    chance = similarity.chance if similarity else MIN_SIMILARITY
    ranked = []
    for key, signals in signals_of(query, matches, entries, similarity, dialogue).items():
        share = matches.share(key)
        beside = signals.near and not query.keywords
        # What a question asks about someone is often said in none of its words.
        related = signals.similarity > 0 and not query.keywords
        named = signals.by_named and (query.only_names or related)
        if (
            share
            or beside
            or named
            or signals.in_span
            or signals.similarity >= min(chance, MIN_SIMILARITY)
        ):
            entry = entries[key]
            hit = Ranked(
                *(key, entry.message_id, entry.sent_at, share, signals.similarity - chance),
                similarity.passage(key) if similarity else NO_PASSAGE,
                *(entry.previous_id, entry.next_id, signals),
                score=_weighted(weights, signals),
                tier=(share > 0, not signals.automatic, matches.holds_all(key)) * query.plain,
            )
            ranked.append(hit)
    return sorted(ranked, key=lambda hit: (hit.tier, hit.score, hit.key), reverse=True)


def reranked(ranked: Sequence[Ranked], relevance: Mapping[int, float]) -> list[Ranked]:
    """The hits that the rerankers scored change places with each other. The rest keep theirs."""

    def score(hit: Ranked) -> float:
        return _weighted((*RERANKED_WEIGHTS, *RELEVANCE_WEIGHTS), with_relevance(hit, relevance))

    scored = iter(sorted((hit for hit in ranked if hit.key in relevance), key=score, reverse=True))
    return [next(scored) if hit.key in relevance else hit for hit in ranked]


def with_relevance(hit: Ranked, relevance: Mapping[int, float]) -> Sequence[float]:
    """A hit's signals, then the rerankers' score, and the greatest such score in the window."""
    around = max(relevance.get(hit.key + offset, -math.inf) for offset in WINDOW)
    return (*hit.signals, relevance[hit.key], around)


def _weighted(weights: Sequence[float], signals: Sequence[float]) -> float:
    return math.fsum(map(mul, weights, signals))


def signals_of(
    query: Query,
    matches: Matches,
    entries: Mapping[int, IndexEntry],
    similarity: Similarity | None,
    dialogue: float,
) -> dict[int, Signals]:
    windows = similarity.of(list(entries), WINDOW) if similarity else repeat([0.0] * 7)
    names_day = any(span.end - span.start < 2 * DAY for span in query.spans)
    stems = [term.stem for term in query.terms]
    bm25 = {key: matches.bm25(entry, stems) for key, entry in entries.items()}
    best = max(bm25.values(), default=0) or 1
    by_people = max(
        (matches.whole(key) for key, entry in entries.items() if entry.role != "assistant"),
        default=0,
    )
    signals = {}
    for (key, entry), window in zip(entries.items(), windows, strict=False):
        partial, near, around, before, episode = matches.signals(entry)
        at, traits = entry.sent_at, Trait(entry.traits)
        opening, by_assistant = f" {entry.terms[:PAIR_CHARACTERS]} ", entry.role == "assistant"
        beyond_people = max(matches.whole(key) - by_people, 0)
        soon_after = any(
            span.start - DAY <= at < span.end + REPORTING_DELAY for span in query.spans
        )
        signals[key] = Signals(
            bm25=bm25[key] / best,
            long=excess_length(entry),
            partial=partial,
            pairs=min(sum(pair in opening for pair in query.pairs), 2),
            near=near,
            around=around * (1 - dialogue),
            answers=before * entry.replies,
            episode=episode,
            by_named=entry.author in query.authors,
            by_first_named=entry.author in query.authors[:1],
            in_span=any(span.start <= at < span.end for span in query.spans),
            soon_after=soon_after,
            soon_after_day=soon_after and names_day,
            time_when_asked=query.asks_when and Trait.MENTIONS_TIME in traits,
            time_when_dated=bool(query.spans) and Trait.MENTIONS_TIME in traits,
            first_person=Trait.FIRST_PERSON in traits,
            name_when_asked=query.asks_name and Trait.NAMES in traits,
            ends_asking=Trait.ENDS_ASKING in traits,
            replies=entry.replies,
            early=3 / (3 + key % STRIDE) * (1 - dialogue),
            automatic=is_automatic(key),
            by_assistant=by_assistant,
            assistant_when_asked=by_assistant and query.asks_assistant,
            assistant_alone=0 if is_automatic(key) else beyond_people,
            dialogue_bm25=bm25[key] / best * dialogue,
            dialogue_similarity=window[4] * dialogue,
            similarity=window[4],
            similarity_question=window[3] * entry.replies,
            similarity_near=sum(window[2:]) / 5,
            similarity_around=max(window),
        )
    return signals
