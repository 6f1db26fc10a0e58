"""Skills' records: verdicts, statistics, probation, improvement, and confidence."""

from talaria.core.commands.outcomes import StatsCommand, VerdictCommands
from talaria.core.commands.skills import SkillCommands
from talaria.core.learning.outcomes.confidence import Confidence
from talaria.core.learning.outcomes.improvements import Improvements
from talaria.core.learning.outcomes.probation import Probation
from talaria.core.learning.outcomes.recorder import Recorder
from talaria.gateway.app import App
from talaria.gateway.features import catalogue, knowledge, review


def install(app: App) -> Recorder:
    db, hooks, known = app.db, app.hooks, app.use(knowledge.install)
    recorder, confidence = Recorder(db, app.clock), Confidence(db, app.clock)
    recorder.on_change += [Probation(known.announcer).check, confidence.expire]
    _improve(app, recorder)
    known.skills.on_loaded.append(recorder.loaded)
    known.ledger.on_landed.append(recorder.landed)
    hooks.turn_resumed.append(recorder.turn_resumed)
    hooks.turn_ended.append(recorder.turn_ended)
    hooks.turn_undone.append(recorder.turn_undone)
    hooks.reacted.append(recorder.reacted)
    hooks.person_forgotten.append(recorder.forgotten)
    hooks.before_turn.append(confidence.refresh)
    app.use(catalogue.install).confidence = confidence.of
    stats = StatsCommand(db, app.config, SkillCommands(db, app.config, known), app.clock)
    app.commands.add(*VerdictCommands(db, recorder).all(), stats.command)
    return recorder


def _improve(app: App, recorder: Recorder) -> None:
    known, reviews = app.use(knowledge.install), app.use(review.install)
    improvements = Improvements(app.db, known.library, reviews.triggers)
    recorder.on_change.append(improvements.consider)
    app.hooks.turn_ended.append(improvements.turn_ended)
    reviews.guides.append(improvements.guide)
    reviews.invitations.append(improvements.invited)
    known.decisions.annotators.append(improvements.annotation)
