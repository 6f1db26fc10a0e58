"""One bot's connections, and what Telegram's errors ask of the gateway."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from telegram import Bot, error

from talaria.adapters import http
from talaria.adapters.chat.telegram import transport
from talaria.adapters.chat.telegram.wire import Update
from talaria.config.sections.telegram import TelegramSettings
from talaria.core.errors import NeedsOperator, Refused, TryLater, Uncertain
from talaria.core.types import Json, RemoteFile

POLL_SECONDS = 30
BOT_DOWNLOAD_MB = 20

_UPDATES = '["message","edited_message","callback_query","message_reaction"]'
_REMEDY = "Get one from @BotFather and set TELEGRAM_BOT_TOKEN."


class Client:
    def __init__(self, settings: TelegramSettings) -> None:
        token = settings.token.get_secret_value().strip() if settings.token else ""
        if not token:
            raise NeedsOperator(f"Telegram has no bot token. {_REMEDY}")
        root = settings.api_url.rstrip("/")
        # Polls have a pool of their own, so that no queue of sends can hold one up.
        self._polls = transport.Transport(POLL_SECONDS + http.CONNECT_SECONDS)
        self._calls = transport.Transport(transport.ANSWER_SECONDS)
        self.bot = Bot(token, f"{root}/bot", f"{root}/file/bot", self._calls, self._polls)

    async def poll(self, offset: int, seconds: int) -> list[Update]:
        """Updates, still unparsed: `Bot.get_updates` drops a whole batch for one bad update."""
        url = f"{self.bot.base_url}/getUpdates"
        asked = {"offset": offset, "timeout": seconds, "allowed_updates": _UPDATES}
        try:
            return cast("list[Update]", await self._polls.post(url, transport.Parameters(asked)))
        except error.Conflict as conflict:
            if "webhook is active" not in conflict.message:
                raise
            await self.bot.delete_webhook()
            return []

    async def send_message(self, **parameters: object) -> str:
        """Returns its id. The SDK's own method spends most of its time on the echo."""
        url = f"{self.bot.base_url}/sendMessage"
        sent = cast("Json", await self._calls.post(url, transport.Parameters(parameters)))
        return str(sent["message_id"])

    async def download(self, file: RemoteFile, limit: int) -> bytes:
        too_large = Refused(f"It is larger than {limit / 2**20:.3g} MB.")
        if (file.size or 0) > limit:
            raise too_large
        with translated(repeatable=True):
            try:
                address = (await self.bot.get_file(file.handle)).file_path
            except error.BadRequest as refusal:
                if "too big" not in refusal.message:
                    raise
                raise Refused(f"Telegram gives bots no file over {BOT_DOWNLOAD_MB} MB.") from None
            if not address:
                raise Refused("Telegram no longer has it.")
            content = await self._calls.fetch(address, limit)
        if content is None:
            raise too_large
        return content

    async def aclose(self) -> None:
        await self._polls.shutdown()
        await self._calls.shutdown()


@contextmanager
def translated(*, repeatable: bool) -> Iterator[None]:
    """`repeatable` calls do no harm twice, so an unknown outcome is only a reason to try again."""
    try:
        yield
    except transport.Throttled as exc:
        raise TryLater(exc.message, exc.seconds) from exc
    except transport.Unavailable as exc:
        raise TryLater(exc.message) from exc
    except error.InvalidToken as exc:
        raise NeedsOperator(f"Telegram does not accept the bot token. {_REMEDY}") from exc
    except error.Conflict as exc:
        raise TryLater(
            "Another process is using this bot token. Stop it, or give each its own bot."
        ) from exc
    except (error.BadRequest, error.Forbidden, error.ChatMigrated) as exc:
        raise Refused(f"Telegram refused: {exc.message}") from exc
    except error.TelegramError as exc:
        raise (TryLater if repeatable else Uncertain)(exc.message) from exc
