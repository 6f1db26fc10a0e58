"""`talaria ask`."""

import argparse
import asyncio
import os
import secrets
import sys
from contextlib import aclosing

from talaria.adapters.chat.local.events import Activity, Ended, ModelState, answers
from talaria.config.home import decode_text
from talaria.core.errors import Invalid, Refused, WrongUsage
from talaria.core.store.local_chat import Post
from talaria.core.types import Place
from talaria.gateway.cli.common import terminal_text
from talaria.gateway.cli.talking import Terminal, connected

EXAMPLES = """\
The answer alone goes to standard output. Each question begins a new conversation.

examples:
  talaria ask "What is 6 x 7?"
  git diff | talaria ask "Review this change" -
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", nargs="+", metavar="TEXT", help="`-` stands for standard input")
    parser.add_argument(
        "-c",
        "--continue",
        dest="goes_on",
        action="store_true",
        help="ask in the conversation of `talaria chat`",
    )
    parser.epilog = EXAMPLES


async def run(args: argparse.Namespace) -> None:
    text = _question(args.text)
    place = Place("terminal", args.profile, "" if args.goes_on else secrets.token_hex(6))
    async with connected(args) as terminal:
        try:
            await _ask(terminal, place, text)
        except asyncio.CancelledError:  # Ctrl-C
            await terminal.stop(place)
            raise


def _question(words: list[str]) -> str:
    typed = " ".join(decode_text(os.fsencode(word)) for word in words if word != "-")
    piped = decode_text(sys.stdin.buffer.read()) if "-" in words else ""
    if not (text := f"{typed}\n\n{piped}".strip()):
        raise Invalid("The question is empty.")
    return text


async def _ask(terminal: Terminal, place: Place, text: str) -> None:
    message_id, after = await terminal.say(place, text)
    replies: list[Post] = []
    async with aclosing(terminal.line.follow(place, after, message_id)) as following:
        async for happening in following:
            match happening:
                case Post(kind="notice"):
                    lines = [terminal.shown(happening), *await terminal.saved(happening)]
                    print(*lines, sep="\n", file=sys.stderr, flush=True)
                case Post():
                    replies.append(happening)
                case ModelState() | Activity():
                    terminal.report(happening)
                case Ended():
                    own = [post for post in replies if answers(post, message_id, happening)]
                    await _answer(terminal, own, happening)


async def _answer(terminal: Terminal, posts: list[Post], ended: Ended) -> None:
    if ended.refusal or ended.outcome != "finished":
        reason = terminal_text(posts[-1].text) if posts else f"The turn was {ended.outcome}."
        raise WrongUsage(reason) if ended.refusal == "misused" else Refused(reason)
    for post in posts:
        print(terminal.shown(post), flush=True)
        for line in await terminal.saved(post):
            print(line, file=sys.stderr)
