"""The part of the prompt that says what the operator has connected."""

from talaria.config.loading import Config
from talaria.core.tools.access import Access
from talaria.core.tools.file_view import FOLDERS
from talaria.core.types import Scope


async def briefing(config: Config, access: Access, scope: Scope) -> str:
    settings = config(scope.profile)
    credentials = await access.usable(settings.credentials, scope)
    databases = await access.usable(settings.databases, scope)
    servers = await access.usable(settings.mcp_servers, scope)
    folders = await access.usable(settings.sandbox.folders, scope)
    groups = {
        "APIs whose credentials http_request adds for you": [
            _item(one.host, one.description or name) for name, one in credentials.items()
        ],
        "Databases for sql_query": [
            _item(name, f"{'SQLite' if one.file else 'PostgreSQL'}; {one.description}")
            for name, one in databases.items()
        ],
        "MCP servers, whose tools find_tools searches": [
            _item(name, one.description) for name, one in servers.items() if one.enabled
        ],
        "Folders beside the workspace": [
            _item(f"{FOLDERS}/{name}", "" if one.writable else "read-only")
            for name, one in folders.items()
        ],
    }
    return "\n".join(f"{title}: {', '.join(items)}" for title, items in groups.items() if items)


def _item(name: str, remark: str) -> str:
    return f"{name} ({remark.rstrip('; ')})" if remark else name
