"""`talaria status`."""

import argparse
import json
from dataclasses import replace

from talaria.config.settings import PLATFORMS
from talaria.core.conversation.platforms import Health
from talaria.core.store import marks
from talaria.gateway import instance
from talaria.gateway.cli.common import opened, show


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


async def run(args: argparse.Namespace) -> None:
    async with opened(args) as app:
        gateway = instance.running(app.home)
        reported = await marks.under(app.db, "platform") if gateway else {}
        for name in PLATFORMS:
            if (settings := app.config().platform(name)) and settings.enabled:
                unheard = Health("connecting" if gateway else "stopped")
                health = Health(**json.loads(reported[name])) if name in reported else unheard
                app.platforms.health[name] = health
        reply = await app.command_runner.run_local(args.profile, "/status")
    assert isinstance(reply.data, dict)
    state = f"running as process {gateway.pid} {gateway.url}" if gateway else "not running"
    data = {"running": gateway is not None, "pid": gateway and gateway.pid, **reply.data}
    show(replace(reply, text=f"- Gateway: {state}\n{reply.text}", data=data), as_json=args.json)
