"""Tells mail that a machine sent, which is never answered, from a person's (RFC 3834)."""

import re

from talaria.adapters.chat.email.mime import Entity
from talaria.adapters.chat.email.vocabulary import AUTOMATIC_SUBJECT

_DAEMON = re.compile(r"(?:^|[<\s\"])(?:mailer[-_]?daemon|post_?master)(?:$|[@>\s])", re.I)
_NO_REPLY = re.compile(r"(?:no|do[-_.]?not)[-_.]?reply\b")


def automatic_kind(mail: Entity) -> str | None:
    """What kind of automatic mail it is, if it is one."""
    precedence = (mail["Precedence"] or mail["X-Precedence"]).lower()
    if (
        mail.media_type == "multipart/report"
        or mail["X-Failed-Recipients"]
        or _DAEMON.search(mail.author.address or mail["From"])
    ):
        return "a bounce or receipt"
    if mail["List-Id"] or mail["List-Unsubscribe"] or precedence in ("bulk", "list", "junk"):
        return "list or bulk mail"
    if (
        not re.match(r"no\b", mail["Auto-Submitted"] or "no", re.I)
        or mail["Return-Path"].replace(" ", "") in ("<>", "<<>>")
        or mail["X-Auto-Response-Suppress"].lower() not in ("", "none")
        or mail.every("X-Autoreply", "X-Autorespond")
        or mail["X-Apple-Action"].lower() == "vacation"
        or precedence == "auto_reply"
        or _NO_REPLY.match(mail.author.address or "")
        or AUTOMATIC_SUBJECT.match(mail.subject)
    ):
        return "an automatic message"
    return None
