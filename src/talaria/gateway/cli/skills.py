"""`talaria skills`: its words, flags included, go to the chat command."""

import argparse
import asyncio
import shlex
import sys

from talaria.core.commands.registry import Reply
from talaria.core.errors import Invalid
from talaria.core.types import Json
from talaria.gateway.app import App
from talaria.gateway.cli import relay
from talaria.gateway.cli.common import harmless, opened, show, terminal_text

_HELP = {"-h", "--help"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words", nargs=argparse.REMAINDER, help="as in chat; `help` lists the forms"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


async def run(args: argparse.Namespace) -> None:
    await relay_confirming(args, "install", "update")


async def relay_confirming(args: argparse.Namespace, *subcommands: str) -> None:
    """Where those subcommands offer a button in chat, they ask on the terminal."""
    args.json = args.json or "--json" in args.words
    args.words = ["help"] if _HELP & set(args.words) else [w for w in args.words if w != "--json"]
    if not args.words or args.words[0] not in subcommands:
        await relay.run(args)
        return
    async with opened(args) as app:
        reply = await relay.run_line(app, args.profile, f"/{args.command} {shlex.join(args.words)}")
        if isinstance(reply.data, dict) and reply.data.get("confirm"):
            reply = await _settled(app, args, reply, reply.data)
        show(reply, as_json=args.json)


async def _settled(app: App, args: argparse.Namespace, preview: Reply, offer: Json) -> Reply:
    """The offer has the command that goes ahead, and the id of a proposal if one waits."""
    confirm, proposal = offer["confirm"], offer.get("id")
    talaria = relay.program(args.profile)
    agreed = await _agreed(preview)
    if agreed is None:
        later = f"`{talaria} {confirm.removeprefix('/')}`"
        if args.words[0] == "update":
            return Reply(f"The update waits for {later}.", data=offer)
        raise Invalid(f"Nothing has changed yet. Add --yes, or run {later}.")
    if not agreed:
        if proposal:
            await relay.run_line(app, args.profile, f"/skills reject {proposal}")
        raise Invalid("Nothing was changed.")
    done = await relay.run_line(app, args.profile, confirm)
    if proposal:
        return Reply(f"Done. To undo: `{talaria} skills undo {proposal}`", data=done.data)
    return done


async def _agreed(preview: Reply) -> bool | None:
    """None if nobody is there to answer."""
    files = [harmless(file.data.decode(errors="replace")) for file in preview.files]
    print(terminal_text(preview.text), *files, sep="\n\n", file=sys.stderr)
    print("\nGo ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    if not (answer := await asyncio.to_thread(sys.stdin.readline)):
        print(file=sys.stderr)
        return None
    return answer.strip().lower() in ("y", "yes")
