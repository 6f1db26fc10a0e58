"""One connection's work: in order within a channel, and side by side across channels."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import NoReturn

Job = Callable[[], Awaitable[object]]


class Lanes:
    """The first failure stops every lane, so that no later event moves a cursor past it."""

    def __init__(self) -> None:
        self._waiting: dict[str, deque[Job]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._stopped = asyncio.Event()
        self._failure: Exception | None = None

    @property
    def busy(self) -> int:
        """How many lanes have work."""
        return len(self._waiting)

    async def run(self, main: Job) -> NoReturn:
        """Work until a job fails or this is cancelled. No task outlives it."""
        self.spawn(main)
        try:
            await self._stopped.wait()
        finally:
            self._stopped.set()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
        assert self._failure
        raise self._failure

    def spawn(self, job: Job) -> None:
        """Run a job that waits for no other."""
        if not self._stopped.is_set():
            task = asyncio.create_task(self._guarded(job), name="channel intake")
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def submit(self, lane: str, job: Job) -> None:
        if lane not in self._waiting:
            self._waiting[lane] = deque()
            self.spawn(lambda: self._drain(lane))
        self._waiting[lane].append(job)

    async def complete(self, lane: str, job: Job) -> None:
        """Submit a job, and wait until it is done."""
        done = asyncio.Event()

        async def reporting() -> None:
            await job()
            done.set()

        self.submit(lane, reporting)
        await done.wait()

    def fail(self, error: Exception) -> None:
        self._failure = self._failure or error
        self._stopped.set()

    async def _drain(self, lane: str) -> None:
        jobs = self._waiting[lane]
        while jobs and not self._stopped.is_set():
            await jobs.popleft()()
        del self._waiting[lane]

    async def _guarded(self, job: Job) -> None:
        try:
            await job()
        except Exception as error:  # noqa: BLE001 - `run` raises it
            self.fail(error)
