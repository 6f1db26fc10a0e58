"""The entry point. A command's module is imported only when it runs, so help is instant.

A module offers `configure(parser)`, and `async run(args) -> int | None` that gives the exit status.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from talaria.gateway.cli.startup import importing

# name: (module, summary)
COMMANDS = {
    "run": ("run", "serve until stopped"),
    "chat": ("chat", "talk in this terminal"),
    "ask": ("ask", "ask one question"),
    "setup": ("setup", "choose a model, add platforms and become the owner"),
    "doctor": ("doctor", "check everything, and say how to mend what fails"),
    "status": ("status", "show the state of platforms and queues"),
    "service": ("service", "start at login"),
    "memory": ("memory", "see, approve and undo what is remembered"),
    "skills": ("skills", "list, install, approve and undo skills"),
    "proposals": ("proposals", "export or validate the lessons that wait"),
    "curator": ("curator", "keep the skill library tidy"),
    "sessions": ("sessions", "search, import and export history"),
    "cron": ("relay", "manage scheduled jobs"),
    "people": ("relay", "list people and change their roles"),
    "pair": ("relay", "admit somebody who was given a code"),
    "profile": ("relay", "list and create separate assistants"),
    "outbox": ("relay", "list and retry undelivered messages"),
    "usage": ("relay", "show tokens and cost"),
    "email": ("email", "show how a mail is read"),
    "eval": ("eval", "measure what learning is worth on your model"),
    "import": ("importing", "move in from Hermes Agent"),
    "backup": ("backup", "write the home to one file"),
    "restore": ("restore", "make a home from a backup"),
    "db": ("db", "move to PostgreSQL"),
    "completion": ("completion", "print a shell's completion script"),
}
EXAMPLES = """\
examples:
  talaria                      start, and open the web chat
  talaria setup                connect Telegram, Slack, Discord or email
  talaria ask "What is 6 x 7?"
  talaria memory pending       see what waits for approval
  talaria COMMAND --help       a command's own options
"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see `{self.prog} --help`\n")


def command_parser(name: str) -> argparse.ArgumentParser:
    module, summary = COMMANDS[name]
    parser = Parser(
        prog=f"talaria {name}",
        description=f"{summary[0].upper()}{summary[1:]}.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    import_module(f"{__package__}.{module}").configure(parser)
    parser.add_argument("-p", "--profile", default=argparse.SUPPRESS, help="which assistant")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a bare locale would refuse most text
            stream.reconfigure(encoding="utf-8", errors="replace")
    with importing():
        args = parse(argv)
    return _run(args)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Exits after showing help, the version or a mistake."""
    # `--profile` may stand anywhere, so it is taken out before the command's own parser looks.
    common = Parser(prog="talaria", add_help=False, allow_abbrev=False)
    common.add_argument("-p", "--profile", default="default")
    args, words = common.parse_known_args(argv)
    args.open_browser = not words
    args.command, *rest = words or ["run"]
    if args.command in ("-h", "--help", "help"):
        print(_help())
        common.exit()
    if args.command == "--version":
        from importlib.metadata import version

        print(f"talaria {version('talaria-gateway')}")
        common.exit()
    if args.command not in COMMANDS:
        common.error(f"there is no command {args.command!r}")
    return command_parser(args.command).parse_args(rest, args)


def _run(args: argparse.Namespace) -> int:
    import asyncio

    from talaria.config.files import BadSettings
    from talaria.core.errors import TalariaError, WrongUsage
    from talaria.gateway.event_loop import new_event_loop

    module = import_module(f"{__package__}.{COMMANDS[args.command][0]}")
    # The others read the terminal, which uvloop would leave non-blocking.
    loop_factory = new_event_loop if args.command == "run" else None
    try:
        with asyncio.Runner(loop_factory=loop_factory) as runner:
            return runner.run(module.run(args)) or 0
    except (BadSettings, WrongUsage) as error:
        return _fail(error, 2)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error, 1)
    except TalariaError as error:
        return _fail(error, 1)
    except KeyboardInterrupt:
        return 130


def _fail(reason: object, status: int) -> int:
    from talaria.gateway.logs import mask

    print(f"talaria: {' '.join(mask(str(reason)).split())}", file=sys.stderr)
    return status


def _help() -> str:
    lines = "\n".join(f"  {name:12}{summary}" for name, (_, summary) in COMMANDS.items())
    return (
        "usage: talaria [--profile NAME] [COMMAND] ...\n\n"
        "One self-hosted assistant for Slack, Telegram, Discord and email.\n\n"
        f"commands:\n{lines}\n\n{EXAMPLES}"
    )
