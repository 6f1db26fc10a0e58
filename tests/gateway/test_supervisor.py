import asyncio
from contextlib import suppress

from talaria.core.clock import Clock
from talaria.gateway import supervisor


async def test_a_task_that_swallows_its_cancellation_still_stops(monkeypatch):
    waits = []

    async def stubborn():
        with suppress(asyncio.CancelledError):
            waits.append(asyncio.Future())
            await waits[-1]
        waits.append(asyncio.Future())
        await waits[-1]

    monkeypatch.setattr(supervisor, "PARTING_SECONDS", 0.01)
    tasks = supervisor.Supervisor(Clock())
    tasks.start("stubborn", stubborn)
    await asyncio.sleep(0)
    await tasks.stop()
    assert [wait.cancelled() for wait in waits] == [True, True]
