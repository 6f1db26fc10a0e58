"""Searching files by name and by content."""

import math
import posixpath
import re
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from itertools import islice, tee
from typing import TYPE_CHECKING, Literal

from pydantic import NonNegativeInt, PositiveInt
from pydantic.json_schema import SkipJsonSchema

from talaria.config.home import decode_text
from talaria.core.errors import Invalid
from talaria.core.tools.file_view import FileView, is_binary, lines_of
from talaria.core.tools.registry import Arguments

if TYPE_CHECKING:
    from regex import Match, Pattern

SEARCH_SECONDS = 20
MAX_RESULTS = 500
MAX_CONTEXT = 20
MAX_PATTERN_CHARS = 4000
MAX_REPEATS = 100_000  # counted repeats are unrolled when a pattern is compiled
SHOWN_CHARS = 300
SKIPPED = frozenset({".git", ".venv", ".cache", "__pycache__", "node_modules"})

Numbered = Iterable[tuple[int, str]]


class SearchArguments(Arguments):
    pattern: str
    target: Literal["content", "files"] = "content"
    path: str = ""
    file_glob: str = ""
    output_mode: SkipJsonSchema[Literal["content", "files_only", "count"]] = "content"
    limit: SkipJsonSchema[PositiveInt] = 50
    offset: SkipJsonSchema[NonNegativeInt] = 0
    context: SkipJsonSchema[NonNegativeInt] = 0


def search(files: FileView, wanted: SearchArguments) -> str:
    for field, value in (("pattern", wanted.pattern), ("file_glob", wanted.file_glob)):
        if len(value) > MAX_PATTERN_CHARS:
            raise Invalid(f"{field}: it is longer than {MAX_PATTERN_CHARS:,} characters")
    limit = min(wanted.limit, MAX_RESULTS)
    results: list[str] = []
    try:
        for result in islice(_results(files, wanted), min(wanted.offset, sys.maxsize), None):
            if len(results) == limit:
                results.append(f"[There is more: search again with offset={wanted.offset + limit}]")
                break
            results.append(result)
    except TimeoutError:
        results.append(f"[Stopped after {SEARCH_SECONDS} s: narrow the path or the pattern]")
    return "\n".join(results) or "No matches."


def _results(files: FileView, wanted: SearchArguments) -> Iterator[str]:
    deadline = time.monotonic() + SEARCH_SECONDS
    pattern = _compiled(wanted.pattern) if wanted.target == "content" else None
    for path in files.walk(wanted.path, SKIPPED):
        _time_left(deadline)
        if wanted.file_glob and not _is_named(path, wanted.file_glob):
            continue
        if pattern:
            with suppress(Invalid):  # too large, or gone meanwhile
                yield from _matches(path, files.read(path), pattern, wanted, deadline)
        elif _is_named(path, wanted.pattern):
            yield path


def _is_named(path: str, glob: str) -> bool:
    glob = glob.lower().replace("**/", "*").removeprefix("./")
    if choices := re.fullmatch(r"([^{]*)\{([^{}]*)\}([^{]*)", glob):
        return any(_is_named(path, choices[1] + one + choices[3]) for one in choices[2].split(","))
    if not re.search(r"[*?\[]", glob):
        glob = f"*{glob}*"
    if "/" in glob:
        return fnmatch(path.lower(), f"*{glob}")
    return fnmatch(posixpath.basename(path).lower(), glob)


def _compiled(pattern: str) -> "Pattern[str]":
    import regex  # unlike `re`, it can be timed out, and lets other threads run

    of_groups = [max(int(n), 1) for n in re.findall(r"[)}]\s*\{(\d{1,12})", pattern)]
    of_atoms = [int(n) for n in re.findall(r"(?<![)}])\{(\d{1,12})", pattern)]
    if math.prod(of_groups) * max([1, *of_atoms]) > MAX_REPEATS:
        raise Invalid(f"pattern: it repeats more than {MAX_REPEATS:,} times")
    try:
        return regex.compile(pattern, cache_pattern=False)
    except (regex.error, RecursionError) as error:
        raise Invalid(f"pattern: not a regular expression ({error})") from None


def _matches(
    path: str, data: bytes, pattern: "Pattern[str]", wanted: SearchArguments, deadline: float
) -> Iterator[str]:
    def first_match(line: str) -> "Match[str] | None":
        return pattern.search(line, concurrent=True, timeout=_time_left(deadline))

    lines = lines_of("" if is_binary(data) else decode_text(data))
    if wanted.output_mode == "content":
        for number, line, nearby in _with_context(lines, min(wanted.context, MAX_CONTEXT)):
            if match := first_match(line):
                yield _excerpt(path, nearby, number, match.start())
    elif found := sum(1 for line in lines if first_match(line)):
        yield f"{path}: {found}" if wanted.output_mode == "count" else path


def _with_context(lines: Iterator[str], context: int) -> Iterator[tuple[int, str, Numbered]]:
    """Each line with its number, and the lines from `context` before it to `context` after."""
    numbered, ahead = tee(enumerate(lines, 1))
    nearby = deque(islice(ahead, context))
    for number, line in numbered:
        nearby.extend(islice(ahead, 1))
        if number > context + 1:
            nearby.popleft()
        yield number, line, nearby


def _excerpt(path: str, nearby: Numbered, hit: int, column: int) -> str:
    shown = []
    for number, line in nearby:
        mark = ":" if number == hit else "-"
        start = max(column - 60, 0) if number == hit and len(line) > SHOWN_CHARS else 0
        shown.append(f"{path}{mark}{number}{mark} {line[start : start + SHOWN_CHARS]}")
    return "\n".join(shown)


def _time_left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left
