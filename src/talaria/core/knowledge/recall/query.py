"""What a query asks for. Any text is a query: nothing in it is syntax, except a quoted phrase."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from talaria.core.knowledge.recall.dates import Span, spans_in
from talaria.core.knowledge.recall.english import ASKING, ASKS_WHEN, FILLER
from talaria.core.knowledge.recall.terms import folded, stem, words
from talaria.core.markup import storable

QUERY_CHARACTERS = 2_000
QUERY_CLUES = 24
KEYWORDS = 3  # up to this many words, and no question, are looked for as they stand
NAME_WEIGHT = 0.1  # a named author's messages matter more than those that hold the name

_PHRASE = re.compile(r'["“]([^"“”]+)["”]')
_POSSESSIVE = re.compile(r"(?<=\w)'s\b")
_EDGES = "?!.,;:()\"'“”*¿¡。？！"


@dataclass(frozen=True, slots=True)
class Clue:
    """A word with its stem; or, with no stem, characters to be found exactly."""

    text: str
    term: str = ""
    weight: float = 1


@dataclass(frozen=True, slots=True)
class Query:
    clues: tuple[Clue, ...]
    pairs: tuple[str, ...]  # terms that stand side by side
    authors: tuple[str, ...]  # those named, in the query's order
    spans: tuple[Span, ...]
    keywords: bool
    asks_when: bool
    gist: str  # the query without the authors' names, which would drown its meaning

    @property
    def plain(self) -> bool:
        """Keywords and nothing else: what holds them comes before all that does not."""
        return self.keywords and not (self.spans or self.authors)

    @property
    def only_names(self) -> bool:
        return all(clue.weight < 1 for clue in self.clues)


def parse(text: str, authors: Iterable[str], now: datetime) -> Query:
    typed = storable(text[:QUERY_CHARACTERS])
    whole = folded(typed)
    spans, undated = spans_in(whole, now)
    asked = list(words(undated, asking=True))
    names = {author: set(words(folded(author))) - FILLER for author in authors}
    named = [author for word in asked for author, parts in names.items() if word in parts]
    name_words = {word for author in named for word in names[author]}
    keywords = len(whole.split()) <= KEYWORDS and not whole.endswith("?")
    telling = [w for w in asked if w not in FILLER and (keywords or w not in ASKING)]
    if keywords and spans:  # "2026-03-14" may as well be written in a message
        telling = [word for word in words(whole, asking=True) if word not in FILLER]
    clues = {stem(w): Clue(w, stem(w), NAME_WEIGHT if w in name_words else 1) for w in telling}
    exact = _exact(whole, keywords=keywords)
    if whole and not (clues or exact or spans):
        exact, keywords = [whole.strip(_EDGES) or whole], True
    return Query(
        clues=(*map(Clue, exact), *clues.values())[:QUERY_CLUES],
        pairs=tuple({f" {stem(a)} {stem(b)} " for a, b in pairwise(telling[:QUERY_CLUES])}),
        authors=tuple(dict.fromkeys(named)),
        spans=tuple(spans),
        keywords=keywords,
        asks_when=bool(ASKS_WHEN.search(whole)),
        gist=" ".join(piece for piece in typed.split() if _bare(folded(piece)) not in name_words),
    )


def _exact(text: str, *, keywords: bool) -> list[str]:
    """Quoted phrases, and keywords that are more than one plain word: blue-green, don't, C++."""
    exact = [phrase.strip() for phrase in _PHRASE.findall(text)]
    if keywords:
        pieces = map(_bare, _PHRASE.sub(" ", text).split())
        exact += [piece for piece in pieces if list(words(piece, asking=True)) != [piece]]
    return list(dict.fromkeys(filter(None, exact)))


def _bare(piece: str) -> str:
    return _POSSESSIVE.sub("", piece.strip(_EDGES))
