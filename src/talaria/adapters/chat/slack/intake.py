"""Receive from Slack: catch up, commit, and only then acknowledge."""

import re
from collections.abc import Awaitable, Callable
from decimal import Decimal
from functools import partial

import structlog
from slack_bolt.async_app import AsyncAck, AsyncApp, AsyncBoltRequest
from slack_bolt.authorization import AuthorizeResult

from talaria.adapters.chat.channels.bookmarks import Bookmarks, patiently
from talaria.adapters.chat.channels.lanes import Lanes
from talaria.adapters.chat.slack import reading
from talaria.adapters.chat.slack.api import Api
from talaria.adapters.chat.slack.connection import Connection
from talaria.adapters.chat.slack.directory import Directory
from talaria.adapters.chat.slack.history import History
from talaria.adapters.chat.slack.rendering import BUTTON_ACTION
from talaria.adapters.chat.slack.translation import Translator
from talaria.config.sections.slack import SlackSettings
from talaria.core.clock import DAY, Clock
from talaria.core.errors import Refused
from talaria.core.ports import ChatHost
from talaria.core.types import Event, Json

log = structlog.get_logger()

LIVE_THREAD_DAYS = 30  # how long a quiet thread of ours is still checked after downtime
_SWEEP_BURST = 20  # channels read at once; Slack allows 50 reads a minute, and turns need some
_SWEEP_PAUSE = 2
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


async def receive(
    settings: SlackSettings, api: Api, directory: Directory, host: ChatHost, clock: Clock
) -> None:
    me = await api.identity(afresh=True)
    lanes, history = Lanes(), History(api, directory, clock)
    bookmarks = Bookmarks(host, lanes, await host.cursors())
    await bookmarks.begin(clock.now())
    translator = Translator(settings, me, host, directory, history)
    messages = _Messages(translator, history, bookmarks, clock)
    listeners = _Listeners(api, directory, translator, messages, host, clock)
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
    await lanes.run(connection.listen)


async def _channels(api: Api, clock: Clock) -> list[str]:
    async def listing() -> list[str]:
        kinds = "im,mpim,private_channel,public_channel"
        pages = api.pages("users.conversations", "channels", types=kinds, exclude_archived=True)
        return [channel["id"] async for page in pages for channel in page]

    return await patiently(clock, listing)


class _Messages:
    """Commits a channel's messages in order. Only that channel's lane may call it."""

    def __init__(
        self, translator: Translator, history: History, bookmarks: Bookmarks, clock: Clock
    ) -> None:
        self._translator = translator
        self._history = history
        self._bookmarks = bookmarks
        self._clock = clock

    async def live(self, channel: str, message: Json) -> None:
        await self.catch_up(channel)
        await self._commit(channel, message, reading.position(message))

    async def catch_up(self, channel: str) -> None:
        if channel in self._bookmarks.caught_up:
            return
        recent = self._clock.now() - LIVE_THREAD_DAYS * DAY
        threads = {
            name.removeprefix(f"{channel}/"): position
            for name, position in self._bookmarks.positions.items()
            if name.startswith(f"{channel}/") and float(position) > recent
        }
        since = self._bookmarks.start_of(channel)
        try:
            missed, complete = await self._history.missed(channel, since, threads)
        except Refused as error:
            log.warning("cannot catch up on a Slack channel", channel=channel, reason=str(error))
        else:
            for message in missed:
                await self._commit(channel, message, complete)
        self._bookmarks.caught_up.add(channel)

    async def _commit(self, channel: str, message: Json, complete: Decimal) -> None:
        try:
            inbound = await self._translator.message(channel, message)
        except _MALFORMED:
            log.exception("skipped a Slack message that cannot be read", channel=channel)
            return
        if inbound is None:
            return
        names = [channel]
        if inbound.addressed and inbound.place.thread:
            names.append(f"{channel}/{inbound.place.thread}")
        await self._bookmarks.commit([inbound], min(reading.position(message), complete), *names)


class _Listeners:
    def __init__(
        self,
        api: Api,
        directory: Directory,
        translator: Translator,
        messages: _Messages,
        host: ChatHost,
        clock: Clock,
    ) -> None:
        self._api = api
        self._directory = directory
        self._translator = translator
        self._messages = messages
        self._host = host
        self._clock = clock

    def app(self, lanes: Lanes) -> AsyncApp:
        """A listener that raises ends the connection, and its envelope is not acknowledged."""

        async def on_error(error: Exception) -> None:
            lanes.fail(error)

        app = AsyncApp(
            name="talaria",
            client=self._api.client,
            authorize=self._authorize,
            process_before_response=True,  # by default Bolt acknowledges first
            request_verification_enabled=False,  # the socket itself is authenticated
            attaching_conversation_kwargs_enabled=False,
        )
        app.error(on_error)
        app.event("message")(self._on_message)
        app.event("app_mention")(self._on_message)
        app.event("reaction_added")(self._on_reaction)
        app.command(re.compile("/"))(self._on_command)
        app.action(re.compile(f"^{BUTTON_ACTION}"))(self._on_press)
        return app

    async def _authorize(self) -> AuthorizeResult:
        me = await self._api.identity()
        return AuthorizeResult(
            enterprise_id=None, team_id=me.team, bot_user_id=me.user, bot_id=me.bot
        )

    async def _on_message(self, event: Json) -> None:
        if event.get("subtype") in ("message_changed", "message_deleted"):
            await self._accept(await self._translator.change(event))
        elif not reading.is_spoken(event):  # such as a channel that was made private
            self._directory.channels.forget(event["channel"])
        elif "edited" not in event:  # an edit that holds a mention comes as a mention again
            await self._messages.live(event["channel"], event)

    async def _on_reaction(self, event: Json) -> None:
        await self._accept(await self._translator.reaction(event))

    async def _on_command(self, ack: AsyncAck, body: Json) -> None:
        channel = body["channel_id"]
        if not await self._directory.can_post_in(channel):
            channel = await self._api.direct_channel(body["user_id"])
        await self._accept(await self._translator.slash_command(body, channel, self._clock.now()))
        await ack()

    async def _on_press(self, ack: AsyncAck, body: Json) -> None:
        await self._accept(await self._translator.press(body))
        await ack()

    async def _accept(self, event: Event | None) -> None:
        if event:
            await self._host.accept(event)
