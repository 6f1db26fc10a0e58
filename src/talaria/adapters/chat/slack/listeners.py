"""The Bolt app. Its listeners only commit, since the acknowledgement waits for them."""

import logging
import re

import structlog
from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult

from talaria.adapters.chat.channels.lanes import Lanes
from talaria.adapters.chat.slack import reading
from talaria.adapters.chat.slack.api import Api
from talaria.adapters.chat.slack.directory import Directory
from talaria.adapters.chat.slack.messages import Messages
from talaria.adapters.chat.slack.rendering import BUTTON_ACTION
from talaria.adapters.chat.slack.translation import Translator
from talaria.core.clock import Clock
from talaria.core.errors import TalariaError
from talaria.core.ports import ChatHost
from talaria.core.types import Event, Json

log = structlog.get_logger()


class Listeners:
    def __init__(
        self,
        api: Api,
        directory: Directory,
        translator: Translator,
        messages: Messages,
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

        async def authorize() -> AuthorizeResult:
            me = await self._api.identity()
            return AuthorizeResult(
                enterprise_id=None, team_id=me.team, bot_user_id=me.user, bot_id=me.bot
            )

        quiet = logging.getLogger("slack_bolt")
        quiet.setLevel(logging.ERROR)  # its warnings are advice to an app's developer
        app = AsyncApp(
            name="talaria",
            client=self._api.client,
            logger=quiet,
            authorize=authorize,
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

    async def _on_message(self, event: Json) -> None:
        if event.get("subtype") in ("message_changed", "message_deleted"):
            await self._accept(await self._translator.change(event))
        elif not reading.is_spoken(event):  # such as a channel that was made private
            self._directory.channels.forget(event["channel"])
        elif "edited" not in event:  # an edit that holds a mention comes as a mention again
            await self._messages.live(event["channel"], event)

    async def _on_reaction(self, event: Json) -> None:
        await self._accept(await self._translator.reaction(event))

    async def _on_command(self, ack: AsyncAck, body: Json) -> BoltResponse:
        channel = body["channel_id"]
        if not await self._directory.can_post_in(channel):
            try:
                channel = await self._api.direct_channel(body["user_id"])
            except TalariaError as error:
                log.warning("A Slack command had nowhere to be answered", reason=str(error))
                return BoltResponse(status=503)  # unacknowledged, so Slack says that it failed
        await self._accept(await self._translator.slash_command(body, channel, self._clock.now()))
        return await ack()

    async def _on_press(self, ack: AsyncAck, body: Json) -> None:
        await self._accept(await self._translator.press(body))
        await ack()

    async def _accept(self, event: Event | None) -> None:
        if event:
            await self._host.accept(event)
