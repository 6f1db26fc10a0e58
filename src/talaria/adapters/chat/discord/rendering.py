"""Markdown as Discord's dialect of it, cut into messages."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import discord

from talaria.adapters.chat import markdown
from talaria.adapters.chat.channels.wording import REPEAT_MARK, Rows, enclosed, quoted, with_buttons
from talaria.adapters.chat.markdown import Mark, Span
from talaria.core.classes import valueclass
from talaria.core.markup import shortened
from talaria.core.types import File, Outgoing

AS_REPLY = "reply"  # a `reply_context`: among other people's talk, point at the question
TEXT_LIMIT = 2000 - len(REPEAT_MARK)
_GRID = 5  # rows in a message, and buttons in a row

_MARKERS = {"bold": "**", "italic": "*", "strike": "~~"}
_ADDRESS_OR_ACTIVE = re.compile(
    r"(?P<address>https?://[^\s<]+<?)"
    r"|[\\*`]|(?<![^\W_])_|_(?![^\W_])|~(?=~)|(?<=~)~|\|(?=\|)|(?<=\|)\|"
    r"|<(?=[@#:/]|[at]:|https?:)|\](?=\()|^(?:>|#(?=#* )|-(?=#? ))"
    r"|(?P<indent>\n +)-(?= )",
    re.MULTILINE,
)
_INDENTED_DASH = re.compile(r"\A +(?=- )")
_BREAK = "\u200b"


@valueclass
class Piece:
    content: str = ""
    buttons: Rows = ()
    file: File | None = None
    reply_to: str = ""

    def marked_as_repeat(self) -> "Piece":
        return replace(self, content=REPEAT_MARK + self.content)

    def view(self) -> discord.ui.View:
        view = discord.ui.View(timeout=None)
        for row, buttons in enumerate(self.buttons):
            for column, button in enumerate(buttons):
                label = shortened(button.label, 80)
                custom_id = f"{row}{column}:{button.command}"  # no two in a message may be equal
                view.add_item(discord.ui.Button(label=label, custom_id=custom_id, row=row))
        view.stop()  # the id holds the command, so a press needs nothing kept in memory
        return view


def command_of(custom_id: str) -> str:
    return custom_id.partition(":")[2]


def split(message: Outgoing) -> list[Piece]:
    texts = with_buttons(parts(message.text), message.buttons, _GRID, _GRID)
    pieces = [Piece(content, rows) for content, rows in texts]
    pieces += (Piece(file=file) for file in message.files)
    if pieces and message.reply_context == AS_REPLY:
        pieces[0] = replace(pieces[0], reply_to=message.reply_to)
    return pieces


def parts(text: str) -> Iterator[str]:
    return markdown.pieces(markdown.parse(text), _render, markdown.utf16_length, TEXT_LIMIT)


def escaped(text: str) -> str:
    return _ADDRESS_OR_ACTIVE.sub(_defused, text)


def _defused(found: re.Match[str]) -> str:
    if address := found["address"]:  # a backslash after it would become part of it
        return address.replace("<", f"<{_BREAK}")
    return f"{found['indent'] or ''}\\{found[0][-1]}"


def _render(spans: Sequence[Span]) -> str:
    return _INDENTED_DASH.sub(r"\g<0>\\", markdown.fold(spans, _escape, _wrap))


def _escape(span: Span) -> str:
    return re.sub("`(?=`)", f"`{_BREAK}", span.text) if span.verbatim else escaped(span.text)


def _wrap(mark: Mark, inner: str) -> str:
    match mark.kind:
        case "pre":
            return f"```{mark.value}\n{inner}\n```"
        case "code":
            return f"`` {inner} ``" if "`" in inner else f"`{inner}`"
        case "quote":
            return quoted(inner)
        case "link":
            return _link(inner, mark.value)
        case kind:
            return enclosed(inner, _MARKERS[kind])


def _link(label: str, address: str) -> str:
    if label == address:
        return address
    if "://" in label:  # Discord would not mask it
        return f"{label} ({escaped(address)})"
    return f"[{label}](<{address}>)"
