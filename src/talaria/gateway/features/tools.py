"""Files, commands, the web, databases and MCP servers."""

from functools import partial

from talaria.adapters import attachments
from talaria.adapters.web.fetcher import GuardedFetcher
from talaria.core.store import people
from talaria.core.tools.access import Access
from talaria.core.tools.briefing import briefing
from talaria.core.tools.prerequisites import missing_prerequisites
from talaria.core.tools.workspace_chores import WorkspaceChores
from talaria.core.turn import Turn
from talaria.gateway.app import App
from talaria.gateway.features import knowledge
from talaria.gateway.toolbox import Toolbox


def install(app: App) -> Toolbox:
    async def identities_of(person_id: str) -> list[str]:
        record = await people.by_id(app.db, person_id)
        return [identity.id for identity in record.identities] if record else []

    async def skill_files(turn: Turn, name: str) -> dict[str, bytes] | None:
        return await skills.files(turn.scope, name, turn.root.session.id)

    skills = app.use(knowledge.install).skills
    access = Access(identities_of)
    documents = attachments.build(app.config().attachments, app.http)
    box = Toolbox(app.config, app.clock, access, skill_files, GuardedFetcher(), documents)
    app.tools.add(*box.tools)
    app.tools.finders.append(box.mcp.find)
    app.tools.searchers.append(box.mcp.search)
    app.executor.keep_output = box.workspaces.keep_output
    app.hooks.file_received.append(box.workspaces.keep_attachment)
    app.hooks.turn_resumed.append(box.files.attach_again)
    app.hooks.context_layer.append(partial(briefing, app.config, access))
    app.hooks.status_lines += [box.commands.status, box.mcp.status]
    skills.checks.append(partial(missing_prerequisites, app.config, box.sandbox, app.tools))
    app.services["sandbox probe"] = box.sandbox.shortcoming
    app.dispatcher.add(box.mcp.queue)
    app.closing.push_async_callback(box.mcp.aclose)
    _follow_audiences(app, box)
    return box


def _follow_audiences(app: App, box: Toolbox) -> None:
    chores = WorkspaceChores(box.workspaces.root, app.config, app.db, app.dispatcher, app.clock)
    app.dispatcher.add(chores.queue)
    app.hooks.person_forgotten.append(chores.person_forgotten)
    app.hooks.audience_moved.append(chores.audience_moved)
    app.hooks.session_ended.append(chores.session_ended)
