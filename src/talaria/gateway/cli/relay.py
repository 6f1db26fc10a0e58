"""A command whose words go to the chat command of the same name."""

import argparse
import re
from dataclasses import replace

from talaria.config.home import DEFAULT_PROFILE
from talaria.core.commands.registry import Reply
from talaria.core.errors import Invalid
from talaria.gateway.app import App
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
        reply = await run_line(app, args.profile, _line(app, args.command, args.words))
        show(reply, as_json=args.json)


async def run_line(app: App, profile: str, line: str) -> Reply:
    """Run a chat command. The hints in its reply, or in its refusal, are made fit for a shell."""
    try:
        reply = await app.command_runner.run_local(profile, line)
    except Invalid as error:
        error.args = (_for_a_shell(str(error), profile),)
        raise
    return replace(reply, text=_for_a_shell(reply.text, profile))


def program(profile: str) -> str:
    """How a command for this profile begins."""
    return "talaria" if profile == DEFAULT_PROFILE else f"talaria -p {profile}"


def _line(app: App, name: str, words: list[str]) -> str:
    if words == ["help"]:
        return f"/help {name}"
    if words == ["list"] and all(command.name != f"{name} list" for command in app.commands):
        return f"/{name}"
    return " ".join([f"/{name}", *words])


def _for_a_shell(markdown: str, profile: str) -> str:
    """Turn a hint such as `/memory undo ID` into what can be typed here."""

    def typed(hint: re.Match[str]) -> str:
        if hint["fence"]:
            return hint[0]
        return f"`{program(profile)} {hint['family']}{' help' if hint['help'] else ''}"

    return _HINT.sub(typed, markdown)
