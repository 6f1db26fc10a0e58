"""What the commands share: settings, an open app, and a way to show a reply."""

import argparse
import json
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from talaria.config.files import BadSettings
from talaria.config.loading import Config
from talaria.core.commands.registry import Reply
from talaria.gateway import logs
from talaria.gateway.app import App


def load_config(args: argparse.Namespace, *, serving: bool = False) -> Config:
    config = Config(os.environ)
    for warning in config.warnings:
        print(f"talaria: {warning}", file=sys.stderr)
    if args.profile not in config.profiles:
        remedy = f"run `talaria profile create {args.profile}`"
        raise BadSettings(f"There is no profile {args.profile}; {remedy}")
    config.home.create()
    logs.configure(config, serving=serving)
    return config


@asynccontextmanager
async def opened(args: argparse.Namespace) -> AsyncIterator[App]:
    """The app with nothing running. A gateway that is running sees what this commits."""
    async with App.open(load_config(args), sweep=False) as app:
        yield app


def show(reply: Reply, *, as_json: bool = False) -> None:
    if as_json:
        data = {"text": reply.text} if reply.data is None else reply.data
        print(json.dumps(data, ensure_ascii=False, indent=2))
        return
    print(terminal_text(reply.text))
    for file in reply.files:
        print(f"\n{file.name}:\n{harmless(file.data.decode(errors='replace'))}")


def terminal_text(markdown: str) -> str:
    from talaria.adapters.chat.markdown import parse, plain

    return harmless(plain(parse(markdown)))


def harmless(text: str) -> str:
    """Control characters in somebody's text must not drive the terminal."""
    return text.translate(_CONTROLS)


_CONTROLS = dict.fromkeys({*range(0x20), *range(0x7F, 0xA0)} - {9, 10}, "\ufffd") | {13: ""}
