"""What a check found."""

import asyncio
from collections.abc import Awaitable

from talaria.core.classes import valueclass
from talaria.core.errors import TalariaError, TryLater, Uncertain
from talaria.gateway.console import State

PATIENCE_SECONDS = 60


@valueclass
class Finding:
    check: str
    state: State
    detail: str
    remedy: str = ""


async def attempt(
    check: str, work: Awaitable[Finding], remedy: str, seconds: float | None = PATIENCE_SECONDS
) -> Finding:
    """The work's finding, or its failure as one. No check's failure may hide the others."""
    unreachable = f"Check the network and the address, and try again. {remedy}"
    try:
        async with asyncio.timeout(seconds):
            return await work
    except TimeoutError:
        return Finding(check, "failed", f"There was no answer in {seconds} seconds.", unreachable)
    except (TryLater, Uncertain) as error:
        return Finding(check, "failed", str(error), unreachable)
    except (TalariaError, OSError) as error:
        return Finding(check, "failed", str(error), remedy)
    except Exception as error:  # noqa: BLE001
        return Finding(check, "failed", f"The check itself failed: {error!r}", remedy)
