"""A helper process. It takes one JSON line, answers with one, and ends when its input closes."""

import asyncio
import json
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from talaria.adapters.child import send
from talaria.core.errors import NeedsOperator, TalariaError
from talaria.core.types import Json

LAST_WORDS = 2  # lines of its error output that explain a failure


class Child:
    """The parent's side."""

    def __init__(self, module: str) -> None:
        self._module = f"{__package__}.{module}"
        self._process: asyncio.subprocess.Process | None = None
        self._listener: asyncio.Task[None] | None = None
        self._complaints: deque[str] = deque(maxlen=LAST_WORDS)

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.returncode is None

    async def ask(self, order: Json) -> str:
        pipe = asyncio.subprocess.PIPE
        self._process = process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", self._module),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=os.environ | {"OMP_WAIT_POLICY": "PASSIVE"},  # or idle threads spin
            start_new_session=True,  # Ctrl-C is for the parent, which then ends this in order
        )
        assert process.stdin and process.stdout and process.stderr
        self._listener = asyncio.create_task(self._listen(process.stderr), name=self._module)
        send(process.stdin, json.dumps(order).encode() + b"\n")
        if not (line := await process.stdout.readline()):
            status = await process.wait()
            await self._listener
            said = " ".join(self._complaints) or f"it ended with status {status}"
            raise NeedsOperator(f"The embedded engine could not start: {said}")
        answer = json.loads(line)
        if "error" in answer:
            raise NeedsOperator(answer["error"])
        return str(answer["result"])

    async def aclose(self) -> None:
        if self._process and self._listener:
            with suppress(ProcessLookupError):
                self._process.kill()  # it has nothing to save
            await self._process.wait()
            await self._listener

    async def _listen(self, errors: asyncio.StreamReader) -> None:
        while data := await errors.read(1 << 16):
            self._complaints.extend(filter(None, data.decode(errors="replace").splitlines()))


def serve(work: Callable[[Json], str]) -> None:
    """The child's side."""
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever a library prints is no answer
    order = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_parent).start()
    try:
        answer = {"result": work(order)}
    except TalariaError as error:
        answer = {"error": str(error)}
    except Exception as error:  # noqa: BLE001 - the parent must hear, or it waits for ever
        answer = {"error": f"The embedded engine could not start: {error!r}"}
    print(json.dumps(answer), file=answers, flush=True)


def _exit_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)
