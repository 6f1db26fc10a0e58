"""How far each channel has been read, so that downtime leaves no gap."""

from collections.abc import Awaitable, Callable, Mapping
from decimal import Decimal
from typing import TypeVar

import structlog

from talaria.adapters.chat.channels.lanes import Lanes
from talaria.core.clock import MINUTE, Clock
from talaria.core.errors import TryLater, Uncertain
from talaria.core.ports import ChatHost
from talaria.core.types import Cursor, Event

log = structlog.get_logger()
T = TypeVar("T")

EVERYWHERE = "everywhere"
# What reading a message of an unforeseen shape raises. It is passed over, or every catching up
# would stop at it.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)

_PREFIX = "read:"
_LATE_EVENTS = 2 * MINUTE  # how far one channel's events may lag behind another's
_REREAD = 10 * MINUTE
_LONGEST_PAUSE = MINUTE


class Bookmarks:
    """A position is a message's time in seconds, exact enough to tell any two messages apart.

    A channel that has no bookmark yet is read from the last moment at which nothing was unread
    anywhere. On a first start that is now, so old history stays unanswered.
    """

    def __init__(self, host: ChatHost, lanes: Lanes, cursors: Mapping[str, str]) -> None:
        self._host = host
        self._lanes = lanes
        self.positions = {
            name.removeprefix(_PREFIX): Decimal(value)
            for name, value in cursors.items()
            if name.startswith(_PREFIX)
        }
        self.caught_up: set[str] = set()  # channels whose gap is closed on this connection
        self.swept = False  # every channel's gap is closed

    async def begin(self, now: float) -> None:
        """On a first start, remember when it was."""
        if EVERYWHERE not in self.positions:
            await self.commit([], Decimal(f"{now:.6f}"), EVERYWHERE)

    def start_of(self, channel: str) -> Decimal:
        return self.positions.get(channel) or self.positions[EVERYWHERE]

    async def commit(self, events: list[Event], position: Decimal, *channels: str) -> None:
        """Commit events, with the bookmarks that they move. A bookmark never moves back."""
        moved = {name: position for name in channels if position > self.positions.get(name, 0)}
        settled = position - _LATE_EVENTS
        if self.swept and self._lanes.busy <= 1 and settled > self.positions[EVERYWHERE] + MINUTE:
            moved[EVERYWHERE] = settled
        if events or moved:
            cursors = (Cursor(_PREFIX + name, str(value)) for name, value in moved.items())
            await self._host.accept(*events, *cursors)
            self.positions.update(moved)

    async def pass_over(self, position: Decimal, channel: str) -> None:
        """Move past what is not kept, such as alerts, though not with a commit for each."""
        if position > self.start_of(channel) + _REREAD:
            await self.commit([], position, channel)


async def patiently(clock: Clock, read: Callable[[], Awaitable[T]]) -> T:
    """Repeat a read of history until it works. Reconnecting would only start it all again."""
    pause = 1.0
    while True:
        try:
            return await read()
        except (TryLater, Uncertain) as error:
            log.info("Waiting to read from a platform", reason=str(error))
            asked = error.wait if isinstance(error, TryLater) else None
            await clock.sleep(asked or pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
