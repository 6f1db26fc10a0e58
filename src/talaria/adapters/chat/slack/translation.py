"""Slack's events, as the core's."""

import re

from talaria.adapters.chat.channels.wording import names_command
from talaria.adapters.chat.slack import reading
from talaria.adapters.chat.slack.api import Identity
from talaria.adapters.chat.slack.directory import Directory
from talaria.adapters.chat.slack.history import History
from talaria.adapters.chat.slack.installation import ANY_COMMAND
from talaria.config.sections.slack import SlackSettings
from talaria.core.errors import TalariaError
from talaria.core.ports import ChatHost
from talaria.core.types import Edit, Inbound, Json, Place, Reaction, Said

_THUMBS = {"+1": True, "thumbsup": True, "-1": False, "thumbsdown": False}
_OPENS_WITH_MENTION = re.compile(r"\s*<(?:@|!subteam)")


class Translator:
    def __init__(
        self,
        settings: SlackSettings,
        me: Identity,
        host: ChatHost,
        directory: Directory,
        history: History,
    ) -> None:
        self._settings = settings
        self._me = me
        self._host = host
        self._directory = directory
        self._history = history
        mention = rf"<@{re.escape(me.user)}(?:\|[^>]*)?>"
        self._mention = re.compile(mention)
        self._address = re.compile(rf"^\s*{mention}[:,]?|{mention}\s*$")

    async def message(self, channel: str, message: Json) -> Inbound | None:
        if not reading.is_from_person(message) or self._me.wrote(message):
            return None
        raw, ts = message.get("text") or "", message["ts"]
        text = await self._own_words(raw)
        room = await self._directory.room(channel)
        place = Place("slack", channel, reading.thread_of(message))
        command = names_command(text, self._host.commands())
        mentioned = self._mention.search(raw) is not None
        under_ours = bool(place.thread) and message.get("parent_user_id") == self._me.user
        joined = bool(place.thread) and await self._host.has_answered_in(place)
        follows_up = (joined or under_ours) and not _OPENS_WITH_MENTION.match(raw)
        inline = not room or command or channel in self._settings.free_response_channels
        if mentioned and not place.thread and not inline:
            place = Place("slack", channel, ts)
        files = reading.files_of(message)
        forwarded = await reading.shared_in(self._directory, message)
        if not (text or files or forwarded or mentioned):
            return None
        return Inbound(
            id=f"{channel}:{ts}",
            place=place,
            sender=await self._directory.sender(message["user"]),
            text=text if text or files or forwarded else f"@{self._me.name}",
            sent_at=float(ts),
            message_id=ts,
            room=room,
            addressed=not room or mentioned or command or follows_up,
            quoted=await self._root(place) if under_ours and not joined else None,
            forwarded=forwarded,
            files=files,
        )

    async def change(self, event: Json) -> Edit | None:
        old, new = event.get("previous_message") or {}, event.get("message")
        message = new or {"ts": event.get("deleted_ts"), **old}
        place = Place("slack", event["channel"], reading.thread_of(message))
        if self._me.wrote(message):
            return None
        if new is None or new.get("subtype") == "tombstone":  # a deleted root that has replies
            return Edit(place, message["ts"], None)
        if new.get("text") == old.get("text") or not reading.is_from_person(new):
            return None  # such as a link that unfurled
        return Edit(place, new["ts"], await self._own_words(new.get("text") or ""))

    async def reaction(self, event: Json) -> Reaction | None:
        good, item = _THUMBS.get(event["reaction"].partition("::")[0]), event["item"]
        if good is None or event.get("item_user") != self._me.user or "ts" not in item:
            return None
        sender = await self._directory.sender(event["user"])
        return Reaction(Place("slack", item["channel"]), sender, item["ts"], good)

    async def slash_command(self, body: Json, channel: str, now: float) -> Inbound:
        name, text = body["command"][1:], await self._directory.readable(body.get("text", ""))
        line = (text.strip().lstrip("/!") or "help") if name == ANY_COMMAND else f"{name} {text}"
        return Inbound(
            id=f"command:{body['trigger_id']}",
            place=Place("slack", channel),
            sender=await self._directory.sender(body["user_id"]),
            text=f"/{line}".strip(),
            sent_at=now,
            room=await self._directory.room(channel),
        )

    async def press(self, body: Json) -> Inbound:
        channel, user, action = body["channel"]["id"], body["user"]["id"], body["actions"][0]
        return Inbound(
            id=f"press:{channel}:{user}:{action['action_ts']}",
            place=Place("slack", channel, reading.thread_of(body.get("message", {}))),
            sender=await self._directory.sender(user),
            text=action["value"],
            sent_at=float(action["action_ts"]),
            room=await self._directory.room(channel),
            pressed=True,
        )

    async def _own_words(self, text: str) -> str:
        return (await self._directory.readable(self._address.sub("", text))).strip()

    async def _root(self, place: Place) -> Said | None:
        """A thread under one of our messages is a new conversation, which has not seen it."""
        try:
            return await self._history.root(place)
        except TalariaError:
            return None
