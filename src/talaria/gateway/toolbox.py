"""The tools that reach files, commands, the web, databases and MCP servers, put together."""

from functools import partial
from typing import Any

from talaria.adapters.mcp.server import McpServer
from talaria.adapters.sandbox.packages import WheelFolder
from talaria.adapters.sandbox.probing import ProbedSandbox
from talaria.adapters.sql.sources import source_of
from talaria.adapters.web.pages import Pages
from talaria.adapters.web_search.services import search_service
from talaria.config.loading import Config
from talaria.core.clock import Clock
from talaria.core.ports import AttachmentReader
from talaria.core.tools.access import Access
from talaria.core.tools.commands import CommandTools
from talaria.core.tools.files import FileTools
from talaria.core.tools.mcp import McpTools
from talaria.core.tools.ports import Fetcher
from talaria.core.tools.registry import Tool
from talaria.core.tools.sql import sql_tool
from talaria.core.tools.web import WebTools, search_tool
from talaria.core.tools.web_client import WebClient
from talaria.core.tools.workspace_skills import SkillFiles
from talaria.core.tools.workspaces import Workspaces


class Toolbox:
    def __init__(
        self,
        config: Config,
        clock: Clock,
        access: Access,
        skill_files: SkillFiles,
        fetcher: Fetcher,
        documents: AttachmentReader,
    ) -> None:
        home, settings = config.home, config()
        packages = WheelFolder(home.cache)
        self.workspaces = workspaces = Workspaces(config, access, skill_files)
        self.sandbox = ProbedSandbox(
            home.root, packages.folder, wanted=settings.sandbox.backend != "none"
        )
        self.commands = CommandTools(config, access, workspaces, self.sandbox, packages)
        self.mcp = McpTools(
            config, access, workspaces, partial(McpServer, folder=home.root, clock=clock)
        )
        client, pages = WebClient(config, access, fetcher), Pages(settings.attachments, documents)
        self.files = FileTools(workspaces)
        self.tools: list[Tool[Any]] = [
            *self.files.tools(),
            *self.commands.tools(),
            *WebTools(client, pages, workspaces).tools(),
        ]
        profiles = [config(name) for name in config.profiles]
        if any(profile.web.service != "off" for profile in profiles):
            self.tools.append(search_tool(lambda profile: search_service(config(profile).web)))
        if any(profile.databases for profile in profiles):
            self.tools.append(sql_tool(config, access, workspaces, partial(source_of, config)))
