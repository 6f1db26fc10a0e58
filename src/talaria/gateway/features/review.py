"""The background review, the rescue before compression, and `/learn`."""

from talaria.core.classes import valueclass
from talaria.core.learning.review.candidates import Candidates
from talaria.core.learning.review.framing import Framing, Guide
from talaria.core.learning.review.learn import Learn
from talaria.core.learning.review.reviewer import Invitation, Reviewer
from talaria.core.learning.review.triggers import Triggers
from talaria.core.learning.review.worker import ReviewWorker
from talaria.gateway.app import App
from talaria.gateway.features import compression, knowledge


@valueclass
class Review:
    triggers: Triggers
    guides: list[Guide]
    invitations: list[Invitation]


def install(app: App) -> Review:
    db, config, clock = app.db, app.config, app.clock
    known = app.use(knowledge.install)
    guides: list[Guide] = [Candidates(known.library, known.ledger).guide]
    framing = Framing(db, config, app.prompts, app.tools, clock, guides)
    reviewer = Reviewer(db, app.models, app.executor, framing, known.library)
    triggers = Triggers(config, app.dispatcher, clock)
    worker = ReviewWorker(db, config, app.people, app.models, reviewer, clock)
    learn = Learn(db, app.people, reviewer, app.outbox, app.dispatcher)
    app.hooks.riders.append(worker.turn_begins)
    app.hooks.turn_ended.append(triggers.turn_ended)
    app.hooks.session_ended.append(triggers.session_ended)
    app.use(compression.install).advisers.insert(0, worker.rescue)
    app.dispatcher.add(worker.queue)
    app.dispatcher.add(learn.queue)
    app.commands.add(learn.command)
    return Review(triggers, guides, reviewer.invitations)
