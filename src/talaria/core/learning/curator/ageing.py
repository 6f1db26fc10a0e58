"""Active, stale, archived: what becomes of a skill with time. No model has a say in it."""

from talaria.config.sections.curator import CuratorSettings
from talaria.core.classes import valueclass
from talaria.core.clock import DAY
from talaria.core.knowledge.lessons import Skill
from talaria.core.learning.curator.report import Action, Finding
from talaria.core.learning.installing.sources import Source
from talaria.core.learning.proposal import MODELS

_NOT_LEARNED = {
    "human": "written by a person",
    "installer": "installed",
    "importer": "imported as a person's own",
    "external": "in an external folder",
}


@valueclass
class Claims:
    """What else depends on one audience's skills."""

    jobs: set[str]  # names
    skills: set[str]  # names
    waiting: set[str]  # the ids in proposals that are open


def protection(skill: Skill, settings: CuratorSettings) -> str:
    """Why the skill is not the curator's to archive or merge, or nothing."""
    if skill.pinned:
        return "pinned"
    if skill.state == "quarantined":
        return "quarantined"
    if skill.origin == "installer" and Source.parse(skill.content.source).kind == "builtin":
        return "" if settings.prune_builtins else "installed"
    if skill.origin not in MODELS:
        return _NOT_LEARNED.get(skill.origin, "not learned here")
    return "a person asked for it" if skill.content.asked else ""


def verdict(skill: Skill, claims: Claims, settings: CuratorSettings, now: float) -> Finding:
    if reason := protection(skill, settings) or _claim_on(skill, claims):
        return Finding(skill.name, "reactivate" if skill.stale else "spare", reason)
    idle = (now - skill.active_at) / DAY
    untried = not skill.uses and skill.used_at is None
    if untried and (now - skill.created_at) / DAY < settings.grace_days:
        return Finding(skill.name, "keep", "not used yet, and still new")
    if idle >= settings.archive_after_days:
        return Finding(skill.name, "archive", _unused(settings.archive_after_days))
    if idle >= settings.stale_after_days:
        action: Action = "keep" if skill.stale else "stale"
        return Finding(skill.name, action, _unused(settings.stale_after_days))
    return Finding(skill.name, "reactivate" if skill.stale else "keep", "used or changed lately")


def _claim_on(skill: Skill, claims: Claims) -> str:
    reasons = {
        "a job refers to it": skill.name in claims.jobs,
        "another skill refers to it": skill.name in claims.skills,
        "a change to it is waiting": skill.id in claims.waiting,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def _unused(days: float) -> str:
    return f"unused for {days:g} days or more"
