"""An answer as a mail, in text and HTML. Nothing that a model wrote can become a header."""

import json
import re
import secrets
from base64 import encodebytes
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate

from talaria.adapters.chat.email.account import Account
from talaria.adapters.chat.email.vocabulary import subject_intent
from talaria.adapters.chat.markdown import Mark, fold, parse, plain, to_html
from talaria.core.classes import valueclass
from talaria.core.markup import literal, shortened, storable
from talaria.core.types import File, Outgoing

MAX_SUBJECT_CHARS = 300
MAX_TITLE_CHARS = 70  # of a subject that is taken from the text
MAX_REFERENCES = 100

_PIECE_BYTES = 57 * 1024  # a whole number of lines of base64
_POLICY = SMTP.clone(cte_type="7bit")
_FILE_TYPE = re.compile(r"(?!multipart|message)([a-z]+)/([\w.+-]+)", re.ASCII)


@valueclass
class Parent:
    """The mail that is being answered. It travels as a `reply_context`."""

    subject: str
    references: tuple[str, ...]  # its own id last
    warning: str = ""

    def dumped(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def loaded(cls, context: str) -> "Parent":
        fields = json.loads(context)
        return cls(fields["subject"], tuple(fields["references"]), fields["warning"])


def compose(
    account: Account, to: str, message: Outgoing, parent: Parent | None, message_id: str, now: float
) -> bytes:
    markdown = storable("\n\n".join(filter(None, (message.text, _commands(message)))))
    mail = EmailMessage(_POLICY)
    mail["From"] = Address(account.settings.name, addr_spec=account.address)
    mail["Subject"] = _inert(_subject(message, parent))
    mail["Date"] = formatdate(now, usegmt=True)
    mail["Auto-Submitted"] = "auto-replied" if message.reply_context else "auto-generated"
    mail["X-Auto-Response-Suppress"] = "All"
    mail.set_content(fold(parse(markdown), lambda span: span.text, _as_text))
    page = f"<!doctype html>\n<html><body>\n{_styled(to_html(markdown))}</body></html>"
    mail.add_alternative(page, subtype="html")
    stand_in = secrets.token_bytes(18)
    for file in message.files:
        kind = _FILE_TYPE.match(file.media_type)
        main, sub = kind.groups() if kind else ("application", "octet-stream")
        mail.add_attachment(stand_in, main, sub, filename=_inert(file.name) or "file")
    # Python would encode a long id as a word, and it would then be no id at all.
    headers = [f"To: {to}", f"Message-ID: {message_id}"]
    if parent and parent.references:
        headers.append(f"In-Reply-To: {parent.references[-1]}")
        headers.append("References: " + "\r\n ".join(parent.references))
    head = "".join(f"{header}\r\n" for header in headers).encode()
    return b"".join(_filled(head + mail.as_bytes(), stand_in, message.files))


def _filled(mail: bytes, stand_in: bytes, files: Sequence[File]) -> Iterator[bytes]:
    """The files go in piece by piece, since `as_bytes` would hold the GIL for a whole one."""
    opening, *afters = mail.split(_base64(stand_in))
    yield opening
    for file, after in zip(files, afters, strict=True):
        for start in range(0, len(file.data), _PIECE_BYTES):
            yield _base64(file.data[start : start + _PIECE_BYTES])
        yield after


def _base64(data: bytes) -> bytes:
    return encodebytes(data).replace(b"\n", b"\r\n")


def _subject(message: Outgoing, parent: Parent | None) -> str:
    if parent:
        replied = subject_intent(parent.subject)[0] == "reply"
        return parent.subject if replied else f"Re: {parent.subject}"
    title = plain(parse(message.text.strip().partition("\n")[0][:1000])).rstrip(":")
    names = ", ".join(file.name for file in message.files)
    return shortened(title or names or "A message from your assistant", MAX_TITLE_CHARS)


def _inert(text: str) -> str:
    """Python decodes what looks like an encoded word, line breaks included."""
    line = re.sub(r"[\x00-\x1f\x7f]", " ", storable(text)).replace("=?", "= ?")
    return shortened(line, MAX_SUBJECT_CHARS)


def _commands(message: Outgoing) -> str:
    lines = [
        f"- {literal(button.label)}: `!{button.command.lstrip('/!')}`"
        for row in message.buttons
        for button in row
    ]
    return "\n".join(["Reply with one of these as your first line:\n", *lines]) if lines else ""


def _as_text(mark: Mark, inner: str) -> str:
    if mark.kind == "link" and mark.value != inner:
        return f"{inner} <{mark.value}>"
    return re.sub(r"(?m)^", "> ", inner) if mark.kind == "quote" else inner


def _styled(html: str) -> str:
    """Mail programs drop style sheets, and draw a bare table with its columns touching."""
    return html.replace(
        "<table>", '<table border="1" cellpadding="6" style="border-collapse:collapse">'
    ).replace("<pre>", '<pre style="white-space:pre-wrap">')
