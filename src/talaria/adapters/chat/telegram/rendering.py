"""Render a message as plain text plus entities, which needs no escaping and cannot be misparsed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from telegram import MessageEntity

from talaria.adapters.chat import markdown
from talaria.adapters.chat.markdown import Mark, Span, utf16_length
from talaria.core.classes import valueclass
from talaria.core.markup import literal, storable
from talaria.core.types import Button, File, Outgoing

MAX_TEXT_UNITS = 4096
MAX_ENTITIES = 100  # Telegram drops the styles after these
MAX_UPLOAD_MB = 50
REPEAT_NOTE = "\n\n(possible repeat)"

_ROOM = MAX_TEXT_UNITS - len(REPEAT_NOTE)
_ENTITY_TYPES = {"quote": "blockquote", "strike": "strikethrough", "link": "text_link"}


@valueclass
class Piece:
    """One Telegram message: text, or a file."""

    text: str = ""
    entities: tuple[MessageEntity, ...] = ()
    buttons: tuple[tuple[Button, ...], ...] = ()
    file: File | None = None
    reply_to: str = ""

    def marked_as_repeat(self) -> "Piece":
        return replace(self, text=self.text + REPEAT_NOTE if self.text else REPEAT_NOTE.strip())

    def unstyled(self) -> "Piece":
        """Without entities. The addresses of links follow the text, as far as there is room."""
        text = self.text
        for url in dict.fromkeys(entity.url for entity in self.entities if entity.url):
            if url not in text and utf16_length(f"{text}\n{url}") <= MAX_TEXT_UNITS:
                text = f"{text}\n{url}"
        return replace(self, text=text, entities=())


def split(message: Outgoing) -> list[Piece]:
    files = [file for file in message.files if not _obstacle(file)]
    notes = [
        literal(f"{file.name} was not sent: {obstacle}.")
        for file in message.files
        if (obstacle := _obstacle(file))
    ]
    pieces = [*text_pieces(message.text), *text_pieces("\n".join(notes))]
    pieces += [Piece(file=file) for file in files]
    if message.buttons:
        pieces = pieces or [Piece("…")]  # Telegram takes no buttons on their own
        pieces[-1] = replace(pieces[-1], buttons=message.buttons)
    if pieces and message.reply_to:
        pieces[0] = replace(pieces[0], reply_to=message.reply_to)
    return pieces


def text_pieces(text: str) -> Iterator[Piece]:
    drafts = markdown.pieces(markdown.parse(storable(text)), _stretches, _size, _ROOM)
    return (Piece(text, tuple(_entity(*each) for each in styles)) for text, styles in drafts)


def _obstacle(file: File) -> str:
    if len(file.data) > MAX_UPLOAD_MB << 20:
        return f"Telegram takes no file over {MAX_UPLOAD_MB} MB from a bot"
    return "" if file.data else "it is empty"


_Styled = tuple[str, list[tuple[int, int, Mark]]]  # text, and where each mark starts and ends


def _stretches(spans: Sequence[Span]) -> _Styled:
    stretches: list[tuple[int, int, Mark]] = []
    starts: dict[Mark, int] = {}
    offset = 0
    for span in (*spans, Span("")):
        marks = _combinable(span)
        stretches += [(starts.pop(mark), offset, mark) for mark in [*starts] if mark not in marks]
        for mark in marks:
            starts.setdefault(mark, offset)
        offset += utf16_length(span.text)
    return markdown.plain(spans), sorted(stretches, key=lambda each: (each[0], -each[1]))


def _combinable(span: Span) -> list[Mark]:
    """Telegram lets no style but a quote lie around code. A link matters more than the font."""
    marks = span.marks
    if any(mark.kind == "link" for mark in marks):
        return [mark for mark in marks if mark.kind != "code"]
    return [m for m in marks if not span.verbatim or m.kind in ("quote", "pre", "code")]


def _size(styled: _Styled) -> int:
    text, stretches = styled
    return max(utf16_length(text), len(stretches) * _ROOM // MAX_ENTITIES)


def _entity(start: int, end: int, mark: Mark) -> MessageEntity:
    return MessageEntity(
        _ENTITY_TYPES.get(mark.kind, mark.kind),
        start,
        end - start,
        url=mark.value if mark.kind == "link" else None,
        language=mark.value if mark.kind == "pre" and mark.value else None,
    )
