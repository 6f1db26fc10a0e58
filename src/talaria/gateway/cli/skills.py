"""`talaria skills`: its words, flags included, go to the chat command."""

import argparse

from talaria.gateway.cli import relay


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words", nargs=argparse.REMAINDER, help="as in chat; `help` lists the forms"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


async def run(args: argparse.Namespace) -> None:
    args.json = args.json or "--json" in args.words
    args.words = [word for word in args.words if word != "--json"]
    if {"-h", "--help"} & set(args.words):
        args.words = ["help"]
    await relay.run(args)
