"""Remember what the platform said about people and channels, for a short while."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import structlog

from talaria.core.clock import Clock
from talaria.core.errors import TalariaError

log = structlog.get_logger()
T = TypeVar("T")

MAX_REMEMBERED = 5000


class Lookup(Generic[T]):
    def __init__(
        self,
        clock: Clock,
        fetch: Callable[[str], Awaitable[T]],
        lifetime: float,
        patience: float | None,
    ) -> None:
        self._clock = clock
        self._fetch = fetch
        self._lifetime = lifetime
        self._patience = patience
        self._known: dict[str, tuple[float, T]] = {}

    async def get(self, key: str) -> T | None:
        """None when the platform gives no answer in time. A failure is not remembered."""
        if key in self._known:
            learned_at, value = self._known[key]
            if 0 <= self._clock.now() - learned_at < self._lifetime:  # a clock can be set back
                return value
        try:
            async with asyncio.timeout(self._patience):
                value = await self._fetch(key)
        except (TalariaError, TimeoutError) as error:
            log.info("A lookup failed", key=key, reason=str(error) or "no answer in time")
            return None
        self.put(key, value)
        return value

    def put(self, key: str, value: T) -> None:
        self.forget(key)
        self._known[key] = (self._clock.now(), value)
        if len(self._known) > MAX_REMEMBERED:
            self.forget(next(iter(self._known)))

    def forget(self, key: str) -> None:
        self._known.pop(key, None)
