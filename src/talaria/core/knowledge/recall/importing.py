"""Reading a history from JSON Lines, however it was saved. A bad line stops the whole file."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from typing import cast

from talaria.core.classes import valueclass
from talaria.core.clock import HOUR
from talaria.core.errors import Invalid
from talaria.core.markup import shortened, storable

FIELDS = ("conversation", "id", "author", "time", "text")
_LATEST_SECONDS = 1e10  # a larger number is milliseconds, or finer still
_YEARS = range(1970, 2300)
_NUMBER = re.compile(r"(\d{9,10}|\d{13}|\d{16}|\d{19})(\.\d+)?")
_SLASHED = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)\b")
_SPACE = re.compile(r"(?:[\s\ufeff\x1a,]|(?:#|//|```).*)*")  # comments and a pasted fence too
_LIST = re.compile(r"(?P<before>\s*)\[(?P<items>.*)\]\s*", re.DOTALL)
_ZONES = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONES |= {"CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "UTC": 0, "GMT": 0, "Z": 0}


@valueclass
class Record:
    conversation: str
    id: str
    author: str
    sent_at: float
    text: str


def read_records(content: str, zone: tzinfo) -> list[Record]:
    """`zone` is that of times that name none. Raises `Invalid`, naming the line."""
    objects = [(line, _fields(line, value)) for line, value in _values(content)]
    day_first = _day_first([str(fields["time"]) for _, fields in objects])
    records: dict[tuple[str, str], tuple[int, Record]] = {}
    for line, fields in objects:
        try:
            record = _record(fields, zone, day_first)
        except ValueError as error:
            raise Invalid(f"line {line}: {error}") from None
        first, same = records.setdefault((record.conversation, record.id), (line, record))
        if same != record:
            raise Invalid(
                f"line {line}: the id {record.id!r} is another message's, on line {first}"
            )
    return [record for _, record in records.values()]


def _values(content: str) -> Iterator[tuple[int, object]]:
    """Each JSON value with its line. One may span lines, and a list stands for its items."""
    decoder = json.JSONDecoder(strict=False)
    if listed := _LIST.fullmatch(content):
        content = listed["before"] + listed["items"]
    position, counted, line = 0, 0, 1
    while True:
        space = _SPACE.match(content, position)
        position = space.end() if space else position
        if position == len(content):
            return
        line, counted = line + content.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(content, position)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "it is too deep or too large").removesuffix(" at")
            raise Invalid(f"line {line}: not valid JSON ({reason})") from None
        yield line, value


def _fields(line: int, value: object) -> dict[str, object]:
    if not isinstance(value, dict):
        raise Invalid(f"line {line}: write each message as an object with {', '.join(FIELDS)}")
    fields = {str(name).strip().lower(): content for name, content in value.items()}
    if missing := [name for name in FIELDS if fields.get(name) is None]:
        raise Invalid(f'line {line}: "{missing[0]}" is missing')
    return fields


def _record(fields: dict[str, object], zone: tzinfo, day_first: bool | None) -> Record:
    texts = {}
    for name in FIELDS:
        value = fields[name]
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise ValueError(f'"{name}" must be text')
        whole = isinstance(value, float) and value.is_integer()
        texts[name] = storable(str(int(value) if whole else value)).strip()
        if not texts[name] and name not in ("author", "text"):
            raise ValueError(f'"{name}" is empty')
    moment = _moment(texts["time"], zone, day_first)
    return Record(texts["conversation"], texts["id"], texts["author"], moment, texts["text"])


def _day_first(times: list[str]) -> bool | None:
    """Whether this file writes 03/04/2026 day first, if any of its dates shows that."""
    dates = [match for time in times if (match := _SLASHED.match(time.strip()))]
    days = any(int(date[1]) > 12 or date[2] == "." for date in dates)
    months = any(int(date[3]) > 12 for date in dates)
    return None if days == months else days


def _moment(text: str, zone: tzinfo, day_first: bool | None) -> float:
    if _NUMBER.fullmatch(text):
        seconds = float(text)
        while seconds > _LATEST_SECONDS:
            seconds /= 1000
        return seconds
    slashed = _SLASHED.match(text)
    if slashed and day_first is None and int(slashed[1]) != int(slashed[3]):
        raise ValueError(f"the time {text!r} may be day or month first; write it as 2026-03-14")
    try:
        moment = _parsed(text, day_first=bool(slashed and day_first))
        if moment.year not in _YEARS:
            raise ValueError("out of range")
        return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC).timestamp()
    except (ValueError, OverflowError):
        example = "2026-03-14T09:30:00Z"
        raise ValueError(f"{shortened(text, 40)!r} is not a time; write it as {example}") from None


def _parsed(text: str, *, day_first: bool) -> datetime:
    from dateutil import parser

    if re.match(r"\d{4}-\d\d-\d\d", text):
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    text = re.sub(r"(?:GMT|UTC)(?=[+-])|\s*\(.*\)$", "", text)  # dateutil reverses GMT+2
    # With two defaults, a text that leaves out the year, month or day gives two answers.
    one, other = (
        parser.parse(text, default=datetime(*day), dayfirst=day_first, tzinfos=_zone)  # noqa: DTZ001
        for day in ((2000, 1, 1), (2004, 3, 3))
    )
    if one != other:
        raise ValueError("incomplete")
    return cast(datetime, one)


def _zone(name: str | None, offset: int | None) -> int | None:
    if offset is None and name and name not in _ZONES:
        raise ValueError("unknown zone")
    return _ZONES[name] * HOUR if offset is None and name else offset
