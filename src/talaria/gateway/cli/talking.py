"""What `ask` and `chat` share: a line to the assistant, and how its messages look."""

import argparse
import asyncio
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import PureWindowsPath

from talaria.adapters.chat.local.events import Activity, Line, ModelState
from talaria.config.home import Home, read_text, write_atomically
from talaria.core.classes import serviceclass
from talaria.core.clock import Clock
from talaria.core.store.local_chat import Post
from talaria.core.types import Place
from talaria.gateway import instance
from talaria.gateway.app import App
from talaria.gateway.cli.common import harmless, load_config, terminal_text
from talaria.gateway.features import web
from talaria.gateway.http.token import token_of
from talaria.gateway.serving import working

QUIET_SECONDS = 1.5  # a model that is ready sooner gets no line of progress
PROGRESS_SECONDS = 3  # between such lines
STOP_SECONDS = 3


@serviceclass
class Terminal:
    line: Line
    home: Home
    clock: Clock
    draws_progress: bool = False  # the engine is in this process, and draws a bar of its own
    _progress: str = ""
    _next_progress: float = 0

    async def say(self, place: Place, text: str) -> tuple[str, int]:
        """Returns the message's id, and the number to follow from."""
        message_id = secrets.token_hex(8)
        return message_id, await self.line.say(place, message_id, text)

    async def stop(self, place: Place) -> None:
        """Otherwise the turn would be taken up again by whatever runs next."""
        with suppress(TimeoutError):
            async with asyncio.timeout(STOP_SECONDS):
                message_id, after = await self.say(place, "/stop")
                async for _ in self.line.follow(place, after, message_id):
                    pass

    def shown(self, post: Post) -> str:
        """Its text, with its buttons as commands to type."""
        styled = sys.stdout.isatty() or post.kind != "reply"
        lines = [terminal_text(post.text) if styled else harmless(post.text)]
        lines += [
            harmless(f"  {button.label}: {button.command}")
            for row in post.buttons
            for button in row
        ]
        return "\n".join(lines)

    async def saved(self, post: Post) -> list[str]:
        lines = []
        for file in post.files:
            name = harmless(PureWindowsPath(file.name).name).strip(". ") or "file"
            path = self.home.root / "downloads" / file.id / name
            await asyncio.to_thread(write_atomically, path, await self.line.fetch(file.id))
            lines.append(f"Saved {path}")
        return lines

    def report(self, news: ModelState | Activity) -> None:
        """A line that is held back comes with a later sign of life, even if the download stalls."""
        if isinstance(news, ModelState):
            if news.state == "preparing":
                self._progress = news.status
                self._next_progress = self._next_progress or self.clock.now() + QUIET_SECONDS
            else:
                self._progress, self._next_progress = "", 0
        if self._progress and self.clock.now() >= self._next_progress and not self.draws_progress:
            print(harmless(self._progress), file=sys.stderr, flush=True)
            self._progress, self._next_progress = "", self.clock.now() + PROGRESS_SECONDS


class Seen:
    """The last post that `talaria chat` showed. The next one begins with what came after."""

    def __init__(self, home: Home, profile: str) -> None:
        self._path = home.root / "terminal" / f"{profile}.seen"
        text = read_text(self._path).strip()
        self.number = int(text) if text.isdecimal() else 0

    async def note(self, post: Post) -> None:
        self.number = post.id
        await asyncio.to_thread(write_atomically, self._path, str(post.id).encode())


@asynccontextmanager
async def connected(args: argparse.Namespace) -> AsyncIterator[Terminal]:
    """To the gateway if it runs. Otherwise this process answers, and takes no lock on the home."""
    config, clock = load_config(args), Clock()
    if instance.running(config.home):
        from talaria.gateway.http.client import RemoteLine

        async with aclosing(RemoteLine(config.home, token_of(config), clock)) as line:
            yield Terminal(line, config.home, clock)
        return
    async with App.open(config, clock, sweep=False) as app, working(app):
        yield Terminal(app.use(web.install), config.home, clock, sys.stderr.isatty())
