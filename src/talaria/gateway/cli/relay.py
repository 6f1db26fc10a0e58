"""A command whose words go to the chat command of the same name."""

import argparse

from talaria.gateway.cli.common import opened, show


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="*", help="as in chat; `help` lists the forms")
    parser.add_argument("--json", action="store_true", help="print JSON")


async def run(args: argparse.Namespace) -> None:
    async with opened(args) as app:
        words = args.words
        if words == ["list"] and f"{args.command} list" not in (c.name for c in app.commands):
            words = []
        line = (
            f"/help {args.command}" if words == ["help"] else " ".join([f"/{args.command}", *words])
        )
        show(await app.command_runner.run_local(args.profile, line), as_json=args.json)
