"""What a query asks for. Any text is a query: nothing in it is syntax, except a quoted phrase."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import pairwise

from talaria.core.classes import valueclass
from talaria.core.knowledge.recall.dates import Span, spans_in
from talaria.core.knowledge.recall.english import ASKING, ASKS_WHEN, FILLER
from talaria.core.knowledge.recall.terms import folded, stem, words
from talaria.core.markup import storable

QUERY_CHARACTERS = 2_000
QUERY_CLUES = 24
KEYWORDS = 3  # up to this many words, and no question, are looked for as they stand
PROMINENT = 0.05  # with this share of the talk, an author's name is in too many greetings to help

_PHRASE = re.compile(r'["“]([^"“”]+)["”]')
_POSSESSIVE = re.compile(r"(?<=\w)'s\b")
_EDGES = "?!.,;:()\"'“”*¿¡。？！"


@valueclass
class Clue:
    """A word with its stem; or, with no stem, characters to be found exactly."""

    text: str
    term: str = ""


@valueclass
class Query:
    clues: tuple[Clue, ...]
    pairs: tuple[str, ...]  # terms that stand side by side, and names
    authors: tuple[str, ...]  # those named, in the query's order
    only_names: bool
    spans: tuple[Span, ...]
    keywords: bool
    asks_when: bool
    gist: str  # the query without the authors' names, which would drown its meaning

    @property
    def plain(self) -> bool:
        """Keywords and nothing else: what holds them comes before all that does not."""
        return self.keywords and not (self.spans or self.authors)


def parse(text: str, authors: Mapping[str, int], now: datetime) -> Query:
    """`authors` gives the number of messages by each that the asker may read."""
    typed = storable(text[:QUERY_CHARACTERS])
    whole = folded(typed)
    spans, undated = spans_in(whole, now)
    keywords = len(whole.split()) <= KEYWORDS and not whole.endswith("?")
    # As a keyword, "2026-03-14" may as well be written in a message.
    asked = words(whole if keywords else undated, asking=True)
    telling = [word for word in asked if word not in FILLER and (keywords or word not in ASKING)]
    named = _named(telling, authors)
    least = PROMINENT * sum(authors.values())
    greeted = {word for author, name in named.items() if authors[author] >= least for word in name}
    only_names = bool(named) and set(telling) <= set().union(*named.values())
    clues = {stem(w): Clue(w, stem(w)) for w in telling if only_names or w not in greeted}
    pairs = {f" {stem(a)} {stem(b)} " for a, b in pairwise(telling[:QUERY_CLUES])}
    exact = _exact(whole, keywords=keywords)
    if whole and not (clues or exact or spans):
        exact, keywords = [whole.strip(_EDGES) or whole], True
    return Query(
        clues=(*map(Clue, exact), *clues.values())[:QUERY_CLUES],
        pairs=(*pairs, *(f" {stem(word)} " for word in greeted)),
        authors=tuple(named),
        only_names=only_names,
        spans=tuple(spans),
        keywords=keywords,
        asks_when=bool(ASKS_WHEN.search(whole)),
        gist=" ".join(piece for piece in typed.split() if _bare(folded(piece)) not in greeted),
    )


def _named(asked: Sequence[str], authors: Iterable[str]) -> dict[str, set[str]]:
    """The authors whom these words name, in their order, each with the words that do."""
    names = {author: set(words(folded(author))).intersection(asked) for author in authors}
    return {author: name for word in asked for author, name in names.items() if word in name}


def _exact(text: str, *, keywords: bool) -> list[str]:
    """Quoted phrases, and keywords that are more than one plain word: blue-green, don't, C++."""
    exact = [phrase.strip() for phrase in _PHRASE.findall(text)]
    if keywords:
        pieces = map(_bare, _PHRASE.sub(" ", text).split())
        exact += [piece for piece in pieces if list(words(piece, asking=True)) != [piece]]
    return list(dict.fromkeys(filter(None, exact)))


def _bare(piece: str) -> str:
    return _POSSESSIVE.sub("", piece.strip(_EDGES))
