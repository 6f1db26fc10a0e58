"""Slack as a `ChatAdapter`."""

from collections.abc import Sequence
from contextlib import suppress

from talaria.adapters.chat.channels.transfer import holding
from talaria.adapters.chat.markdown import previewed
from talaria.adapters.chat.pacing import Pacer, Rate
from talaria.adapters.chat.slack import intake, rendering
from talaria.adapters.chat.slack.api import Api, SlackRefused
from talaria.adapters.chat.slack.directory import Directory
from talaria.adapters.chat.slack.history import History
from talaria.adapters.chat.slack.rendering import Piece, Text
from talaria.adapters.chat.slack.sending import Poster
from talaria.config.sections.slack import SlackSettings
from talaria.core.clock import Clock
from talaria.core.errors import TalariaError
from talaria.core.ports import ChatAdapter, ChatHost, ChatTraits
from talaria.core.types import Attempt, Outgoing, Place, RemoteFile, Said

_POSTS = Rate(per_second=1, burst=10)  # in one channel
# For all channels together, since final answers need some of the 50 edits a minute.
_PREVIEWS = Rate(per_second=0.5, burst=10)


def build(settings: SlackSettings, clock: Clock) -> ChatAdapter[Piece]:
    return SlackAdapter(settings, clock)


class SlackAdapter(ChatAdapter[Piece]):
    platform = "slack"
    traits = ChatTraits(settles_repeats=True, preview_interval=1.5)  # apps have no typing sign

    def __init__(self, settings: SlackSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._api = Api(settings)
        self._directory = Directory(self._api, clock)
        self._history = History(self._api, self._directory, clock)
        self._poster = Poster(self._api, clock)
        self.pacer = Pacer(clock, overall=None)

    async def run(self, host: ChatHost) -> None:
        await intake.receive(self._settings, self._api, self._directory, host, self._clock)

    def split(self, message: Outgoing) -> Sequence[Piece]:
        return rendering.split(message)

    async def send(self, place: Place, piece: Piece, attempt: Attempt) -> str:
        await self.pacer.wait(place.chat, _POSTS)
        with holding(self.pacer, place.chat):
            return await self._poster.send(place, piece, attempt)

    async def preview(self, place: Place, text: str, handle: str) -> str:
        parts = await previewed(text, rendering.parts)
        if not parts or not self.pacer.spare("previews", _PREVIEWS):
            return handle
        with holding(self.pacer, place.chat):
            if handle:
                return await self._poster.update(place, Text(parts[0]), handle)
            return await self._poster.post(place, Text(parts[0]))

    async def mark_received(self, place: Place, message_id: str) -> None:
        if message_id:
            with suppress(SlackRefused):  # it is marked already, or gone
                await self._api.call(
                    "reactions.add", channel=place.chat, timestamp=message_id, name="eyes"
                )

    async def earlier(
        self, place: Place, after: str, before: str, limit: int
    ) -> Sequence[Said] | None:
        try:
            return await self._history.earlier(place, after, before, limit)
        except TalariaError:
            return None

    async def download(self, file: RemoteFile, limit: int) -> bytes:
        return await self._api.download(file, limit)

    async def private_place(self, user_id: str) -> Place:
        return Place("slack", await self._api.direct_channel(user_id))

    async def aclose(self) -> None:
        await self._api.aclose()
