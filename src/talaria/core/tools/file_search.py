"""Searching files by name and by content."""

import math
import posixpath
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from itertools import islice
from typing import TYPE_CHECKING, Literal

from pydantic import NonNegativeInt, PositiveInt
from pydantic.json_schema import SkipJsonSchema

from talaria.config.home import decode_text
from talaria.core.errors import Invalid
from talaria.core.tools.file_view import FileView, is_binary
from talaria.core.tools.registry import Arguments

if TYPE_CHECKING:
    from regex import Pattern

SEARCH_SECONDS = 20
MAX_RESULTS = 500
MAX_CONTEXT = 20
MAX_REPEATS = 100_000  # counted repeats are unrolled when a pattern is compiled
SHOWN_CHARS = 300
SKIPPED = frozenset({".git", ".venv", ".cache", "__pycache__", "node_modules"})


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
    limit = min(wanted.limit, MAX_RESULTS)
    results: list[str] = []
    try:
        for result in islice(_results(files, wanted), wanted.offset, None):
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
    lines = [] if is_binary(data) else decode_text(data).removesuffix("\n").split("\n")
    hits = (
        (index, match.start())
        for index, line in enumerate(lines)
        if (match := pattern.search(line, concurrent=True, timeout=_time_left(deadline)))
    )
    if wanted.output_mode == "content":
        context = min(wanted.context, MAX_CONTEXT)
        yield from (_excerpt(path, lines, index, column, context) for index, column in hits)
    elif found := sum(1 for _ in hits):
        yield f"{path}: {found}" if wanted.output_mode == "count" else path


def _excerpt(path: str, lines: list[str], hit: int, column: int, context: int) -> str:
    shown = []
    for index in range(max(hit - context, 0), min(hit + context + 1, len(lines))):
        line, mark = lines[index], ":" if index == hit else "-"
        start = max(column - 60, 0) if index == hit and len(line) > SHOWN_CHARS else 0
        shown.append(f"{path}{mark}{index + 1}{mark} {line[start : start + SHOWN_CHARS]}")
    return "\n".join(shown)


def _time_left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left
