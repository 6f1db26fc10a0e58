"""The `Dispatcher` of a cluster."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import structlog

from talaria.adapters.databases.postgres.database import Postgres
from talaria.adapters.dispatch.in_process import LONGEST_BACKOFF, InProcess
from talaria.adapters.dispatch.postgres import jobs
from talaria.core.clock import Clock
from talaria.core.conversation.queues import TURNS
from talaria.core.errors import StoreUnavailable
from talaria.core.ports import Queue, Transaction

if TYPE_CHECKING:
    from talaria.adapters.dispatch.postgres.worker import Worker

log = structlog.get_logger()

MOST_JOBS = 1000  # of one queue, on one node; a delivery may wait long for its platform's pace
STALL_LOOKS = 8  # in each period of silence
LOOK_SECONDS = 0.02
PARTING_SECONDS = 1  # for delivering the last turns' replies, in case no other node is left


class AcrossNodes:
    def __init__(
        self, db: Postgres, local: InProcess, clock: Clock, silence: float, turns: int
    ) -> None:
        """This node takes up to `turns` turns at once. With none, it takes no job of any kind."""
        self._db, self._local, self._clock = db, local, clock
        self._silence, self._turns = silence, turns
        self._queues: dict[str, Queue] = {}
        self._worker: Worker | None = None

    def add(self, queue: Queue) -> None:
        if queue.local:
            self._local.add(queue)
        else:
            self._queues[queue.name] = queue

    def wake(self, tx: Transaction, queue: str, key: str) -> None:
        (jobs.wake if queue in self._queues else self._local.wake)(tx, queue, key)

    def interrupt(self, tx: Transaction, queue: str, key: str) -> None:
        (jobs.abort if queue in self._queues else self._local.interrupt)(tx, queue, key)
        self.wake(tx, queue, key)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for work in self._share_of_work() if self._turns else ():
                tasks.create_task(work)
            await self._local.run()

    async def settle(self, seconds: float) -> None:
        """It also waits for the jobs that this node may yet take, wherever they run."""
        with suppress(TimeoutError, StoreUnavailable):
            async with asyncio.timeout(seconds):
                await self._local.settle(seconds)
                while await jobs.any_at_hand(self._db, self._taken()):  # noqa: ASYNC110
                    await asyncio.sleep(LOOK_SECONDS)
                await self._local.settle(seconds)

    async def retire(self, seconds: float) -> None:
        """Take no more jobs, and give those in hand this long. The others go to other nodes."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                if self._worker:
                    await self._worker.retire([TURNS])
                    await self.settle(PARTING_SECONDS)
                    await self._worker.retire(self._queues)
                await self._local.settle(seconds)

    def _share_of_work(self) -> Iterator[Coroutine[None, None, None]]:
        from talaria.adapters.dispatch.postgres.worker import Worker

        limits = {name: queue.concurrency or MOST_JOBS for name, queue in self._queues.items()}
        self._worker = Worker(self._db, limits | {TURNS: self._turns}, self._drain, self._silence)
        yield self._worker.run()
        for queue in self._queues.values():
            yield self._every(queue.sweep_seconds, partial(self._sweep, queue))
        yield self._every(self._silence / STALL_LOOKS, self._recover)

    def _taken(self) -> Collection[str]:
        return self._worker.taking if self._worker else ()

    async def _every(self, seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                with suppress(StoreUnavailable):  # the gateway reports that once
                    await chore()
            except Exception:
                log.exception("A sweep failed")
            await self._clock.sleep(seconds)

    async def _sweep(self, queue: Queue) -> None:
        due = await queue.due()
        if due and (lost := await jobs.without_job(self._db, queue.name, due)):
            async with self._db.transaction() as tx:
                for key in lost:
                    jobs.wake(tx, queue.name, key)

    async def _recover(self) -> None:
        if number := await jobs.hand_back_stalled(self._db, self._silence):
            log.warning("A node fell silent, and its work was handed on", jobs=number)

    async def _drain(self, name: str, key: str, failures: int) -> None:
        try:
            wait = await self._queues[name].drain(key)
            while wait == 0 and name in self._taken():
                wait = await self._queues[name].drain(key)
            failures = 0
        except StoreUnavailable:
            raise
        except Exception:
            log.exception("Work failed, and will be tried again", queue=name, key=key)
            failures += 1
            wait = min(LONGEST_BACKOFF, 2 ** min(failures - 2, 10))
        if wait is not None:
            async with self._db.transaction() as tx:
                jobs.wake_later(tx, name, key, wait, failures)
