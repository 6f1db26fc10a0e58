"""Memory and skills: the gate, the ledger, the files, and the tools and commands that use them."""

from collections.abc import Sequence
from functools import partial

from talaria.core.clock import HOUR, MINUTE
from talaria.core.commands.memory import MemoryCommands
from talaria.core.commands.skills import SkillCommands
from talaria.core.knowledge.library import Library
from talaria.core.knowledge.memory_prompt import MemoryPrompt
from talaria.core.knowledge.skills import Skills
from talaria.core.learning.announcer import Announcer
from talaria.core.learning.audiences import Audiences
from talaria.core.learning.decisions import Decisions
from talaria.core.learning.gate import Gate
from talaria.core.learning.knowledge import Knowledge
from talaria.core.learning.ledger import Ledger
from talaria.core.learning.memory import Memory
from talaria.core.learning.proposal import Proposal
from talaria.core.learning.quotes import follow_messages
from talaria.core.learning.sharing import Sharing
from talaria.core.learning.skill_writer import SkillWriter
from talaria.core.learning.working_copy import WorkingCopy
from talaria.core.ports import Queue, Transaction
from talaria.core.tools.memory import MemoryTool
from talaria.core.tools.skills import SkillTools
from talaria.gateway.app import App

WRITES = "working copy"
INSPECTIONS = "working copy inspection"


def install(app: App) -> Knowledge:
    db, clock = app.db, app.clock
    library, gate = Library(db, app.config), Gate(app.config, app.mask)
    ledger = Ledger(db, library, gate, clock, app.sessions.end_epochs)
    files = WorkingCopy(app.config, app.mask, db, library, ledger)
    announcer = Announcer(db, app.notices, clock)
    sharing = Sharing(db, ledger, files, announcer)
    knowledge = Knowledge(
        library=library,
        skills=Skills(db, library, clock),
        memory=Memory(db, library, ledger, files, announcer),
        ledger=ledger,
        decisions=Decisions(db, gate, ledger, files, sharing, clock),
        sharing=sharing,
        announcer=announcer,
        files=files,
    )
    _offer(app, knowledge)
    _keep_files(app, knowledge)
    prompt = MemoryPrompt(library)
    app.hooks.volatile_layer.append(prompt.layer)
    app.hooks.riders += [prompt.rider, knowledge.skills.count_invoked]
    app.hooks.messages_changed.append(follow_messages)
    app.dispatcher.add(announcer.reminders)
    return knowledge


def _offer(app: App, knowledge: Knowledge) -> None:
    library, memory = knowledge.library, knowledge.memory
    writer = SkillWriter(app.db, knowledge.ledger, knowledge.files, knowledge.announcer)
    app.tools.add(MemoryTool(library, memory, writer).tool)
    app.tools.add(*SkillTools(library, knowledge.skills, writer, memory).tools)
    skill_commands = SkillCommands(app.db, app.config, knowledge)
    app.commands.add(*MemoryCommands(app.db, app.config, knowledge).all(), *skill_commands.all())
    app.commands.finders.append(skill_commands.find)


def _keep_files(app: App, knowledge: Knowledge) -> None:
    """The sweeps heal a crash at start, and see edits that a network mount does not report."""
    files = knowledge.files

    def write_soon(tx: Transaction, profile: str) -> None:
        app.dispatcher.wake(tx, WRITES, profile)

    async def landed(tx: Transaction, proposal: Proposal) -> None:
        write_soon(tx, proposal.profile)

    async def profiles() -> Sequence[str]:
        return app.config.profiles

    audiences = Audiences(knowledge.library, app.sessions.end_epochs, write_soon)
    knowledge.ledger.on_landed.append(landed)
    app.hooks.before_turn.append(files.sync)
    app.hooks.audience_moved.append(audiences.moved)
    app.hooks.person_forgotten.append(audiences.forgotten)
    app.dispatcher.add(Queue(WRITES, files.sync, profiles, HOUR, local=True))
    inspect = partial(files.sync, thorough=True)
    app.dispatcher.add(Queue(INSPECTIONS, inspect, profiles, MINUTE, local=True))
    app.closing.callback(files.close)
