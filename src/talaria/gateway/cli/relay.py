"""A command whose words go to the chat command of the same name."""

import argparse
import re
from dataclasses import replace

from talaria.core.errors import Invalid
from talaria.gateway.cli.common import opened, show

_FAMILIES = "memory|skills|curator|cron|people|pair|profile|outbox"
_HINT = re.compile(
    r"^(?P<fence>`{3,}).*?^(?P=fence)$"  # matched only to be left alone: a diff shows exact bytes
    rf"|(?<![\\`])`/(?P<help>help )?(?P<family>{_FAMILIES})(?=[ `])",
    re.DOTALL | re.MULTILINE,
)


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
        try:
            reply = await app.command_runner.run_local(args.profile, line)
        except Invalid as error:
            error.args = (_for_a_shell(str(error), args.profile),)
            raise
        show(replace(reply, text=_for_a_shell(reply.text, args.profile)), as_json=args.json)


def _for_a_shell(markdown: str, profile: str) -> str:
    """Turn a hint such as `/memory undo ID` into what can be typed here."""
    program = "talaria" if profile == "default" else f"talaria -p {profile}"

    def typed(hint: re.Match[str]) -> str:
        if hint["fence"]:
            return hint[0]
        return f"`{program} {hint['family']}{' help' if hint['help'] else ''}"

    return _HINT.sub(typed, markdown)
