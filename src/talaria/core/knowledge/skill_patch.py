"""Replaces a passage in a text, forgiving the whitespace that a model gets wrong."""

import re

from talaria.core.errors import Invalid

_WORD_OR_GAP = re.compile(r"\s+|\S+")
_REST_OF_LINE = re.compile(r"[ \t]*\r?\n")
_AS_TYPED = str.maketrans("‘’“”–—", "''\"\"--")


def patched(text: str, old: str, new: str, replace_all: bool = False) -> str:
    """`text` with `old` replaced by `new`. All else, line endings included, stays as it was.

    An exact match is preferred. Failing that, any run of whitespace matches any other, as do
    quotes and dashes, and `new` is moved to the indentation that the passage really has.
    """
    if not old:
        raise Invalid("The text to replace is empty.")
    if old == new:
        raise Invalid("The old and the new text are the same, so nothing would change.")
    ending = "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"
    old, new = (each.replace("\r\n", "\n") for each in (old, new))
    exact = old.replace("\n", ending)
    starts = _occurrences(text, exact)
    spans = [(start, start + len(exact)) for start in starts] or _loose_spans(text, old)
    if not spans:
        raise Invalid("The text to replace was not found. Read the file and copy it exactly.")
    if len(spans) > 1 and not replace_all:
        raise Invalid(
            f"The text to replace matches {len(spans)} times. "
            "Include more of the lines around it, or set replace_all."
        )
    pieces, position = [], 0
    for start, end in spans:
        if start >= position:
            start, end, fitted = (start, end, new) if starts else _fit(text, start, end, old, new)
            pieces += [text[position:start], fitted.replace("\n", ending)]
            position = end
    return "".join(pieces) + text[position:]


def _occurrences(text: str, passage: str) -> list[int]:
    """Overlapping ones too: "aa" in "aaa" is as ambiguous as any other double match."""
    starts = []
    start = text.find(passage)
    while start >= 0:
        starts.append(start)
        start = text.find(passage, start + 1)
    return starts


def _loose_spans(text: str, old: str) -> list[tuple[int, int]]:
    wanted = " ".join(old.split()).translate(_AS_TYPED)
    if not wanted:
        return []
    squeezed: list[str] = []
    origins: list[int] = []  # where each character of the squeezed text came from
    for run in _WORD_OR_GAP.finditer(text):
        squeezed.append(" " if run[0].isspace() else run[0])
        origins += range(run.start(), run.start() + len(squeezed[-1]))
    flat = "".join(squeezed).translate(_AS_TYPED)
    spans = [(at, at + len(wanted)) for at in _occurrences(flat, wanted)]
    return [
        (origins[start], origins[end - 1] + 1)
        for start, end in spans
        # Whitespace around `old` marks the edge of a word, and the match must respect it.
        if not (old[0].isspace() and flat[start - 1 : start].strip())
        and not (old[-1].isspace() and flat[end : end + 1].strip())
    ]


def _fit(text: str, start: int, end: int, old: str, new: str) -> tuple[int, int, str]:
    """What to replace and with what, for a match that leaves out the whitespace around `old`."""
    line_start = text.rfind("\n", 0, start) + 1
    lead, trail = old[: len(old) - len(old.lstrip())], old[len(old.rstrip()) :]
    if "\n" in trail and not new.endswith(trail) and (rest := _REST_OF_LINE.match(text, end)):
        end = rest.end()
        if not new and not text[line_start:start].strip():
            start = line_start
    else:
        new = new.removesuffix(trail)
    real = dict(zip(_indents(old), _indents(text[line_start:end]), strict=False))
    first, *others = new.removeprefix(lead).split("\n")
    return start, end, "\n".join([first, *(_moved(line, real) for line in others)])


def _indents(passage: str) -> list[str]:
    return re.findall(r"^[ \t]*+(?=\S)", passage, re.MULTILINE)


def _moved(line: str, real: dict[str, str]) -> str:
    """`real` maps the indents that the patch assumed to those that the text has."""
    assumed = max((indent for indent in real if line.startswith(indent)), key=len, default=None)
    return line if assumed is None or not line.strip() else real[assumed] + line[len(assumed) :]
