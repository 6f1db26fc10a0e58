"""The curator, and `/curator`."""

from functools import partial

from talaria.core.commands.curator import CuratorCommands
from talaria.core.commands.skills import SkillCommands
from talaria.core.learning.curator.references import follow_merges
from talaria.core.learning.curator.revival import revive_on_use
from talaria.core.learning.curator.run import Curator
from talaria.core.learning.curator.schedule import Schedule
from talaria.core.ports import Transaction
from talaria.core.store.curator import erase_reports
from talaria.core.types import person_audience
from talaria.gateway.app import App
from talaria.gateway.features import knowledge


def install(app: App) -> Curator:
    async def forgotten(tx: Transaction, person_id: str) -> None:
        erase_reports(tx, person_audience(person_id))

    async def moved(tx: Transaction, old: str, new: str) -> None:
        erase_reports(tx, old)

    db, config, clock, known = app.db, app.config, app.clock, app.use(knowledge.install)
    curator = Curator(db, config, known, app.models, clock)
    schedule = Schedule(db, config, curator, clock)
    skills = SkillCommands(db, config, known)
    app.commands.add(*CuratorCommands(db, config, known, skills, curator, schedule, clock).all())
    app.dispatcher.add(schedule.queue)
    app.hooks.person_forgotten.append(forgotten)
    app.hooks.audience_moved.append(moved)
    known.ledger.on_landed.append(follow_merges)
    known.skills.on_loaded.append(partial(revive_on_use, known))
    return curator
