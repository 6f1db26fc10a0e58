"""`terminal`, `execute_code` and `install_packages`."""

import asyncio
import re
import stat
from collections.abc import Sequence
from datetime import tzinfo
from typing import Annotated, Any

from pydantic import Field, PositiveFloat
from pydantic.json_schema import SkipJsonSchema

from talaria.config.loading import NAMELESS_ZONE, Config
from talaria.config.sections.base import Names
from talaria.config.sections.tools import SandboxSettings, revealed
from talaria.core.errors import Invalid, Refused
from talaria.core.markup import shortened, storable
from talaria.core.tools.access import Access
from talaria.core.tools.file_view import FOLDERS, absolute
from talaria.core.tools.ports import Finished, Limits, Packages, Program, Sandbox
from talaria.core.tools.registry import Arguments, Output, Risk, Tool
from talaria.core.tools.risks import needs_care
from talaria.core.tools.workspace_skills import loaded_skills
from talaria.core.tools.workspaces import Workspaces
from talaria.core.turn import Turn
from talaria.core.types import Role, Scope

MAX_SECONDS = 600
INSTALL_SECONDS = 600
MAX_COMMAND_BYTES = 120_000  # Linux takes no longer argument
MAX_AT_ONCE = 8

_REQUIREMENT = re.compile(r"[A-Za-z0-9][\w.-]*(\[[\w,-]+\])?([<>=!~]=?[\w.*]+,?)*", re.ASCII)
_FILE_ENDINGS = (".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz")
_HOW_TO_INSTALL = "[Python packages are added by the tool install_packages; see find_tools.]"
_IMPORT = re.compile(r"(?:import|from) (\w+)")
_NO_MODULE = re.compile(r"No module named '(\w+)'")


class CodeArguments(Arguments):
    code: Annotated[str, Field(min_length=1)]
    timeout: SkipJsonSchema[PositiveFloat] = 180
    workdir: SkipJsonSchema[str] = ""


class TerminalArguments(Arguments):
    command: Annotated[str, Field(min_length=1)]
    timeout: float = Field(180, description=f"seconds, at most {MAX_SECONDS}", gt=0)
    workdir: str = ""
    background: SkipJsonSchema[bool] = False


class InstallArguments(Arguments):
    packages: Annotated[Names, Field(min_length=1, max_length=20)]


RunArguments = CodeArguments | TerminalArguments


class CommandTools:
    def __init__(
        self,
        config: Config,
        access: Access,
        workspaces: Workspaces,
        sandbox: Sandbox,
        packages: Packages,
    ) -> None:
        self._config = config
        self._access = access
        self._workspaces = workspaces
        self._sandbox = sandbox
        self._packages = packages
        self._slots = asyncio.Semaphore(MAX_AT_ONCE)

    def tools(self) -> list[Tool[Any]]:
        deadline = MAX_SECONDS + INSTALL_SECONDS
        return [
            Tool(
                "terminal",
                "Run a shell command in the workspace's sandbox. Only files outlast the call.",
                TerminalArguments,
                self._run,
                deadline=deadline,
                risk=self._risk,
            ),
            Tool(
                "execute_code",
                "Run Python in the same sandbox, with pandas and matplotlib. Print the results.",
                CodeArguments,
                self._run,
                deadline=deadline,
                risk=self._risk,
            ),
            Tool(
                "install_packages",
                "Install Python packages (pip) for execute_code and terminal. An owner approves.",
                InstallArguments,
                self._install,
                deadline=INSTALL_SECONDS,
                listed=False,
                risk=self._install_risk,
            ),
        ]

    async def status(self, scope: Scope) -> str:
        if shortcoming := await self._sandbox.shortcoming():
            line = f"Sandbox: none ({shortcoming}). Only owners run commands, each after approval."
        else:
            line = f"Sandbox: on, with{'' if await self._has_network(scope) else 'out'} network."
        if scope.person.role is Role.OWNER:
            for name, folder in self._settings(scope).folders.items():
                if objection := self._workspaces.objection_to(folder.path):
                    line += f" The folder {name} is not granted: {objection}."
        return line

    async def _risk(self, arguments: RunArguments, turn: Turn) -> Risk | None:
        tool, source = _tool_and_source(arguments)
        what = "this Python" if tool == "execute_code" else "this command"
        where = f" in {arguments.workdir}" if arguments.workdir else ""
        if shortcoming := await self._sandbox.shortcoming():
            _require_owner(turn, shortcoming)
            summary = f"Run {what}{where} on the host, with no sandbox:\n{source}"
            return Risk(summary, approver=Role.OWNER)
        if not needs_care(turn):
            return None
        reach = [m.target for m in await self._workspaces.granted(turn.scope) if m.writable]
        if await self._has_network(turn.scope):
            reach.append("the network")
        summary = f"Run {what}{where} with access to {' and '.join(reach)}:\n{source}"
        return Risk(summary, (f"tool:{tool}",)) if reach else None

    async def _run(self, arguments: RunArguments, turn: Turn) -> Output:
        tool, source = _tool_and_source(arguments)
        if shortcoming := await self._sandbox.shortcoming():
            _require_owner(turn, shortcoming)
        settings = self._settings(turn.scope)
        desk = await self._workspaces.desk(turn)
        await self._workspaces.refresh_skills(turn, source, arguments.workdir, *loaded_skills(turn))
        workdir = await asyncio.to_thread(desk.files.status, arguments.workdir)
        if not workdir or not stat.S_ISDIR(workdir.st_mode):
            raise Invalid(f"workdir: there is no folder {arguments.workdir}")
        zone = self._config.zone(turn.scope.profile, turn.scope.person.timezone)
        program = Program(
            source,
            python=tool == "execute_code",
            mounts=desk.files.mounts,
            workdir=absolute(arguments.workdir),
            limits=_limits(settings, arguments.timeout),
            env=_zone_variable(zone) | revealed(settings.env),
            network=await self._has_network(turn.scope),
        )
        granted = any(mount.target.startswith(FOLDERS) for mount in program.mounts)
        if turn.holds_outside or program.network or granted or shortcoming:
            desk.workspace.mark_outside()
        notes = [await self._provide(_IMPORT.findall(source), settings)]
        async with self._slots:
            finished = await self._sandbox.run(program)
        notes.append(await self._advice(finished, program, settings))
        return Output(
            "\n".join(filter(None, [_verdict(finished), *notes, finished.output])),
            outside=desk.workspace.holds_outside,
            failed=bool(finished.status or finished.stopped),
        )

    async def _provide(self, modules: Sequence[str], settings: SandboxSettings) -> str:
        """The first need of one standard package installs them all. Says what went wrong."""
        if all(map(self._packages.has, _standard(modules, settings))):
            return ""
        try:
            await self._packages.install(settings.packages)
        except Refused as error:
            return f"[{error}]"
        return ""

    async def _advice(self, finished: Finished, program: Program, settings: SandboxSettings) -> str:
        if not finished.status:
            return ""
        if re.search(r"\bpip3? install\b", program.source):
            return _HOW_TO_INSTALL
        if module := _NO_MODULE.search(finished.output[-2000:]):
            if not (standard := _standard([module[1]], settings)):
                return _HOW_TO_INSTALL
            if module[1] not in program.source and not self._packages.has(standard[0]):
                trouble = await self._provide([module[1]], settings)
                return trouble or f"[{module[1]} has now been installed: run this again.]"
        offline = re.search("resol(ve|ution)|Network is unreachable", finished.output[-2000:])
        if offline and not program.network:
            return "[The sandbox has no network. Use http_request, with save_to for a file.]"
        return ""

    async def _install_risk(self, arguments: InstallArguments, _: Turn) -> Risk:
        summary = f"Install for everyone's sandbox: {', '.join(_requirements(arguments))}"
        return Risk(summary, approver=Role.OWNER)

    async def _install(self, arguments: InstallArguments, _: Turn) -> str:
        await self._packages.install(_requirements(arguments))
        return f"Installed {', '.join(arguments.packages)}."

    async def _has_network(self, scope: Scope) -> bool:
        return await self._access.allows(self._settings(scope).network, scope)

    def _settings(self, scope: Scope) -> SandboxSettings:
        return self._config(scope.profile).sandbox


def _tool_and_source(arguments: RunArguments) -> tuple[str, str]:
    if isinstance(arguments, CodeArguments):
        return "execute_code", storable(arguments.code)
    if arguments.background:
        raise Invalid("background: no process outlasts its call; use timeout, or a cronjob")
    if len((command := storable(arguments.command)).encode()) > MAX_COMMAND_BYTES:
        raise Invalid(f"command: it is over {MAX_COMMAND_BYTES:,} bytes; run it from a file")
    return "terminal", command


def _require_owner(turn: Turn, shortcoming: str) -> None:
    if turn.scope.person.role is not Role.OWNER:
        raise Invalid(f"There is no sandbox here ({shortcoming}), so only owners can run commands")


def _requirements(arguments: InstallArguments) -> list[str]:
    for package in arguments.packages:
        if not _REQUIREMENT.fullmatch(package) or package.lower().endswith(_FILE_ENDINGS):
            raise Invalid(
                f"packages: {shortened(package, 80)!r} is not a name, such as scipy or scipy>=1.14"
            )
    return list(arguments.packages)


def _standard(modules: Sequence[str], settings: SandboxSettings) -> list[str]:
    """The standard packages that give these modules. A setting may pin one: `pandas>=2`."""
    return [one for one in settings.packages if re.split(r"[^\w.-]", one)[0] in modules]


def _zone_variable(zone: tzinfo) -> dict[str, str]:
    """Without it a program reads `/etc/localtime`, which is right for a zone that has no name."""
    return {} if str(zone) == NAMELESS_ZONE else {"TZ": str(zone)}


def _limits(settings: SandboxSettings, seconds: float) -> Limits:
    return Limits(
        seconds=min(seconds, MAX_SECONDS),
        memory_bytes=settings.memory_mb << 20,
        processes=settings.processes,
        file_bytes=settings.file_mb << 20,
        output_bytes=int(settings.output_mb * (1 << 20)),
    )


def _verdict(finished: Finished) -> str:
    if finished.stopped:
        return f"[Stopped: {finished.stopped}]"
    if finished.status:
        return f"[Exit status {finished.status}]"
    return "" if finished.output.strip() else "[Done, with no output]"
