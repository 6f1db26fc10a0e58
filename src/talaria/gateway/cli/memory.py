"""`talaria memory`: as the chat command, except that `reset` asks on the terminal."""

import argparse
import asyncio
import sys

from talaria.core.errors import Invalid
from talaria.gateway.cli import skills

configure = skills.configure


async def run(args: argparse.Namespace) -> None:
    if args.words[:1] == ["reset"] and not {"-h", "--help"} & set(args.words):
        words = [word for word in args.words if word not in ("--yes", "-y", "--target")]
        if not {"--yes", "-y"} & set(args.words) and not await _confirmed():
            raise Invalid("Nothing was reset. Add --yes to go ahead without being asked.")
        args.words = [*words, "confirm"]
    await skills.run(args)


async def _confirmed() -> bool:
    if sys.stdin.isatty():
        print("Remove every entry? It can be undone. [y/N] ", end="", file=sys.stderr, flush=True)
    return (await asyncio.to_thread(sys.stdin.readline)).strip().lower() in ("y", "yes")
