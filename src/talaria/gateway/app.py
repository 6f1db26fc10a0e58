"""Puts the parts together. Nothing here decides anything."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

from talaria.adapters import attachments
from talaria.adapters.databases.opening import open_database
from talaria.adapters.http import Http
from talaria.adapters.models.factory import ModelFactory
from talaria.config.loading import Config
from talaria.core.clock import Clock
from talaria.core.commands.registry import CommandRegistry
from talaria.core.commands.runner import CommandRunner
from talaria.core.conversation.agent import Agent
from talaria.core.conversation.attachments import Attachments
from talaria.core.conversation.budget import Budget
from talaria.core.conversation.claims import Claims
from talaria.core.conversation.errands import Errands
from talaria.core.conversation.inbox import Inbox
from talaria.core.conversation.models import Models
from talaria.core.conversation.notices import Notices
from talaria.core.conversation.outbox import Outbox
from talaria.core.conversation.platforms import Platforms
from talaria.core.conversation.preparation import Preparation
from talaria.core.conversation.prompt import Prompts
from talaria.core.conversation.revisions import Revisions
from talaria.core.conversation.runner import Runner
from talaria.core.conversation.sender import Sender
from talaria.core.conversation.sessions import Sessions
from talaria.core.conversation.signs import Signs
from talaria.core.conversation.transcripts import Transcripts
from talaria.core.conversation.upkeep import Upkeep
from talaria.core.hooks import Hooks
from talaria.core.masking import Masker
from talaria.core.people.accounts import Accounts
from talaria.core.people.codes import Codes
from talaria.core.people.directory import People
from talaria.core.people.strangers import Doorway
from talaria.core.ports import Database
from talaria.core.store.schema import migrate
from talaria.core.tools.discovery import discovery_tools
from talaria.core.tools.executor import Executor
from talaria.core.tools.registry import ToolRegistry
from talaria.gateway import features, logs
from talaria.gateway.node import Duty, Node, node_for

T = TypeVar("T")
Step = Callable[[], Awaitable[object]]


class App:
    """The parts of one process. `serving.serve` sets them to work."""

    def __init__(self, config: Config, db: Database, node: Node, clock: Clock) -> None:
        self.config, self.db, self.node, self.clock = config, db, node, clock
        self.dispatcher, self.peers = node.dispatcher, node.peers
        self.home = config.home
        self.hooks = Hooks()
        self.tools = ToolRegistry()
        self.commands = CommandRegistry()
        self.platforms = Platforms()
        self.mask = Masker(config.secrets())
        self.http = Http()
        self.on_open: list[Step] = []
        """Runs once the features are installed, for the command line too."""
        self.services: dict[str, Step] = {}
        """Named tasks that run while the gateway serves, and are started again if they fail."""
        self.closing = AsyncExitStack()
        self._installed: dict[Callable[[App], Any], Any] = {}
        self._wire_people()
        self._wire_turns()

    @classmethod
    @asynccontextmanager
    async def open(
        cls, config: Config, clock: Clock | None = None, *, sweep: bool = True, duty: Duty = "all"
    ) -> AsyncIterator["App"]:
        clock = clock or Clock()
        config.home.create()
        async with AsyncExitStack() as stack:
            db = await open_database(config)
            stack.push_async_callback(db.aclose)
            await migrate(db, before=lambda: _back_up(config, clock))
            app = cls(config, db, await node_for(config, db, clock, duty, sweep=sweep), clock)
            stack.push_async_callback(app.http.aclose)
            stack.push_async_callback(app.models.aclose)
            await stack.enter_async_context(app.closing)
            async with db.transaction() as tx:
                # A command's environment may differ from the gateway's, so it changes no role.
                await (app.people.refresh if sweep else app.people.ensure_local_owner)(tx)
            await app.models.refresh()
            for install in features.installers():
                app.use(install)
            app.tools.add(*discovery_tools(app.tools))
            for step in app.on_open:
                await step()
            yield app

    def use(self, install: Callable[["App"], T]) -> T:
        """What a feature's `install` returned. Each is installed once."""
        if install not in self._installed:
            self._installed[install] = install(self)
        installed: T = self._installed[install]
        return installed

    async def reload(self) -> None:
        """Read the settings again. Models, people and profiles follow; platforms need a restart."""
        await asyncio.to_thread(self.config.reload)
        for mask in (self.mask, logs.mask):
            mask.add(self.config.secrets())
        async with self.db.transaction() as tx:
            await self.people.refresh(tx)
        await self.models.settings_changed()

    def _wire_people(self) -> None:
        config, db, dispatcher, clock = self.config, self.db, self.dispatcher, self.clock
        self.outbox = Outbox(dispatcher, self.platforms, self.mask, clock)
        self.notices = Notices(db, self.outbox, clock)
        self.sessions = Sessions(config, self.hooks, self.outbox, dispatcher, clock)
        self.people = People(config, clock)
        self.codes = Codes(clock)
        self.errands = Errands(self.sessions, self.outbox, self.notices, dispatcher, clock)
        revisions = Revisions(self.sessions, self.people, self.hooks, dispatcher)
        self.accounts = Accounts(self.people, self.sessions, revisions, self.hooks)
        doorway = Doorway(self.people, self.accounts, self.codes, self.outbox, self.notices)
        self.inbox = Inbox(
            db,
            config,
            self.people,
            doorway,
            self.sessions,
            revisions,
            self.errands,
            self.outbox,
            dispatcher,
            clock,
        )

    def _wire_turns(self) -> None:
        config, db, clock, hooks, mask = self.config, self.db, self.clock, self.hooks, self.mask
        budget = Budget(config, db, self.notices, clock)
        self.models = Models(config, ModelFactory(self.home, self.http).build, budget, db, clock)
        self.executor = Executor(self.tools, self.models, mask)
        self.prompts = Prompts(config, hooks)
        self.agent = Agent(
            config, self.models, self.prompts, self.sessions, self.executor, hooks, mask, clock
        )
        self.command_runner = CommandRunner(
            db,
            self.commands,
            self.people,
            self.sessions,
            self.outbox,
            self.notices,
            hooks,
            self.dispatcher,
        )
        reader = attachments.build(config().attachments, self.http)
        files = Attachments(config, self.platforms, reader, hooks)
        preparation = Preparation(db, config, self.platforms, files, hooks, mask)
        claims = Claims(db, self.people, self.sessions, Transcripts(), mask, clock)
        for worker in (
            Runner(
                db, config, claims, preparation, self.agent, self.errands, self.outbox, hooks, clock
            ),
            self.command_runner,
            Sender(db, self.platforms, self.notices, mask, clock),
            Signs(db, self.platforms, clock),
            Upkeep(db, config, self.sessions, clock),
        ):
            self.dispatcher.add(worker.queue)


async def _back_up(config: Config, clock: Clock) -> None:
    from talaria.gateway import backups

    await backups.before_migration(config, clock)
