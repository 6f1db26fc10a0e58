"""Post to Slack, once."""

from contextlib import suppress

from talaria.adapters.chat.channels.transfer import FILE_SECONDS, RETRY_WINDOW
from talaria.adapters.chat.channels.wording import REPEAT_MARK, not_attached
from talaria.adapters.chat.slack.api import Api, SlackRefused, translated
from talaria.adapters.chat.slack.rendering import Piece, Text, escaped
from talaria.core.clock import Clock
from talaria.core.errors import Refused, TryLater, Uncertain
from talaria.core.markup import shortened
from talaria.core.types import Attempt, File, Json, Place

_EVENT_TYPE = "talaria_message"


class Poster:
    def __init__(self, api: Api, clock: Clock) -> None:
        self._api = api
        self._clock = clock

    async def send(self, place: Place, piece: Piece, attempt: Attempt) -> str:
        if isinstance(piece, File):
            await self._remove(place, attempt.replaces)
            return await self._upload(place, piece, attempt)
        if attempt.replaces:
            try:
                return await self.update(place, piece, attempt.replaces)
            except SlackRefused:  # the preview was deleted, or may no longer be edited
                await self._remove(place, attempt.replaces)
        return await self._post_once(place, piece, attempt)

    async def post(self, place: Place, text: Text, key: str = "") -> str:
        posted = await self._api.call(
            "chat.postMessage",
            channel=place.chat,
            thread_ts=place.thread or None,
            metadata={"event_type": _EVENT_TYPE, "event_payload": {"key": key}} if key else None,
            # Slack would fetch a link, and so tell its host whatever the model put in the address.
            unfurl_links=False,
            unfurl_media=False,
            **text.arguments(),
        )
        return str(posted["ts"])

    async def update(self, place: Place, text: Text, ts: str) -> str:
        # Unlike a post, an edit is by default read as typed text, which breaks every link.
        await self._api.call(
            "chat.update", channel=place.chat, ts=ts, parse="none", **text.arguments()
        )
        return ts

    async def _post_once(self, place: Place, text: Text, attempt: Attempt) -> str:
        if attempt.repeat:
            try:
                if arrived := await self._find(place, attempt.key):
                    return arrived
            except Uncertain as error:  # only the search is in doubt
                raise TryLater(str(error)) from error
            except Refused:
                text = text.marked_as_repeat()
        return await self.post(place, text, attempt.key)

    async def _find(self, place: Place, key: str) -> str:
        me = await self._api.identity()
        pages = self._api.pages(
            "conversations.replies" if place.thread else "conversations.history",
            "messages",
            channel=place.chat,
            ts=place.thread or None,
            oldest=f"{self._clock.now() - RETRY_WINDOW:.6f}",
            include_all_metadata=True,
        )
        async for page in pages:
            for message in page:
                if me.wrote(message) and _key_of(message) == key:
                    return str(message["ts"])
        return ""

    async def _upload(self, place: Place, file: File, attempt: Attempt) -> str:
        try:
            async with translated(FILE_SECONDS):
                uploaded = await self._api.client.files_upload_v2(
                    channel=place.chat,
                    thread_ts=place.thread or None,
                    filename=file.name,
                    file=file.data,
                    initial_comment=REPEAT_MARK.strip() if attempt.repeat else None,
                )
        except Refused as error:
            note = not_attached(shortened(file.name, 200), str(error))
            return await self._post_once(place, Text(escaped(note)), attempt)
        return str(uploaded["files"][0]["id"])

    async def _remove(self, place: Place, ts: str) -> None:
        if ts:
            with suppress(SlackRefused):
                await self._api.call("chat.delete", channel=place.chat, ts=ts)


def _key_of(message: Json) -> object:
    return (message.get("metadata") or {}).get("event_payload", {}).get("key")
