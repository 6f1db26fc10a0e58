"""Discord resets a bot's token after 1,000 logins in a day. No restart loop may get there."""

from collections.abc import Mapping

from talaria.core.clock import MINUTE
from talaria.core.errors import TryLater
from talaria.core.types import Cursor

BURST = 100
INTERVAL = 3 * MINUTE  # with the burst, at most 580 in any day

_NAME = "logins-repaid-at"


def spend_login(cursors: Mapping[str, str], now: float) -> Cursor:
    """Each login adds to a debt that time repays. Commit the cursor before logging in."""
    debt, ceiling = max(0, float(cursors.get(_NAME, 0)) - now), BURST * INTERVAL
    if debt > ceiling:  # only a clock that was set back makes it so
        return Cursor(_NAME, str(now + ceiling))
    if (wait := debt + INTERVAL - ceiling) > 0:
        raise TryLater("Discord was logged in to very often, so the next login waits.", wait)
    return Cursor(_NAME, str(now + debt + INTERVAL))
