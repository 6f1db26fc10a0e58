"""Hands freed memory back. glibc keeps each thread's, so a busy gateway would seem to grow."""

import asyncio
import sys

from talaria.core.clock import Clock

TRIM_SECONDS = 30


async def keep_heap_trimmed(clock: Clock) -> None:
    while True:
        await clock.sleep(TRIM_SECONDS)
        if not await asyncio.to_thread(_trim):
            return


def _trim() -> bool:
    """False where the C library is another."""
    import ctypes

    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
    if trim:
        trim(0)
    return trim is not None
