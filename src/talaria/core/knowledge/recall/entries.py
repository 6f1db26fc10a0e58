"""A message as the index keeps it.

An episode is a stretch of one session with no long pause in it. An entry's key is its episode and
its position there, so a list of keys is enough to tell which matches stand together.
"""

from enum import IntFlag

from talaria.core.classes import valueclass
from talaria.core.clock import HOUR
from talaria.core.knowledge.recall.english import NAMES, OF_ONESELF, TELLS_WHEN
from talaria.core.knowledge.recall.terms import folded, terms
from talaria.core.learning.scans import mask_secrets

INDEXED_CHARACTERS = 200_000  # of one message
EPISODE_PAUSE = 6 * HOUR
EPISODE_LENGTH = 100
STRIDE = 128  # between episodes; the gap keeps a window from reaching into the next one


class Trait(IntFlag):
    ASKS = 1
    ENDS_ASKING = 2
    TELLS_WHEN = 4
    OF_ONESELF = 8
    NAMES = 16  # it holds a proper name or a quoted title


@valueclass
class Analysis:
    text: str
    terms: list[str]
    traits: int


@valueclass
class Position:
    key: int
    sent_at: float


def analysed(words: str) -> Analysis:
    masked = mask_secrets(words[:INDEXED_CHARACTERS])
    text = folded(masked)
    signs = {
        Trait.ASKS: "?" in text,
        Trait.ENDS_ASKING: text.endswith("?"),
        Trait.TELLS_WHEN: TELLS_WHEN.search(text),
        Trait.OF_ONESELF: OF_ONESELF.search(text),
        Trait.NAMES: NAMES.search(masked),
    }
    return Analysis(text, terms(text), sum(trait for trait, shown in signs.items() if shown))


def key_after(last: Position | None, message_id: int, sent_at: float, *, automatic: bool) -> int:
    """The key of the message that follows `last` in its session."""
    if (
        last
        and abs(sent_at - last.sent_at) < EPISODE_PAUSE
        and last.key % STRIDE + 1 < EPISODE_LENGTH
        and is_automatic(last.key) == automatic
    ):
        return last.key + 1
    return (message_id * 2 + automatic) * STRIDE


def is_automatic(key: int) -> bool:
    """Whether it was written by a scheduled job or a subagent, with no person in the talk."""
    return bool(key // STRIDE % 2)
