"""Receive from Slack: catch up, commit, and only then acknowledge."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import structlog
from slack_bolt.async_app import AsyncBoltRequest

from talaria.adapters.chat.channels.bookmarks import Bookmarks, patiently
from talaria.adapters.chat.channels.lanes import Lanes
from talaria.adapters.chat.slack.api import Api
from talaria.adapters.chat.slack.connection import Connection
from talaria.adapters.chat.slack.directory import Directory
from talaria.adapters.chat.slack.history import History
from talaria.adapters.chat.slack.listeners import Listeners
from talaria.adapters.chat.slack.messages import Messages
from talaria.adapters.chat.slack.translation import Translator
from talaria.config.sections.slack import SlackSettings
from talaria.core.clock import MINUTE, Clock
from talaria.core.errors import Refused, TryLater, Uncertain
from talaria.core.ports import ChatHost
from talaria.core.types import Json

log = structlog.get_logger()

TOKEN_CHECK_SECONDS = 5 * MINUTE
_SWEEP_BURST = 20  # channels read at once; Slack allows 50 reads a minute, and turns need some
_SWEEP_PAUSE = 2


async def receive(
    settings: SlackSettings, api: Api, directory: Directory, host: ChatHost, clock: Clock
) -> None:
    me = await api.identity(afresh=True)
    lanes, history = Lanes(), History(api, directory, clock)
    bookmarks = Bookmarks(host, lanes, await host.cursors())
    await bookmarks.begin(clock.now())
    translator = Translator(settings, me, host, directory, history)
    messages = Messages(translator, history, bookmarks, clock)
    listeners = Listeners(api, directory, translator, messages, host, clock)
    bolt = listeners.app(lanes)

    async def dispatch(payload: Json, acknowledge: Callable[[], Awaitable[None]]) -> None:
        response = await bolt.async_dispatch(AsyncBoltRequest(mode="socket_mode", body=payload))
        if response.status < 500:
            await acknowledge()

    def on_envelope(payload: Json, acknowledge: Callable[[], Awaitable[None]]) -> None:
        job = partial(dispatch, payload, acknowledge)
        if isinstance(channel := payload.get("event", {}).get("channel"), str):
            lanes.submit(channel, job)
        else:  # commands and buttons are not in history, so they need not wait for it
            lanes.spawn(job)

    async def sweep() -> None:
        await connection.opened.wait()  # what is said from now on arrives by itself
        channels = await _channels(api, clock)
        channels.sort(key=lambda channel: bookmarks.positions.get(channel, 0), reverse=True)
        for count, channel in enumerate(channels):
            if count >= _SWEEP_BURST:
                await clock.sleep(_SWEEP_PAUSE)
            await lanes.complete(channel, partial(messages.catch_up, channel))
        bookmarks.swept = True

    connection = Connection(api, lanes, on_envelope, host.receiving)
    lanes.spawn(sweep)
    lanes.spawn(partial(_watch_token, api))
    await lanes.run(connection.listen)


async def _watch_token(api: Api) -> None:
    """The socket has a token of its own, so it stays open, and silent, when the app is removed."""
    while True:
        await asyncio.sleep(TOKEN_CHECK_SECONDS)
        with suppress(TryLater, Uncertain):
            await api.identity(afresh=True)


async def _channels(api: Api, clock: Clock) -> list[str]:
    """Each kind needs its own scope, and one that is missing must not hide the others."""

    async def listing(kind: str) -> list[str]:
        pages = api.pages("users.conversations", "channels", types=kind, exclude_archived=True)
        return [channel["id"] async for page in pages for channel in page]

    channels = []
    for kind in ("im", "mpim", "private_channel", "public_channel"):
        try:
            channels += await patiently(clock, partial(listing, kind))
        except Refused as error:
            log.warning("Some Slack channels cannot be caught up on", kind=kind, reason=str(error))
    return list(dict.fromkeys(channels))
