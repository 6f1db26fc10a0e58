"""HTTP matters that the SDKs leave to their caller."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import aiohttp

from talaria.adapters.chat.pacing import Pacer
from talaria.adapters.http import NEVER_LEFT, TooLarge, read, reason
from talaria.core.clock import DAY, HOUR
from talaria.core.errors import Refused, TryLater, Uncertain

CALL_SECONDS = 45  # above the longest rate limit that discord.py waits out by itself
FILE_SECONDS = 180
RETRY_WINDOW = DAY + HOUR  # how long ago an earlier try can have been: the outbox stops after a day


@asynccontextmanager
async def reaching(platform: str, seconds: float | None = CALL_SECONDS) -> AsyncIterator[None]:
    """Tell a request that never left from one whose fate is unknown."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except NEVER_LEFT as error:
        raise TryLater(f"{platform} cannot be reached: {reason(error)}.") from error
    except (aiohttp.ClientError, OSError) as error:
        raise Uncertain(f"{platform} did not answer ({type(error).__name__}).") from error


@contextmanager
def holding(pacer: Pacer, chat: str) -> Iterator[None]:
    """When the platform asks for a pause, let nothing else go to that chat meanwhile."""
    pacer.check_hold(chat)
    try:
        yield
    except TryLater as error:
        pacer.hold(chat, error.wait or 0)
        raise


def server_trouble(platform: str, status: int) -> TryLater | Uncertain:
    """Only 503 says that the request was not handled."""
    kind = TryLater if status == 503 else Uncertain
    return kind(f"{platform} is having trouble (HTTP {status}).")


async def read_file(platform: str, response: aiohttp.ClientResponse, limit: int) -> bytes:
    if response.status == 429 or response.status >= 500:
        raise TryLater(f"{platform} cannot hand over the file just now.")
    if response.status != 200:
        raise Refused(f"{platform} no longer hands over the file (HTTP {response.status}).")
    try:
        return await read(response, limit)
    except TooLarge:
        raise Refused(f"The file is larger than the limit of {limit / 2**20:.3g} MB.") from None
