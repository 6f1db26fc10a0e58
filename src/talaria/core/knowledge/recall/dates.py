"""The stretch of time that a question names: "in March", "on 3 May 2026", "two weeks ago"."""

import re
from datetime import datetime, timedelta

from talaria.core.classes import valueclass
from talaria.core.knowledge.recall.english import MONTHS, WEEKDAYS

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


@valueclass
class Span:
    start: float
    end: float


def spans_in(text: str, now: datetime) -> tuple[list[Span], str]:
    """The times that folded text may mean, in the zone of `now`, and the text without them."""
    for match in (*_NUMERIC.finditer(text), *_NAMED.finditer(text)):
        if spans := _dated(match, now):
            return spans, _without(match)
    if year := _YEAR.search(text):
        return [_span(now.replace(int(year[1]), 1, 1), "year")], _without(year)
    if relative := _RELATIVE.search(text):
        return [_relative(relative, now)], _without(relative)
    return [], text


def _without(match: re.Match[str]) -> str:
    return f"{match.string[: match.start()]} {match.string[match.end() :]}"


def _dated(match: re.Match[str], now: datetime) -> list[Span]:
    parts = match.groupdict()
    day, year, name = parts["day"] or parts.get("day_after"), parts["year"], parts["month"]
    if not (day or year or parts.get("lead")):
        return []  # alone, "may", "march" and "jan" are as likely to be something else
    month = int(name) if name.isdigit() else [m[:3] for m in MONTHS].index(name[:3]) + 1
    spans = []
    for candidate in [int(year)] if year else range(now.year - YEARS_BACK, now.year + 1):
        try:
            spans.append(
                _span(now.replace(candidate, month, int(day or 1)), "day" if day else "month")
            )
        except ValueError:
            continue  # no such day in that year
    return spans


def _relative(match: re.Match[str], now: datetime) -> Span:
    if match["day"]:
        unit, back = "day", int(match["day"] == "yesterday")
    elif match["weekday"]:
        unit, back = "day", (now.weekday() - WEEKDAYS.index(match["weekday"])) % 7 or 7
    elif match["which"]:
        unit, back = match["unit"], int(match["which"] == "last")
    else:
        count = match["count"]
        unit, back = match["units"], int(count) if count.isdigit() else _COUNTS.index(count) + 1
    return _span(now, unit, back)


def _span(moment: datetime, unit: str, back: int = 0) -> Span:
    """The calendar's day, week, month or year that lies `back` before the moment's."""
    return Span(_start(moment, unit, -back).timestamp(), _start(moment, unit, 1 - back).timestamp())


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
