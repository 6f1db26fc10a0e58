"""The best way to run programs on this machine, found once."""

import asyncio
from pathlib import Path

import structlog

from talaria.adapters.sandbox.bubblewrap import Bubblewrap
from talaria.adapters.sandbox.host import Host
from talaria.core.tools.ports import Finished, Program

log = structlog.get_logger()


class ProbedSandbox:
    def __init__(self, home: Path, packages: Path, *, wanted: bool) -> None:
        self._bubblewrap = Bubblewrap(home, packages)
        self._host = Host(packages)
        self._shortcoming = None if wanted else "sandbox.backend is none"
        self._probing = asyncio.Lock()

    async def shortcoming(self) -> str:
        async with self._probing:
            if self._shortcoming is None:
                self._shortcoming = await self._bubblewrap.probe()
                if self._shortcoming:
                    log.warning("commands have no sandbox", reason=self._shortcoming)
            return self._shortcoming

    async def run(self, program: Program) -> Finished:
        return await (await self._backend()).run(program)

    async def has_program(self, name: str) -> bool:
        return (await self._backend()).has_program(name)

    async def _backend(self) -> Bubblewrap | Host:
        return self._host if await self.shortcoming() else self._bubblewrap
