"""Both ends of a short-lived child process.

Parsers of other people's files hold the GIL. They and SQLite queries can be made to spin or to
swallow memory. In a process of their own they can be capped and killed, and their libraries never
weigh on the gateway.

The request is a line of JSON followed by the file, and the answer is JSON.
"""

import json
import math
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from talaria.core.errors import Invalid
from talaria.core.types import Json

if TYPE_CHECKING:
    import asyncio

_PIECE_BYTES = 1 << 18  # copying a whole file into the pipe's buffer would stall the event loop
_INHERITED = ("PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "HOME")  # and no secret


async def run_child(
    module: str, request: Json, data: bytes, environ: Mapping[str, str] | None = None
) -> Json:
    """Run a module of this package, such as `sql.sqlite_query`. Cancelling the call kills it."""
    import asyncio  # not at the top, where it would slow the start of every child

    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", f"{__package__}.{module}"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        env=environ or inherited | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,  # Ctrl-C at the gateway must not look like a damaged file
    )
    try:
        assert process.stdin
        with suppress(ConnectionError):  # it has ended, and its status says how
            send(process.stdin, json.dumps(request).encode() + b"\n")
            for start in range(0, len(data), _PIECE_BYTES):
                send(process.stdin, data[start : start + _PIECE_BYTES])
                await process.stdin.drain()
        process.stdin.close()
        output, _ = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        raise Invalid("The program that reads it crashed; the file may be damaged.")
    answer: Json = json.loads(output)
    if "error" in answer:
        raise Invalid(answer["error"])
    return answer


def send(pipe: "asyncio.StreamWriter", data: bytes) -> None:
    """Write to a child that may have ended. Its output says so, where uvloop would raise."""
    if not pipe.is_closing():
        pipe.write(data)


def serve(work: Callable[[Json, bytes], Json]) -> None:
    """Answer the one request on standard input."""
    request = json.loads(sys.stdin.buffer.readline())
    output, sys.stdout = sys.stdout, sys.stderr  # a library's chatter must not spoil the answer
    os.nice(5)
    try:
        answer = work(request, sys.stdin.buffer.read())
    except Invalid as error:
        answer = {"error": str(error)}
    json.dump(answer, output)
    output.flush()


def confine(memory_bytes: int, seconds: float) -> None:
    """Cap this process. The cap on processor time ends a child whose gateway was killed."""
    import resource  # Windows has none, and this module is imported at every start

    caps = {resource.RLIMIT_AS: memory_bytes, resource.RLIMIT_CPU: math.ceil(seconds) + 1}
    for kind, cap in caps.items():
        with suppress(ValueError, OSError):  # macOS has no cap on memory; a lower cap may be set
            resource.setrlimit(kind, (cap, cap))
