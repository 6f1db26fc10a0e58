"""Where a lesson belongs, whatever the model asked for: which store, and which audience."""

import re
from collections.abc import Iterable

from talaria.core.errors import Invalid
from talaria.core.turn import Session
from talaria.core.types import SHARED, Role, Scope

PROCEDURE_STEPS = 3

_NUMBERED = re.compile(r"(?:^|\s)(?:step )?\(?(\d)[.):]\s+\S", re.IGNORECASE)
_THEN = re.compile(r"[,;.] +(?:and )?(?:then|next|finally|after that)\b", re.IGNORECASE)
_HOW_TO = re.compile(
    r"^(?:to|how to)\b|\b(?:steps|procedure|process|checklist|runbook|workflow)\b", re.IGNORECASE
)
_ORDER = re.compile(
    r"(?:\d[.):]\s+|[:,;] (?:and )?(?:then |first )?)(?:run|open|check|bump|tag|push|build|deploy"
    r"|create|update|merge|publish|install|restart|click|copy|send|verify|upload)\b",
    re.IGNORECASE,
)
_TASTE = r"(?:\w+ly |always |never )?(?:prefers?|likes?|dislikes?|hates?|loves?|wants?)\b"
_SELF = r"(?:is|was|has|lives|works)\b"
_SAVING = re.compile(
    r"skill|procedure|\b(?:save|remember|memori[sz]e|learn|keep|store|record)|next time|from now on"
    r"|\bwrite\b.{0,40}\b(?:up|down)\b|guard[ae]|recuerd|lembr|salva|speicher|merk|enregistr",
    re.IGNORECASE,
)
_STATEMENT = re.compile(r"(?:The|Our) [^\n.:]{1,80}? (?:is|are|lives?|runs? on|uses?) [^\n]{1,200}")


def audience_for(scope: Scope, teachers: Iterable[Role] = ()) -> str:
    """The widest audience that may be written to from here, on the word of those teachers."""
    owners = all(role is Role.OWNER for role in (scope.person.role, *teachers))
    return SHARED if owners and (scope.room is None or scope.room.open) else scope.audience


def may_decide(scope: Scope, audience: str) -> bool:
    """A person decides on their own, a room's members on the room's, and owners on the shared."""
    if audience == SHARED:
        return scope.person.role is Role.OWNER
    return audience == scope.audience and (not scope.room or scope.person.role.covers(Role.MEMBER))


def check_may_decide(scope: Scope, audience: str) -> None:
    if may_decide(scope, audience):
        return
    if audience == SHARED:
        raise Invalid("Only an owner can change what is shared.")
    raise Invalid("Only members can change what this room knows.")


def check_may_teach(session: Session) -> None:
    if session.private:
        raise Invalid("This conversation is private, so nothing from it is saved.")


def is_personal(text: str, speaker: str) -> bool:
    """Whether it tells of the speaker's own self or tastes."""
    names = "|".join(map(re.escape, ["user", "the user", speaker, *speaker.split()[:1]]))
    opening = rf"(?:I|my)[\s'’]|(?:{names})(?:['’]s\b| {_SELF}| {_TASTE})"
    return bool(re.match(opening, text, re.IGNORECASE))


def may_ask_to_save(text: str) -> bool:
    """It errs towards yes, and takes words that it cannot read for a request."""
    return bool(_SAVING.search(text)) or any(c.isalpha() and not c.isascii() for c in text)


def is_procedure(text: str) -> bool:
    """Steps to follow in order. A numbered list of things is still a fact."""
    numbered = "".join(_NUMBERED.findall(text)).startswith("123456789"[:PROCEDURE_STEPS])
    orders = len(_ORDER.findall(text))
    if numbered:
        return orders >= 2 or bool(_HOW_TO.search(text))
    steps = max(orders, len(_THEN.findall(text)) + 1)
    return steps >= PROCEDURE_STEPS and bool(_HOW_TO.search(text))


def is_statement(body: str, speaker: str) -> bool:
    """Whether a skill's whole body is one sentence that states something and orders nothing."""
    body = body.strip()
    if "\n" in body or ". " in body:
        return False
    return is_personal(body, speaker) or bool(_STATEMENT.fullmatch(body))
