"""Small pieces of text that read the same on each platform."""

import re
from collections.abc import Iterable, Sequence

from talaria.core.commands.registry import parse
from talaria.core.types import Button, CommandInfo

Rows = tuple[tuple[Button, ...], ...]

REPEAT_MARK = "(possible repeat)\n"

_LINE = re.compile(r"\S(?:[^\n]*\S)?")


def names_command(text: str, commands: Sequence[CommandInfo]) -> bool:
    """`!stop` needs no mention, and `!great job` is ordinary talk."""
    line = parse(text)
    return line is not None and any(command.name == line[0] for command in commands)


def enclosed(text: str, marker: str) -> str:
    """Chat markup ends with its line, and its markers must touch the words that they enclose."""
    return _LINE.sub(lambda line: f"{marker}{line[0]}{marker}", text)


def quoted(text: str) -> str:
    return "> " + text.replace("\n", "\n> ")


def with_buttons(
    texts: Iterable[str], buttons: Rows, width: int, height: int
) -> list[tuple[str, Rows]]:
    """The buttons go under the last text, and those that do not fit go in further messages."""
    messages: list[tuple[str, Rows]] = [(text, ()) for text in texts]
    rows = [row[at : at + width] for row in buttons for at in range(0, len(row), width)]
    for start in range(0, len(rows), height):
        text = messages.pop()[0] if messages and not start else "…"
        messages.append((text, tuple(rows[start : start + height])))
    return messages


def not_attached(name: str, reason: str) -> str:
    return f"I could not attach {name}. {reason}"
