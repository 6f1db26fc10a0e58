"""Whether a mail is from whom it says, going by the operator's own server alone (RFC 8601)."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from talaria.adapters.chat.email.mime import Entity

MICROSOFT = "microsoft365"  # stands for the name that its servers leave out

_PIECE = re.compile(r'"(?:[^"\\]|\\.)*+"|\\.|.', re.DOTALL)
_PAIR = re.compile(r'([\w./-]++) ?= ?((?:"(?:[^"\\]|\\.)*+"|[^\s"])*+)')


@dataclass(frozen=True, slots=True)
class _Result:
    method: str
    passed: bool
    failed: bool
    facts: Mapping[str, str]


def server_name(mail: Entity) -> str | None:
    """Who signed the topmost verdict."""
    first = _clauses(mail["Authentication-Results"])[0].split()
    if not first:
        return None
    return MICROSOFT if "=" in first[0] else first[0].strip('"')


def doubt(mail: Entity, authserv_id: str) -> str | None:
    """Why the From address cannot be believed, if it cannot."""
    address = mail.author.address
    if not address:
        return "it does not name exactly one sender"
    if server_name(mail) != authserv_id.strip().lower():
        return "it bears no verdict from the server in email.authserv_id"
    domain = address.partition("@")[2]
    results = [
        _Result(pairs[0][0], pairs[0][1] == "pass", pairs[0][1] == "fail", dict(pairs[:0:-1]))
        for clause in _clauses(mail["Authentication-Results"])
        if (pairs := _PAIR.findall(clause))
    ]
    vetoed = any(result.method == "dmarc" and result.failed for result in results)
    if vetoed or not any(result.passed and _covers(result, address, domain) for result in results):
        return "the sender failed authentication"
    return None


def _covers(result: _Result, address: str, domain: str) -> bool:
    facts = {name: value.strip('"') for name, value in result.facts.items()}
    match result.method:
        case "dmarc":
            return facts.get("header.from", "").rpartition("@")[2] == domain
        case "dkim":
            return _aligned(facts.get("header.d") or facts.get("header.i", ""), domain)
        case "spf":
            return _aligned(facts.get("smtp.mailfrom", ""), domain)
        case "auth":  # they logged in to this very server
            return facts.get("smtp.auth") == address
    return False


def _aligned(identity: str, domain: str) -> bool:
    """The same domain, or one within the other."""
    proven = identity.rpartition("@")[2]
    within = proven.endswith(f".{domain}") or domain.endswith(f".{proven}")
    return proven == domain or (within and "." in proven)


def _clauses(header: str) -> list[str]:
    """Comments and quoted strings repeat the sender's words, so nothing in them may count."""
    clauses: list[list[str]] = [[]]
    depth = 0
    for piece in _PIECE.findall(header.lower()):
        if piece in ("(", ")"):
            depth = max(0, depth + (1 if piece == "(" else -1))
            clauses[-1].append(" ")
        elif depth:
            continue
        elif piece == ";":
            clauses.append([])
        else:
            clauses[-1].append(piece)
    return [" ".join("".join(clause).split()) for clause in clauses]
