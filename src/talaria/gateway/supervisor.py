"""Owns the long-running tasks. One that fails is started again, and takes no other with it."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from talaria.core.clock import Clock
from talaria.core.errors import StoreUnavailable

log = structlog.get_logger()

RESTART_SECONDS = 5


class Supervisor:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._tasks: list[asyncio.Task[None]] = []

    def start(self, name: str, run: Callable[[], Awaitable[object]]) -> None:
        self._tasks.append(asyncio.create_task(self._keep(name, run), name=name))

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._tasks.clear()

    async def _keep(self, name: str, run: Callable[[], Awaitable[object]]) -> None:
        while True:
            try:
                await run()
            except StoreUnavailable:
                log.debug("A task found the database away", task=name)
            except Exception:
                log.exception("A task failed, and will be started again", task=name)
            else:
                return
            await self._clock.sleep(RESTART_SECONDS)
