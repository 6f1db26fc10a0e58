"""`talaria run`."""

import argparse
import asyncio
import signal
import sys
import threading
from contextlib import ExitStack, nullcontext, suppress
from typing import get_args

from talaria.core.errors import Refused
from talaria.gateway import features, instance
from talaria.gateway.app import App
from talaria.gateway.cli.common import load_config
from talaria.gateway.cli.startup import importing
from talaria.gateway.connections import adapters_in_use
from talaria.gateway.http.token import address_for_people
from talaria.gateway.node import Duty
from talaria.gateway.serving import serve

OPEN_FILES = 65_536  # each chat that waits on the model holds a socket


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--role",
        choices=get_args(Duty),
        default="all",
        help="in a cluster: connect to the platforms (ingress), answer (worker), or both",
    )
    parser.epilog = "It stops on SIGTERM or Ctrl-C. Unfinished work goes on at the next start."


async def run(args: argparse.Namespace) -> None:
    config = load_config(args, serving=True)
    with importing():
        features.installers()
        adapters_in_use(config())
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        with suppress(NotImplementedError):  # Windows has only KeyboardInterrupt
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    _allow_many_sockets()
    with ExitStack() as home:
        with suppress(Refused) if config().database_url else nullcontext():  # nodes may share one
            home.enter_context(instance.holding(config.home))
        async with App.open(config, duty=args.role) as app, serve(app) as url:
            address = await address_for_people(app, url)
            print(f"Talaria is running at {address}", flush=True)
            if args.open_browser and sys.stdout.isatty():
                _open_in_browser(address)
            await stop.wait()


def _open_in_browser(address: str) -> None:
    """Some browsers do not return until they are closed, so nothing may wait for the thread."""
    import webbrowser

    threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()


def _allow_many_sockets() -> None:
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
