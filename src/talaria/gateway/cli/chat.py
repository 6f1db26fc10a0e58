"""`talaria chat`."""

import argparse
import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing
from threading import Thread

from talaria.adapters.chat.local.events import Activity, Ended, ModelState
from talaria.core.store.local_chat import Post
from talaria.core.types import Place
from talaria.gateway.cli.talking import Seen, Terminal, connected

KEYS = """\
Enter sends, and Alt-Enter begins a new line. Ctrl-C stops an answer, and Ctrl-D leaves.
From a pipe, each line is a message.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = KEYS


async def run(args: argparse.Namespace) -> int:
    place = Place("terminal", args.profile)
    async with connected(args) as terminal:
        seen = Seen(terminal.home, args.profile)
        if sys.stdin.isatty() and sys.stdout.isatty():
            from talaria.gateway.cli.chat_screen import Screen

            await Screen(terminal, place, seen).run()
            return 0
        try:
            return await _from_pipe(terminal, place, seen)
        except asyncio.CancelledError:  # Ctrl-C
            await terminal.stop(place)
            raise


async def _from_pipe(terminal: Terminal, place: Place, seen: Seen) -> int:
    outcomes, interrupted = [], []
    async for text in _lines():
        if text in ("/exit", "/quit"):
            break
        message_id, latest = await terminal.say(place, text)
        seen.number = min(seen.number, latest)  # the database may have been restored
        if outcome := await _show(terminal, place, seen, message_id, until_question=True):
            outcomes.append(outcome)
        else:
            interrupted.append(message_id)
        while outcome and interrupted:
            outcomes.append(await _show(terminal, place, seen, interrupted.pop()))
    outcomes += [await _show(terminal, place, seen, message_id) for message_id in interrupted]
    return int("failed" in outcomes)


async def _show(
    terminal: Terminal, place: Place, seen: Seen, message_id: str, *, until_question: bool = False
) -> str:
    """Returns the message's outcome; or nothing, if a call waits for the next line's approval."""
    async with aclosing(terminal.line.follow(place, seen.number, message_id)) as following:
        async for happening in following:
            match happening:
                case Post():
                    lines = [terminal.shown(happening), *await terminal.saved(happening)]
                    print(*lines, sep="\n", flush=True)
                    await seen.note(happening)
                    commands = (button.command for row in happening.buttons for button in row)
                    if until_question and any(c.startswith("/approve ") for c in commands):
                        break
                case ModelState() | Activity():
                    terminal.report(happening)
                case Ended():
                    return happening.outcome
    return ""


async def _lines() -> AsyncIterator[str]:
    """Read by a thread that may be abandoned, so that a silent pipe cannot hold up Ctrl-C."""
    loop, queue = asyncio.get_running_loop(), asyncio.Queue[str | None]()

    def read() -> None:
        with open(
            sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False
        ) as pipe:
            for line in pipe:
                loop.call_soon_threadsafe(queue.put_nowait, line.strip())
        loop.call_soon_threadsafe(queue.put_nowait, None)

    Thread(target=read, daemon=True).start()
    while (line := await queue.get()) is not None:
        if line:
            yield line
