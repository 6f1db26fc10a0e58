"""Parses a search query: its terms, quoted phrases, authors and dates ("two weeks ago")."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from talaria.core.text.english import (
    ASKS_NAME,
    ASKS_WHEN,
    MONTHS,
    QUESTION_WORDS,
    STOP_WORDS,
    WEEKDAYS,
)
from talaria.core.text.markup import storable
from talaria.core.text.terms import folded, stem, words

YEARS_BACK = 10  # over which a date without a year is looked for

_MONTH = "|".join(f"{month[:3]}(?:{month[3:]})?" for month in MONTHS) + "|sept"
_DAY = r"[0-3]?\d(?=(?:st|nd|rd|th)?\b)"
_NAMED = re.compile(
    rf"\b(?P<lead>(?:in|of|last|this|since|during|early|late|mid)[ -])?"
    rf"(?:(?P<day>{_DAY})(?:st|nd|rd|th)? (?:of )?)?(?P<month>{_MONTH})\b\.?"
    rf"(?: (?P<day_after>{_DAY})(?:st|nd|rd|th)?)?(?:,? ?(?:of )?(?P<year>(?:19|20)\d\d)\b)?"
)
_NUMERIC = re.compile(r"\b(?P<year>(?:19|20)\d\d)[-/年](?P<month>\d\d?)(?:[-/月](?P<day>\d\d?))?")
_YEAR = re.compile(r"\b(?:in|of|during|summer|winter|spring|fall|autumn) ((?:19|20)\d\d)\b")
_COUNTS = ("a", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_RELATIVE = re.compile(
    rf"\b(?:(?P<day>today|yesterday)|(?:last|on) (?P<weekday>{'|'.join(WEEKDAYS)})"
    r"|(?P<which>last|this) (?P<unit>week|month|year)"
    rf"|(?P<count>\d\d?|{'|'.join(_COUNTS)}) (?P<units>day|week|month|year)s? ago)\b"
)

QUERY_CHARACTERS = 2_000
MAX_QUERY_TERMS = 24
KEYWORDS = 3  # up to this many words, and no question, are looked for as they stand
PROMINENT = 0.05  # above this share of messages, an author's name is too common to search for

_PHRASE = re.compile(r'["“]([^"“”]+)["”]')
_POSSESSIVE = re.compile(r"(?<=\w)'s\b")
_ASKS_ASSISTANT = re.compile(
    r"\b(?:(?:did|have|had) you|your"
    r"|you(?:'ve| have| had)? (?:\w+[^e]ed|said|gave|told|wrote|sent))\b"
)
_EDGES = "?!.,;:()\"'“”*¿¡。？！"


@dataclass(frozen=True)
class TimeSpan:
    start: float
    end: float


def spans_in(text: str, now: datetime) -> tuple[list[TimeSpan], str]:
    """The times that folded text may mean, in the zone of `now`, and the text without them."""
    for match in (*_NUMERIC.finditer(text), *_NAMED.finditer(text)):
        if spans := _dated(match, now):
            return spans, _without(match)
    if year := _YEAR.search(text):
        return [calendar_span(now.replace(int(year[1]), 1, 1), "year")], _without(year)
    if relative := _RELATIVE.search(text):
        return [_relative(relative, now)], _without(relative)
    return [], text


def _without(match: re.Match[str]) -> str:
    return f"{match.string[: match.start()]} {match.string[match.end() :]}"


def _dated(match: re.Match[str], now: datetime) -> list[TimeSpan]:
    parts = match.groupdict()
    day, year, name = parts["day"] or parts.get("day_after"), parts["year"], parts["month"]
    if not (day or year or parts.get("lead")):
        return []  # alone, "may", "march" and "jan" are as likely to be something else
    month = int(name) if name.isdigit() else [m[:3] for m in MONTHS].index(name[:3]) + 1
    spans = []
    for candidate in [int(year)] if year else range(now.year - YEARS_BACK, now.year + 1):
        try:
            spans.append(
                calendar_span(
                    now.replace(candidate, month, int(day or 1)), "day" if day else "month"
                )
            )
        except ValueError:
            continue  # no such day in that year
    return spans


def _relative(match: re.Match[str], now: datetime) -> TimeSpan:
    if match["day"]:
        unit, back = "day", int(match["day"] == "yesterday")
    elif match["weekday"]:
        unit, back = "day", (now.weekday() - WEEKDAYS.index(match["weekday"])) % 7 or 7
    elif match["which"]:
        unit, back = match["unit"], int(match["which"] == "last")
    else:
        count = match["count"]
        unit, back = match["units"], int(count) if count.isdigit() else _COUNTS.index(count) + 1
    return calendar_span(now, unit, back)


def calendar_span(moment: datetime, unit: str, back: int = 0) -> TimeSpan:
    """The calendar's day, week, month or year that lies `back` before the moment's."""
    return TimeSpan(
        _start(moment, unit, -back).timestamp(), _start(moment, unit, 1 - back).timestamp()
    )


def _start(moment: datetime, unit: str, shift: int) -> datetime:
    midnight = moment.replace(hour=0, minute=0, second=0, microsecond=0)
    if unit == "day":
        return midnight + timedelta(days=shift)
    if unit == "week":
        return midnight + timedelta(weeks=shift, days=-moment.weekday())
    if unit == "month":
        year, month = divmod(moment.year * 12 + moment.month - 1 + shift, 12)
        return midnight.replace(year, month + 1, 1)
    return midnight.replace(moment.year + shift, 1, 1)


@dataclass(frozen=True)
class QueryTerm:
    """A word with its stem; or, with no stem, characters to be found exactly."""

    text: str
    stem: str = ""


@dataclass(frozen=True)
class Query:
    text: str
    terms: tuple[QueryTerm, ...]
    pairs: tuple[str, ...]  # terms that stand side by side, and names
    authors: tuple[str, ...]  # those named, in the query's order
    only_names: bool
    spans: tuple[TimeSpan, ...]
    keywords: bool
    asks_when: bool
    asks_name: bool
    asks_assistant: bool  # what the assistant said, as in "what did you suggest"
    semantic_text: str  # the query without the authors' names, which would dominate its embedding

    @property
    def plain(self) -> bool:
        """Whether it is keywords only, so that messages containing them rank first."""
        return self.keywords and not (self.spans or self.authors)


def parse(text: str, authors: Mapping[str, int], now: datetime) -> Query:
    """`authors` gives the number of messages by each that the asker may read."""
    typed = storable(text[:QUERY_CHARACTERS])
    whole = folded(typed)
    spans, undated = spans_in(whole, now)
    keywords = len(whole.split()) <= KEYWORDS and not whole.endswith("?")
    # As a keyword, "2026-03-14" may as well be written in a message.
    asked = words(whole if keywords else undated, asking=True)
    content_words = [
        word
        for word in asked
        if word not in STOP_WORDS and (keywords or word not in QUESTION_WORDS)
    ]
    named = _named(content_words, authors)
    least = PROMINENT * sum(authors.values())
    common_names = {
        word for author, name in named.items() if authors[author] >= least for word in name
    }
    only_names = bool(named) and set(content_words) <= set().union(*named.values())
    terms = {
        stem(w): QueryTerm(w, stem(w)) for w in content_words if only_names or w not in common_names
    }
    pairs = {f" {stem(a)} {stem(b)} " for a, b in pairwise(content_words[:MAX_QUERY_TERMS])}
    exact = _exact(whole, keywords=keywords)
    if whole and not (terms or exact or spans):
        exact, keywords = [whole.strip(_EDGES) or whole], True
    return Query(
        text=typed,
        terms=(*map(QueryTerm, exact), *terms.values())[:MAX_QUERY_TERMS],
        pairs=(*pairs, *(f" {stem(word)} " for word in common_names)),
        authors=tuple(named),
        only_names=only_names,
        spans=tuple(spans),
        keywords=keywords,
        asks_when=bool(ASKS_WHEN.search(whole)),
        asks_name=bool(ASKS_NAME.search(whole)),
        asks_assistant="assistant" in named or bool(_ASKS_ASSISTANT.search(whole)),
        semantic_text=" ".join(
            piece for piece in typed.split() if _bare(folded(piece)) not in common_names
        ),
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
