"""Markdown as Slack's mrkdwn, cut into messages. Nothing that it writes can ping."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import starmap

from talaria.adapters.chat import markdown
from talaria.adapters.chat.channels.wording import REPEAT_MARK, Rows, enclosed, quoted, with_buttons
from talaria.adapters.chat.markdown import Mark, Span
from talaria.core.classes import valueclass
from talaria.core.markup import shortened
from talaria.core.types import Button, File, Json, Outgoing

BUTTON_ACTION = "talaria-"
TEXT_LIMIT = 3000 - len(REPEAT_MARK)  # a section block's, the tightest on any path
_ROWS = 40  # a message holds 50 blocks
_ROW_WIDTH = 25

_MARKERS = {"bold": "*", "italic": "_", "strike": "~"}
_BREAK = "\u200b"  # mrkdwn has no escapes, but a marker beside this is shown as it is
_SPECIAL = re.compile(
    r"(?P<address>https?://(?:[^\s<>|()\"`]|\([^\s<>|()`]*\))+(?<![.,;:!?']))"
    r"|(?P<marker>(?<!\w)([*_~])(?=\S[^\n]*?\3)|`(?=[^\n]*`)|^>)"
    r"|[&<>]",
    re.MULTILINE,
)


@valueclass
class Text:
    mrkdwn: str
    buttons: Rows = ()

    def marked_as_repeat(self) -> "Text":
        return replace(self, mrkdwn=REPEAT_MARK + self.mrkdwn)

    def arguments(self) -> Json:
        if not self.buttons:
            return {"text": self.mrkdwn}
        # Unless it is verbatim, a block turns a bare @here into a ping.
        words = {"type": "mrkdwn", "text": self.mrkdwn, "verbatim": True}
        rows = (_actions(number, row) for number, row in enumerate(self.buttons))
        return {"text": self.mrkdwn, "blocks": [{"type": "section", "text": words}, *rows]}


Piece = Text | File


def split(message: Outgoing) -> list[Piece]:
    texts = with_buttons(parts(message.text), message.buttons, _ROW_WIDTH, _ROWS)
    return [*starmap(Text, texts), *message.files]


def parts(text: str) -> Iterator[str]:
    return markdown.pieces(markdown.parse(text), _render, markdown.utf16_length, TEXT_LIMIT)


def escaped(text: str) -> str:
    return html.escape(text, quote=False)


def _render(spans: Sequence[Span]) -> str:
    return markdown.fold(spans, _escape, _wrap)


def _escape(span: Span) -> str:
    if span.verbatim:
        return escaped(span.text).replace("``", f"`{_BREAK}`{_BREAK}")
    if any(mark.kind == "link" for mark in span.marks):
        return escaped(span.text)
    return _SPECIAL.sub(_defused, span.text)


def _defused(found: re.Match[str]) -> str:
    text = escaped(found[0])
    if found["address"]:  # Slack finds none by itself in an edit or a block
        return f"<{text}>"
    return f"{_BREAK}{text}{_BREAK}" if found["marker"] else text


def _wrap(mark: Mark, inner: str) -> str:
    match mark.kind:
        case "pre":
            return f"```\n{inner}\n```"
        case "code":
            return inner if "`" in inner else enclosed(inner, "`")
        case "quote":
            return quoted(inner)
        case "link":
            return f"<{escaped(mark.value).replace('|', '%7C')}|{' '.join(inner.splitlines())}>"
        case kind:
            return enclosed(inner, _MARKERS[kind])


def _actions(row_number: int, row: Sequence[Button]) -> Json:
    elements = [
        {
            "type": "button",
            "action_id": f"{BUTTON_ACTION}{row_number}-{number}",
            "text": {"type": "plain_text", "text": shortened(button.label, 75)},
            "value": button.command,
        }
        for number, button in enumerate(row)
    ]
    return {"type": "actions", "elements": elements}
