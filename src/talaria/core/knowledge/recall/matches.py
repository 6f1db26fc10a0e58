"""Where a query's words occur, and what they are worth there."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from functools import cache
from itertools import filterfalse, islice, repeat

from talaria.core.classes import valueclass
from talaria.core.knowledge.recall.entries import STRIDE, is_automatic
from talaria.core.store.recall_search import Entry

SHORTLIST = 900  # matches, beyond those wanted, that get even a rough score
USUAL_LENGTH = 60  # terms; a longer message matches more by chance


@valueclass
class Found:
    """The keys of the entries that hold one of the query's clues."""

    whole: Set[int]
    partly: Set[int]


class Matches:
    """Where a query's clues occur. Each clue is a bit, so a set of them is a number."""

    def __init__(self, found: Sequence[Found], size: int) -> None:
        self._holders = _grouped(clue.whole for clue in found)
        self._whole = _bits(self._holders)
        self._partly = _bits(_grouped(clue.partly for clue in found))
        rarity = [_rarity(len(clue.whole), size) for clue in found]
        looser = [_rarity(len(c.whole) + len(c.partly), size) for c in found]
        self._worth, self._partial_worth = _summer(rarity), _summer(looser)
        self._best = max(map(self._worth, self._holders), default=0) or 1
        self._partial_scale = max(self._best, 4)
        self._all = sum(looser) or 1
        self._every = (1 << len(found)) - 1
        self._episodes = _episode_scores(found, size)

    def seeds(self, count: int, favoured: Collection[int]) -> list[int]:
        """The most promising keys, by a rough score. `favoured` are episodes."""

        def promise(key: int) -> tuple[float, int]:
            episode = key // STRIDE
            score = 2 * self._worth(whole.get(key, 0)) + self._partial_worth(partly.get(key, 0))
            score = score / self._best + self._episodes.get(episode, 0) + 2 * (episode in favoured)
            return score - 2 * is_automatic(key), key

        whole, partly = self._whole, self._partly
        keys = {key for key in whole if key // STRIDE in favoured} if favoured else set()
        keys.update(partly)
        keys.update(islice(self._by_worth(), SHORTLIST + count))
        keys.update(islice(filterfalse(is_automatic, self._by_worth()), SHORTLIST + count))
        return heapq.nlargest(count, keys, key=promise)

    def _by_worth(self) -> Iterator[int]:
        """The keys that hold the rarest words first, and among equals the newest."""
        for bits in sorted(self._holders, key=self._worth, reverse=True):
            yield from sorted(self._holders[bits], reverse=True)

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


def _rarity(holders: int, size: int) -> float:
    return math.log(1 + (max(size - holders, 0) + 0.5) / (holders + 0.5))


def _grouped(holders: Iterable[Set[int]]) -> dict[int, set[int]]:
    """The keys that hold each combination of clues."""
    groups: dict[int, set[int]] = {}
    for place, keys in enumerate(holders):
        alone = set(keys)
        for bits, group in list(groups.items()):
            if both := group & alone:
                groups[bits | 1 << place] = both
                group -= both
                alone -= both
        groups[1 << place] = alone
    return {bits: group for bits, group in groups.items() if group}


def _bits(groups: Mapping[int, Set[int]]) -> dict[int, int]:
    bits: dict[int, int] = {}
    for combination, keys in groups.items():
        bits.update(zip(keys, repeat(combination)))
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
    for count in counts:
        rarity = _rarity(len(count), episodes)
        for episode, times in count.items():
            scores[episode] = scores.get(episode, 0) + rarity * times / (times + 1.2)
    best = max(scores.values(), default=1)
    return {episode: score / best for episode, score in scores.items()}
