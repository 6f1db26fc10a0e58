"""`talaria status`."""

import argparse
import asyncio
import json
from contextlib import aclosing
from dataclasses import replace

from talaria.config.loading import Config
from talaria.config.settings import PLATFORMS
from talaria.core.clock import Clock
from talaria.core.commands.registry import Reply
from talaria.core.conversation.platforms import Health
from talaria.core.errors import Refused
from talaria.core.markup import literal
from talaria.core.store import marks
from talaria.gateway import instance
from talaria.gateway.app import App
from talaria.gateway.cli.common import load_config, show
from talaria.gateway.http.client import RemoteLine
from talaria.gateway.http.token import token_of
from talaria.gateway.instance import Instance

PATIENCE_SECONDS = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


async def run(args: argparse.Namespace) -> None:
    config = load_config(args)
    if gateway := instance.running(config.home):
        state = f"running as process {gateway.pid} {gateway.url}"
        reply = await _of_running(config, args.profile, gateway)
    else:
        state = "not running"
        reply = await _from_the_home(config, args.profile, running=False)
    assert isinstance(reply.data, dict)
    data = {"running": gateway is not None, "pid": gateway and gateway.pid, **reply.data}
    show(Reply(f"- Gateway: {state}\n{reply.text}", data=data), as_json=args.json)


async def _of_running(config: Config, profile: str, gateway: Instance) -> Reply:
    """It is asked, since its environment may name another model and other platforms than ours."""
    reason = "It is not listening."
    if gateway.url:
        try:
            async with (
                asyncio.timeout(PATIENCE_SECONDS),
                aclosing(RemoteLine(config.home, token_of(config), Clock())) as line,
            ):
                return await line.read(profile, "status")
        except TimeoutError:
            reason = "It does not answer."
        except Refused as error:
            reason = str(error)
    reply = await _from_the_home(config, profile, running=True)
    assert isinstance(reply.data, dict)
    note = literal(f"The gateway could not be asked, so this goes by the settings here. {reason}")
    data = reply.data | {"notes": [*reply.data["notes"], note]}
    return replace(reply, text=f"{reply.text}\n- {note}", data=data)


async def _from_the_home(config: Config, profile: str, *, running: bool) -> Reply:
    async with App.open(config, sweep=False) as app:
        reported = await marks.under(app.db, "platform") if running else {}
        for name in PLATFORMS:
            if (settings := config().platform(name)) and settings.enabled:
                unheard = Health("connecting" if running else "stopped")
                health = Health(**json.loads(reported[name])) if name in reported else unheard
                app.platforms.health[name] = health
        return await app.command_runner.run_local(profile, "/status")
