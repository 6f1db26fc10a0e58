"""`talaria restore`. It reads none of the old home, which may be what is broken."""

import argparse
import os
import sys
from pathlib import Path

from talaria.config.home import Home
from talaria.core.clock import Clock
from talaria.core.errors import Invalid
from talaria.gateway import backups, instance
from talaria.gateway.console import Console


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="what `talaria backup` wrote")
    parser.add_argument(
        "-y", "--yes", "--force", action="store_true", help="replace a home that is in use"
    )
    parser.epilog = (
        "The whole backup is checked first.\nWhat the home held is kept in its backups/ folder.\n\n"
        "examples:\n  talaria restore talaria.tar.gz\n"
        "  TALARIA_HOME=/tmp/trial talaria restore talaria.tar.gz"
    )


async def run(args: argparse.Namespace) -> None:
    home, source = Home.from_environment(os.environ), args.file.expanduser().absolute()
    if not source.is_file():
        raise Invalid(f"There is no file {source}.")
    if gateway := instance.running(home):
        raise Invalid(
            f"Talaria is running on {home.root}, as process {gateway.pid}. Stop it first."
        )
    if backups.is_occupied(home) and not (args.yes or _agreed(home)):
        raise Invalid(
            f"{home.root} is in use, so nothing was restored. Add --yes to set it aside, "
            "or point TALARIA_HOME at an empty folder."
        )
    restored = await backups.restore(source, os.environ, Clock())
    print(f"Restored {home.root} as of {restored.made_at}.")
    if restored.on_server:
        print("Its database is in PostgreSQL. If the address is new, put it in the home's .env.")
    if restored.former:
        print(f"What it held is in {restored.former}.")


def _agreed(home: Home) -> bool:
    question = f"Set aside what {home.root} holds, and restore the backup?"
    return sys.stdin.isatty() and Console().confirm(question, default=False)
