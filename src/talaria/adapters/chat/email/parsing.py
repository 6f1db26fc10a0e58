"""A mail as the assistant reads it: the sender's words, other people's, and the files."""

import mimetypes
import re
from dataclasses import dataclass, field
from itertools import islice

from talaria.adapters.attachments.html_text import html_to_text
from talaria.adapters.chat.email.mime import Entity
from talaria.adapters.chat.email.quoting import Body, Forwarded, divide
from talaria.core.classes import valueclass

MAX_DEPTH = 24  # of parts within parts, attached mails included
MAX_PARTS = 1000
MAX_TEXT_CHARS = 500_000
MAX_HTML_CHARS = 5_000_000
MAX_STEPS = 100_000  # HTML tags and flowed lines in one mail; each costs a step in Python
MAX_LOGO_BYTES = 8000  # a picture this small, set in the text, is a logo or an icon
STUB_CHARS = 300  # plain text this short, beside a long page, only points to the page

_PAGE_CUT = "\n\n[Cut here: the rest of this HTML is too much to read.]"
_NOT_CONTENT = re.compile(r"application/(?:(?:x-)?pkcs7-signature|pgp-signature|applefile)")


@valueclass
class Attachment:
    part: Entity
    wanted: bool = True  # False for a logo, and for an attached mail, which is read as a forward
    problem: str = ""

    @property
    def name(self) -> str:
        suffix = mimetypes.guess_extension(self.part.media_type) or ""
        return self.part.filename or f"unnamed{suffix}"


@valueclass
class Mail:
    head: Entity
    whole_text: str
    body: Body
    forwarded: tuple[Forwarded, ...]  # the one in the text, then those attached
    attachments: tuple[Attachment, ...]


def read_mail(head: Entity) -> Mail:
    walk = _Walk()
    text = walk.text_of(head, 0)
    recipients = {person.address for person in head.people("To", "Cc")}
    body = divide(text, head.subject, recipients)
    inline = (body.forwarded,) if body.forwarded else ()
    return Mail(head, text, body, (*inline, *walk.attached), tuple(walk.attachments))


@dataclass
class _Walk:
    attachments: list[Attachment] = field(default_factory=list)
    attached: list[Forwarded] = field(default_factory=list)
    parts_left: int = MAX_PARTS
    steps_left: int = MAX_STEPS

    def text_of(self, mail: Entity, depth: int) -> str:
        text = self._read(mail, depth)
        note = f"\n\n[Cut here: only the first {MAX_TEXT_CHARS:,} characters are shown.]"
        return text[:MAX_TEXT_CHARS] + (note if len(text) > MAX_TEXT_CHARS else "")

    def _read(self, part: Entity, depth: int) -> str:
        """The part's share of the body. Whatever else it holds is set aside."""
        kind = part.media_type
        if depth > MAX_DEPTH:
            self._refuse(part, f"It is nested more than {MAX_DEPTH} parts deep.")
        elif kind.startswith("multipart/"):
            return self._multipart(part, depth)
        elif kind in ("message/rfc822", "message/global") or part.filename.lower().endswith(".eml"):
            self._attached_mail(part, depth)
        elif kind in ("text/plain", "text/html") and not _is_file(part, depth):
            return self._text(part)
        elif not _NOT_CONTENT.fullmatch(kind):
            logo = part["Content-ID"] and kind.startswith("image/") and not _is_attached(part)
            small = len(part.body) * 3 // 4 <= MAX_LOGO_BYTES
            self.attachments.append(Attachment(part, wanted=not (logo and small)))
        return ""

    def _text(self, part: Entity) -> str:
        text = part.text()
        if part.media_type == "text/html":
            page = re.sub(r"data:image/[\w+]+;base64,[\w+/=\s]+", "", text)
            read = self._affordable(page[:MAX_HTML_CHARS], "<")
            return html_to_text(read) + (_PAGE_CUT if len(read) < len(page) else "")
        if part.parameter("format").lower() == "flowed":
            read = self._affordable(text, "\n")
            return _reflowed(read, part.parameter("delsp").lower() == "yes") + text[len(read) :]
        return text

    def _affordable(self, text: str, step: str) -> str:
        """The start of the text, with as many of `step` as the mail has left."""
        pieces = text.split(step, self.steps_left + 1)[: self.steps_left + 1]
        self.steps_left -= len(pieces) - 1
        return step.join(pieces)

    def _multipart(self, part: Entity, depth: int) -> str:
        children = list(islice(part.children(), self.parts_left + 1))
        if not children:  # its boundary is wrong or missing
            return part.text()
        if len(children) > self.parts_left:
            self._refuse(children.pop(), f"The mail has more than {MAX_PARTS:,} parts.")
        self.parts_left -= len(children)
        if part.media_type != "multipart/alternative":
            return "\n".join(filter(None, [self._read(child, depth + 1) for child in children]))
        best = ""
        for child in sorted(children, key=lambda child: child.media_type != "text/plain"):
            if child.media_type == "text/html" and len(best) >= STUB_CHARS:
                continue
            text = self._read(child, depth + 1)
            if not best.strip() or (len(best) < STUB_CHARS and len(text) > 5 * STUB_CHARS):
                best = text
        return best

    def _attached_mail(self, part: Entity, depth: int) -> None:
        self.attachments.append(Attachment(part, wanted=False))
        mail, position = Entity(part.content()), len(self.attached)
        text = self.text_of(mail, depth + 1).strip()
        details = "\n".join(f"{name}: {mail[name]}" for name in ("Date", "To", "Cc") if mail[name])
        self.attached.insert(position, Forwarded(mail.author, mail.subject, text, details))

    def _refuse(self, part: Entity, problem: str) -> None:
        if all(attachment.problem != problem for attachment in self.attachments):
            self.attachments.append(Attachment(part, problem=problem))


def _is_attached(part: Entity) -> bool:
    return part.headers.get_content_disposition() == "attachment"


def _is_file(part: Entity, depth: int) -> bool:
    return _is_attached(part) or bool(part.filename and depth)


def _reflowed(text: str, drop_space: bool) -> str:
    """Join the lines that were broken only for the journey (RFC 3676)."""
    pieces: list[str] = []
    open_depth = None
    for raw in text.split("\n"):
        depth = len(raw) - len(raw.lstrip(">"))
        line = raw[depth:].removeprefix(" ")
        if depth != open_depth or not line or line == "-- ":
            pieces.append("\n" + ">" * depth + " " * bool(depth))
        soft = line.endswith(" ") and line != "-- " and not line.rstrip().endswith(":")
        pieces.append(line[:-1] if soft and drop_space else line)
        open_depth = depth if soft else None
    return "".join(pieces)[1:]
