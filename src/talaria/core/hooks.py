"""Where features join a conversation's life, so that the runner need not know them.

Hooks that take a transaction commit with the event itself. They must be quick, and touch nothing
but that transaction.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import field

from talaria.core.classes import serviceclass
from talaria.core.parts import Context
from talaria.core.ports import Transaction
from talaria.core.turn import Outcome, Session, Turn
from talaria.core.types import File, Reaction, Scope

Done = Awaitable[None]


@serviceclass
class Hooks:
    before_turn: list[Callable[[str], Done]] = field(default_factory=list)
    """Given the profile, before each turn and command: take in what changed on disk."""

    context_layer: list[Callable[[Scope], Awaitable[str]]] = field(default_factory=list)
    """A section of the frozen prompt that seldom changes, such as the skill catalogue."""

    volatile_layer: list[Callable[[Scope], Awaitable[str]]] = field(default_factory=list)
    """A section of the frozen prompt that differs from epoch to epoch, such as memory."""

    riders: list[Callable[[Turn], Awaitable[Context | None]]] = field(default_factory=list)
    """Data to ride on this turn's message. It is withdrawn when the epoch ends."""

    file_received: list[Callable[[Turn, File], Awaitable[str]]] = field(default_factory=list)
    """Keep an attachment, and return a line that tells the model where."""

    turn_resumed: list[Callable[[Turn], Done]] = field(default_factory=list)
    """After a restart: rebuild from the transcript what was held in memory."""

    make_room: list[Callable[[Turn, bool], Awaitable[bool]]] = field(default_factory=list)
    """Before each model call, and with True after an overflow. Says if the transcript changed."""

    turn_ended: list[Callable[[Transaction, Turn, Outcome], Done]] = field(default_factory=list)

    turn_undone: list[Callable[[Transaction, int, bool], Done]] = field(default_factory=list)
    """Given the turn's id, and whether it is being retried."""

    reacted: list[Callable[[Transaction, Scope, int, Reaction], Done]] = field(default_factory=list)
    """Given the id of the turn whose reply got the thumb."""

    epoch_ended: list[Callable[[Transaction, Session], Done]] = field(default_factory=list)

    session_ended: list[Callable[[Transaction, Session], Done]] = field(default_factory=list)

    messages_changed: list[Callable[[Transaction, Sequence[int]], Done]] = field(
        default_factory=list
    )
    """These were rewritten, undone or erased. Whatever was derived from them must follow."""

    audience_moved: list[Callable[[Transaction, str, str], Done]] = field(default_factory=list)
    """From the old audience to the new: two people were linked, or a room got a new id."""

    person_forgotten: list[Callable[[Transaction, str], Done]] = field(default_factory=list)
    """Given the person's id, before their messages are erased."""

    status_lines: list[Callable[[Scope], Awaitable[str]]] = field(default_factory=list)
    """A line for `/status`, or nothing."""
