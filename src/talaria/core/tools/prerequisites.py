"""What a skill asks for and would not find here."""

import sys

from talaria.config.loading import Config
from talaria.core.knowledge.skill_format import SkillHeader
from talaria.core.tools.ports import Sandbox
from talaria.core.tools.registry import ToolRegistry
from talaria.core.types import Scope

_SYSTEM = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)


async def missing_prerequisites(
    config: Config, sandbox: Sandbox, tools: ToolRegistry, scope: Scope, header: SkillHeader
) -> str:
    """A line for the model, or nothing."""
    needs, names = header.prerequisites, {tool.name for tool in tools}
    missing = [f"the program {one}" for one in needs.commands if not await sandbox.has_program(one)]
    missing += [
        f"the variable {name} (the operator can set sandbox.env, or a named credential)"
        for name in needs.variables
        if name.upper() not in config(scope.profile).sandbox.env
    ]
    missing += [
        f"the tool {name}" for name in needs.tools if name not in names and "mcp" not in name
    ]
    if needs.platforms and _SYSTEM not in map(str.lower, needs.platforms):
        missing.append(f"the system {' or '.join(needs.platforms)}")
    return f"This skill needs what is missing here: {'; '.join(missing)}." if missing else ""
