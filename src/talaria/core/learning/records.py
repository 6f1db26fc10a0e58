"""A proposal as far as one scope may read it. Other audiences get the author and date alone."""

from collections.abc import Sequence
from dataclasses import asdict

from talaria.core.classes import valueclass
from talaria.core.learning.cards import summary
from talaria.core.learning.diffs import Difference, differences
from talaria.core.learning.proposal import Proposal, Quote
from talaria.core.learning.quotes import any_erased, quotes_for
from talaria.core.learning.routing import may_decide
from talaria.core.ports import Reader
from talaria.core.types import Json, Scope


@valueclass
class Record:
    proposal: Proposal
    decidable: bool
    reason: str
    version_scope: str
    quotes: Sequence[Quote] = ()
    differences: Sequence[Difference] = ()
    annotations: Sequence[str] = ()
    erased: bool = False  # some of the words behind it are gone

    def data(self) -> Json:
        proposal = self.proposal
        plain = ("id", "kind", "audience", "route", "state", "remark", "draft", "origin", "author")
        later = ("created_at", "decided_by", "decided_at", "undoes")
        return {name: getattr(proposal, name) for name in (*plain, *later)} | {
            "summary": summary(proposal),
            "lessons": [change.lesson for change in proposal.changes],
            "decidable": self.decidable,
            "reason": self.reason,
            "version_scope": self.version_scope,
            "warnings": list(proposal.signs),
            "evidence": [asdict(quote) for quote in self.quotes],
            "evidence_erased": self.erased,
            "files": [
                {"label": d.label, "before": d.before, "after": d.after} for d in self.differences
            ],
            "annotations": list(self.annotations),
        }


async def record_of(db: Reader, scope: Scope, proposal: Proposal, *, brief: bool = False) -> Record:
    """A brief one, for a timeline, has no texts and no quotes."""
    readable = proposal.explains_itself_to(scope)
    return Record(
        proposal,
        may_decide(scope, proposal.audience),
        proposal.reason if readable else "",
        proposal.version_scope if readable else proposal.version_scope.partition(",")[0],
        () if brief else await quotes_for(db, scope, proposal),
        () if brief else await differences(db, proposal),
        erased=not brief and await any_erased(db, scope, proposal),
    )
