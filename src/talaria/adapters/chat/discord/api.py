"""discord.py's client as we configure it, with its failures translated."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import discord
from discord.gateway import DiscordWebSocket
from discord.http import Route
from yarl import URL

from talaria.adapters.chat.channels import transfer
from talaria.adapters.http import proxy_for
from talaria.config.sections.discord import DiscordSettings
from talaria.core.errors import NeedsOperator, Refused, TalariaError, TryLater, Uncertain

UNKNOWN_CHANNEL = 10003
THREAD_EXISTS = 160004

REJECTED = (
    "Discord rejects the token. In the developer portal, open Bot, press Reset Token, "
    "and put the new one in discord.token."
)
INTENT_OFF = (
    "Discord's Message Content Intent is off. In the developer portal, open Bot, and turn it on "
    "under Privileged Gateway Intents."
)
_EXPLANATIONS = {
    40005: "It is larger than Discord allows here.",
    50001: "The bot cannot see that Discord channel.",
    50007: "That person does not accept direct messages from the bot.",
    50013: "The bot lacks a permission in that Discord channel.",
}


class DiscordRefused(Refused):
    def __init__(self, error: discord.HTTPException) -> None:
        self.code = 40005 if error.status == 413 else error.code
        super().__init__(_EXPLANATIONS.get(self.code, f"Discord refused it: {error.text[:200]}"))


class Client(discord.Client):
    def __init__(self, settings: DiscordSettings, **options: Any) -> None:
        # discord.py keeps these for the whole process, and offers no option for them.
        Route.BASE = settings.api_url.rstrip("/")
        DiscordWebSocket.DEFAULT_GATEWAY = URL(settings.gateway_url)
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        super().__init__(
            intents=discord.Intents(
                guilds=True, messages=True, reactions=True, message_content=True
            ),
            allowed_mentions=discord.AllowedMentions.none(),
            member_cache_flags=discord.MemberCacheFlags.none(),  # roles there would go stale
            max_messages=None,
            max_ratelimit_timeout=30,  # the least that it allows
            proxy=proxy_for(settings.api_url),
            **options,
        )
        self._token = settings.token
        self.http.request = partial(self._request, self.http.request)  # type: ignore[method-assign]

    async def _request(self, call: Callable[..., Awaitable[Any]], *args: Any, **kwargs: Any) -> Any:
        """discord.py holds all calls during a global rate limit, and for good if the one that
        waits it out is cancelled. Letting them go early costs only another 429."""
        try:
            return await call(*args, **kwargs)
        except asyncio.CancelledError:
            self.http._global_over.set()
            raise

    async def sign_in(self) -> None:
        """Check the token. This opens no gateway session, so it is not one of the daily logins."""
        if self._token is None:
            raise NeedsOperator("Discord has no token. Put the bot's in discord.token.")
        try:
            async with translated():
                await self.login(self._token.get_secret_value().strip().removeprefix("Bot "))
        except Uncertain as error:
            raise TryLater(str(error)) from error

    @property
    def me(self) -> discord.ClientUser:
        assert self.user
        return self.user


class Rest:
    """A client with no gateway connection, signed in on first need."""

    def __init__(self, settings: DiscordSettings) -> None:
        self._settings = settings
        self._client: Client | None = None
        self._signing_in = asyncio.Lock()

    async def client(self) -> Client:
        async with self._signing_in:
            if self._client is None:
                client = Client(self._settings)
                try:
                    await client.sign_in()
                except BaseException:
                    await client.close()
                    raise
                self._client = client
            return self._client

    async def channel(self, channel_id: str) -> discord.PartialMessageable:
        if not channel_id.isdecimal():
            raise Refused(f"{channel_id} is not the id of a Discord channel.")
        return (await self.client()).get_partial_messageable(int(channel_id))

    async def aclose(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()


@asynccontextmanager
async def translated(seconds: float | None = transfer.CALL_SECONDS) -> AsyncIterator[None]:
    try:
        async with transfer.reaching("Discord", seconds):
            yield
    except discord.LoginFailure as error:
        raise NeedsOperator(REJECTED) from error
    except discord.RateLimited as error:
        raise TryLater("Discord has asked for a pause.", error.retry_after) from error
    except discord.HTTPException as error:
        raise _failure(error) from error


def _failure(error: discord.HTTPException) -> TalariaError:
    if error.status == 401:
        return NeedsOperator(REJECTED)
    if error.status == 429:
        wait = error.response.headers.get("Retry-After", "")
        return TryLater("Discord has asked for a pause.", float(wait) if wait.isdigit() else None)
    if error.status >= 500:
        return transfer.server_trouble("Discord", error.status)
    return DiscordRefused(error)
