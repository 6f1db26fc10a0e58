"""The format of MEMORY.md, USER.md and ROOM.md, and the limits on their size."""

import re
from collections.abc import Iterable

from talaria.config.sections.learning import MemorySettings
from talaria.core.errors import Invalid
from talaria.core.markup import storable
from talaria.core.types import SHARED

DELIMITER = "\n§\n"
_DELIMITER_LINE = re.compile(r"^[^\S\n]*§[^\S\n]*$", re.MULTILINE)
_MARGINS = re.compile(r"\A[\s\ufeff]+|(?<![\s\ufeff])[\s\ufeff]+\Z")


def parse_entries(text: str) -> list[str]:
    """Trimmed, without empty ones and repeats."""
    return list(dict.fromkeys(filter(None, map(_trimmed, _DELIMITER_LINE.split(text)))))


def checked_entry(text: str) -> str:
    """The text as it will read back from a file."""
    entry = _trimmed(text.replace("\r\n", "\n").replace("\r", "\n"))
    if not entry:
        raise Invalid("There is no text to save.")
    if _DELIMITER_LINE.search(entry):
        raise Invalid("A line with only § on it separates entries, so an entry cannot hold one.")
    return entry


def size_of(entries: Iterable[str]) -> int:
    return len(DELIMITER.join(entries))


def limit_of(audience: str, settings: MemorySettings) -> int:
    if audience == SHARED:
        return settings.memory_char_limit
    return settings.room_char_limit if is_room(audience) else settings.user_char_limit


def is_room(audience: str) -> bool:
    return audience.startswith("room:")


def _trimmed(text: str) -> str:
    return _MARGINS.sub("", storable(text))
