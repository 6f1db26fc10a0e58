"""Starting a child process, collecting its output, and leaving nothing of it behind."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from talaria.core.tools.ports import Finished

DRAIN_SECONDS = 2  # for the last output, in case a process that got away holds the pipe


class Child(asyncio.SubprocessProtocol):
    """Unlike `asyncio.subprocess.Process`, it tells an exit apart from the end of the output."""

    _transport: asyncio.SubprocessTransport

    def __init__(self, output_limit: int) -> None:
        self._output = bytearray()
        self._limit = output_limit
        self._stopped = ""
        self._ended = False
        self._over = asyncio.Event()
        self._closed = asyncio.Event()

    @classmethod
    @asynccontextmanager
    async def started(
        cls,
        command: Sequence[str],
        *,
        env: Mapping[str, str],
        output_limit: int,
        cwd: Path | None = None,
        feed: bytes = b"",
        pass_fds: Sequence[int] = (),
    ) -> AsyncIterator["Child"]:
        child = cls(output_limit)
        launch = asyncio.get_running_loop().subprocess_exec(
            lambda: child,
            *command,
            stderr=subprocess.STDOUT,
            env=env,
            cwd=cwd,
            pass_fds=pass_fds,
            start_new_session=True,  # a group to end, and no terminal to reach
        )
        # Cancelled midway, asyncio kills one process and waits for pipes that the others hold.
        starting = asyncio.create_task(launch, name="command start")
        try:
            child._transport, _ = await asyncio.shield(starting)
        except asyncio.CancelledError:
            with suppress(OSError):
                child._transport, _ = await starting
                await child._end()
            raise
        try:
            stdin = child._transport.get_pipe_transport(0)
            assert isinstance(stdin, asyncio.WriteTransport)
            if feed:
                stdin.write(feed)
            stdin.write_eof()
            yield child
        finally:
            await child._end()

    async def finish(self, seconds: float, watch: Awaitable[str] | None = None) -> Finished:
        """Wait for the exit or a limit. `watch` returns the limit that has been passed."""
        watcher = asyncio.create_task(self._heed(watch), name="command limits") if watch else None
        try:
            async with asyncio.timeout(seconds):
                await self._over.wait()
        except TimeoutError:
            self._stop(f"it ran for more than {seconds:g} s")
        finally:
            if watcher:
                watcher.cancel()
        await self._end()
        output = self._output.decode(errors="replace")
        return Finished(output, self._transport.get_returncode() or 0, self._stopped)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        room = self._limit - len(self._output)
        self._output += data[:room]
        if len(data) > room:
            self._stop(f"it printed more than {self._limit:,} bytes; send the output to a file")

    def process_exited(self) -> None:
        self._over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed.set()

    async def _heed(self, watch: Awaitable[str]) -> None:
        self._stop(await watch)

    def _stop(self, reason: str) -> None:
        self._stopped = self._stopped or reason
        self._over.set()

    async def _end(self) -> None:
        if self._ended:
            return
        self._ended = True
        _kill_group(self._transport.get_pid())
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(DRAIN_SECONDS):
                    await self._closed.wait()
        finally:
            self._transport.close()


def _kill_group(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
