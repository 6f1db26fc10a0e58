"""Whether a mail is from whom it says, going by the operator's own server alone (RFC 8601)."""

import re
from collections.abc import Iterator, Mapping

from talaria.adapters.chat.email.mime import Entity
from talaria.core.classes import valueclass

MICROSOFT = "microsoft365"  # stands for the name that its servers leave out

_PIECE = re.compile(r'"(?:[^"\\]|\\.)*+"|\\.|.', re.DOTALL)
_PAIR = re.compile(r'([\w./-]++) ?= ?((?:"(?:[^"\\]|\\.)*+"|[^\s"])*+)')


@valueclass
class _Result:
    method: str
    outcome: str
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
    results = list(_results(mail["Authentication-Results"]))
    vetoed = any(r.method == "dmarc" and r.outcome == "fail" for r in results)
    proven = any(r.outcome == "pass" and _covers(r, address, domain) for r in results)
    return None if proven and not vetoed else "the sender failed authentication"


def _results(header: str) -> Iterator[_Result]:
    for clause in _clauses(header):
        if pairs := _PAIR.findall(clause):
            (method, outcome), *facts = pairs
            yield _Result(method, outcome, dict(reversed(facts)))  # of a repeated name, the first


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
