"""A stand-in for the Telegram Bot API, faithful enough for python-telegram-bot.

Markup is stripped but not validated, drafts never count as visible, and no rate limit applies
unless one is injected through `FakeTelegram.fault`.
"""

import asyncio
import html
import itertools
import json
import re
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web
from loopback import LoopbackServer

Json = dict[str, Any]

TOKEN = "4242:" + "x" * 35
BOT: Json = {"id": 4242, "is_bot": True, "first_name": "Rig", "username": "rig_bot"}
TEXT_LIMIT = 4096  # UTF-16 units, counted after markup is parsed


@dataclass
class Refusal(Exception):
    """An error answer from the Bot API."""

    status: int
    description: str = "Injected failure"
    retry_after: int | None = None


@dataclass
class Document:
    name: str
    content: bytes


@dataclass
class BotMessage:
    """A message from the bot, as its reader sees it now."""

    chat: int
    id: int
    text: str
    buttons: dict[str, str]  # label -> callback data
    document: Document | None = None
    changed_at: float = field(default_factory=time.monotonic)


class FakeTelegram(LoopbackServer):
    """One bot's Telegram. A user's DM has the user's id; groups have negative ids."""

    def __init__(self) -> None:
        super().__init__(
            {f"/bot{TOKEN}/{{method}}": self._call, f"/file/bot{TOKEN}/{{id}}": self._download}
        )
        self.fault: Callable[[str, Json], Refusal | None] = lambda method, params: None
        self.calls: Counter[str] = Counter()
        self.polled = asyncio.Event()  # set by every long poll
        self.unconfirmed: deque[Json] = deque()
        self._ids = itertools.count(1)
        self._update_ids = itertools.count(1)
        self._chats: defaultdict[int, dict[int, BotMessage]] = defaultdict(dict)
        self._changed: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)
        self._offered = asyncio.Event()
        self._files: dict[str, Document] = {}

    # What people do and see.

    def say(
        self,
        user: int,
        text: str,
        *,
        group: int | None = None,
        mention: bool = True,
        document: Document | None = None,
    ) -> None:
        """Write to the bot in a DM, or in `group`, where it is mentioned unless told otherwise."""
        entities = []
        if text.startswith("/"):
            entities.append({"type": "bot_command", "offset": 0, "length": _units(text.split()[0])})
        elif group is not None and mention:
            handle = f"@{BOT['username']}"
            text = f"{handle} {text}"
            entities.append({"type": "mention", "offset": 0, "length": len(handle)})
        content: Json = {"text": text, "entities": entities}
        if document:
            content = {"caption": text, "caption_entities": entities}
            content["document"] = self._store(document)
        self._offer("message", _envelope(group or user, next(self._ids), _person(user)) | content)

    def press(self, user: int, message: BotMessage, label: str) -> None:
        """Press the inline button with this label."""
        query = {
            "id": str(next(self._ids)),
            "from": _person(user),
            "chat_instance": str(message.chat),
            "message": _wire(message),
            "data": message.buttons[label],
        }
        self._offer("callback_query", query)

    def visible(self, chat: int) -> list[BotMessage]:
        """The bot's messages in a chat, oldest first, after edits and deletions."""
        return list(self._chats[chat].values())

    async def wait_for(self, chat: int, text: str, timeout: float = 30) -> BotMessage:
        """Return the newest message showing `text` as soon as there is one."""
        async with asyncio.timeout(timeout):
            while not (found := [m for m in self.visible(chat) if text in m.text]):
                await self._changed[chat].wait()
        return found[-1]

    async def final_text(self, chat: int, quiet: float = 1, timeout: float = 30) -> str:
        """Return the bot's last message once the chat has been still for `quiet` seconds."""
        async with asyncio.timeout(timeout):
            while True:
                try:
                    await asyncio.wait_for(self._changed[chat].wait(), quiet)
                except TimeoutError:
                    if messages := self.visible(chat):
                        return messages[-1].text

    # What the bot calls.

    async def _call(self, request: web.Request) -> web.Response:
        method = request.match_info["method"]
        params: Json = dict(request.query)
        is_json = request.content_type == "application/json" and request.can_read_body
        params.update(await request.json() if is_json else await request.post())
        self.calls[method] += 1
        try:
            if injected := self.fault(method, params):
                raise injected
            return web.json_response({"ok": True, "result": await self._perform(method, params)})
        except Refusal as refusal:
            body = {"ok": False, "error_code": refusal.status, "description": refusal.description}
            if refusal.retry_after is not None:
                body["parameters"] = {"retry_after": refusal.retry_after}
            return web.json_response(body, status=refusal.status)

    async def _perform(self, method: str, params: Json) -> object:
        match method:
            case "getMe":
                return BOT
            case "getUpdates":
                return await self._poll(params)
            case "deleteWebhook" if str(params.get("drop_pending_updates")).lower() == "true":
                self.unconfirmed.clear()
            case "getWebhookInfo":
                pending = len(self.unconfirmed)
                return {"url": "", "has_custom_certificate": False, "pending_update_count": pending}
            case "getChat":
                gifts = ("unlimited_gifts", "limited_gifts", "unique_gifts", "premium_subscription")
                return _chat(int(params["chat_id"])) | {
                    "accent_color_id": 0,
                    "max_reaction_count": 1,
                    "accepted_gift_types": dict.fromkeys((*gifts, "gifts_from_channels"), False),
                }
            case "getMyCommands":
                return []
            case "getFile":
                if (file_id := params["file_id"]) not in self._files:
                    raise Refusal(400, "Bad Request: invalid file_id")
                return {"file_id": file_id, "file_unique_id": file_id, "file_path": file_id}
            case "sendMessage":
                return self._send(params, _checked_text(params))
            case "sendDocument" | "sendPhoto" | "sendAudio" | "sendVoice" | "sendVideo":
                uploads = [value for value in params.values() if isinstance(value, web.FileField)]
                document = next((Document(u.filename, u.file.read()) for u in uploads), None)
                return self._send(params, _rendered(params, "caption"), document)
            case "editMessageText":
                return self._edit(params, _checked_text(params))
            case "editMessageReplyMarkup":
                return self._edit(params, None)
            case "deleteMessage":
                self._chats[int(params["chat_id"])].pop(int(params["message_id"]), None)
        return True

    async def _poll(self, params: Json) -> list[Json]:
        """Hand out every update again and again until a later offset confirms it."""
        offset, timeout = int(params.get("offset") or 0), float(params.get("timeout") or 0)
        if offset < 0 and self.unconfirmed:
            offset += self.unconfirmed[-1]["update_id"] + 1
        while self.unconfirmed and self.unconfirmed[0]["update_id"] < offset:
            self.unconfirmed.popleft()
        if timeout:
            self.polled.set()
        if timeout and not self.unconfirmed:
            self._offered.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._offered.wait(), timeout)
        return list(itertools.islice(self.unconfirmed, min(int(params.get("limit") or 100), 100)))

    async def _download(self, request: web.Request) -> web.Response:
        document = self._files.get(request.match_info["id"])
        return web.Response(body=document.content) if document else web.Response(status=404)

    def _send(self, params: Json, text: str, document: Document | None = None) -> Json:
        chat = int(params["chat_id"])
        return self._show(BotMessage(chat, next(self._ids), text, _buttons(params), document))

    def _edit(self, params: Json, text: str | None) -> Json:
        old = self._chats[int(params["chat_id"])].get(int(params["message_id"]))
        if old is None:
            raise Refusal(400, "Bad Request: message to edit not found")
        new = BotMessage(old.chat, old.id, text or old.text, _buttons(params), old.document)
        restyled = "parse_mode" in params and text != params.get("text")
        if (new.text, new.buttons) == (old.text, old.buttons) and not restyled:
            raise Refusal(400, "Bad Request: message is not modified")
        return self._show(new)

    def _show(self, message: BotMessage) -> Json:
        self._chats[message.chat][message.id] = message
        if waiters := self._changed.pop(message.chat, None):
            waiters.set()
        return _wire(message)

    def _offer(self, kind: str, payload: Json) -> None:
        self.unconfirmed.append({"update_id": next(self._update_ids), kind: payload})
        self._offered.set()

    def _store(self, document: Document) -> Json:
        file_id = f"file{next(self._ids)}"
        self._files[file_id] = document
        described = {"file_name": document.name, "file_size": len(document.content)}
        return {"file_id": file_id, "file_unique_id": file_id, **described}


def _units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _rendered(params: Json, key: str) -> str:
    text = str(params.get(key) or "")
    match str(params.get("parse_mode")).lower():
        case "html":
            text = html.unescape(re.sub(r"<[^>]+>", "", text))
        case "markdownv2":
            text = re.sub(r"\\(.)|[*_~`|]", lambda found: found[1] or "", text)
    return text.strip()


def _checked_text(params: Json) -> str:
    text = _rendered(params, "text")
    if not text:
        raise Refusal(400, "Bad Request: message text is empty")
    if _units(text) > TEXT_LIMIT:
        raise Refusal(400, "Bad Request: message is too long")
    return text


def _buttons(params: Json) -> dict[str, str]:
    markup = params.get("reply_markup") or {}
    rows = (json.loads(markup) if isinstance(markup, str) else markup).get("inline_keyboard", [])
    return {button["text"]: button.get("callback_data", "") for row in rows for button in row}


def _person(user: int) -> Json:
    return {"id": user, "is_bot": False, "first_name": f"User{user}", "username": f"user{user}"}


def _chat(chat: int) -> Json:
    if chat < 0:
        return {"id": chat, "type": "supergroup", "title": f"Group{-chat}"}
    return {"id": chat, "type": "private", "first_name": f"User{chat}"}


def _envelope(chat: int, message_id: int, sender: Json) -> Json:
    return {"message_id": message_id, "date": int(time.time()), "chat": _chat(chat), "from": sender}


def _wire(message: BotMessage) -> Json:
    return _envelope(message.chat, message.id, BOT) | {"text": message.text}
