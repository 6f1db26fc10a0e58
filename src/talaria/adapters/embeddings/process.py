"""An encoder in a child process.

Loading a tokenizer holds the interpreter's lock for a second, and its memory is never quite given
back. In a process of its own it stalls no chat, and costs nothing once it has ended.
"""

import asyncio
import base64
import json
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from talaria.adapters.child import send
from talaria.core.errors import Refused
from talaria.core.knowledge.recall.ports import Encoder
from talaria.core.markup import shortened

TEXT_CHARACTERS = 2_000  # more than the model's tokens can hold
ANSWER_SECONDS = 120
_WANTS_PREFIXES = re.compile(r"\be5\b")  # this family was trained with them


class EncoderProcess(Encoder):
    def __init__(self, name: str, process: asyncio.subprocess.Process) -> None:
        self.name = name
        self._process = process
        self._lock = asyncio.Lock()
        self._unread = 0  # answers that cancelled callers left behind

    @classmethod
    async def start(cls, name: str, folder: Path) -> "EncoderProcess":
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", f"{__package__}.worker", folder),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            limit=1 << 24,
            start_new_session=True,
        )
        encoder = cls(name, process)
        try:
            await encoder.encode(["ready"])
        except BaseException:
            await encoder.aclose()
            raise
        return encoder

    async def encode(self, texts: Sequence[str], *, query: bool = False) -> list[bytes]:
        prefix = ("query: " if query else "passage: ") if _WANTS_PREFIXES.search(self.name) else ""
        try:
            async with self._lock, asyncio.timeout(ANSWER_SECONDS):
                line = await self._ask([prefix + text[:TEXT_CHARACTERS] for text in texts])
        except TimeoutError:
            raise Refused(f"the encoder {self.name} stopped answering") from None
        answer = json.loads(line or '{"error": "its process ended, perhaps for lack of memory"}')
        if "error" in answer:
            raise Refused(f"the encoder {self.name} failed: {shortened(answer['error'], 200)}")
        return [base64.b64decode(vector) for vector in answer["vectors"]]

    async def aclose(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()

    async def _ask(self, texts: list[str]) -> bytes:
        assert self._process.stdin and self._process.stdout
        send(self._process.stdin, json.dumps(texts).encode() + b"\n")
        self._unread += 1
        while self._unread:
            line = await self._process.stdout.readline()
            self._unread -= 1
        return line
