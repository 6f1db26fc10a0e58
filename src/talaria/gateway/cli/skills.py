"""`talaria skills`: its words, flags included, go to the chat command."""

import argparse
import asyncio
import shlex
import sys

from talaria.core.commands.registry import Reply
from talaria.core.errors import Invalid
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
        line = f"/{args.command} {shlex.join(args.words)}"
        reply = await app.command_runner.run_local(args.profile, line)
        if isinstance(reply.data, dict) and (confirm := reply.data.get("confirm")):
            waiting = reply.data.get("id")
            if (agreed := await _agreed(reply)) is None:
                later = f"`talaria {confirm.removeprefix('/')}`"
                if args.words[0] != "update":
                    raise Invalid(f"Nothing has changed yet. Add --yes, or run {later}.")
                reply = Reply(f"The update waits for {later}.", data=reply.data)
            elif agreed:
                reply = await app.command_runner.run_local(args.profile, confirm)
                if waiting:
                    reply = Reply(
                        f"Done. To undo: `talaria skills undo {waiting}`", data=reply.data
                    )
            else:
                if waiting:
                    await app.command_runner.run_local(args.profile, f"/skills reject {waiting}")
                raise Invalid("Nothing was changed.")
        show(reply, as_json=args.json)


async def _agreed(preview: Reply) -> bool | None:
    """None if nobody is there to answer."""
    files = [harmless(file.data.decode(errors="replace")) for file in preview.files]
    print(terminal_text(preview.text), *files, sep="\n\n", file=sys.stderr)
    print("\nGo ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    if not (answer := await asyncio.to_thread(sys.stdin.readline)):
        print(file=sys.stderr)
        return None
    return answer.strip().lower() in ("y", "yes")
