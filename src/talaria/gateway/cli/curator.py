"""`talaria curator`: as the chat command, except that `rollback` asks on the terminal."""

import argparse

from talaria.gateway.cli import skills

configure = skills.configure


async def run(args: argparse.Namespace) -> None:
    await skills.relay_confirming(args, "run", "prune", "rollback")
