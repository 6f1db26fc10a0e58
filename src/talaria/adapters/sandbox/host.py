"""Programs on the host itself, where no sandbox works. Only time and output are limited."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from talaria.adapters.sandbox.packages import INTERPRETER, python_environment
from talaria.adapters.sandbox.processes import Child
from talaria.core.tools.file_view import SCRATCH
from talaria.core.tools.ports import Finished, Mount, Program

_INHERITED = ("PATH", "PATHEXT", "SYSTEMROOT", "COMSPEC", "LANG", "TZ")


class Host:
    def __init__(self, packages: Path) -> None:
        self._packages = packages

    def has_program(self, name: str) -> bool:
        return bool(shutil.which(name))

    async def run(self, program: Program) -> Finished:
        source = _with_host_paths(program.source, program.mounts)
        async with Child.started(
            [str(INTERPRETER), "-"] if program.python else [*_shell(), source],
            env=self._environment(program),
            cwd=Path(_with_host_paths(program.workdir, program.mounts)),
            output_limit=program.limits.output_bytes,
            feed=source.encode() if program.python else b"",
        ) as child:
            return await child.finish(program.limits.seconds)

    def _environment(self, program: Program) -> dict[str, str]:
        scratch = _with_host_paths(SCRATCH, program.mounts)
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        path = os.pathsep.join([str(INTERPRETER.parent), env.get("PATH", os.defpath)])
        own = {"PATH": path, "HOME": str(program.mounts[0].source), "TMPDIR": scratch}
        return {**env, **own, **python_environment(self._packages, scratch), **program.env}


def _shell() -> list[str]:
    return ["cmd", "/c"] if sys.platform == "win32" else [shutil.which("bash") or "sh", "-c"]


def _with_host_paths(text: str, mounts: Sequence[Mount]) -> str:
    """Nothing is mounted here, so the paths that the model knows are rewritten."""
    sources = {mount.target: mount.source.as_posix() for mount in mounts}
    targets = "|".join(map(re.escape, sources))
    return re.sub(rf"(?<![\w./~}})-])(?:{targets})(?![\w.-])", lambda m: sources[m[0]], text)
