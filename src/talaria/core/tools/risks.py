"""What the tools' `risk` functions share: when to ask, and which hosts somebody has named."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from talaria.core.parts import ToolResult
from talaria.core.tools.workspace_skills import loaded_skills
from talaria.core.turn import Turn

_RESULT_ADDRESS = re.compile(r"^URL: https?://([^/?#\s]+)", re.MULTILINE)


def needs_care(turn: Turn) -> bool:
    """Outside content may be steering the model, or nobody is there to watch it."""
    return turn.holds_outside or turn.root.origin == "job"


def unvouched(hosts: Iterable[str], turn: Turn, listed: Iterable[str] = ()) -> list[str]:
    """The hosts that need a grant. `listed` are those that the operator named."""
    hosts = list(dict.fromkeys(hosts))
    if turn.root.origin == "job":
        return hosts
    if not turn.holds_outside:
        return []
    return [host for host in hosts if host not in listed and not _is_named(host, turn)]


def host_grants(hosts: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"host:{host}" for host in hosts)


def _is_named(host: str, turn: Turn) -> bool:
    spellings = {host.removeprefix("www.")}
    with suppress(UnicodeError):
        spellings |= {name.encode().decode("idna") for name in spellings}
    names = "|".join(map(re.escape, spellings))
    mention = re.compile(rf"(?<![\w.@-])(?:www\.)?(?:{names})(?![\w-]|\.\w)", re.IGNORECASE)
    if any(map(mention.search, _words_and_results(turn))):
        return True
    if turn.parent and _is_named(host, turn.parent):
        return True
    # The model sees its own skill changes before anyone has approved them.
    calls = (call for message in turn.messages for call in message.calls)
    if any("skill_manage" in call.name + call.arguments for call in calls):
        return False
    return any(map(mention.search, loaded_skills(turn)))


def _words_and_results(turn: Turn) -> Iterator[str]:
    for message in turn.messages:
        if message.role == "user" and turn.origin == "chat":  # a subagent's goal is the model's
            yield message.text
        for part in message.parts:
            if isinstance(part, ToolResult) and part.name == "web_search" and not part.failed:
                yield from _RESULT_ADDRESS.findall(part.text)
