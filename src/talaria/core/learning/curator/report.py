"""What a run did, or would do, in one audience."""

from collections.abc import Sequence
from typing import Literal

from talaria.core.classes import valueclass
from talaria.core.markup import literal

Action = Literal["archive", "stale", "reactivate", "merge", "overlap", "unmerged", "keep", "spare"]

NAMES_SHOWN = 12  # on one line

_HEADINGS: dict[Action, tuple[str, str]] = {
    "archive": ("Archived", "Would archive"),
    "stale": ("Marked stale", "Would mark stale"),
    "reactivate": ("Active again", "Would make active again"),
    "merge": ("Proposed a merge", "Would propose a merge"),
    "overlap": ("Overlapping", "Would ask the model to merge"),
    "unmerged": ("Not merged", "Would not merge"),
    "keep": ("Unchanged", "Unchanged"),
    "spare": ("Left alone", "Left alone"),
}


@valueclass
class Finding:
    name: str  # of a skill, of several, or "memory"
    action: Action
    reason: str
    proposal: str = ""


def report_lines(findings: Sequence[Finding], *, dry_run: bool = False) -> list[str]:
    """Markdown, with a line for each action and reason."""
    groups: dict[tuple[Action, str, str], list[str]] = {}
    for each in sorted(findings, key=lambda each: list(_HEADINGS).index(each.action)):
        groups.setdefault((each.action, each.reason, each.proposal), []).append(each.name)
    lines = []
    for (action, reason, proposal), names in groups.items():
        shown = ", ".join(f"`{name}`" for name in names[:NAMES_SHOWN])
        if more := len(names[NAMES_SHOWN:]):
            shown += f" and {more:,} more"
        change = f", as `{proposal}`" if proposal else ""
        lines.append(f"- {_HEADINGS[action][dry_run]} ({literal(reason)}){change}: {shown}")
    return lines
